"""Diagnosing one wait from the ledger: gathering the facts, and reaching a verdict."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from accounting.model import eligibility
from accounting.model.amounts import UNIT
from accounting.model.counting import GRANTED, SLOTS
from accounting.model.times import END_OF_TIME, HOUR, SECOND, Window, maybe_datetime
from accounting.queries.contention import Contention, PoolState, Rival, WaitPart, total_amounts
from accounting.queries.offered import Amounts
from accounting.queries.one_wait import FoundWait, comparable_waits, find_wait
from accounting.queries.show import scheduler_reason
from accounting.queries.visible_records import VisibleRecords
from accounting.results import Diagnosis
from accounting.store.engine.database import Transaction
from accounting.why import wait_report
from accounting.why.wait_facts import (
    Evidence,
    ListedRival,
    PoolAtMoment,
    Request,
    ResourceBalance,
    UsualWait,
    Verdict,
    WaitFacts,
    WholeWait,
)

_USUAL_DAYS = 30
_MEDIAN, _P90 = 5, 9  # As deciles.
_MAX_RELEASES = 5

_ListRival = Callable[[Rival, int | None], ListedRival]


class _RivalsAtMoment(NamedTuple):
    """Where the rivals stood at one moment of the wait."""

    at: int
    holders: list[Rival]
    ahead: list[Rival]  # Requested before it was eligible, and waiting without being blocked.
    overtakers: list[Rival]  # Requested later, and granted by then.


def why(
    id: str,
    source: str | None,
    at: int | None,
    now: int,
    tx: Transaction,
    viewer: str | None = None,
    only_attempt: bool = False,
) -> Diagnosis:
    """Why a task is pending, or why it waited.

    The verdict is for the moment `at`. That defaults to the latest known moment of a wait that
    goes on, and to a typical moment of one that has ended. Rivals that a `viewer` may not see are
    counted and listed, but not named.
    """
    visible = VisibleRecords(tx, viewer, now)
    wait = find_wait(tx, id, source, at, now, visible, only_attempt)
    facts = _facts(tx, wait, at, now, visible)
    return Diagnosis(
        subject=facts.request.allocation_id,
        verdict=facts.verdict,
        facts=facts.as_plain_values(),
        markdown=wait_report.as_markdown(facts),
    )


def _facts(
    tx: Transaction, wait: FoundWait, at: int | None, now: int, visible: VisibleRecords
) -> WaitFacts:
    """The verdict on a wait at one moment, with the evidence if it was waiting then.

    With no `at`, the moment is the last one known of an open wait, or a typical one of a wait that
    has ended.
    """
    request = _request(wait)
    if at is not None and wait.known_until is not None:
        at = min(at, wait.known_until)
    if wait.window is None:
        return WaitFacts("unknown-wait", request, maybe_datetime(at), evidence=None)
    if not _was_waiting(wait.window.start, wait.allocation.wait_end, at):
        return WaitFacts("not-waiting", request, maybe_datetime(at), evidence=None)

    contention = Contention(tx, wait.stored, wait.eligible_part(wait.window), now)
    parts = contention.parts()
    blocked = Window(wait.window.start, contention.wait.start)
    if at is None:
        at = wait.window.end if wait.outcome is None else _typical_moment(blocked, parts)
    listed = partial(_listed, visible, contention.asked)
    asked = {name: amount / UNIT for name, amount in contention.asked.items()}
    whole = _whole_wait(wait, blocked, contention, parts, _usual_wait(tx, wait, at), listed)
    if eligibility.blocker_at(wait.allocation, at):
        return WaitFacts("blocked", request, maybe_datetime(at), Evidence(asked, None, whole))
    rivals = _rivals_at(contention, at)
    evidence = Evidence(asked, _pool_at_moment(contention, rivals, listed), whole)
    return WaitFacts(_verdict(contention, rivals), request, maybe_datetime(at), evidence)


def _request(wait: FoundWait) -> Request:
    allocation = wait.allocation
    blocked_by = eligibility.blocker_at(allocation, allocation.request or 0)
    if eligibility.block_has_no_known_end(allocation):
        blocked_by = allocation.blocked_by
    blocked_until = eligibility.blocked_until(allocation)
    return Request(
        source=wait.stored.source,
        allocation_id=wait.stored.id,
        username=allocation.description.username,
        resource_pool=allocation.description.resource_pool,
        timezone=wait.timezone,
        request_time=maybe_datetime(allocation.request),
        wait_end=maybe_datetime(allocation.wait_end),
        outcome=wait.outcome,
        scheduler_reason=scheduler_reason(wait.stored.record),
        silent=wait.is_silent,
        known_until=maybe_datetime(wait.known_until or None),
        blocked_by=blocked_by,
        blocked_until=None if blocked_until == END_OF_TIME else maybe_datetime(blocked_until),
    )


def _was_waiting(request: int, wait_end: int | None, at: int | None) -> bool:
    """Whether it was waiting at `at`, or with no moment given, whether it waited at all."""
    if at is None:
        return wait_end != request
    return request <= at < (wait_end or END_OF_TIME)


def _typical_moment(blocked: Window, parts: list[WaitPart]) -> int:
    """The middle of the longest part in the state that lasted longest.

    The blocked part is taken if it is over half of the wait, and one in which the capacity is
    unknown only if there is no other.
    """
    if blocked.end - blocked.start > sum(part.length for part in parts):
        return _middle(blocked.start, blocked.end)
    time_in = _time_in_each_state(parts)
    longest = max(
        parts, key=lambda part: (part.state != "unknown", time_in[part.state], part.length)
    )
    return _middle(longest.start, longest.end)


def _middle(start: int, end: int) -> int:
    """The moment halfway between two, to a whole second."""
    middle = (start + end) // 2
    return max(middle - middle % SECOND, start)


def _time_in_each_state(parts: list[WaitPart]) -> Counter[PoolState]:
    time_in: Counter[PoolState] = Counter()
    for part in parts:
        time_in[part.state] += part.length
    return time_in


def _rivals_at(contention: Contention, at: int) -> _RivalsAtMoment:
    eligible = contention.wait.start
    ahead = [
        rival
        for rival in contention.rivals
        if rival.waits_at(at) and (rival.request or 0) < eligible
    ]
    return _RivalsAtMoment(
        at=at,
        holders=[rival for rival in contention.rivals if rival.holds_at(at)],
        ahead=sorted(ahead, key=lambda rival: (rival.request, rival.id)),
        overtakers=_overtakers(contention, granted_before=at + 1),
    )


def _overtakers(contention: Contention, granted_before: int) -> list[Rival]:
    """The later requests that were granted before this time, in the order of their grants."""
    overtakers = []
    for rival in contention.rivals:
        request, grant = rival.request, rival.grant
        if request and grant and request > contention.wait.start and grant < granted_before:
            overtakers.append(rival)
    return sorted(overtakers, key=lambda rival: (rival.grant, rival.id))


def _verdict(contention: Contention, rivals: _RivalsAtMoment) -> Verdict:
    """Why the request was waiting at one moment, judged by whom it would have fitted beside."""

    def fits_beside(others: list[Rival]) -> bool:
        return not contention.shortfall(total_amounts(others), rivals.at)

    if not contention.knows_capacity(rivals.at):
        return "unknown-capacity"
    if not fits_beside([]) or contention.nodes.fits_one(rivals.at) is False:
        return "too-large"
    if not fits_beside(rivals.holders):
        overtaker_ids = {rival.id for rival in rivals.overtakers}
        other_holders = [rival for rival in rivals.holders if rival.id not in overtaker_ids]
        return "overtaken" if fits_beside(other_holders) else "pool-full"
    if not rivals.overtakers:
        return "behind-others" if rivals.ahead else "room"
    # Later requests went first. Those ahead explain the wait only if they would use up the room.
    return "overtaken" if fits_beside(rivals.holders + rivals.ahead) else "behind-others"


def _pool_at_moment(
    contention: Contention, rivals: _RivalsAtMoment, listed: _ListRival
) -> PoolAtMoment:
    """The pool's capacity at one moment, who held the scarcest resource, and who was ahead."""
    asked = contention.asked
    capacity = contention.capacity_at(rivals.at)
    held = total_amounts(rivals.holders)
    short = contention.shortfall(held, rivals.at)
    scarcest = _scarcest_resource(asked, capacity, short)
    holders = [rival for rival in rivals.holders if scarcest in rival.amounts]
    holders.sort(key=lambda rival: (-rival.amounts[scarcest], rival.since, rival.id))
    most_on_a_node = contention.nodes.largest(rivals.at)
    return PoolAtMoment(
        fits_a_node=contention.nodes.fits_one(rivals.at),
        most_on_a_node={name: amount / UNIT for name, amount in most_on_a_node.items()},
        capacity_is_shared=contention.is_shared,
        resources={
            name: _balance(amount, capacity.get(name), held[name], short.get(name, 0))
            for name, amount in asked.items()
        },
        resource=scarcest,
        holders=[listed(rival, rival.since) for rival in holders],
        ahead=[listed(rival, rival.request) for rival in rivals.ahead],
    )


