"""The merge rule for imports: what several statements about one allocation come to.

Statements are ranked, and the best one says whether and how the allocation ended. But a later file
often knows less than an earlier one, so the best statement erases nothing: `restated_times`,
`restated_description` and `restated_observations` fill its gaps from the others.

A record keeps the few statements that can still matter, and its allocation follows from that set
alone. Each is kept for being the first in some fixed order, such as the one with the earliest
start, or the best that names a user. So the order and the repeats of files cannot matter, and the
set does not grow with the number of snapshots.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import astuple, replace

from accounting.model.allocation import LOST, OPEN, REPORTED, Allocation
from accounting.model.description import UNKNOWN, Description
from accounting.model.observations import with_observed
from accounting.model.restated_description import needed_for_description, with_description
from accounting.model.restated_observations import (
    count_observations,
    merged_observations,
    needed_for_observations,
)
from accounting.model.restated_times import merged_times, needed_for_times
from accounting.model.statements import NO_EXTRA, Extra, Imported
from accounting.model.times import earliest, latest

# The fields of a description that say who pays for it.
PAYER = ("username", "project", "resource_pool")

# The order in which `_tie_break` lists the fields of a statement. It must never change.
_DESCRIPTION_ORDER = (
    *("username", "resource_pool", "project", "slots", "resources", "labels"),
    *("task_id", "parent_id", "name", "nodes"),
)
_ALLOCATION_ORDER = (
    *("request", "grant", "start", "end", "seen", "granted", "ending", "outcome"),
    *("suspended", "slots_are_cpus"),
)
_EXTRA_ORDER = (
    *("reason", "scope", "cut_start", "cut_end", "alive_until", "wait_unknown", "recorded"),
    *("slots_assumed", "start_assumed"),
)


def combined(a: Imported, b: Imported) -> Imported:
    """What two statements of one allocation come to. Either may itself be a combination.

    Detail beats a summary, then a reported end beats none, then the newer wins. The winner
    erases nothing that it omits or has lost: the others fill that in.
    """
    are_alike = a.allocation == b.allocation and a.detail == b.detail
    if are_alike and not (a.extra or a.parts or b.extra or b.parts):
        return a if a.as_of >= b.as_of else b  # They differ at most in their as-of times.

    before = _single_statements(a)
    kept = before if b in before else _worth_keeping({*before, *_single_statements(b)})
    if kept == before and not _has_lost_a_hold(a):
        return a  # `b` brings no news, so an amendment of `a` stands too.
    return kept[0] if len(kept) == 1 else _merged(kept)


def at_odds(a: Imported, b: Imported) -> bool:
    """Whether two statements give different times that cannot both be true.

    They may then be two allocations that share an id. Snapshots, pieces of a hold, and a summary
    beside a detailed row are expected to differ, and so are never at odds.
    """
    if a.detail != b.detail:
        return False
    for statement in (a, b, *a.parts):
        if statement.is_snapshot or statement.extra_or_default.cut_start:
            return False

    one, other = a.allocation, b.allocation
    if a.is_final and b.is_final:
        return (
            _differ(one.request, other.request)
            or _differ(one.start, other.start)
            or _differ(one.end, other.end)
        )
    if a.extra_or_default.start_assumed or b.extra_or_default.start_assumed:
        return False
    return _differ(one.start, other.start)


def dispute_payer(a: Imported, b: Imported) -> bool:
    """Whether two statements name different payers, and not because the payer changed meanwhile."""
    both_ended = a.allocation.ending == b.allocation.ending == REPORTED
    at_one_moment = a.as_of == b.as_of and a.allocation.granted == b.allocation.granted
    one, other = a.allocation.description, b.allocation.description
    if one == other or not (both_ended or at_one_moment):
        return False
    named = ({getattr(one, field), getattr(other, field)} - {None, UNKNOWN} for field in PAYER)
    return any(len(names) > 1 for names in named)


def amended(statement: Imported, allocation: Allocation) -> Imported:
    """The statement with another allocation, which rows about other things imply for it.

    What the files themselves said is kept in `parts`. The amendment is dropped when a further
    statement brings news.
    """
    if allocation == statement.allocation:
        return statement
    return replace(statement, allocation=allocation, parts=_single_statements(statement))


def unamended(statement: Imported) -> Imported:
    """The statement as its files gave it, without any amendment."""
    return reduce(combined, statement.parts) if statement.parts else statement


def vanished(statement: Imported, snapshots: dict[str, int]) -> Imported:
    """The statement, amended to be lost at its last sighting if a later snapshot omits it.

    `snapshots` gives the time of the latest snapshot of each scope. The scope "Pod/" covers all of
    "Pod/ml", "Pod/web" and so on.
    """
    allocation, scope = statement.allocation, statement.extra_or_default.scope
    if allocation.ending != OPEN or scope is None:
        return statement
    kind, _, _ = scope.partition("/")
    last_snapshot = max(snapshots.get(scope, 0), snapshots.get(f"{kind}/", 0))
    if last_snapshot <= statement.as_of:
        return statement
    lost = replace(allocation, end=allocation.seen, ending=LOST, outcome="lost")
    return amended(statement, lost)


def extended(statement: Imported, scope: str, at: int) -> Imported:
    """The statement with a further sighting at `at`, if it is open and in this scope.

    The sighting repeats its best part. So it brings no other news, and an amendment stands.
    """
    allocation, own_scope = statement.allocation, statement.extra_or_default.scope or ""
    kind, _, _ = own_scope.partition("/")
    if allocation.ending != OPEN or scope not in (own_scope, f"{kind}/") or at <= statement.as_of:
        return statement
    best, *_others = _single_statements(statement)
    seen = latest(allocation.seen, at)
    sighting = replace(best, allocation=replace(best.allocation, seen=seen), as_of=at)
    return amended(combined(statement, sighting), replace(allocation, seen=seen))


def _single_statements(statement: Imported) -> tuple[Imported, ...]:
    return statement.parts or (statement,)


def _differ(time: int | None, other: int | None) -> bool:
    """Whether both times are known, and are not the same."""
    return bool(time and other) and time != other


def _has_lost_a_hold(statement: Imported) -> bool:
    """Whether its own parts give an earlier start than it has. Format 0001 stored such records."""
    if len(statement.parts) < 2:
        return False
    start = merged_times(statement.parts).start
    return earliest(start, statement.allocation.start) != statement.allocation.start


def _worth_keeping(statements: Iterable[Imported]) -> tuple[Imported, ...]:
    """The statements that the merge may draw on, now or after more arrive. Best first."""
    ranked = sorted(statements, key=_rank, reverse=True)
    needed = (
        ranked[0],
        _best_with_phases(ranked),
        *needed_for_times(ranked),
        *needed_for_description(ranked),
        *needed_for_observations(ranked),
    )
    identities = set(map(id, needed))  # Far quicker than hashing their contents.
    return tuple(statement for statement in ranked if id(statement) in identities)


def _merged(ranked: tuple[Imported, ...]) -> Imported:
    """What several single statements, best first, come to."""
    best = ranked[0]
    allocation = with_description(merged_times(ranked), ranked)
    allocation = with_observed(allocation, merged_observations(ranked))

    with_phases = _best_with_phases(ranked)
    any_wait_unknown = any(statement.extra_or_default.wait_unknown for statement in ranked)
    any_states_slots = any(statement.states_slots for statement in ranked)
    extra = replace(
        best.extra_or_default,
        phases=with_phases.extra_or_default.phases if with_phases else (),
        wait_unknown=allocation.grant is None and any_wait_unknown,
        slots_assumed=best.extra_or_default.slots_assumed and not any_states_slots,
    )
    return replace(
        best, allocation=allocation, extra=None if extra == NO_EXTRA else extra, parts=ranked
    )


def _best_with_phases(ranked: Sequence[Imported]) -> Imported | None:
    return next((statement for statement in ranked if statement.extra_or_default.phases), None)


def _rank(statement: Imported) -> tuple[object, ...]:
    """The sort key by which the greater of two statements is the better."""
    allocation, extra = statement.allocation, statement.extra_or_default
    phase_times = sum(1 if phase.end is None else 2 for phase in extra.phases)
    return (
        statement.detail,
        statement.is_final,
        statement.as_of,
        # Of two that are equally new, the better has followed the allocation further.
        allocation.granted,
        statement.reach,
        not extra.cut_start,
        allocation.ending,
        phase_times,
        _tie_break(allocation, extra),
        # These come last, so that they never decide between two waits or two holds.
        count_observations(statement),
        _tie_break_of_observations(allocation),
    )


def _tie_break(allocation: Allocation, extra: Extra) -> str:
    """What a statement says, as text. It orders equally good statements by their content.

    Ties must break the same way in every release, or importing a file again could change a
    record. So the text has only plain values, in a fixed order, and no names of classes or fields.
    """
    values = (
        *_description_values(allocation.description),
        *_allocation_values(allocation),
        *((phase.event_type, phase.start, phase.end) for phase in extra.phases),
        *_extra_values(extra),
    )
    return ascii(values)


def _tie_break_of_observations(allocation: Allocation) -> str:
    used = astuple(allocation.used) if allocation.used else ()
    return ascii((allocation.eligible, allocation.blocked_by, *used))


def _values_getter(
    record_type: type[Struct], order: Sequence[str], *, without: Sequence[str] = ()
) -> Callable[[Struct], tuple[object, ...]]:
    """A function that gives the values of a record's fields in this order.

    Fields that `order` does not name come last, so that a new field breaks ties too.
    """
    others = set(record_type.__struct_fields__).difference(order, without)
    return attrgetter(*order, *sorted(others))


_description_values = _values_getter(Description, _DESCRIPTION_ORDER)
_allocation_values = _values_getter(
    Allocation, _ALLOCATION_ORDER, without=("description", "used", "eligible", "blocked_by")
)
_extra_values = _values_getter(Extra, _EXTRA_ORDER, without=("phases",))
