"""The allocations behind one row of `resource_aggregates`, and each one's share of it."""

from collections.abc import Iterator
from datetime import date
from difflib import get_close_matches
from fractions import Fraction
from typing import NamedTuple

from accounting.errors import NotFoundError
from accounting.model import counting
from accounting.model.amounts import UNIT
from accounting.model.days import bounds, zone_named
from accounting.model.figures import MEAN_WAIT, QUEUED, TOTAL, AggregateKey
from accounting.model.owner import Owner
from accounting.model.times import SECOND, Window
from accounting.results import Explanation, Share
from accounting.rollup.day_rows import queued_key, usage_keys
from accounting.store import daily, holds, waits
from accounting.store.daily import DayResult, DayState
from accounting.store.engine.database import Transaction
from accounting.store.records import clocks
from accounting.wording import call

TYPES = ("username", "resource_pool", "project", "label", TOTAL, QUEUED)


class _Contribution(NamedTuple):
    """What one allocation adds to a row."""

    owner: Owner
    allocation_id: str
    slots: int
    micros: int  # How long it held inside the day, or waited.
    seconds: Fraction


def explain(
    day: date, aggregation_type: str, aggregation_key: str, now: int, tx: Transaction
) -> Explanation:
    """A stored row's value, and the allocations that it counts now, the largest first."""
    if aggregation_type not in TYPES:
        raise ValueError(f"unknown type {aggregation_type!r}. The types are: {', '.join(TYPES)}.")
    key = AggregateKey(aggregation_type, aggregation_key)
    [stored] = daily.stored(tx, [day])
    value = _stored_value(stored, key)
    window = bounds(day, zone_named(daily.settings(tx).timezone))
    if aggregation_type == QUEUED:
        parts = _waits(tx, key, window)
    else:
        parts = list(_holds(tx, key, window, stored.state, now))
    parts.sort(key=lambda part: (-part.seconds, part.owner.source, part.allocation_id))
    whole = sum(part.seconds for part in parts)
    shares = (
        Share(
            source=part.owner.source,
            allocation_id=part.allocation_id,
            username=part.owner.username,
            resource_pool=part.owner.resource_pool,
            slots=part.slots / UNIT,
            duration=part.micros / SECOND,
            seconds=float(part.seconds),
            share=float(part.seconds / (whole or 1)),
        )
        for part in parts
    )
    return Explanation(stored=value, seconds=float(whole), shares=tuple(shares))


def _stored_value(stored: DayResult, key: AggregateKey) -> float:
    day, values = stored.day, stored.rows.aggregates()
    if not values:
        raise NotFoundError(f"{day} is not rolled up. Run {call('aggregate_day', str(day))} first.")
    if key not in values:
        kind, name = key.aggregation_type, key.aggregation_key
        known = [other.aggregation_key for other in values if other.aggregation_type == kind]
        near = get_close_matches(name, known) or sorted(known)[:3]
        advice = f"The nearest keys are {', '.join(map(repr, near))}." if near else "It has none."
        raise NotFoundError(f"{day} has no {kind} row for {name!r}. {advice}")
    return values[key]


def _holds(
    tx: Transaction, key: AggregateKey, window: Window, state: DayState, now: int
) -> Iterator[_Contribution]:
    if state.provisional:  # Its open holds were counted up to the time of the roll-up.
        heartbeats, now = daily.counted_heartbeats(tx), state.rolled_up_at
    else:
        heartbeats = clocks.true_heartbeats(tx, now)
    filters = {}
    if key.aggregation_type in Owner._fields:
        filters = {key.aggregation_type: [key.aggregation_key]}
    for held, allocation_id in holds.one_by_one(tx, window, filters, heartbeats, now):
        billed = counting.billed(held)
        if billed and key in usage_keys(held.owner, held.labels):
            seconds = Fraction(billed, UNIT * SECOND)
            yield _Contribution(held.owner, allocation_id, held.slots, held.micros, seconds)


def _waits(tx: Transaction, key: AggregateKey, window: Window) -> list[_Contribution]:
    """The row is a mean, so each wait adds its length divided by their number."""
    counted = [
        wait
        for wait in waits.granted_one_by_one(tx, window)
        if key in (MEAN_WAIT, queued_key(wait.owner.resource_pool))
    ]
    return [
        _Contribution(
            owner=wait.owner,
            allocation_id=wait.allocation_id,
            slots=wait.slots,
            micros=wait.length,
            seconds=Fraction(wait.length, len(counted) * SECOND),
        )
        for wait in counted
    ]