def _scarcest_resource(asked: Amounts, capacity: Amounts, short: Amounts) -> str:
    """The resource of which the largest share of the request is lacking. Slots lose a tie.

    If nothing is lacking, it is the first whose capacity is known, or else the first of all.
    """
    if short:
        return max(short, key=lambda name: (short[name] / asked[name], name != SLOTS))
    return next(iter(capacity or asked), SLOTS)


def _balance(asked: int, capacity: int | None, held: int, short: int) -> ResourceBalance:
    if capacity is None:
        return ResourceBalance(
            asked=asked / UNIT, capacity=None, held=held / UNIT, free=None, short=None
        )
    return ResourceBalance(
        asked=asked / UNIT,
        capacity=capacity / UNIT,
        held=held / UNIT,
        free=max(capacity - held, 0) / UNIT,
        short=short / UNIT,
    )


def _whole_wait(
    wait: FoundWait,
    blocked: Window,
    contention: Contention,
    parts: list[WaitPart],
    usual: UsualWait,
    listed: _ListRival,
) -> WholeWait:
    """The evidence from a whole wait: when there was room, who overtook, and who released."""
    window = contention.wait
    time_in = _time_in_each_state(parts)
    # A grant at the very instant at which a wait ends has overtaken nothing. If the wait goes on,
    # that instant is still part of it.
    granted_before = window.end + 1 if wait.outcome is None else window.end
    overtakers = _overtakers(contention, granted_before)
    releases = _last_releases(contention) if wait.outcome == GRANTED else []
    return WholeWait(
        waited_seconds=(window.end - blocked.start) / SECOND,
        blocked_seconds=(blocked.end - blocked.start) / SECOND,
        full_seconds=time_in["full"] / SECOND,
        room_seconds=time_in["room"] / SECOND,
        unknown_seconds=time_in["unknown"] / SECOND,
        overtakers=[listed(rival, rival.grant) for rival in overtakers],
        releases=[listed(rival, rival.until) for rival in releases],
        usual=usual,
    )


