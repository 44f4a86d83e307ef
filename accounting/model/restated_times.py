"""The times of an allocation that several imported statements speak of.

The best statement says whether and how it ended. A hold that any of them saw keeps its start, its
wait and its last sighting. Each function takes the statements best first, so that `max` and `next`
break their ties by rank.
"""

from collections.abc import Iterator, Sequence

from accounting.model.allocation import OPEN, REPORTED, UNTIMED, Allocation
from accounting.model.merge import counted_grant
from accounting.model.statements import Imported
from accounting.model.times import latest


def needed_for_times(ranked: Sequence[Imported]) -> Iterator[Imported | None]:
    """The statements that `merged_times` may draw on, whichever others arrive later."""
    yield _best_holder(ranked)
    yield _first_start(ranked)
    yield _first_grant(ranked)
    yield _first_request(ranked)
    yield _last_sighting(ranked)
    yield _last_sign(ranked)
    yield _best_outcome(ranked)
    yield from _pieces(ranked)


def merged_times(ranked: Sequence[Imported]) -> Allocation:
    """The allocation's times and outcome, with the best statement's description."""
    best, holder = ranked[0], _best_holder(ranked)
    allocation = best.allocation
    if holder is not None and not _is_summary(holder, beside=best):
        allocation = _closed(_hold(holder, ranked), holder, ranked)
    elif allocation.ending == UNTIMED:  # A wait with no end lasted as long as it was seen.
        seen = latest(allocation.seen, _last_sign(ranked).allocation.seen)
        allocation = allocation._replace(seen=seen, end=seen)
    allocation = _with_request(allocation, _first_request(ranked))
    if allocation.ending != OPEN and allocation.outcome is None:
        told = _best_outcome(ranked)
        allocation = allocation._replace(outcome=told.allocation.outcome if told else None)
    if allocation.ending == REPORTED:
        allocation = allocation._replace(
            grant=counted_grant(allocation.request, allocation.grant, allocation.end),
            seen=latest(allocation.request, allocation.grant, allocation.start),
        )
    return allocation._replace(description=best.allocation.description)


def _is_summary(holder: Imported, beside: Imported) -> bool:
    """Whether its hold is only a summary's guess. A row that was cut off while it ran is none."""
    was_running = holder.more.alive_until is not None or holder.more.cut_end
    return holder.detail < beside.detail and not was_running


def _hold(holder: Imported, ranked: Sequence[Imported]) -> Allocation:
    """The best statement of the hold, with the earliest start and grant that were seen."""
    hold, first = holder.allocation, _first_start(ranked)
    if first is None:
        return hold
    if holder.more.cut_start:
        return _uncut(holder, ranked)
    both_ended = hold.ending == first.allocation.ending == REPORTED
    if both_ended and not holder.more.scope and hold.start != first.allocation.start:
        return hold  # These may be two jobs with one id, so the better counts whole.
    start, wait = first.allocation.start, first.allocation
    granted = _first_grant(ranked)
    if granted is not None and (granted.allocation.grant or 0) <= (start or 0):
        wait = granted.allocation
    if wait.grant == hold.grant and hold.request is not None:
        wait = hold
    return hold._replace(request=wait.request, grant=wait.grant, start=start)


def _uncut(last: Imported, ranked: Sequence[Imported]) -> Allocation:
    """A hold whose start an export's window cut off, joined to its earlier pieces."""
    hold = last.allocation
    for part in sorted(ranked, key=lambda each: each.allocation.start or 0, reverse=True):
        earlier, start = part.allocation, hold.start or 0
        if earlier.start is None or earlier.start >= start:
            continue
        if part.reach <= start:
            suspended = earlier.suspended + hold.suspended
        elif part.reach >= last.reach:
            suspended = earlier.suspended
        else:
            suspended = max(earlier.suspended, hold.suspended)
        hold = hold._replace(grant=earlier.grant, start=earlier.start, suspended=suspended)
    return hold


def _closed(hold: Allocation, holder: Imported, ranked: Sequence[Imported]) -> Allocation:
    """The hold with its end, or with its last sighting if no end of it was reported."""
    best, sighting = ranked[0], _last_sighting(ranked)
    seen = latest(hold.start, _held_at(holder), _held_at(sighting) if sighting else None)
    news = best.allocation
    if best is not holder and _reports_the_end(best, hold, seen):
        suspended = news.suspended or hold.suspended
        return hold._replace(
            end=news.end, ending=REPORTED, outcome=news.outcome, suspended=suspended
        )
    if hold.ending == REPORTED:
        return hold
    if news.ending != OPEN:
        hold = hold._replace(ending=UNTIMED, outcome=news.outcome)
    return hold._replace(seen=seen, end=None if hold.ending == OPEN else seen)


