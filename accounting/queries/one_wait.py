"""Finding the wait that a person asks about, and the waits that it can be compared with."""

from collections.abc import Sequence
from typing import NamedTuple

from accounting.errors import LedgerError
from accounting.model import eligibility, silence
from accounting.model.allocation import OPEN, Allocation
from accounting.model.amounts import UNIT
from accounting.model.counting import WaitOutcome, counted_wait, wait_outcome
from accounting.model.times import END_OF_TIME, Window
from accounting.queries import show
from accounting.queries.scope import size_of
from accounting.queries.visible_records import VisibleRecords
from accounting.store import daily
from accounting.store.archive import staging
from accounting.store.comparable_waits import Deciles, WaitClass, deciles
from accounting.store.engine.database import Transaction
from accounting.store.records import clocks
from accounting.store.records.lookup import StoredRecord
from accounting.wording import option

_MAX_TASKS_NAMED = 5


class FoundWait(NamedTuple):
    """One attempt's wait, as far as the ledger knows it."""

    stored: StoredRecord
    timezone: str  # The ledger's.
    outcome: WaitOutcome | None
    is_silent: bool
    # From the request to the wait's end, or while it goes on, as far as it is known to have lasted.
    # `None` if that is unknown or runs backward, or if nobody has said what was requested.
    window: Window | None
    # The last sign of life of a wait that seems to go on, but for which no live master vouches.
    # It is 0 if there was none, and `None` for any other wait.
    known_until: int | None

    @property
    def allocation(self) -> Allocation:
        return self.stored.record.allocation

    def eligible_part(self, window: Window) -> Window:
        """The end of its `window`, in which it was not blocked. That may have no length."""
        since = eligibility.blocked_until(self.allocation) or window.start
        return Window(min(since, window.end), window.end)


class ComparableWaits(NamedTuple):
    """The granted waits of one pool and size class."""

    size: int  # The power of two that their slots do not exceed, or 0.
    deciles: Deciles
    expired_until: int | None  # Given if the waits before this time are missing for that reason.


def find_wait(
    tx: Transaction,
    id: str,
    source: str | None,
    at: int | None,
    now: int,
    visible: VisibleRecords,
    only_attempt: bool,
) -> FoundWait:
    """The wait of the task that `id` names, as it does for `show`. It must name only one.

    With `only_attempt`, an allocation's id means that allocation, even if it is also a task's.
    """
    attempts = show.attempts_called(id, source, tx, visible)
    if only_attempt:
        attempts = [attempt for attempt in attempts if attempt.id == id] or attempts
    stored = _attempt_meant(attempts, id, at)
    allocation, watchers = stored.record.allocation, stored.record.watchers
    heartbeats = clocks.true_heartbeats(tx, now)
    is_open = allocation.ending == OPEN
    outcome = wait_outcome(granted=allocation.granted, is_open=is_open)
    is_silent = is_open and silence.is_silent(
        stored.source, allocation.seen, watchers, heartbeats, now
    )

    window = known_until = None
    if outcome is None:
        # As in `now`, a master's allocation is pending until it falls silent, and not merely up
        # to the last heartbeat.
        last_life = silence.last_life(allocation.seen, watchers, heartbeats, now)
        end = max(last_life or 0, allocation.request or 0)
        if watchers is None or is_silent:
            known_until = end
        else:
            end = max(end, now)
        if allocation.request is not None and allocation.description.slots is not None:
            window = Window(allocation.request, end)
    elif wait := counted_wait(allocation):
        window = Window(wait.request, wait.end)
    return FoundWait(
        stored=stored,
        timezone=daily.settings(tx).timezone,
        outcome=outcome,
        is_silent=is_silent,
        window=window,
        known_until=known_until,
    )


def comparable_waits(
    tx: Transaction, wait: FoundWait, window: Window, numbers: Sequence[int]
) -> ComparableWaits:
    """Some deciles of the waits of the same source, pool and size that were granted in a window.

    Expired time is left out whole, since only the waits of long holds remain of it.
    """
    description = wait.allocation.description
    size = size_of(description.slots or 0)
    fewest_slots = size // 2 * UNIT + 1 if size else 0
    wait_class = WaitClass(wait.stored.source, description.resource_pool, fewest_slots, size * UNIT)
    expired = staging.settings(tx).expired
    if expired is None or expired.end <= window.start or window.end <= expired.start:
        return ComparableWaits(size, deciles(tx, wait_class, window, numbers), expired_until=None)
    remaining = Window(expired.end, window.end)
    return ComparableWaits(size, deciles(tx, wait_class, remaining, numbers), expired.end)


def _attempt_meant(attempts: list[StoredRecord], id: str, at: int | None) -> StoredRecord:
    """Pick one of a task's attempts, which are given oldest first.

    That is the one with this id, unless it is also the task's id. Otherwise it is the last that
    had been requested by `at`, or the first if none had.
    """
    tasks = sorted({attempt.task for attempt in attempts})
    if len(tasks) > 1:
        examples = ", ".join(f"{task.id!r} in {task.source!r}" for task in tasks[:_MAX_TASKS_NAMED])
        raise LedgerError(
            f"{len(tasks)} tasks match {id!r}: {examples}. Give one's id, or {option('source')}."
        )
    for attempt in attempts:
        if attempt.id == id and attempt.task.id != id:
            return attempt
    for attempt in reversed(attempts):
        if _continues_another(attempt):
            continue
        if (attempt.record.allocation.request or 0) <= (at or END_OF_TIME):
            return attempt
    return attempts[0]


def _continues_another(attempt: StoredRecord) -> bool:
    """Whether it is a resized pod's later size, or a Workload's share, whose wait is another's."""
    imported = attempt.record.imported
    return imported is not None and imported.is_snapshot and imported.allocation.request is None
