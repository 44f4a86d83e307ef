"""The rows behind a report's pivot table: by day and by month, each folded to fit in a page.

To fold is to replace the smallest values of a dimension, such as its least busy users, by one
value that stands for them all. Totals stay the same.
"""

import json
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from datetime import date
from enum import Enum
from functools import cache, partial
from itertools import chain
from operator import add
from typing import Any, NamedTuple

from accounting.model.counting import HeldTime
from accounting.model.days import day_of, days_between
from accounting.model.organisation import written_path
from accounting.model.owner import Owner
from accounting.model.times import Window
from accounting.pipeline import Pipeline
from accounting.queries.breakdown import ReportRange, State
from accounting.queries.calendar import skipping_quiet
from accounting.reports.data.measures import (
    COUNT,
    RESOURCES,
    Figures,
    Measures,
    bytes_in_a_page,
    rounded,
)

_MAX_BYTES = 1_300_000  # Of each of the two tables.
_MAX_LABEL_SETS = 5000
_MAX_TEXT = 150_000  # Bytes in the names of one dimension.
_LEAST_BYTES_FOR_A_NUMBER = 3
_FOLDED_RANK = -1

# For each dimension, the rank of a value among that dimension's values, the largest being 0.
_Ranks = tuple[int, ...]


class _Folded(Enum):
    """Stands in a row's key for values that are no longer told apart."""

    LABELS = "The sets of labels that came after the limit was reached."


class _PivotKey(NamedTuple):
    """What a row of the pivot is about. Its fields are the page's dimensions, in its order."""

    source: str
    user: str
    pool: str
    project: str | None
    label: str | _Folded | None
    outcome: State
    unit: str | None  # A page has this dimension only if the ledger has an organisation.


