"""Wrong clocks: telling that stored times came from a clock that ran ahead, and taking them back.

Signs of life only ever move forward, so one that is stamped next year would stand until then. A
time in the future does not prove that it was wrong, though: the clock that reads it may be behind.
What tells the two apart is a leap. A clock that is set ahead skips a stretch of time, in which the
source then seems to have done nothing. When the present turns out to lie in such a stretch, the
times beyond it were false.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from accounting.model.calls import Call
from accounting.model.events import Facts
from accounting.model.life import Heartbeats
from accounting.model.merge import resolve
from accounting.model.times import CLOCK_SKEW, FIRST_REAL, MAX_AHEAD, latest

LEAP = MAX_AHEAD  # A longer gap between a source's times may be a clock that was set ahead.
_LEAPS_KEPT = 8


class Stretch(NamedTuple):
    """The time between two instants."""

    start: int
    end: int


class RecorderTimes(NamedTuple):
    """What is stored about one recorder's life."""

    id: str
    made: int
    heartbeat: int | None
    recovered: int | None
    leaps: tuple[Stretch, ...]  # The latest stretches of over a day that its heartbeats skipped.


class FalseLeap(NamedTuple):
    """A leap of a source's clock that the present has turned out to lie in."""

    before: int | None  # The source's last time before it, if any is known.
    after: int  # The first false time.
    now: int
    is_doubtful: bool  # Heartbeats went on steadily for over a day beyond it, as true ones do.

    @property
    def last_true(self) -> int:
        """The latest time that is believed. False events may come a little before `after`."""
        return max(self.now + CLOCK_SKEW, self.after - CLOCK_SKEW)

    def is_false(self, time: int | None) -> bool:
        """Whether a time lies beyond the leap."""
        return time is not None and time > self.last_true

    def over_by(self, call: Call) -> int:
        """The true time by which the clock was right again, given the first call since."""
        is_new_master = call.by.made > (self.before or 0)
        return min(call.by.made if is_new_master else call.made, self.now) - 1


def leaps_after_heartbeat(times: RecorderTimes, at: int) -> tuple[Stretch, ...]:
    """The recorder's leaps, once it has sent a heartbeat for `at`."""
    previous = max(times.made, times.heartbeat or 0)
    if at - previous <= LEAP:
        return times.leaps
    return (*times.leaps, Stretch(previous, at))[-_LEAPS_KEPT:]


def leap_around(
    now: int, recorders: Iterable[RecorderTimes], last_start: int | None
) -> FalseLeap | None:
    """The leap in a source's times that `now` lies in, if there is one.

    `last_start` is when the source's latest hold began, leaving aside those in the future.
    """
    stretches = [stretch for times in recorders for stretch in _steady_stretches(times)]
    horizon = now + CLOCK_SKEW
    after = min((stretch.start for stretch in stretches if stretch.end > horizon), default=None)
    if after is None:
        return None
    if after <= horizon:
        return None  # The source lived steadily through this moment, so `now` is what is wrong.
    before = latest(last_start, *(stretch.end for stretch in stretches if stretch.end <= horizon))
    length = after - (before or now)
    if length <= LEAP:
        return None
    if after - now < min(LEAP, length // 3):
        return None  # A clock that is some hours behind, after an outage, is far more likely.
    is_doubtful = any(start >= after and end - start > LEAP for start, end in stretches)
    return FalseLeap(before, after, now, is_doubtful)


def without_false_heartbeat(times: RecorderTimes, leap: FalseLeap) -> RecorderTimes:
    """The recorder with its last true heartbeat."""
    if not leap.is_false(times.heartbeat):
        return times
    true_ends = [s.end for s in _heartbeat_stretches(times) if not leap.is_false(s.end)]
    return times._replace(
        heartbeat=max(true_ends, default=leap.before or FIRST_REAL),
        leaps=tuple(own for own in times.leaps if not leap.is_false(own.end)),
    )


def without_false_start(times: RecorderTimes, leap: FalseLeap, over_by: int) -> RecorderTimes:
    """The recorder, with `over_by` in place of a false time of its making or its recovery."""
    if leap.is_false(times.made):
        times = times._replace(made=over_by)
    if leap.is_false(times.recovered):
        times = times._replace(recovered=over_by)
    return times


def without_false_signs(
    facts: Facts, leap: FalseLeap, over_by: int, heartbeats: Heartbeats
) -> Facts:
    """An open or lost allocation, without the signs of life and the recovery beyond the leap.

    `heartbeats` are as they were before any was taken back.
    """
    allocation = resolve(facts)
    began = latest(allocation.request, allocation.grant, allocation.start)
    if leap.is_false(began) or leap.is_doubtful:
        # It keeps all of its times, so that nothing is lost if it is the present clock that is
        # wrong. Where they lie wholly beyond the leap, they at least agree with each other.
        return facts._replace(seen=heartbeats.last_sign(facts.seen, facts.watchers))
    if leap.is_false(facts.seen):
        phase_times = (time for phase in facts.phases for time in (phase.start, phase.end))
        true_times = (time for time in phase_times if not leap.is_false(time))
        facts = facts._replace(seen=latest(began, leap.before, *true_times))
    if leap.is_false(facts.last_request):
        facts = facts._replace(last_request=facts.request)
    if leap.is_false(facts.last_restore):
        facts = facts._replace(last_restore=None)
    declared_over = facts.declared_over
    if declared_over is None or not leap.is_false(declared_over.at):
        return facts
    declared_over = declared_over._replace(at=max(over_by, facts.seen or 0))
    if leap.is_false(declared_over.recovered_by):
        declared_over = declared_over._replace(recovered_by=over_by)
    if leap.is_false(declared_over.last_event):
        declared_over = declared_over._replace(last_event=leap.before)
    return facts._replace(declared_over=declared_over)


def _steady_stretches(times: RecorderTimes) -> Iterator[Stretch]:
    """The stretches in which a recorder is known to have lived. Some are single instants."""
    yield from _heartbeat_stretches(times)
    if times.recovered is not None:
        yield Stretch(times.recovered, times.recovered)


def _heartbeat_stretches(times: RecorderTimes) -> Iterator[Stretch]:
    """From when the recorder was made to its last heartbeat, without the leaps."""
    start = times.made
    for leap in times.leaps:
        yield Stretch(start, leap.start)
        start = leap.end
    yield Stretch(start, max(start, times.heartbeat or 0))
