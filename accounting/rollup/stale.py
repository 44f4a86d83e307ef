"""Finding the rolled-up days that events, imports and heartbeats have touched since."""

import logging
from collections.abc import Callable
from datetime import date

from accounting.model.changes import Interval, Span, joined, net_intervals
from accounting.model.days import bounds, day_of, days_between, zone_named
from accounting.model.life import Heartbeats
from accounting.model.times import CLOCK_SKEW, earliest
from accounting.store import daily, intervals
from accounting.store.engine import dialects
from accounting.store.engine.database import Transaction
from accounting.store.records import changes, clocks, lookup

_log = logging.getLogger("accounting")


def unsettled(tx: Transaction, heartbeats: Heartbeats, horizon: int) -> list[Interval]:
    """The time touched by changes that this snapshot sees, and that no generation has taken.

    A day that counts such a change is stored as stale. A later change might undo this one, and
    the two would then cancel out unnoticed.
    """
    return joined(net_intervals(changes.peek(tx, horizon).spans, heartbeats, heartbeats))


def mark_stale_days(now: int, tx: Transaction) -> None:
    """Begin a generation: mark what has been touched, and fix the heartbeats that will count.

    A change that commits while this runs stays in the list, for the next generation. A day
    without results needs no mark, since whoever counts it reads the records later than this.
    """
    settings = daily.lock(tx)
    dialects.group_by_hashing(tx)
    _undo_wrong_clocks(tx, settings.timezone, now)
    ranges, pending, heartbeats = _touched(tx, settings.timezone, now, changes.take)
    daily.mark_stale(tx, ranges)
    daily.count_heartbeats(tx, heartbeats)
    daily.keep_last_events(tx, pending.last_events)
    first = earliest(settings.first, pending.first)
    daily.begin_generation(tx, lookup.first_time(tx) if first == changes.REMOVED else first)


def standing(tx: Transaction, now: int) -> tuple[dict[date, bool], int | None]:
    """For each day with results, whether the next roll-up would leave it. And the first time."""
    settings = daily.settings(tx)
    ranges, pending, _ = _touched(tx, settings.timezone, now, changes.peek)
    touched = {day for first, last in ranges for day in days_between(first, last)}
    stands = {day: stands and day not in touched for day, stands in daily.rolled_up(tx).items()}
    first = earliest(settings.first, pending.first)
    return stands, lookup.first_time(tx) if first == changes.REMOVED else first


def stale_days(tx: Transaction, now: int) -> set[date]:
    return {day for day, stands in standing(tx, now)[0].items() if not stands}


def _undo_wrong_clocks(tx: Transaction, timezone: str, now: int) -> None:
    """Take back false heartbeats, and reopen the days that were stored as over and are not."""
    for source in clocks.take_back_false_heartbeats(tx, now):
        _log.warning("%s: a heartbeat in the future came from a wrong clock, and is void", source)
    daily.mark_provisional(tx, day_of(now + CLOCK_SKEW, zone_named(timezone)))


def _touched(
    tx: Transaction, timezone: str, now: int, read: Callable[[Transaction, int], changes.Pending]
) -> tuple[list[tuple[date, date]], changes.Pending, dict[str, int]]:
    """The ranges of days touched in this generation, its changes, and its new heartbeats."""
    zone = zone_named(timezone)
    last_day = daily.last_day(tx)
    horizon = 0 if last_day is None else bounds(last_day, zone)[1]

    # In this order: a hold that closes after it is looked for has left a change to be read.
    old, new = daily.counted_heartbeats(tx), clocks.true_heartbeats(tx, now)
    spans = []
    if old != new:
        spans = [
            (source, Span(seen, seen, watchers, watchers))
            for source, seen, watchers in intervals.open_hold_signs(tx)
        ]
    pending = read(tx, horizon)

    moved = net_intervals(spans + pending.spans, old, new)
    touched = joined((start, min(end, horizon)) for start, end in moved)
    ranges = [(day_of(start, zone), day_of(end - 1, zone)) for start, end in touched]
    return ranges, pending, dict(new.latest.items() - old.latest.items())