def _last_releases(contention: Contention) -> list[Rival]:
    """The last few rivals to give something back during the wait, the latest first."""
    window = contention.wait
    released = [
        rival
        for rival in contention.rivals
        if rival.released and rival.amounts and window.start < rival.until <= window.end
    ]
    released.sort(key=lambda rival: (-rival.until, rival.id))
    return released[:_MAX_RELEASES]


def _usual_wait(tx: Transaction, wait: FoundWait, at: int) -> UsualWait:
    """Sum up the comparable waits before `at`. This one had not ended, so it is not among them."""
    window = Window(at - _USUAL_DAYS * 24 * HOUR, at)
    comparable = comparable_waits(tx, wait, window, (_MEDIAN, _P90))
    seconds = {decile: length / SECOND for decile, length in comparable.deciles.lengths.items()}
    return UsualWait(
        size=comparable.size,
        days=_USUAL_DAYS,
        waits=comparable.deciles.waits,
        median_seconds=seconds.get(_MEDIAN),
        p90_seconds=seconds.get(_P90),
        expired_until=maybe_datetime(comparable.expired_until),
    )


def _listed(visible: VisibleRecords, asked: Amounts, rival: Rival, time: int | None) -> ListedRival:
    """A rival as a list shows it, with the time that the list is about."""
    is_named = visible.has(rival.owner, time or rival.until)
    return ListedRival(
        allocation_id=rival.id if is_named else None,
        username=rival.owner.username if is_named else None,
        time=maybe_datetime(time),
        amounts={name: rival.amounts.get(name, 0) / UNIT for name in asked or [SLOTS]},
    )
