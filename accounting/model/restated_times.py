"""The times of an allocation that several imported statements speak of.

The best statement says whether and how it ended. But a hold that any statement saw keeps its
start, its wait and its last sighting.

`ranked` is always the single statements, best first. `max`, `min` and `next` give the first of
equals, and so break their ties by rank.

Whatever `merged_times` picks from `ranked` must also be named by `needed_for_times`. Otherwise the
record may drop that statement, and the result would depend on the order of the files.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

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
        allocation = _with_end(_hold(holder, ranked), holder, ranked)
    elif allocation.ending == UNTIMED:
        # A wait that ended at no known time lasted as long as it was seen.
        seen = latest(allocation.seen, _last_sign(ranked).allocation.seen)
        allocation = replace(allocation, seen=seen, end=seen)

    allocation = _with_request(allocation, _first_request(ranked))

    if allocation.ending != OPEN and allocation.outcome is None:
        with_outcome = _best_outcome(ranked)
        if with_outcome is not None:
            allocation = replace(allocation, outcome=with_outcome.allocation.outcome)
    if allocation.ending == REPORTED:
        # The times may come from different statements, so what follows from them is redone.
        allocation = replace(
            allocation,
            grant=counted_grant(allocation.request, allocation.grant, allocation.end),
            seen=latest(allocation.request, allocation.grant, allocation.start),
        )
    return replace(allocation, description=best.allocation.description)


def _is_summary(holder: Imported, beside: Imported) -> bool:
    """Whether a hold is only a summary's guess, which a more detailed statement overrules.

    A row that was cut off while the allocation ran is no guess.
    """
    extra = holder.extra_or_default
    was_running = extra.alive_until is not None or extra.cut_end
    return holder.detail < beside.detail and not was_running


def _hold(holder: Imported, ranked: Sequence[Imported]) -> Allocation:
    """The best statement of the hold, with the earliest start and grant that were seen."""
    hold = holder.allocation
    first_started = _first_start(ranked)
    if first_started is None:
        return hold
    if holder.extra_or_default.cut_start:
        return _joined_pieces(holder, ranked)

    start = first_started.allocation.start
    both_ended = hold.ending == first_started.allocation.ending == REPORTED
    if both_ended and not holder.is_snapshot and hold.start != start:
        return hold  # These may be two jobs with one id, so the better one counts whole.

    # The request and the grant are taken together, from the wait that led to that start.
    wait = first_started.allocation
    first_granted = _first_grant(ranked)
    if first_granted is not None and (first_granted.allocation.grant or 0) <= (start or 0):
        wait = first_granted.allocation
    if wait.grant == hold.grant and hold.request is not None:
        wait = hold
    return replace(hold, request=wait.request, grant=wait.grant, start=start)


def _joined_pieces(last: Imported, ranked: Sequence[Imported]) -> Allocation:
    """A hold whose start an export's window cut off, joined to its pieces in earlier exports."""
    hold = last.allocation
    for piece in sorted(ranked, key=_start_or_zero, reverse=True):
        earlier, start = piece.allocation, hold.start or 0
        if earlier.start is None or earlier.start >= start:
            continue
        if piece.reach <= start:
            suspended = earlier.suspended + hold.suspended  # The pieces do not overlap.
        elif piece.reach >= last.reach:
            suspended = earlier.suspended  # This piece covers all of the later ones.
        else:
            suspended = max(earlier.suspended, hold.suspended)  # Both may count one suspension.
        hold = replace(hold, grant=earlier.grant, start=earlier.start, suspended=suspended)
    return hold


def _with_end(hold: Allocation, holder: Imported, ranked: Sequence[Imported]) -> Allocation:
    """The hold with its reported end, or with its last sighting if no end of it was reported."""
    best, sighting = ranked[0], _last_sighting(ranked)
    seen = latest(hold.start, _held_at(holder), _held_at(sighting) if sighting else None)
    if best is not holder and _reports_the_end(best, hold, seen):
        return replace(
            hold,
            end=best.allocation.end,
            ending=REPORTED,
            outcome=best.allocation.outcome,
            suspended=best.allocation.suspended or hold.suspended,
        )
    if hold.ending == REPORTED:
        return hold
    if best.allocation.ending != OPEN:
        hold = replace(hold, ending=UNTIMED, outcome=best.allocation.outcome)
    return replace(hold, seen=seen, end=None if hold.ending == OPEN else seen)


def _reports_the_end(statement: Imported, hold: Allocation, seen: int | None) -> bool:
    """Whether a statement that lacks the hold still gives its true end.

    `seen` is when the hold was last seen.
    """
    end = statement.allocation.end
    if statement.allocation.ending != REPORTED or end is None:
        return False
    if statement.is_refused_pod:
        return False  # Format 0001 stored the time of the refusal as a reported end.
    if statement.denies_hold:
        # It has lost track of the hold, so its end is believed only if it fits what was seen.
        return hold.ending != REPORTED and end >= (seen or 0)
    return end >= (hold.start or 0)


