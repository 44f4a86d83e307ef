"""One run of `aggregate-day`.

Days are counted on a snapshot, with no lock held, and stored in a short transaction. That
transaction gives up if another run has begun since the snapshot, because the other run may have
taken the only notice of a change that the snapshot missed.
"""

import time
from collections.abc import Callable, Iterator
from datetime import date
from functools import partial
from itertools import chain
from typing import NamedTuple
from zoneinfo import ZoneInfo

from accounting.model.days import ONE_DAY, bounds, check_order, day_of, days_between, zone_named
from accounting.model.life import Heartbeats
from accounting.model.times import END_OF_TIME, Clock, read_clock
from accounting.overlap import Overlap
from accounting.results import Revision, RollupSummary
from accounting.rollup import counting, revisions
from accounting.rollup.periods import changed_users, sum_periods
from accounting.rollup.stale import mark_stale_days, unsettled
from accounting.store import daily, intervals, sums
from accounting.store.daily import DayRows
from accounting.store.engine import dialects
from accounting.store.engine.database import Database, Transaction

# A batch of days is stored once it is this large or this old. Both keep locks short.
_BATCH_ROWS = 20_000
_BATCH_SECONDS = 1.0


class Wanted(NamedTuple):
    """With `every`, all days in the range. Without, only those that are missing or stale."""

    first: date | None
    last: date | None
    every: bool


class _Plan(NamedTuple):
    generation: int
    zone: ZoneInfo
    heartbeats: Heartbeats
    now: int
    due: list[date]
    had: set[date]
    afresh: bool  # Trust nothing that is stored.

    @property
    def today(self) -> date:
        return day_of(self.now, self.zone)


def roll_up(
    database: Database,
    clock: Clock,
    wanted: Wanted,
    on_progress: Callable[[int, int], object] | None,
) -> RollupSummary:
    check_order(wanted.first, wanted.last)
    database.write(partial(mark_stale_days, read_clock(clock)))
    done: dict[date, bool] = {}
    revised: list[Revision] = []
    first_plan = plan = database.read(partial(_plan, wanted, read_clock(clock)))
    due = plan.due
    while due:
        for batch, changed in _count_and_store(database, plan, due):
            revised += changed
            done.update((result.day, result.provisional) for result in batch)
            due = due[len(batch) :]
            if on_progress:
                on_progress(len(done), len(done) + len(due))
        if due:
            zone, plan = plan.zone, database.read(partial(_plan, wanted, read_clock(clock)))
            if plan.zone is not zone:
                done.clear()
            # What has gone stale behind us is the newer run's to redo.
            due = [day for day in plan.due if day not in done]
    sum_periods(database, plan.today)
    done = {day: provisional for day, provisional in done.items() if day <= plan.today}
    return RollupSummary(
        days=tuple(sorted(done)),
        redone=tuple(sorted(first_plan.had.intersection(done))),
        provisional=tuple(day for day, provisional in done.items() if provisional),
        revised=tuple(revised),
        timezone=plan.zone.key,
    )


def _plan(wanted: Wanted, now: int, tx: Transaction) -> _Plan:
    settings = daily.settings(tx)
    zone = zone_named(settings.timezone)
    today = day_of(now, zone)
    for day in (wanted.first, wanted.last):
        if day is not None and day > today:
            raise ValueError(f"{day} is in the future: in {zone.key} it is still {today}")
    stands = daily.rolled_up(tx)
    first = wanted.first or (day_of(settings.first, zone) if settings.first else None)
    last = wanted.last or max(today - ONE_DAY, wanted.first or date.min)
    due = set(days_between(first, last)) if first else set()
    # A stored day may lie outside that range: it was once named, or a clock was ahead.
    due.update(day for day in stands if (wanted.first or day) <= day <= (wanted.last or day))
    if not wanted.every:
        due = {day for day in due if not stands.get(day)}
    heartbeats = daily.counted_heartbeats(tx)
    return _Plan(settings.generation, zone, heartbeats, now, sorted(due), set(stands), wanted.every)


def _count_and_store(
    database: Database, plan: _Plan, due: list[date]
) -> Iterator[tuple[list[DayRows], list[Revision]]]:
    """Each batch that was stored, until a newer run begins. The next is counted meanwhile."""
    with Overlap[list[Revision] | None](database.takes_threads and len(due) > 1) as overlap:
        batch = database.read(partial(_count_batch, plan, due))
        while batch:
            overlap.start(partial(database.write_part, partial(_store, plan, batch)))
            due = due[len(batch) :]
            following = database.read(partial(_count_batch, plan, due)) if due else []
            if (changed := overlap.wait()) is None:
                return
            yield batch, changed
            batch = following


def _count_batch(plan: _Plan, due: list[date], tx: Transaction) -> list[DayRows]:
    batch: list[DayRows] = []
    rows, quiet_until = 0, 0
    dialects.group_by_hashing(tx)
    in_motion = unsettled(tx, plan.heartbeats, bounds(due[-1], plan.zone)[1])
    deadline = time.monotonic() + _BATCH_SECONDS
    for day in due:
        start, end = bounds(day, plan.zone)
        holds, waits = [], []
        if end > quiet_until:
            still_open = intervals.open_holds(tx, start, end)
            holds = list(
                chain(
                    counting.held_so_far(still_open, plan.heartbeats, plan.now, end),
                    intervals.closed_holds(tx, start, end),
                )
            )
            waits = list(intervals.waits(tx, start, end))
            if not holds and not waits and start < end and day != due[-1]:
                # No hold runs through this day, so nothing happens until something begins.
                quiet_until = intervals.next_beginning(tx, end) or END_OF_TIME
        totals, usage = counting.count_usage(holds)
        means, queue, coded = counting.count_waits(waits)
        stale = any(since < end and start < until for since, until in in_motion)
        tables = totals + means, usage, queue
        batch.append(DayRows(day, end > plan.now, stale, plan.now, *tables, coded))
        rows += len(totals) + len(means) + len(usage) + len(queue)
        if rows >= _BATCH_ROWS or time.monotonic() > deadline:
            break
    return batch


def _store(plan: _Plan, batch: list[DayRows], tx: Transaction) -> list[Revision] | None:
    """`None` if the batch must be counted again."""
    if daily.lock(tx).generation != plan.generation:
        return None
    revised, unchanged = [], set()
    had = daily.having_results(tx, batch[0].day, batch[-1].day)
    again = [result for result in batch if result.day in had]
    users = {it.day: {sums.EVERYONE} for it in batch if it.usage_daily or it.queue_daily}
    for old, new in zip(daily.stored(tx, [it.day for it in again]), again, strict=True):
        users[new.day] = {sums.EVERYONE} if plan.afresh else changed_users(tx, old, new)
        if revisions.same_figures(old, new):
            unchanged.add(new.day)
        elif not old.provisional:
            revision, rows = revisions.revision(old, new)
            daily.note_revision(tx, new.day, plan.now, rows)
            revised.append(revision)
    daily.replace(tx, batch, unchanged)
    # Only a run whose clock was ahead stores future days. They are recounted and not just dropped,
    # so that real days survive a run whose clock is behind.
    empty = (result.day for result in batch if not (result.usage_daily or result.queue_daily))
    today = plan.today
    daily.remove(tx, [day for day in empty if day > today])
    sums.outdate(tx, sums.MONTH, users)
    return revised
