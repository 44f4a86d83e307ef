"""A second count of each day, for `verify`: one walk through the holds, in the order of time.

It shares no counting code and no query with the roll-up, so that a fault in either shows as a
difference. That is why it restates the rules of `model.counting`. When one of those is changed on
purpose, change it here too, in this module's own terms.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from msgspec import Struct

from accounting.model import percentiles
from accounting.model.days import bounds
from accounting.model.figures import (
    AggregateKey,
    AggregateRow,
    DayRows,
    QueueRow,
    UsageRow,
    WaitFigures,
    WaitSum,
)
from accounting.model.life import Heartbeats
from accounting.model.owner import Owner
from accounting.store.scans import ScannedHold, ScannedWait

_MICROS = 10**6  # In a second.
_BILLIONTHS = 10**9  # In an amount of 1.

_Exact = int | Fraction  # Billionths of an amount, times microseconds.


class RecountedDay(NamedTuple):
    """What a roll-up should have stored for one day."""

    rows: DayRows
    wait_sums: list[WaitSum]


class _EndedHold(Struct, frozen=True, gc=False):
    """A hold, and where it ends or has got to so far."""

    hold: ScannedHold
    end: int


@dataclass(slots=True)
class _WaitLengths:
    """The lengths of one owner's waits, in microseconds."""

    granted: list[int] = field(default_factory=list)
    abandoned: list[int] = field(default_factory=list)


def recount(
    days: Iterable[date],
    zone: ZoneInfo,
    holds: Iterator[ScannedHold],
    waits: Iterator[ScannedWait],
    heartbeats: Heartbeats,
    now: int,
) -> Iterator[RecountedDay]:
    """Count each of the days afresh.

    The days must be in order, the holds in the order of their starts, and the waits in that of
    their ends. Only the holds that cross midnight stay in memory.
    """
    running: list[_EndedHold] = []
    hold, wait = next(holds, None), next(waits, None)
    for day in days:
        count = _DayCount(day, zone)
        for ended in running:
            count.add_hold(ended.hold, ended.end)
        running = [ended for ended in running if ended.end > count.end]

        while hold is not None and hold.start < count.end:
            end = _end_of(hold, heartbeats, now)
            count.add_hold(hold, end)
            if end > count.end:
                running.append(_EndedHold(hold, end))
            hold = next(holds, None)

        while wait is not None and wait.end < count.end:
            count.add_wait(wait)
            wait = next(waits, None)
        yield count.result()


def _end_of(hold: ScannedHold, heartbeats: Heartbeats, now: int) -> int:
    """Where a hold ends. An open one counts up to its last sign of life."""
    if hold.end is not None:
        return hold.end
    signs_of_life = [hold.seen]
    if hold.watchers is not None:
        if hold.owner.source in heartbeats.sources:
            signs_of_life += [heartbeats.latest.get(watcher, 0) for watcher in hold.watchers]
        else:
            signs_of_life.append(now)  # Its master sends no heartbeats, and is trusted.
    return max(signs_of_life)


@lru_cache(maxsize=4096)
def _amounts_in(resources: str | None) -> dict[str, int]:
    """A hold's resources by name, in billionths."""
    exact = json.loads(resources or "{}", parse_float=Fraction)
    return {name: int(amount * _BILLIONTHS) for name, amount in exact.items()}


