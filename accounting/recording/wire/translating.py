"""Turning a decoded event into the calls that a recorder in Python would have made for it."""

from functools import lru_cache

from accounting.model.calls import RECOVER, Call
from accounting.model.life import MAX_MEMBER, RecorderIdentity
from accounting.model.text import checked_text
from accounting.model.times import event_time, read_clock
from accounting.recording.recorder import Recorder, Time
from accounting.recording.routes import CollectingRoute
from accounting.recording.wire.decoding import Event

_REMEMBERED_STAND_INS = 1024


class Translator:
    """Has a stand-in for each master's recorder make its calls, so that the checks are the same.

    It delivers nothing, and is for one thread. Of `recorder` it uses only the clock.
    """

    def __init__(self, recorder: Recorder) -> None:
        self._clock = recorder._clock
        self._made = CollectingRoute()
        self._recorder = recorder._through(self._made)
        self._stand_in = lru_cache(_REMEMBERED_STAND_INS)(self._new_stand_in)

    def calls_of(self, event: Event) -> list[Call]:
        """The event's calls, checked and stamped. A mistake raises `ValueError` or `TypeError`."""
        recorder = self._stand_in(event.source, event.member, event.started)
        keywords = dict(event.arguments)
        # A time that Python's callers must give as `None` may be left out of an event.
        if event.call == RECOVER:
            recorder._recover_at(self._checked_time(event.at, "at") or recorder._identity.made)
        elif event.call == "phase":
            self._checked_time(event.at, "at")  # A phase has times of its own, and takes no `at`.
            keywords.setdefault("end_time", None)
            recorder.phase(**keywords)
        elif event.call == "restored":
            keywords.setdefault("request_time", None)
            recorder.restored(**keywords, at=event.at)
        else:
            getattr(recorder, event.call)(**keywords, at=event.at)
        return self._made.take()

    def _new_stand_in(self, source: str, member: str | None, started: Time) -> Recorder:
        source = checked_text(source, "source")
        if member is not None:
            member = checked_text(member, "member", MAX_MEMBER)
        made = self._checked_time(started, "started")
        if made is None:
            raise ValueError("started is a zero time. Give the time at which the master started.")
        return self._recorder._standing_in_for(RecorderIdentity.of(source, member, made))

    def _checked_time(self, time: Time, key: str) -> int | None:
        return event_time(time, key, read_clock(self._clock))
