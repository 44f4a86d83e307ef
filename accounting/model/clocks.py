"""Wrong clocks: telling that stored times came from a clock that ran ahead, and taking them back.

Signs of life only ever move forward, so one that is stamped next year would stand until then. A
time in the future does not prove that it was wrong, though: the clock that reads it may be behind.

What tells the two apart is a leap. A clock that is set ahead skips a stretch of time, in which the
source then seems to have done nothing. When the present turns out to lie in such a stretch, the
times beyond it were false:

    true times ----| before . . . . now . . . . . . after |---- false times

`leap_around` finds such a leap, and the `without_false_...` functions take back what lies beyond.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from accounting.model import members
from accounting.model.calls import Call
from accounting.model.events import DeclaredOver, Facts, Involvement
from accounting.model.life import Heartbeats
from accounting.model.merge import resolve
from accounting.model.times import CLOCK_SKEW, FIRST_REAL, MAX_AHEAD, latest

LEAP = MAX_AHEAD  # A longer gap between a source's times may be a clock that was set ahead.
_LEAPS_KEPT = 8  # For each recorder.


class Stretch(NamedTuple):
    """The time between two instants, which may be the same."""

    start: int
    end: int


class RecorderTimes(NamedTuple):
    """What is stored about one recorder's life."""

    id: str
    made: int
    heartbeat: int | None  # Its latest.
    recovered: int | None  # When it called `recover()`.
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
        """The true time by which the clock was right again, given the first call since then.

        That is just before the call, or just before its recorder was made if that is a new one.
        """
        is_new_master = call.by.made > (self.before or 0)
        first_true_time = call.by.made if is_new_master else call.made
        return min(first_true_time, self.now) - 1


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

    `recorders` are the source's own. `last_start` is when its latest hold began, leaving aside
    those in the future.
    """
    lived = [stretch for times in recorders for stretch in _lived_stretches(times)]
    horizon = now + CLOCK_SKEW
    after = min((stretch.start for stretch in lived if stretch.end > horizon), default=None)
    if after is None:
        return None  # Nothing lies in the future.
    if after <= horizon:
        return None  # The source lived steadily through this moment, so `now` is what is wrong.

    before = latest(last_start, *(stretch.end for stretch in lived if stretch.end <= horizon))
    length = after - (before or now)
    if length <= LEAP:
        return None
    if after - now < min(LEAP, length // 3):
        return None  # A clock that is some hours behind, after an outage, is far more likely.

    is_doubtful = any(
        stretch.start >= after and stretch.end - stretch.start > LEAP for stretch in lived
    )
    return FalseLeap(before, after, now, is_doubtful)


def without_false_heartbeat(times: RecorderTimes, leap: FalseLeap) -> RecorderTimes:
    """The recorder with its last true heartbeat, in place of one beyond the leap."""
    if not leap.is_false(times.heartbeat):
        return times
    ends = (stretch.end for stretch in _heartbeat_stretches(times))
    true_ends = [end for end in ends if not leap.is_false(end)]
    return times._replace(
        heartbeat=max(true_ends, default=leap.before or FIRST_REAL),
        leaps=tuple(skipped for skipped in times.leaps if not leap.is_false(skipped.end)),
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

    `over_by` is what `FalseLeap.over_by` gave. `heartbeats` are as they were before any was taken
    back.
    """
    allocation = resolve(facts)
    began = latest(allocation.request, allocation.grant, allocation.start)
    if leap.is_false(began) or leap.is_doubtful:
        # It keeps all of its times, so that nothing is lost if it is the present clock that is
        # wrong. Where they lie wholly beyond the leap, they at least agree with each other.
        return replace(facts, seen=heartbeats.last_sign(facts.seen, facts.watchers))

    if leap.is_false(facts.seen):
        phase_times = (time for phase in facts.phases for time in (phase.start, phase.end))
        true_times = (time for time in phase_times if not leap.is_false(time))
        facts = replace(facts, seen=latest(began, leap.before, *true_times))
    if leap.is_false(facts.last_request):
        facts = replace(facts, last_request=facts.request)
    if leap.is_false(facts.last_restore):
        facts = replace(facts, last_restore=None)
    if facts.declared_over is not None and leap.is_false(facts.declared_over.at):
        declared_over = _in_true_time(facts.declared_over, facts.seen, leap, over_by)
        facts = replace(facts, declared_over=declared_over)
    return members.revised(facts, partial(_involvement_in_true_time, leap=leap, began=began))


def _involvement_in_true_time(own: Involvement, leap: FalseLeap, began: int | None) -> Involvement:
    """A member's involvement, with its false times moved back to when the wait or hold began."""

    def true_time(time: int | None) -> int | None:
        return began if leap.is_false(time) else time

    return own._replace(
        advanced=true_time(own.advanced), restored=true_time(own.restored), seen=true_time(own.seen)
    )


def _in_true_time(
    declared: DeclaredOver, seen: int | None, leap: FalseLeap, over_by: int
) -> DeclaredOver:
    """A declaration from beyond the leap, moved back to when the clock was put right.

    It stays no earlier than `seen`, the last sign of life, which would otherwise undo it.
    """
    return DeclaredOver(
        at=max(over_by, seen or 0),
        recovered_by=over_by if leap.is_false(declared.recovered_by) else declared.recovered_by,
        last_event=leap.before if leap.is_false(declared.last_event) else declared.last_event,
    )


def _lived_stretches(times: RecorderTimes) -> Iterator[Stretch]:
    """The stretches in which a recorder is known to have lived. Some are single instants."""
    yield from _heartbeat_stretches(times)
    if times.recovered is not None:
        yield Stretch(times.recovered, times.recovered)


def _heartbeat_stretches(times: RecorderTimes) -> Iterator[Stretch]:
    """The time from when the recorder was made to its last heartbeat, split at its leaps."""
    start = times.made
    for leap in times.leaps:
        yield Stretch(start, leap.start)
        start = leap.end
    yield Stretch(start, max(start, times.heartbeat or 0))
