"""The merge rule for imports.

A record keeps the few statements that can still matter, and what it comes to follows from that
set alone. Each is kept for being the first in some fixed order, such as the one with the earliest
start, or the best that names a user. So the order and the repeats of files cannot matter, and the
set does not grow with the number of snapshots.
"""

from collections.abc import Iterable, Sequence
from functools import reduce

from accounting.model.allocation import LOST, OPEN, REPORTED, Allocation
from accounting.model.description import UNKNOWN
from accounting.model.restated_description import needed_for_description, with_description
from accounting.model.restated_times import merged_times, needed_for_times
from accounting.model.statements import NO_EXTRA, Imported
from accounting.model.times import earliest

PAYER = ("username", "project", "resource_pool")


def combined(a: Imported, b: Imported) -> Imported:
    """What two statements of one allocation come to.

    Detail beats a summary, then a reported end beats none, then the newer wins. The winner
    erases nothing that it omits or has lost: the others fill that in.
    """
    are_alike = a.allocation == b.allocation and a.detail == b.detail
    if are_alike and not (a.extra or a.parts or b.extra or b.parts):
        return a if a.as_of >= b.as_of else b  # They differ at most in their as-of times.
    before = a.parts or (a,)
    parts = before if b in before else _worth_keeping({*before, *(b.parts or (b,))})
    if parts == before and not _has_lost_a_hold(a):
        return a
    return parts[0] if len(parts) == 1 else _merged(parts)


def at_odds(a: Imported, b: Imported) -> bool:
    """Whether they give one allocation two starts or two ends. They may be two with one id."""
    one, other = a.allocation, b.allocation
    in_pieces = any(part.more.scope or part.more.cut_start for part in (a, b, *a.parts))
    if in_pieces or a.detail != b.detail:
        return False
    if a.is_final and b.is_final:
        times = [(one.request, other.request), (one.start, other.start), (one.end, other.end)]
    elif a.more.start_assumed or b.more.start_assumed:
        return False
    else:
        times = [(one.start, other.start)]
    return any(own and others and own != others for own, others in times)


def dispute_payer(a: Imported, b: Imported) -> bool:
    """Whether they name different payers, and that cannot be a change in the course of its life."""
    both_ended = a.allocation.ending == b.allocation.ending == REPORTED
    at_one_moment = a.as_of == b.as_of and a.allocation.granted == b.allocation.granted
    one, other = a.allocation.description, b.allocation.description
    if one == other or not (both_ended or at_one_moment):
        return False
    named = ({getattr(one, field), getattr(other, field)} - {None, UNKNOWN} for field in PAYER)
    return any(len(names) > 1 for names in named)


def amended(statement: Imported, allocation: Allocation) -> Imported:
    """With what other rows imply for it. That is dropped when a statement brings news."""
    if allocation == statement.allocation:
        return statement
    return statement._replace(allocation=allocation, parts=statement.parts or (statement,))


def unamended(statement: Imported) -> Imported:
    return reduce(combined, statement.parts) if statement.parts else statement


def vanished(statement: Imported, snapshots: dict[str, int]) -> Imported:
    """Closed at its last sighting, if a later snapshot of its scope does not list it."""
    allocation, scope = statement.allocation, (statement.extra or NO_EXTRA).scope
    if allocation.ending != OPEN or scope is None:
        return statement
    scopes = scope, scope.partition("/")[0] + "/"
    if max(snapshots.get(each, 0) for each in scopes) <= statement.as_of:
        return statement
    return amended(statement, allocation._replace(end=allocation.seen, ending=LOST, outcome="lost"))


def _has_lost_a_hold(statement: Imported) -> bool:
    """Whether its own parts give an earlier start than it has. Format 0001 stored such records."""
    if len(statement.parts) < 2:
        return False
    start = merged_times(statement.parts).start
    return earliest(start, statement.allocation.start) != statement.allocation.start


def _worth_keeping(parts: Iterable[Imported]) -> tuple[Imported, ...]:
    """The statements that the merge may draw on, now or after more arrive. Best first."""
    ranked = sorted(parts, key=_rank, reverse=True)
    needed = ranked[0], _with_phases(ranked), *needed_for_times(ranked)
    kept = set(map(id, (*needed, *needed_for_description(ranked))))
    return tuple(part for part in ranked if id(part) in kept)


def _merged(ranked: tuple[Imported, ...]) -> Imported:
    best, timed = ranked[0], _with_phases(ranked)
    allocation = with_description(merged_times(ranked), ranked)
    extra = best.more._replace(
        phases=timed.more.phases if timed else (),
        wait_unknown=allocation.grant is None and any(part.more.wait_unknown for part in ranked),
        slots_assumed=best.more.slots_assumed and not any(part.states_slots for part in ranked),
    )
    return best._replace(
        allocation=allocation, extra=None if extra == NO_EXTRA else extra, parts=ranked
    )


def _with_phases(ranked: Sequence[Imported]) -> Imported | None:
    return next((part for part in ranked if part.more.phases), None)


def _rank(part: Imported) -> tuple[object, ...]:
    """The key by which the greater of two statements is the better."""
    allocation, extra, ended = part.allocation, part.more, part.is_final
    steps = sum(1 + (phase.end is not None) for phase in extra.phases)
    further = allocation.granted, part.reach, not extra.cut_start, allocation.ending, steps
    # Plain values spell themselves alike in every release, so ties always break the same way.
    values = *allocation.description, *allocation[1:], *map(tuple, extra.phases), *extra[1:]
    return part.detail, ended, part.as_of, further, ascii(values)
