"""A second count of each day, for `verify`: one walk through the holds, in the order of time.

It shares no counting code and no query with the roll-up, so that a fault in either shows.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from fractions import Fraction
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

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
from accounting.store.scans import Hold, Wait

Figures = tuple[DayRows, list[WaitSum]]
Aggregate = tuple[str, str, float]

_MICROS = 10**6
_NANOS = 10**9


def with_ends(
    holds: Iterable[Hold], heartbeats: Heartbeats, now: int
) -> Iterator[tuple[Hold, int]]:
    """Each hold that lasts any time, and where it ends."""
    for hold in holds:
        end = hold.seen if hold.end is None else hold.end
        if hold.watchers is not None:
            end = heartbeats.open_until(hold.source, end, hold.watchers.split(), now)
        if end > hold.start:
            yield hold, end


def recount(
    days: Iterable[date], zone: ZoneInfo, holds: Iterator[tuple[Hold, int]], waits: Iterator[Wait]
) -> Iterator[Figures]:
    """Each day's rows of the three daily tables, and those of its waits again, with their codes.

    All three arguments are in the order of time.
    """
    running: list[tuple[Hold, int]] = []
    hold, wait = next(holds, None), next(waits, None)
    for day in days:
        start, end = bounds(day, zone)
        count = _Day(start, end)
        running = [each for each in running if count.add_hold(*each)]
        while hold is not None and hold[0].start < end:
            if count.add_hold(*hold):
                running.append(hold)
            hold = next(holds, None)
        while wait is not None and wait.end < end:
            count.add_wait(wait)
            wait = next(waits, None)
        yield count.figures(day)


@lru_cache(maxsize=4096)
def amounts_in(resources: str | None) -> dict[str, int]:
    """In billionths."""
    exact = json.loads(resources or "{}", parse_float=Fraction)
    return {name: int(amount * _NANOS) for name, amount in exact.items()}


class _Day:
    def __init__(self, start: int, end: int) -> None:
        self._start, self._end = start, end
        self._usage: defaultdict[tuple[Any, ...], int | Fraction] = defaultdict(int)
        self._labels: defaultdict[str, int | Fraction] = defaultdict(int)
        self._waits: defaultdict[tuple[Any, ...], list[int]] = defaultdict(lambda: [0] * 5)
        self._lengths: defaultdict[tuple[Any, ...], list[int]] = defaultdict(list)

    def add_hold(self, hold: Hold, end: int) -> bool:
        """Return whether it runs on into later days."""
        held = min(end, self._end) - max(hold.start, self._start)
        if held > 0:
            active: int | Fraction = held
            if hold.suspended:
                whole = end - hold.start
                active = held * (1 - Fraction(min(hold.suspended, whole), whole))
            owner = hold[4:8]
            for name, amount in amounts_in(hold.resources).items():
                self._usage[owner, name] += amount * (active if name == "cpu" else held)
            billed = hold.slots * (active if hold.slots_are_cpus else held)
            self._usage[owner, "slots"] += billed
            if hold.labels:
                self._labels[hold.labels] += billed
        return end > self._end

    def add_wait(self, wait: Wait) -> None:
        length = wait.end - wait.request
        if length < 0 or wait.end < self._start:
            return
        sums = self._waits[wait[3:]]
        if wait.granted:
            sums[:3] = sums[0] + 1, sums[1] + length, max(sums[2], length)
            self._lengths[wait[3:]].append(length)
        else:
            sums[3:] = sums[3] + 1, sums[4] + length

    def figures(self, day: date) -> Figures:
        usage = [
            UsageRow(Owner(*owner), name, _seconds(exact))
            for (owner, name), exact in self._usage.items()
            if exact
        ]
        queue = [
            QueueRow(
                Owner(*owner),
                WaitFigures(waits, waited / _MICROS, longest / _MICROS, left, left_after / _MICROS),
            )
            for owner, (waits, waited, longest, left, left_after) in self._waits.items()
        ]
        coded = [
            WaitSum(day, row.owner, row.figures, percentiles.encoded(self._lengths[row.owner]))
            for row in queue
        ]
        aggregates = [
            AggregateRow(AggregateKey(kind, key), seconds)
            for kind, key, seconds in (*self._totals(), *self._means())
        ]
        return DayRows(aggregates, usage, queue), coded

    def _totals(self) -> Iterator[Aggregate]:
        totals: defaultdict[tuple[str, str], int | Fraction] = defaultdict(int)
        for ((_, user, pool, project), name), exact in self._usage.items():
            if name == "slots":
                totals["total", "total"] += exact
                totals["username", user] += exact
                totals["resource_pool", pool] += exact
                if project is not None:
                    totals["project", project] += exact
        for labels, exact in self._labels.items():
            for key, value in json.loads(labels).items():
                totals["label", f"{key}={value}"] += exact
        yield "total", "total", _seconds(totals.pop(("total", "total"), 0))
        yield from ((*key, _seconds(exact)) for key, exact in totals.items() if exact)

    def _means(self) -> Iterator[Aggregate]:
        pools: defaultdict[str | None, list[int]] = defaultdict(lambda: [0, 0])
        for (_, _, pool, _), (waits, waited, *_) in self._waits.items():
            for key in (None, pool):
                pools[key][0] += waits
                pools[key][1] += waited
        waits, waited = pools.pop(None, [0, 0])
        yield "queued", "total", waited / (max(waits, 1) * _MICROS)
        for name, (waits, waited) in pools.items():
            if waits and name is not None:
                *prefixes, rest = name.split(":")
                clashes = rest == "total" and all(prefix == "pool" for prefix in prefixes)
                yield "queued", f"pool:{name}" if clashes else name, waited / (waits * _MICROS)


def _seconds(exact: int | Fraction) -> float:
    return float(exact / (_MICROS * _NANOS))
