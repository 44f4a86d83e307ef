"""Which stretches of time a change to a record touches, so that only their days are redone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from operator import itemgetter
from typing import NamedTuple

from accounting.model.allocation import Allocation
from accounting.model.life import Heartbeats
from accounting.model.record import Record
from accounting.model.times import END_OF_TIME, HOUR

Interval = tuple[int, int]


class Span(NamedTuple):
    """The time between two instants, in either order: a hold's end has moved from `a` to `b`.

    A new hold's end moves from its start, and a withdrawn one's moves back there. An instant with
    watchers is the end of an open hold: its own last sign of life, which heartbeats may have
    moved on. Only the roll-up knows which heartbeats it has counted.
    """

    a: int
    b: int
    a_watchers: tuple[str, ...] | None = None
    b_watchers: tuple[str, ...] | None = None
    hold: int | None = None  # Where there are watchers: the same for all spans of one hold.


class _Hold(NamedTuple):
    billed_as: tuple[object, ...]
    start: int
    until: int
    watchers: tuple[str, ...] | None


def touched(allocation_id: str, before: Record | None, after: Record | None) -> Iterator[Span]:
    old_wait, new_wait = before and _wait(before), after and _wait(after)
    if old_wait != new_wait:
        for wait in (old_wait, new_wait):
            if wait:
                yield Span(wait[0], wait[0] + 1)
    old, new = before and _hold(before), after and _hold(after)
    if old and new and old.billed_as == new.billed_as:
        if old.start != new.start:
            yield Span(old.start, new.start)
        if (old.until, old.watchers) != (new.until, new.watchers):
            yield _move(allocation_id, old, Span(old.until, new.until, old.watchers, new.watchers))
        return
    if old:
        yield _move(allocation_id, old, Span(old.until, old.start, old.watchers, None))
    if new:
        yield _move(allocation_id, new, Span(new.start, new.until, None, new.watchers))


def taken_up(it: Allocation, into: list[Interval]) -> None:
    """Make `into` cover what `touched` gives for a new record that no heartbeat extends."""
    description, request, grant, start, end, seen, granted = it[:7]
    if description.slots is None:
        return
    waited, until = grant if granted else end, seen if end is None else end
    # Records come roughly in order, so most lie within what the one before took up.
    low, high = into[-1] if into else (0, 0)
    if request and waited and request <= waited and not low <= waited < high:
        into.append((waited, waited + 1))
    if start and until and start < until and not (low <= start and until <= high):
        into.append((low, until) if low <= start <= high else (start, until))


def net_intervals(
    spans: Iterable[tuple[str, Span]], old: Heartbeats, new: Heartbeats
) -> Iterator[Interval]:
    """What these spans, each with its source, change in the end, as heartbeats go from old to new.

    An old hold that is reported late, event by event, is open for a moment and so seems to reach
    the present. Its steps cancel out here, which leaves only the time that it really took.
    """
    chains: defaultdict[tuple[str, int | None, int], list[Span]] = defaultdict(list)
    for number, (source, span) in enumerate(spans):
        chains[source, span.hold, number if span.hold is None else 0].append(span)
    for (source, *_), chain in chains.items():
        left = Counter((span.a, span.a_watchers) for span in chain)
        reached = Counter((span.b, span.b_watchers) for span in chain)
        # An end that is back where it was still moves with the heartbeats.
        moves = (
            [([at], [at]) for at in left]
            if left == reached
            else [(list(left - reached), list(reached - left))]
        )
        for before, after in moves:
            ends = [
                at if watchers is None else heartbeats.open_until(source, at, watchers, END_OF_TIME)
                for instants, heartbeats in ((before, old), (after, new))
                for at, watchers in instants
            ]
            yield min(ends), max(ends)


def joined(intervals: Iterable[Interval]) -> list[Interval]:
    """Fewer intervals that touch the same days: no day fits into a gap of under an hour."""
    result: list[Interval] = []
    reached = -HOUR
    for start, end in sorted(intervals, key=itemgetter(0)):
        if end > reached and end > start:
            if start < reached + HOUR:
                start = result.pop()[0]
            result.append((start, end))
            reached = end
    return result


def _move(allocation_id: str, hold: _Hold, span: Span) -> Span:
    if span.a_watchers is None and span.b_watchers is None:
        return span
    digest = blake2b(ascii((allocation_id, *hold.billed_as)).encode(), digest_size=8).digest()
    return Span(*span[:-1], int.from_bytes(digest, signed=True))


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