def _reports_the_end(part: Imported, hold: Allocation, seen: int | None) -> bool:
    """Whether a statement that lacks the hold still gives its true end."""
    end = part.allocation.end
    if part.allocation.ending != REPORTED or end is None:
        return False
    if part.is_refused_pod:  # Format 0001 stored the time of the refusal as a reported end.
        return False
    if part.denies_hold:  # It has lost the hold, and its end is believed only if it fits.
        return hold.ending != REPORTED and end >= (seen or 0)
    return end >= (hold.start or 0)


def _with_request(allocation: Allocation, asked: Imported | None) -> Allocation:
    """The allocation with another statement's request, if its own is omitted."""
    if allocation.request is not None or asked is None:
        return allocation
    wait = asked.allocation
    # A log that does not know a job's wait may start it at its request. A full row knows better.
    starts_at_request = allocation.granted and allocation.grant == wait.request
    if starts_at_request and wait.grant and asked.is_final and not asked.more.scope:
        return allocation._replace(request=wait.request, grant=wait.grant)
    if allocation.granted and allocation.grant is None:
        return allocation  # Its wait is unknown, which a request does not mend.
    return allocation._replace(request=wait.request)


def _held_at(part: Imported) -> int | None:
    """The last time at which this statement shows its allocation holding anything."""
    allocation = part.allocation
    if allocation.granted and allocation.start is not None:
        return allocation.end or allocation.seen
    # The time at which a snapshot's pod was refused is no sign that it still held its node.
    return part.more.alive_until if allocation.ending == UNTIMED and not part.denies_hold else None


def _best_holder(ranked: Sequence[Imported]) -> Imported | None:
    granted = (part for part in ranked if part.allocation.granted)
    return max(granted, key=lambda part: part.allocation.start is not None, default=None)


def _first_start(ranked: Sequence[Imported]) -> Imported | None:
    def merit(part: Imported) -> tuple[int, bool, int]:
        return part.detail, not part.more.start_assumed, -(part.allocation.start or 0)

    started = (part for part in ranked if part.allocation.granted and part.allocation.start)
    return max(started, key=merit, default=None)


def _first_grant(ranked: Sequence[Imported]) -> Imported | None:
    def merit(part: Imported) -> tuple[int, bool, int, bool]:
        wait = part.allocation
        is_assumed = part.more.start_assumed and wait.grant == wait.request
        return part.detail, not is_assumed, -(wait.grant or 0), wait.request is not None

    granted = (part for part in ranked if part.allocation.granted and part.allocation.grant)
    return max(granted, key=merit, default=None)


def _first_request(ranked: Sequence[Imported]) -> Imported | None:
    asked = (part for part in ranked if part.allocation.request is not None)
    return min(asked, key=lambda part: part.allocation.request or 0, default=None)


def _last_sighting(ranked: Sequence[Imported]) -> Imported | None:
    def merit(part: Imported) -> tuple[int, bool, int]:
        return part.detail, part.is_final, 0 if part.is_final else _held_at(part) or 0

    return max(filter(_held_at, ranked), key=merit, default=None)


def _last_sign(ranked: Sequence[Imported]) -> Imported:
    def merit(part: Imported) -> tuple[int, bool, int]:
        return part.detail, part.is_final, 0 if part.is_final else part.allocation.seen or 0

    return max(ranked, key=merit)


def _best_outcome(ranked: Sequence[Imported]) -> Imported | None:
    return next((part for part in ranked if part.allocation.outcome is not None), None)


def _pieces(ranked: Sequence[Imported]) -> Iterator[Imported | None]:
    """What `_uncut` joins: the true start, the first window's edge, and each suspension."""
    started = [part for part in ranked if part.allocation.start is not None]
    yield next((part for part in started if not part.more.cut_start), None)
    cut = [part for part in started if part.more.cut_start]
    yield min(cut, key=lambda part: part.allocation.start or 0, default=None)
    suspended = (part for part in reversed(cut) if part.allocation.suspended)
    yield from {part.allocation.start: part for part in suspended}.values()
