"""Turning a decoded event into the calls that a recorder in Python would have made for it."""

from functools import lru_cache

from accounting.model.calls import RECOVER, Call
from accounting.model.life import MAX_MEMBER, RecorderIdentity
from accounting.model.text import checked_text
from accounting.model.times import event_time, read_clock
from accounting.recording.recorder import Recorder
from accounting.recording.routes import Route
from accounting.recording.wire.decoding import Event

_REMEMBERED_STAND_INS = 1024


class _LatestCalls(Route):
    """Keeps the calls that it is given until they are taken."""

    def __init__(self) -> None:
        self._calls: list[Call] = []

    def send(self, call: Call) -> None:
        self._calls.append(call)

    def take(self) -> list[Call]:
        calls, self._calls = self._calls, []
        return calls


class Translator:
    """Has a stand-in for each master's recorder make its calls, so that the checks are the same.

    It delivers nothing, and is for one thread. Of `recorder` it uses only the clock.
    """

    def __init__(self, recorder: Recorder) -> None:
        self._clock = recorder._clock
        self._made = _LatestCalls()
        self._recorder = recorder._through(self._made)
        self._stand_in = lru_cache(_REMEMBERED_STAND_INS)(self._new_stand_in)

    def calls_of(self, event: Event) -> list[Call]:
        """The event's calls, checked and stamped. A mistake raises `ValueError` or `TypeError`."""
        now = read_clock(self._clock)
        started = event_time(event.started, "started", now)
        if started is None:
            raise ValueError("started is a zero time. Give the time at which the master started.")
        at = event_time(event.at, "at", now)
        recorder = self._stand_in(event.source, event.member, started)
        keywords = dict(event.arguments)
        # A time that Python's callers must give as `None` may be left out of an event.
        if event.call == RECOVER:
            recorder._recover_at(at or started)
        elif event.call == "phase":
            keywords.setdefault("end_time", None)
            recorder.phase(**keywords)  # It has times of its own, and takes no `at`.
        elif event.call == "restored":
            keywords.setdefault("request_time", None)
            recorder.restored(**keywords, at=event.at)
        else:
            getattr(recorder, event.call)(**keywords, at=event.at)
        return self._made.take()

    def _new_stand_in(self, source: str, member: str | None, started: int) -> Recorder:
        source = checked_text(source, "source")
        if member is not None:
            member = checked_text(member, "member", MAX_MEMBER)
        return self._recorder._standing_in_for(RecorderIdentity.of(source, member, started))
