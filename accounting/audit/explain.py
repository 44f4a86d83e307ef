"""The allocations behind one row of `resource_aggregates`."""

from collections.abc import Iterator
from datetime import date
from difflib import get_close_matches
from fractions import Fraction
from typing import Any, NamedTuple

from accounting.errors import LedgerError
from accounting.model.amounts import UNIT
from accounting.model.days import bounds, zone_named
from accounting.model.times import SECOND
from accounting.results import Explanation, Share
from accounting.rollup import counting
from accounting.store import daily, intervals
from accounting.store.daily import DayRows
from accounting.store.engine.database import Transaction
from accounting.store.intervals import HoldGroup
from accounting.store.records import clocks

TYPES = ("username", "resource_pool", "project", "label", "total", "queued")


class _Part(NamedTuple):
    who: tuple[str, str, str, str]
    slots: int
    micros: int
    seconds: Fraction


def explain(day: date, kind: str, key: str, now: int, tx: Transaction) -> Explanation:
    [stored] = daily.stored(tx, [day])
    value = _value(stored, kind, key)
    start, end = bounds(day, zone_named(daily.settings(tx).timezone))
    if kind == "queued":
        parts = _waits(tx, key, start, end)
    else:
        parts = list(_holds(tx, (kind, key), start, end, stored, now))
    parts.sort(key=lambda part: (-part.seconds, part.who))
    whole = sum(part.seconds for part in parts)
    shares = (
        Share(*who, slots / UNIT, micros / SECOND, float(seconds), float(seconds / (whole or 1)))
        for who, slots, micros, seconds in parts
    )
    return Explanation(value, float(whole), tuple(shares))


def _value(stored: DayRows, kind: str, key: str) -> float:
    if not stored.resource_aggregates:
        day = stored.day
        raise LedgerError(f"{day} is not rolled up. Run `aggregate-day {day}` first.")
    rows: Any = stored.resource_aggregates
    values: dict[str, float] = {own: value for of, own, value in rows if of == kind}
    if key not in values:
        near = get_close_matches(key, values) or sorted(values)[:3]
        advice = f"The nearest keys are {', '.join(map(repr, near))}." if near else "It has none."
        raise LedgerError(f"{stored.day} has no {kind} row for {key!r}. {advice}")
    return values[key]


def _holds(
    tx: Transaction, row: tuple[str, str], start: int, end: int, stored: DayRows, now: int
) -> Iterator[_Part]:
    heartbeats = clocks.true_heartbeats(tx, now)
    if stored.provisional:  # Its open holds were counted up to the time of the roll-up.
        heartbeats, now = daily.counted_heartbeats(tx), stored.rolled_up_at
    for id, hold in intervals.each_hold(tx, start, end):
        so_far = (
            [hold]
            if isinstance(hold, HoldGroup)
            else counting.held_so_far([hold], heartbeats, now, end)
        )
        for held in so_far:
            if row in counting.keys_of(held[:4], held.labels) and (billed := counting.billed(held)):
                who = (held.source, id, held.username, held.resource_pool)
                yield _Part(who, held.slots, held.micros, Fraction(billed, UNIT * SECOND))


def _waits(tx: Transaction, key: str, start: int, end: int) -> list[_Part]:
    waits = [
        (who, slots, micros)
        for who, slots, micros in intervals.each_granted_wait(tx, start, end)
        if key in (counting.TOTAL, counting.queued_key(who[3]))
    ]
    return [_Part(*wait, Fraction(wait[2], len(waits) * SECOND)) for wait in waits]