class Pivot:
    """Each day's figures, for each combination of the dimensions.

    An allocation is counted once: on the day when its hold starts, or else on the day it began.
    One that is older than the range is counted on the range's first day, and one that moves into
    the report's unit on the day of the move.
    """

    def __init__(self, subject: ReportRange, measures: Measures) -> None:
        calendar = subject.calendar
        self._subject, self._zone, self._measures = subject, calendar.zone, measures
        self._dimensions = list(_PivotKey._fields)
        if not subject.attribution.organisation.units:
            self._dimensions.remove("unit")
        self._range_start = calendar.span(calendar.first, calendar.last).start
        self._key_ids: dict[_PivotKey, int] = {}
        self._label_sets: set[object] = {None}
        # The rows, in columns. Arrays hold a year of a large cluster in a few megabytes.
        self._days, self._ids, self._figures = array("l"), array("l"), array("d")
        self._add_holds()
        self._add_unstarted()

    def tables(self) -> dict[str, Any]:
        """The page's `values` of each dimension, and its `days` and `months` that index them."""
        weights = [0.0] * len(self._key_ids)
        for _day, key_id, figures in self._rows():
            weights[key_id] += figures[RESOURCES] + figures[COUNT]  # Slot-seconds, and allocations.
        values = {name: self._largest_first(name, weights) for name in self._dimensions}
        keys = _as_ranks(self._key_ids, values)
        sizes = [len(kept) for kept in values.values()]
        days = {day: day for day in self._days}
        months = {day: date.fromordinal(day).replace(day=1).toordinal() for day in days}
        label_pairs = [list(json.loads(labels or "{}").items()) for labels in values["label"]]
        return {
            "values": values | {"label": label_pairs},
            "days": self._table(days, keys, sizes),
            "months": self._table(months, keys, sizes),
        }

    def _add_holds(self) -> None:
        """Add each day's holds. One day is added up on a second thread while the next is read."""
        calendar, breakdown = self._subject.calendar, self._subject.breakdown

        def read(window: Window) -> Iterable[tuple[HeldTime, State]]:
            holds = breakdown.holds(window)
            first = next(holds, None)
            return () if first is None else chain([first], holds)

        def busy_days(piece: Window) -> Iterator[tuple[Window, Iterable[tuple[HeldTime, State]]]]:
            last = min(day_of(piece.end - 1, self._zone), calendar.today)
            days = days_between(day_of(piece.start, self._zone), last)
            return skipping_quiet(calendar.tx, (calendar.span(day, day) for day in days), read)

        # A quiet time ends at a cut, where a hold that began long before may pass the filter.
        pieces = breakdown.pieces(calendar.span(calendar.first, calendar.last))
        adding: Future[None] | None = None
        with Pipeline() as pipeline:
            for window, holds in chain.from_iterable(map(busy_days, pieces)):
                if adding:
                    adding.result()
                adding = pipeline.submit(partial(self._add_day, window, holds))
            if adding:
                adding.result()

    def _add_day(self, window: Window, holds: Iterable[tuple[HeldTime, State]]) -> None:
        day = day_of(window.start, self._zone)
        comes_into_view = cache(partial(self._subject.comes_into_view, day))
        aliased = cache(partial(self._measures.aliases.owner, day=day))
        rows: defaultdict[tuple[Owner, str | None, State], Figures]
        rows = defaultdict(self._measures.blank)
        for held, state in holds:
            figures = rows[held.owner, held.labels, state]
            figures[COUNT] += held.holds if comes_into_view(held.owner) else held.starts
            self._measures.add_holds(figures, held)
            self._measures.add_cost(figures, held, aliased(held.owner), day)
        for (owner, labels, state), figures in rows.items():
            if key := self._key(day, owner, labels, state):
                self._add_row(day, key, figures)

    def _add_unstarted(self) -> None:
        numbers: Counter[tuple[date, _PivotKey]] = Counter()
        for allocation in self._subject.breakdown.unstarted():
            day = day_of(max(allocation.began, self._range_start), self._zone)
            if key := self._key(day, allocation.owner, allocation.labels, allocation.state):
                numbers[day, key] += 1
        for (day, key), number in numbers.items():
            figures = self._measures.blank()
            figures[COUNT] = number
            self._add_row(day, key, figures)

    def _key(
        self, day: date, recorded: Owner, labels: str | None, state: State
    ) -> _PivotKey | None:
        """The row in which some allocations count on a day. `None` if they are filtered out."""
        attribution = self._subject.attribution
        owner = attribution.owner_on(day, recorded)
        if owner is None:
            return None
        unit = written_path(attribution.units_of(owner.project, day))
        return _PivotKey(
            owner.source, owner.username, owner.resource_pool, owner.project, labels, state, unit
        )

    def _add_row(self, day: date, key: _PivotKey, figures: Figures) -> None:
        if not any(figures):
            return
        # Labels may be unique to each job, so they are folded at once, to bound the memory.
        if len(self._label_sets) < _MAX_LABEL_SETS:
            self._label_sets.add(key.label)
        if key.label not in self._label_sets:
            key = key._replace(label=_Folded.LABELS)
        self._days.append(day.toordinal())
        self._ids.append(self._key_ids.setdefault(key, len(self._key_ids)))
        self._figures.extend(figures)

    def _rows(self) -> Iterator[tuple[int, int, Sequence[float]]]:
        """Each row's day as an ordinal, the id of its key, and its figures."""
        numbers = iter(self._figures)
        figures_of_each_row = zip(*[numbers] * self._measures.width, strict=True)
        return zip(self._days, self._ids, figures_of_each_row, strict=True)

    def _largest_first(self, dimension: str, weights: list[float]) -> list[Any]:
        """A dimension's values by their weight, as many as the page has room to name."""
        totals: defaultdict[Any, float] = defaultdict(float)
        for key, weight in zip(self._key_ids, weights, strict=True):
            totals[getattr(key, dimension)] += weight
        totals.pop(_Folded.LABELS, None)
        kept, size = [], 0
        for value in sorted(totals, key=lambda value: (-totals[value], value or "")):
            size += bytes_in_a_page(value)
            if size >= _MAX_TEXT:
                break
            kept.append(value)
        return kept

    def _table(
        self, period_of_day: Mapping[int, int], keys: list[_Ranks], sizes: list[int]
    ) -> dict[str, Any]:
        """One of the page's tables. A row has its period's index, its ranks and its figures."""
        periods = sorted(set(period_of_day.values()))
        indexes = {period: index for index, period in enumerate(periods)}
        index_of_day = {day: indexes[period] for day, period in period_of_day.items()}
        presence = [0] * len(keys)  # For each key, a bit for each period in which it has a row.
        for day, key_id in zip(self._days, self._ids, strict=True):
            presence[key_id] |= 1 << index_of_day[day]

        numbers_in_a_row = 1 + len(self._dimensions) + self._measures.width
        most_rows = _MAX_BYTES // (_LEAST_BYTES_FOR_A_NUMBER * numbers_in_a_row)
        kept = list(sizes)
        while True:
            folded = _fold_to_fit(keys, presence, kept, most_rows)
            summed = sorted(self._summed(index_of_day, folded).items())
            rows = [[index, *ranks, *rounded(figures)] for (index, ranks), figures in summed]
            size = bytes_in_a_page(rows)
            if size <= _MAX_BYTES or not any(kept):
                break
            most_rows = int(0.9 * len(rows) * _MAX_BYTES / size)
        return {
            "periods": [date.fromordinal(period) for period in periods],
            "folded": {
                dimension: kept[place]
                for place, dimension in enumerate(self._dimensions)
                if any(ranks[place] == _FOLDED_RANK for ranks in folded)
            },
            "rows": rows,
        }

    def _summed(
        self, period_of_day: Mapping[int, int], keys: list[_Ranks]
    ) -> dict[tuple[int, _Ranks], Figures]:
        """The rows added up by period, and by what `keys` has in place of each key."""
        totals: dict[tuple[int, _Ranks], Figures] = {}
        for day, key_id, figures in self._rows():
            group = period_of_day[day], keys[key_id]
            so_far = totals.get(group)
            totals[group] = list(map(add, so_far, figures) if so_far else figures)
        return totals


def _as_ranks(keys: Iterable[_PivotKey], values: Mapping[str, Sequence[Any]]) -> list[_Ranks]:
    """Each key as ranks among its dimensions' values. One that is not there ranks last."""
    rankings = {
        dimension: {value: rank for rank, value in enumerate(ranked)}
        for dimension, ranked in values.items()
    }
    return [
        tuple(ranks.get(getattr(key, name), len(ranks)) for name, ranks in rankings.items())
        for key in keys
    ]


def _fold_to_fit(
    keys: list[_Ranks], presence: list[int], kept: list[int], most_rows: int
) -> list[_Ranks]:
    """The keys, folded until they make no more than `most_rows` rows.

    `kept` is the number of values that each dimension keeps. It is cut down in place.
    """
    while True:
        folded = [
            tuple(
                rank if rank < limit else _FOLDED_RANK
                for rank, limit in zip(ranks, kept, strict=True)
            )
            for ranks in keys
        ]
        merged: defaultdict[_Ranks, int] = defaultdict(int)
        for ranks, periods in zip(folded, presence, strict=True):
            merged[ranks] |= periods
        if sum(periods.bit_count() for periods in merged.values()) <= most_rows or not any(kept):
            return folded
        widest = kept.index(max(kept))
        kept[widest] = kept[widest] * 2 // 3
