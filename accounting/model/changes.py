"""Which stretches of time a change to a record touches, so that only their days are redone."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from accounting.model.life import Heartbeats
from accounting.model.record import Record
from accounting.model.times import END_OF_TIME, HOUR

Interval = tuple[int, int]


class Span(NamedTuple):
    """The time between two instants, in either order.

    An instant with watchers is the end of an open hold: its own last sign of life, which
    heartbeats may have moved. Only the roll-up knows which heartbeats it has counted.
    """

    a: int
    b: int
    a_watchers: tuple[str, ...] | None = None
    b_watchers: tuple[str, ...] | None = None

    def interval(self, source: str, *states: Heartbeats) -> Interval:
        """The half-open interval that covers the span under each of these heartbeats."""
        ends = [
            at if watchers is None else state.open_until(source, at, watchers, END_OF_TIME)
            for at, watchers in ((self.a, self.a_watchers), (self.b, self.b_watchers))
            for state in states
        ]
        return min(ends), max(ends)


class _Hold(NamedTuple):
    billed_as: tuple[object, ...]
    start: int
    until: int
    watchers: tuple[str, ...] | None


def touched(before: Record | None, after: Record) -> Iterator[Span]:
    old_wait, new_wait = before and _wait(before), _wait(after)
    if old_wait != new_wait:
        for wait in (old_wait, new_wait):
            if wait:
                yield Span(wait[0], wait[0] + 1)
    old, new = before and _hold(before), _hold(after)
    if old == new:
        return
    if old and new and old.billed_as == new.billed_as:
        if old.start != new.start:
            yield Span(old.start, new.start)
        if (old.until, old.watchers) != (new.until, new.watchers):
            yield Span(old.until, new.until, old.watchers, new.watchers)
        return
    for hold in (old, new):
        if hold:
            yield Span(hold.start, hold.until, None, hold.watchers)


def joined(intervals: Iterable[Interval]) -> list[Interval]:
    """Fewer intervals that touch the same days: no day fits into a gap of under an hour."""
    result: list[Interval] = []
    for start, end in sorted(intervals):
        if start >= end:
            continue
        if not result or start >= result[-1][1] + HOUR:
            result.append((start, end))
        elif end > result[-1][1]:
            result[-1] = (result[-1][0], end)
    return result


def _wait(record: Record) -> tuple[int, int, bool, tuple[object, ...]] | None:
    it = record.allocation
    end = it.wait_end
    if end is None or it.request is None or end < it.request or it.description.slots is None:
        return None
    return end, it.request, it.granted, it.description[:3]  # User, pool and project.


def _hold(record: Record) -> _Hold | None:
    it = record.allocation
    until = it.held_until
    if it.start is None or until is None:
        return None
    billed_as: tuple[object, ...] = it.description[:6]  # Also slots, resources and labels.
    if it.suspended:  # It is spread over the whole hold, so moving an end changes every day.
        billed_as += (it.suspended, it.slots_are_cpus, it.start, until)
    return _Hold(billed_as, it.start, until, record.watchers)
