"""Turning a decoded event into the calls that a recorder in Python would have made for it."""

from datetime import datetime
from functools import lru_cache

from accounting.model.calls import RECOVER, Call
from accounting.model.life import MAX_MEMBER, RecorderIdentity
from accounting.model.text import checked_text
from accounting.model.times import END_OF_TIME, event_time, read_clock, to_datetime
from accounting.recording.recorder import Recorder, Time
from accounting.recording.routes import CollectingRoute
from accounting.recording.wire.decoding import CLOCK_SET_BACK_EVENT, Event

_REMEMBERED_STAND_INS = 1024


class Translator:
    """Has a stand-in for each master's recorder make its calls, so that the checks are the same.

    It delivers nothing, and is for one thread. Of `recorder` it uses only the clock.
    """

    def __init__(self, recorder: Recorder) -> None:
        self._clock = recorder._clock
        self._masters_time: int | None = None  # The `clock` of the present event, if it has one.
        self._made = CollectingRoute()
        self._recorder = recorder._through(self._made)
        self._recorder._clock = self._masters_clock
        self._stand_in = lru_cache(_REMEMBERED_STAND_INS)(self._new_stand_in)

    def calls_of(self, event: Event) -> list[Call]:
        """The event's calls, checked and stamped. A mistake raises `ValueError` or `TypeError`."""
        self._masters_time = event_time(event.clock, "clock", now=END_OF_TIME)
        recorder = self._stand_in(event.source, event.member, event.started, event.recorder)
        keywords = dict(event.arguments)
        # A time that Python's callers must give as `None` may be left out of an event.
        if event.call == RECOVER:
            recorder._recover_at(self._checked_time(event.at, "at") or recorder._identity.made)
        elif event.call == CLOCK_SET_BACK_EVENT:
            if at := self._checked_time(event.at, "at"):
                recorder._clock_was_set_back_to(at)
        elif event.call == "phase":
            self._checked_time(event.at, "at")  # A phase has times of its own, and takes no `at`.
            keywords.setdefault("end_time", None)
            recorder.phase(**keywords)
        elif event.call == "blocked":
            self._checked_time(event.at, "at")  # It is blocked from its request on.
            recorder.blocked(**keywords)
        elif event.call == "restored":
            keywords.setdefault("request_time", None)
            recorder.restored(**keywords, at=event.at)
        else:
            getattr(recorder, event.call)(**keywords, at=event.at)
        return self._made.take()

    def _masters_clock(self) -> datetime:
        """The stand-ins' clock. It reads as the master's did, where the event says how that was."""
        if self._masters_time is None:
            return self._clock()
        return to_datetime(self._masters_time)

    def _new_stand_in(
        self, source: str, member: str | None, started: Time, digits: str | None
    ) -> Recorder:
        source = checked_text(source, "source")
        if member is not None:
            member = checked_text(member, "member", MAX_MEMBER)
        made = self._checked_time(started, "started")
        if made is None:
            raise ValueError("started is a zero time. Give the time at which the master started.")
        if digits is None:
            identity = RecorderIdentity.of(source, member, made)
        else:
            identity = RecorderIdentity.with_digits(digits, source, member, made)
        return self._recorder._standing_in_for(identity)

    def _checked_time(self, time: Time, key: str) -> int | None:
        """A time that no stand-in checks. It is in the future only if both clocks say so."""
        return event_time(time, key, max(read_clock(self._clock), self._masters_time or 0))
