"""The merge rules for recorded events.

`merge` is commutative, associative and idempotent, which is why repeats and order cannot matter.
Every rule that depends on more than one event waits for `resolve`, which sees them all.
"""

from typing import Any, TypeVar

from accounting.model.allocation import LOST, OPEN, REPORTED, UNTIMED, Allocation, Phase
from accounting.model.description import UNDESCRIBED, Description
from accounting.model.events import RESTORE, Claim, DeclaredOver, Facts
from accounting.model.times import earliest, latest

T = TypeVar("T", bound=tuple[Any, ...])


def merge(a: Facts, b: Facts) -> Facts:
    end = earliest(a.end, b.end)
    claims, disputed = a.claims or b.claims, False
    if a.claims and b.claims:
        claims, disputed = _best_claims(a.claims + b.claims)
    declared_over = a.declared_over or b.declared_over
    if a.declared_over and b.declared_over:
        declared_over = max(a.declared_over, b.declared_over, key=_declaration_rank)
    watchers = tuple(sorted({*a.watchers, *b.watchers})) if b.watchers else a.watchers
    fields = (
        earliest(a.request, b.request) if b.request else a.request,
        _first(a.grant, b.grant),
        earliest(a.start, b.start) if b.start else a.start,
        earliest(a.started_at_grant, b.started_at_grant),
        _first(a.found_running, b.found_running),
        a.granted or b.granted,
        end,
        _first(a.outcome, b.outcome),
        declared_over if end is None else None,
        latest(a.seen, b.seen),
        latest(a.last_request, b.last_request) if b.last_request else a.last_request,
        latest(a.last_restore, b.last_restore) if b.last_restore else a.last_restore,
        claims,
        a.disputed or b.disputed or disputed,
        merge_phases(a.phases + b.phases) if b.phases else a.phases,
        watchers if end is None else (),
    )
    return Facts(*fields)


def ending_of(facts: Facts) -> int:
    if facts.end is not None:
        return REPORTED
    if facts.declared_over is None or (facts.seen or 0) > facts.declared_over.at:
        return OPEN
    return UNTIMED if facts.declared_over.recovered_by is None else LOST


def resolve(facts: Facts) -> Allocation:
    """What the facts come to."""
    facts = _without_second_life(facts)
    grant, start = _grant_and_start(facts)
    ending = ending_of(facts)
    outcome = facts.outcome[1] if facts.outcome and ending != OPEN else None
    inferred = latest(facts.seen, facts.declared_over and facts.declared_over.last_event)
    return Allocation(
        description=_description(facts.claims),
        request=facts.request,
        grant=counted_grant(facts.request, grant, facts.end),
        start=start,
        end=inferred if ending in (LOST, UNTIMED) else facts.end,
        seen=facts.seen,
        granted=facts.granted,
        ending=ending,
        outcome="lost" if ending == LOST else outcome,
    )


def counted_grant(request: int | None, grant: int | None, reported_end: int | None) -> int | None:
    """A request timed after the reported end starts no wait."""
    late = request is not None and reported_end is not None and request > reported_end
    return None if late else grant


def _grant_and_start(facts: Facts) -> tuple[int | None, int | None]:
    grant, running = facts.grant, facts.found_running
    if running is not None and (grant is None or not grant < running):
        # Any grant on record only repeats one that was never seen.
        return None, earliest(running.at, facts.start)
    if grant is None:
        return None, None
    # A repeated grant implies a fresh start. Only the first grant's implied start is real.
    if facts.start is None or facts.started_at_grant == grant.at:
        return grant.at, earliest(grant.at, facts.start)
    return grant.at, facts.start


def _without_second_life(facts: Facts) -> Facts:
    """Leave out what was said after the reported end.

    That comes from a reused id, from a master with stale state, or from a stray grant of a
    request that was cancelled.
    """
    end = facts.end
    if end is None:
        return facts
    reused = (facts.last_request or 0) > end
    revived = (facts.last_restore or 0) > end
    times = (facts.grant and facts.grant.at, facts.found_running and facts.found_running.at)
    first_grant = earliest(*times, facts.start)
    granted_too_late = first_grant is not None and first_grant > end
    if not (reused or revived or granted_too_late):
        return facts
    if (earliest(facts.request, first_grant) or 0) > end:
        return facts  # There was no first life: the end is what is wrong.
    if reused:
        kept = (claim for claim in facts.claims if claim.at <= end or claim.kind == RESTORE)
        facts = facts._replace(claims=tuple(kept))
    if granted_too_late:
        return facts._replace(grant=None, start=None, found_running=None, granted=False)
    if facts.start is not None and facts.start > end:
        return facts._replace(start=None)
    return facts


def _description(claims: tuple[Claim, ...]) -> Description:
    if not claims:
        return UNDESCRIBED
    fields: dict[str, Any] = {claim.field: claim.value for claim in reversed(claims)}
    return Description(**fields)


def _best_claims(claims: tuple[Claim, ...]) -> tuple[tuple[Claim, ...], bool]:
    """The best claim of each kind on each field, and whether any other differed from it."""
    best: dict[tuple[str, int], Claim] = {}
    disputed = False
    for claim in sorted(claims):
        disputed |= best.setdefault((claim.field, claim.kind), claim).value != claim.value
    return tuple(best.values()), disputed


def merge_phases(phases: tuple[Phase, ...]) -> tuple[Phase, ...]:
    ends: dict[tuple[str, int], int | None] = {}
    for event_type, start, end in phases:
        key = (event_type, start or 0)
        ends[key] = earliest(ends.get(key), end)
    return tuple(Phase(kind, start or None, end) for (kind, start), end in sorted(ends.items()))


def _first(a: T | None, b: T | None) -> T | None:
    return b if a is None else a if b is None else min(a, b)


def _declaration_rank(declared_over: DeclaredOver) -> tuple[int, bool, int, int]:
    at, recovered_by, last_event = declared_over
    return at, recovered_by is None, recovered_by or 0, last_event or 0