class _DayCount:
    """The exact sums of one day, as its holds and waits are added."""

    def __init__(self, day: date, zone: ZoneInfo) -> None:
        window = bounds(day, zone)
        self.day, self.start, self.end = day, window.start, window.end
        self._usage: defaultdict[Owner, defaultdict[str, _Exact]]  # By owner and resource.
        self._usage = defaultdict(lambda: defaultdict(int))
        self._slots_by_labels: defaultdict[str, _Exact] = defaultdict(int)
        self._waits: defaultdict[Owner, _WaitLengths] = defaultdict(_WaitLengths)

    def add_hold(self, hold: ScannedHold, end: int) -> None:
        """Add the part of a hold that lies inside the day, if any does."""
        held = min(end, self.end) - max(hold.start, self.start)
        if held <= 0:
            return
        # Suspension is spread evenly over the hold, and frees only its CPUs.
        active: _Exact = held
        if hold.suspended:
            length = end - hold.start
            active = held * (1 - Fraction(min(hold.suspended, length), length))

        usage = self._usage[hold.owner]
        for name, amount in _amounts_in(hold.resources).items():
            usage[name] += amount * (active if name == "cpu" else held)
        billed = hold.slots * (active if hold.slots_are_cpus else held)
        usage["slots"] += billed
        if hold.labels:
            self._slots_by_labels[hold.labels] += billed

    def add_wait(self, wait: ScannedWait) -> None:
        """Add a wait, whole, unless it ended before the day or runs backward."""
        length = wait.end - wait.request
        if length < 0 or wait.end < self.start:
            return
        waits = self._waits[wait.owner]
        if wait.granted:
            waits.granted.append(length)
        else:
            waits.abandoned.append(length)

    def result(self) -> RecountedDay:
        """The day's rows and its sums of waits, from the holds and waits that have been added."""
        usage = [
            UsageRow(owner, resource, _seconds(exact))
            for owner, by_resource in self._usage.items()
            for resource, exact in by_resource.items()
            if exact
        ]
        wait_sums = [
            WaitSum(self.day, owner, _figures_of(waits), percentiles.encoded(waits.granted))
            for owner, waits in self._waits.items()
        ]
        rows = DayRows(
            resource_aggregates=[*self._slot_totals(), *self._mean_waits()],
            usage_daily=usage,
            queue_daily=[QueueRow(wait_sum.owner, wait_sum.figures) for wait_sum in wait_sums],
        )
        return RecountedDay(rows, wait_sums)

    def _slot_totals(self) -> Iterator[AggregateRow]:
        """The rows of `resource_aggregates` that count slots. Only the total is given if 0."""
        total: _Exact = 0
        totals: defaultdict[tuple[str, str], _Exact] = defaultdict(int)
        for owner, by_resource in self._usage.items():
            slots = by_resource["slots"]
            total += slots
            totals["username", owner.username] += slots
            totals["resource_pool", owner.resource_pool] += slots
            if owner.project is not None:
                totals["project", owner.project] += slots
        for labels, slots in self._slots_by_labels.items():
            for key, value in json.loads(labels).items():
                totals["label", f"{key}={value}"] += slots

        yield AggregateRow(AggregateKey("total", "total"), _seconds(total))
        for (aggregation_type, name), slots in totals.items():
            if slots:
                yield AggregateRow(AggregateKey(aggregation_type, name), _seconds(slots))

    def _mean_waits(self) -> Iterator[AggregateRow]:
        """The `queued` rows: the mean of the granted waits in all pools, and in each with any."""
        by_pool: defaultdict[str, list[int]] = defaultdict(list)
        for owner, waits in self._waits.items():
            by_pool[owner.resource_pool] += waits.granted

        in_all_pools = [length for lengths in by_pool.values() for length in lengths]
        yield AggregateRow(AggregateKey("queued", "total"), _mean_seconds(in_all_pools))
        for pool, lengths in by_pool.items():
            if lengths:
                yield AggregateRow(AggregateKey("queued", _key_of(pool)), _mean_seconds(lengths))


def _figures_of(waits: _WaitLengths) -> WaitFigures:
    return WaitFigures(
        waits=len(waits.granted),
        wait_seconds=sum(waits.granted) / _MICROS,
        max_wait_seconds=max(waits.granted, default=0) / _MICROS,
        abandoned=len(waits.abandoned),
        abandoned_seconds=sum(waits.abandoned) / _MICROS,
    )


def _key_of(pool: str) -> str:
    """The key of a pool's mean wait.

    A pool called "total" gets the prefix "pool:", to keep it apart from the real total. So a pool
    that is called "pool:total" needs one more, and so on.
    """
    *prefixes, name = pool.split(":")
    if name == "total" and all(prefix == "pool" for prefix in prefixes):
        return f"pool:{pool}"
    return pool


def _mean_seconds(lengths: list[int]) -> float:
    return sum(lengths) / (len(lengths) * _MICROS) if lengths else 0.0


def _seconds(exact: _Exact) -> float:
    return float(exact / (_MICROS * _BILLIONTHS))
