"""The merge rule for imports.

A record keeps the few statements that can still matter, and what it comes to follows from that
set alone. So the order and the repeats of files cannot matter.
"""

from collections.abc import Iterable
from functools import reduce

from accounting.model.allocation import LOST, OPEN, REPORTED, Allocation
from accounting.model.statements import NO_EXTRA, Imported


def combined(a: Imported, b: Imported) -> Imported:
    """Detail beats a summary, then a reported end beats none, then the newer wins."""
    if a[:2] == b[:2] and not (a.extra or a.parts or b.extra or b.parts):
        return a if a.as_of >= b.as_of else b  # They differ at most in their as-of times.
    before = a.parts or (a,)
    parts = _worth_keeping({*before, *(b.parts or (b,))})
    if parts == before:
        return a
    if len(parts) == 1:
        return parts[0]
    best = parts[0]
    return best._replace(allocation=_as_granted(_uncut(parts), parts), parts=parts)


def at_odds(a: Imported, b: Imported) -> bool:
    """Whether both are final, yet give other times. They may be two allocations with one id."""
    if a.allocation[1:5] == b.allocation[1:5] or a.detail != b.detail:
        return False
    extras = a.extra or NO_EXTRA, b.extra or NO_EXTRA
    in_pieces = a.parts or any(it.scope or it.cut_start or it.cut_end for it in extras)
    return a.allocation.ending == b.allocation.ending == REPORTED and not in_pieces


def amended(statement: Imported, allocation: Allocation) -> Imported:
    """With what other rows imply for it. That is dropped when a statement brings news."""
    if allocation == statement.allocation:
        return statement
    return statement._replace(allocation=allocation, parts=statement.parts or (statement,))


def unamended(statement: Imported) -> Imported:
    return reduce(combined, statement.parts) if statement.parts else statement


def vanished(statement: Imported, snapshots: dict[str, int]) -> Imported:
    """Closed at its last sighting, if a later snapshot of its scope does not list it."""
    it, scope = statement.allocation, (statement.extra or NO_EXTRA).scope
    if it.ending != OPEN or scope is None:
        return statement
    scopes = scope, scope.partition("/")[0] + "/"
    if max(snapshots.get(each, 0) for each in scopes) <= statement.as_of:
        return statement
    return amended(statement, it._replace(end=it.seen, ending=LOST, outcome="lost"))


def _worth_keeping(parts: Iterable[Imported]) -> tuple[Imported, ...]:
    """Best first."""
    ranked = sorted(parts, key=_rank, reverse=True)
    kept = {ranked[0], _first_grant(ranked)}
    starts = set()
    for part in ranked:
        # The best for each window's edge, and the best that knows the true start.
        start = part.allocation.start if (part.extra or NO_EXTRA).cut_start else None
        if part.allocation.start is not None and start not in starts:
            starts.add(start)
            kept.add(part)
    return tuple(part for part in ranked if part in kept)


def _uncut(parts: tuple[Imported, ...]) -> Allocation:
    """The best statement, with the earlier pieces of its hold if a window cut its start off."""
    it = parts[0].allocation
    if it.start is None or not (parts[0].extra or NO_EXTRA).cut_start:
        return it
    for part in sorted(parts[1:], key=lambda each: each.allocation.start or 0, reverse=True):
        earlier, start = part.allocation, it.start or 0
        if earlier.start is not None and earlier.start < start:
            reach = _reach(part)
            if reach <= start:
                suspended = earlier.suspended + it.suspended
            else:
                covers = reach >= _reach(parts[0])
                suspended = earlier.suspended if covers else max(earlier.suspended, it.suspended)
            it = it._replace(grant=earlier.grant, start=earlier.start, suspended=suspended)
    return it


def _as_granted(it: Allocation, parts: tuple[Imported, ...]) -> Allocation:
    """Snapshots keep the amounts that were first seen held."""
    first = _first_grant(parts)
    if first is None or not it.granted:
        return it
    said = first.allocation.description
    return it._replace(
        description=it.description._replace(slots=said.slots, resources=said.resources)
    )


def _first_grant(parts: Iterable[Imported]) -> Imported | None:
    def order(part: Imported) -> tuple[bool, int, tuple[object, ...]]:
        names = (part.allocation.description.resources or "").split('"')[1::2]
        return not any(":" in name for name in names), part.as_of, _rank(part)

    granted = (it for it in parts if it.extra and it.extra.scope and it.allocation.granted)
    return min(granted, key=order, default=None)


def _reach(part: Imported) -> int:
    return (part.extra or NO_EXTRA).alive_until or part.allocation.end or 0


def _rank(part: Imported) -> tuple[object, ...]:
    it, extra = part.allocation, part.extra or NO_EXTRA
    ended = it.ending == REPORTED and not extra.cut_end
    steps = sum(1 + (phase.end is not None) for phase in extra.phases)
    further = it.granted, _reach(part), not extra.cut_start, it.ending, steps
    # Plain values spell themselves alike in every release, so ties always break the same way.
    content = ascii((*it.description, *it[1:], *map(tuple, extra.phases), *extra[1:]))
    return part.detail, ended, part.as_of, further, content
