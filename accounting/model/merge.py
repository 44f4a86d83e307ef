"""The merge rules for recorded events.

`merge` adds events together. It takes only minimums, maximums and unions, so it is commutative,
associative and idempotent. That is why the order and the repeats of events cannot matter.

`resolve` turns the sum into an `Allocation`. Every rule that weighs one event against another
belongs there, because only `resolve` sees all of them.
"""

from typing import Any, TypeVar

from msgspec.structs import replace

from accounting.model.allocation import LOST, OPEN, REPORTED, UNTIMED, Allocation, Phase
from accounting.model.description import UNDESCRIBED, Description
from accounting.model.events import (
    RESTORE,
    Claim,
    DeclaredOver,
    Facts,
    Involvement,
    ReportedOutcome,
    ReportedTime,
    StartAtRelease,
)
from accounting.model.times import earliest, latest

Reported = TypeVar("Reported", ReportedTime, ReportedOutcome, StartAtRelease)


def merge(a: Facts, b: Facts) -> Facts:
    """The sum of two sets of facts about one allocation.

    `b` is usually a single event, with most fields empty. The tests of `b`'s fields below only
    save calls, as this runs for every event.
    """
    end = earliest(a.end, b.end)

    claims = a.claims or b.claims
    disputed = a.disputed or b.disputed
    if a.claims and b.claims:
        all_claims = a.claims + b.claims
        claims = _best_claims(all_claims)
        disputed = disputed or _any_differ(all_claims)

    # Once an end has been reported, none has to be inferred, and heartbeats no longer matter.
    declared_over = None
    watchers: tuple[str, ...] = ()
    members: tuple[Involvement, ...] = ()
    if end is None:
        members = a.members or b.members  # An event has none: `members.py` keeps this list.
        declared_over = _last_declaration(a.declared_over, b.declared_over)
        watchers = tuple(sorted({*a.watchers, *b.watchers})) if b.watchers else a.watchers

    return Facts(
        request=earliest(a.request, b.request) if b.request else a.request,
        grant=_first(a.grant, b.grant),
        start=earliest(a.start, b.start) if b.start else a.start,
        started_at_grant=earliest(a.started_at_grant, b.started_at_grant),
        start_at_release=_first(a.start_at_release, b.start_at_release),
        found_running=_first(a.found_running, b.found_running),
        granted=a.granted or b.granted,
        end=end,
        outcome=_first(a.outcome, b.outcome),
        declared_over=declared_over,
        seen=latest(a.seen, b.seen),
        last_request=latest(a.last_request, b.last_request) if b.last_request else a.last_request,
        last_restore=latest(a.last_restore, b.last_restore) if b.last_restore else a.last_restore,
        claims=claims,
        disputed=disputed,
        phases=merge_phases(a.phases + b.phases) if b.phases else a.phases,
        watchers=watchers,
        members=members,
    )


def resolve(facts: Facts) -> Allocation:
    """The allocation that these facts come to."""
    facts = _without_events_after_the_end(facts)
    ending = ending_of(facts)
    grant = _believed_grant(facts)
    start = _start(facts, grant)
    true_start = _start_given_with_the_end(facts)
    if true_start is not None:
        if grant is None or grant == start:  # Nothing has told the grant apart from the start.
            grant = true_start
        start = true_start
    return Allocation(
        description=_description(facts.claims),
        request=facts.request,
        grant=counted_grant(facts.request, grant, facts.end),
        start=start,
        end=_inferred_end(facts) if ending in (LOST, UNTIMED) else facts.end,
        seen=facts.seen,
        granted=facts.granted or true_start is not None,
        ending=ending,
        outcome=_outcome(facts, ending),
    )


def ending_of(facts: Facts) -> int:
    """Whether the allocation is OPEN, or how it ended.

    A reported end always stands. A declaration that it is over gives way to a later sign of life.
    """
    if facts.end is not None:
        return REPORTED
    if facts.declared_over is None or (facts.seen or 0) > facts.declared_over.at:
        return OPEN
    return UNTIMED if facts.declared_over.recovered_by is None else LOST


def counted_grant(request: int | None, grant: int | None, reported_end: int | None) -> int | None:
    """The grant that ends the wait. A request that is timed after the reported end has none."""
    if request is not None and reported_end is not None and request > reported_end:
        return None
    return grant


def merge_phases(phases: tuple[Phase, ...]) -> tuple[Phase, ...]:
    """The phases, sorted. Those of one type and start become one, with the earliest known end."""
    ends: dict[tuple[str, int], int | None] = {}
    for phase in phases:
        type_and_start = (phase.event_type, phase.start or 0)
        ends[type_and_start] = earliest(ends.get(type_and_start), phase.end)
    return tuple(
        Phase(event_type, start or None, end) for (event_type, start), end in sorted(ends.items())
    )