def _with_request(allocation: Allocation, requested: Imported | None) -> Allocation:
    """The allocation with the request of the statement `requested`, if it has none of its own."""
    if allocation.request is not None or requested is None:
        return allocation
    wait = requested.allocation
    # A log that does not know a job's wait may start it at its request. A full row knows better.
    starts_at_request = allocation.granted and allocation.grant == wait.request
    if starts_at_request and wait.grant and requested.is_final and not requested.is_snapshot:
        return replace(allocation, request=wait.request, grant=wait.grant)
    if allocation.granted and allocation.grant is None:
        return allocation  # Its wait is unknown, which a request does not mend.
    return replace(allocation, request=wait.request)


def _held_at(statement: Imported) -> int | None:
    """The last time at which this statement shows its allocation holding anything."""
    allocation = statement.allocation
    if allocation.granted and allocation.start is not None:
        return allocation.end or allocation.seen
    # The time at which a snapshot's pod was refused is no sign that it still held its node.
    if allocation.ending == UNTIMED and not statement.denies_hold:
        return statement.extra_or_default.alive_until
    return None


def _start_or_zero(statement: Imported) -> int:
    return statement.allocation.start or 0


# Each function below picks the statement that is believed on one point.


def _best_holder(ranked: Sequence[Imported]) -> Imported | None:
    """The best statement that shows a hold. One with a start goes before one without."""
    granted = (statement for statement in ranked if statement.allocation.granted)
    return max(granted, key=lambda statement: statement.allocation.start is not None, default=None)


def _first_start(ranked: Sequence[Imported]) -> Imported | None:
    """The one with the earliest start. More detail goes first, then a start that is not assumed."""

    def merit(statement: Imported) -> tuple[int, bool, int]:
        is_assumed = statement.extra_or_default.start_assumed
        return statement.detail, not is_assumed, -_start_or_zero(statement)

    started = (
        statement
        for statement in ranked
        if statement.allocation.granted and statement.allocation.start
    )
    return max(started, key=merit, default=None)


def _first_grant(ranked: Sequence[Imported]) -> Imported | None:
    """The one with the earliest grant. More detail goes first, then a grant that is not assumed."""

    def merit(statement: Imported) -> tuple[int, bool, int, bool]:
        wait = statement.allocation
        is_assumed = statement.extra_or_default.start_assumed and wait.grant == wait.request
        return statement.detail, not is_assumed, -(wait.grant or 0), wait.request is not None

    granted = (
        statement
        for statement in ranked
        if statement.allocation.granted and statement.allocation.grant
    )
    return max(granted, key=merit, default=None)


def _first_request(ranked: Sequence[Imported]) -> Imported | None:
    """The one with the earliest request."""
    requested = (statement for statement in ranked if statement.allocation.request is not None)
    return min(requested, key=lambda statement: statement.allocation.request or 0, default=None)


def _last_sighting(ranked: Sequence[Imported]) -> Imported | None:
    """The one that shows the hold last. More detail goes first, then the best final statement."""

    def merit(statement: Imported) -> tuple[int, bool, int]:
        if statement.is_final:
            return statement.detail, True, 0
        return statement.detail, False, _held_at(statement) or 0

    return max(filter(_held_at, ranked), key=merit, default=None)


def _last_sign(ranked: Sequence[Imported]) -> Imported:
    """As `_last_sighting`, but for any sign of life, whether it waited or held."""

    def merit(statement: Imported) -> tuple[int, bool, int]:
        if statement.is_final:
            return statement.detail, True, 0
        return statement.detail, False, statement.allocation.seen or 0

    return max(ranked, key=merit)


def _best_outcome(ranked: Sequence[Imported]) -> Imported | None:
    """The best statement that gives an outcome."""
    with_outcome = (statement for statement in ranked if statement.allocation.outcome is not None)
    return next(with_outcome, None)


def _pieces(ranked: Sequence[Imported]) -> Iterator[Imported | None]:
    """What `_joined_pieces` needs: the true start, the first window's edge, and each suspension."""
    started = [statement for statement in ranked if statement.allocation.start is not None]
    yield next((piece for piece in started if not piece.extra_or_default.cut_start), None)

    cut = [piece for piece in started if piece.extra_or_default.cut_start]
    yield min(cut, key=_start_or_zero, default=None)

    best_by_start: dict[int | None, Imported] = {}
    for piece in cut:
        if piece.allocation.suspended:
            best_by_start.setdefault(piece.allocation.start, piece)
    yield from best_by_start.values()
