"""The rows behind a report's pivot: by day and by month, each folded to fit in a page."""

import json
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from functools import partial
from itertools import chain
from operator import add
from typing import Any

from accounting.model.days import day_of, days_between
from accounting.overlap import Overlap
from accounting.queries.calendar import Calendar, skipping_quiet
from accounting.reports.data.measures import COUNT, RESOURCES, Measures, bytes_in_a_page, rounded
from accounting.store.breakdown import Alike, Overview

DIMENSIONS = ("source", "user", "pool", "project", "label", "outcome")

_MAX_BYTES = 1_300_000  # Of each of the two tables.
_MAX_LABEL_SETS = 5000
_MAX_TEXT = 150_000  # Bytes in the names of one dimension.
_FOLDED = object()

Key = tuple[Any, ...]


class Pivot:
    """An allocation is counted once: on the day its hold starts, else on the day it began."""

    def __init__(self, calendar: Calendar, sums: Overview, measures: Measures) -> None:
        self._measures = measures
        self._keys: dict[Key, int] = {}
        self._label_sets: set[str | None] = {None}
        # A row's day, key and figures. Arrays hold a year of a large cluster in a few megabytes.
        self._days, self._ids, self._figures = array("l"), array("l"), array("d")
        first, last = calendar.first, min(calendar.last, calendar.today)
        begins, _ = calendar.span(first, calendar.last)

        def add_day(found: Iterable[tuple[Alike, int]], start: int, end: int) -> None:
            day: defaultdict[Key, list[float]] = defaultdict(lambda: [0.0] * measures.width)
            for holds, counted in found:
                figures = day[*holds.held[:4], holds.held.labels, holds.state]
                figures[COUNT] += counted
                measures.add_holds(figures, holds, end)
            which = day_of(start, calendar.zone)
            for key, figures in day.items():
                self._add(which, key, figures)

        def read(start: int, end: int) -> bool:
            found = sums.holds(start, end, 0 if start == begins else start)
            adding.wait()
            if (one := next(found, None)) is not None:
                adding.start(partial(add_day, chain([one], found), start, end))
            return one is not None

        with Overlap[None](threaded=True) as adding:
            days = (calendar.span(it, it) for it in days_between(first, last))
            skipping_quiet(calendar.tx, days, read)
            adding.wait()
        unstarted: defaultdict[tuple[date, Key], int] = defaultdict(int)
        for *key, began in sums.never_started():
            day = day_of(max(began, begins), calendar.zone)
            unstarted[day, tuple(key)] += 1
        for (day, own), number in unstarted.items():
            self._add(day, own, [number] + [0.0] * (measures.width - 1))

    def by_day(self) -> dict[date, list[float]]:
        totals = self._summed({day: day for day in self._days}, [()] * len(self._keys))
        return {date.fromordinal(key[0]): own for key, own in totals.items()}

    def tables(self) -> dict[str, Any]:
        weights = [0.0] * len(self._keys)
        for _, id, figures in self._rows():
            weights[id] += figures[RESOURCES] + figures[COUNT]
        ranked = [self._ranked(place, weights) for place in range(len(DIMENSIONS))]
        ranks = [{value: rank for rank, value in enumerate(own)} for own in ranked]
        keys = [
            [own.get(value, len(own)) for own, value in zip(ranks, key, strict=True)]
            for key in self._keys
        ]
        days = set(self._days)
        months = {day: date.fromordinal(day).replace(day=1).toordinal() for day in days}
        sizes = [len(own) for own in ranked]
        return {
            "values": {
                name: [_shown(name, it) for it in own]
                for name, own in zip(DIMENSIONS, ranked, strict=True)
            },
            "days": self._table({day: day for day in days}, keys, sizes),
            "months": self._table(months, keys, sizes),
        }

    def _add(self, day: date, key: Key, figures: list[float]) -> None:
        if any(figures):
            if len(self._label_sets) < _MAX_LABEL_SETS:
                self._label_sets.add(key[4])
            if key[4] not in self._label_sets:
                key = (*key[:4], _FOLDED, key[5])
            self._days.append(day.toordinal())
            self._ids.append(self._keys.setdefault(key, len(self._keys)))
            self._figures.extend(figures)

    def _rows(self) -> Iterator[tuple[int, int, tuple[float, ...]]]:
        each = zip(*[iter(self._figures)] * self._measures.width, strict=True)
        return zip(self._days, self._ids, each, strict=True)

    def _ranked(self, place: int, weights: list[float]) -> list[Any]:
        """A dimension's values, largest first."""
        totals: defaultdict[Any, float] = defaultdict(float)
        for key, weight in zip(self._keys, weights, strict=True):
            totals[key[place]] += weight
        totals.pop(_FOLDED, None)
        kept, length = [], 0
        for value in sorted(totals, key=lambda it: (-totals[it], it or "")):
            if (length := length + bytes_in_a_page(value)) < _MAX_TEXT:
                kept.append(value)
        return kept

    def _table(
        self, periods: dict[int, int], keys: list[list[int]], sizes: list[int]
    ) -> dict[str, Any]:
        """Each row has its period, its values' ranks (-1 for the folded rest) and its figures."""
        order = {period: n for n, period in enumerate(sorted(set(periods.values())))}
        present = [0] * len(keys)  # A bit for each period in which the key has a row.
        for day, id in zip(self._days, self._ids, strict=True):
            present[id] |= 1 << order[periods[day]]
        kept, most = list(sizes), _MAX_BYTES // (3 * (1 + len(DIMENSIONS) + self._measures.width))
        places = {day: order[period] for day, period in periods.items()}
        while True:
            folded = _folded(keys, present, kept, most)
            summed = self._summed(places, folded)
            rows = [[*key, *rounded(figures)] for key, figures in sorted(summed.items())]
            if (size := bytes_in_a_page(rows)) <= _MAX_BYTES or not any(kept):
                break
            most = int(0.9 * len(rows) * _MAX_BYTES / size)
        return {
            "periods": [date.fromordinal(it) for it in order],
            "folded": {
                name: n
                for place, (name, n) in enumerate(zip(DIMENSIONS, kept, strict=True))
                if any(key[place] < 0 for key in folded)
            },
            "rows": rows,
        }

    def _summed(self, periods: dict[int, int], keys: list[Key]) -> dict[Key, list[float]]:
        found: dict[tuple[int, Key], list[Any]] = {}
        for day, id, figures in self._rows():
            before = found.get(key := (periods[day], keys[id]))
            found[key] = list(map(add, before, figures) if before else figures)
        return {(period, *key): own for (period, key), own in found.items()}


def _folded(keys: list[list[int]], present: list[int], kept: list[int], most: int) -> list[Key]:
    """Cut down `kept`, the number of each dimension's values, until the keys make `most` rows."""
    while True:
        folded = [
            tuple(rank if rank < n else -1 for rank, n in zip(key, kept, strict=True))
            for key in keys
        ]
        together: defaultdict[Key, int] = defaultdict(int)
        for key, bits in zip(folded, present, strict=True):
            together[key] |= bits
        if sum(bits.bit_count() for bits in together.values()) <= most or not any(kept):
            return folded
        widest = kept.index(max(kept))
        kept[widest] = kept[widest] * 2 // 3


def _shown(dimension: str, value: str | None) -> object:
    """A set of labels is its pairs."""
    return list(json.loads(value or "{}").items()) if dimension == "label" else value