def _first(a: Reported | None, b: Reported | None) -> Reported | None:
    """The one that sorts first, of those that are given."""
    if a is None:
        return b
    if b is None:
        return a
    return min(a, b)


def _last_declaration(a: DeclaredOver | None, b: DeclaredOver | None) -> DeclaredOver | None:
    """The later of those that are given. At the same time, a release beats a recovery."""
    if a is None or b is None:
        return a or b
    return max(a, b, key=_declaration_order)


def _declaration_order(declared: DeclaredOver) -> tuple[int, bool, int, int]:
    is_release = declared.recovered_by is None
    return declared.at, is_release, declared.recovered_by or 0, declared.last_event or 0


def _best_claims(claims: tuple[Claim, ...]) -> tuple[Claim, ...]:
    """The best claim of each kind of event on each field, sorted.

    Weaker kinds are kept too, since `resolve` may have to leave out the stronger claim.
    """
    best: dict[tuple[str, int], Claim] = {}
    for claim in sorted(claims):
        best.setdefault((claim.field, claim.kind), claim)
    return tuple(best.values())


def _any_differ(claims: tuple[Claim, ...]) -> bool:
    """Whether two events of one kind gave a field different values."""
    values: dict[tuple[str, int], str | int] = {}
    for claim in claims:
        if values.setdefault((claim.field, claim.kind), claim.value) != claim.value:
            return True
    return False


def _without_events_after_the_end(facts: Facts) -> Facts:
    """Leave out the grant, the start and the description that came after the reported end.

    Those come from a reused id, from a master with stale state, or from a stray grant of a
    request that was cancelled. They stay in the stored facts, where `checks` finds them.
    """
    end = facts.end
    if end is None:
        return facts
    reused = (facts.last_request or 0) > end
    revived = (facts.last_restore or 0) > end
    first_grant = earliest(
        facts.grant.at if facts.grant else None,
        facts.found_running.at if facts.found_running else None,
        facts.start,
    )
    granted_too_late = first_grant is not None and first_grant > end
    if not (reused or revived or granted_too_late):
        return facts
    if (earliest(facts.request, first_grant) or 0) > end:
        return facts  # Nothing at all happened before the end, so it is the end that is wrong.
    if reused:
        kept = (claim for claim in facts.claims if claim.at <= end or claim.kind == RESTORE)
        facts = replace(facts, claims=tuple(kept))
    if granted_too_late:
        return replace(facts, grant=None, start=None, found_running=None, granted=False)
    if facts.start is not None and facts.start > end:
        return replace(facts, start=None)
    return facts


def _believed_grant(facts: Facts) -> int | None:
    """The time of the grant, unless the allocation had already been found running by then.

    In that case the grant on record only repeats a true one that was never seen.
    """
    if facts.grant is None:
        return None
    if facts.found_running is not None and facts.found_running <= facts.grant:
        return None
    return facts.grant.at


def _start(facts: Facts, grant: int | None) -> int | None:
    """When the hold began, given the grant that is believed."""
    if grant is None:
        if facts.found_running is None:
            return None
        return earliest(facts.found_running.at, facts.start)
    # Every repeat of a grant implies a fresh start. Only the first grant's implied start is real.
    if facts.start is None or facts.started_at_grant == grant:
        return earliest(grant, facts.start)
    return facts.start


def _start_given_with_the_end(facts: Facts) -> int | None:
    """The start that a release gave, unless the allocation had ended before that start.

    Such a release is about a later use of the same id.
    """
    given = facts.start_at_release
    if given is None:
        return None
    if facts.end is not None and facts.end < min(given.start, given.released):
        return None
    return given.start


def _inferred_end(facts: Facts) -> int | None:
    """Where an allocation that was declared over ends: at its last sign of life."""
    last_event = facts.declared_over.last_event if facts.declared_over else None
    return latest(facts.seen, last_event)


def _outcome(facts: Facts, ending: int) -> str | None:
    """The word for how it ended. An allocation that was reopened has none."""
    if ending == LOST:
        return "lost"
    if ending == OPEN or facts.outcome is None:
        return None
    return facts.outcome.text


def _description(claims: tuple[Claim, ...]) -> Description:
    """The description that has the best claim on each field, and defaults where there is none."""
    if not claims:
        return UNDESCRIBED
    # Claims are sorted best first, so in reverse the best one is written last.
    fields: dict[str, Any] = {claim.field: claim.value for claim in reversed(claims)}
    return Description(**fields)
