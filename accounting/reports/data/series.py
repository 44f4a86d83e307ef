"""A report's figures over time: use, capacity and pending demand, and the load on each node."""

from bisect import bisect_right
from collections import defaultdict
from functools import cached_property
from itertools import pairwise
from math import ceil
from operator import add
from typing import Any

from accounting.model import counting
from accounting.model.days import day_of, days_between
from accounting.model.times import END_OF_TIME, HOUR, SECOND, Window
from accounting.queries.breakdown import ReportRange, Waiting
from accounting.queries.utilisation import Utilisation
from accounting.reports.data.measures import Figures, Measures
from accounting.reports.data.pivot import Pivot

_SHORT_STEPS = [
    seconds * SECOND for seconds in (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 14_400)
]
_MAX_SHORT_STEPS = 120
_MAX_DAY_STEPS = 400
_SHORTEST_DAY = 20 * HOUR  # Longer than any short step, and shorter than any real day.
_HEAT_COLUMNS = 60
_HEAT_NODES = 150


class Series:
    """The range cut into steps, and the mean of each figure over each step.

    A step is one or more days. A short history gets steps of less than a day.
    """

    def __init__(self, subject: ReportRange, measures: Measures, pivot: Pivot) -> None:
        self._calendar, self._breakdown = subject.calendar, subject.breakdown
        self._data_end = subject.data_end
        self._measures, self._pivot = measures, pivot

    def tables(self) -> dict[str, Any]:
        """The page's `series` and `heat`."""
        if not self._steps:
            return {"series": None, "heat": None}
        series = {
            "edges": _in_milliseconds(self._edges),
            "used": self._means(self._used()),
            "pending": self._means(self._pending()),
            "capacity": self._means(self._offered()),
        }
        return {"series": series, "heat": self._heat()}

    @cached_property
    def _edges(self) -> list[int]:
        """Where each step starts, and then where the last one ends."""
        calendar = self._calendar
        whole = calendar.span(calendar.first, calendar.last)
        data = calendar.began or END_OF_TIME, min(self._data_end, calendar.now)
        start, end = counting.clip(*data, whole)
        if start >= end:
            return []
        for step in _SHORT_STEPS:
            if end - start <= step * _MAX_SHORT_STEPS:
                return [*range(max(start - start % step, whole.start), end, step), end]
        days = list(days_between(day_of(start, calendar.zone), day_of(end - 1, calendar.zone)))
        days_in_a_step = ceil(len(days) / _MAX_DAY_STEPS)
        return sorted({*(calendar.span(day, day).start for day in days[::days_in_a_step]), end})

    @cached_property
    def _steps(self) -> list[Window]:
        return [Window(start, end) for start, end in pairwise(self._edges)]

    def _blank(self) -> list[Figures]:
        return [self._measures.blank() for _ in self._steps]

    def _means(self, totals: list[Figures]) -> list[list[float]]:
        """For each resource, its mean amount in each step, from its seconds in each step."""
        return [
            [
                float(f"{figures[place] / _seconds_in(step):.6g}")
                for figures, step in zip(totals, self._steps, strict=True)
            ]
            for place in self._measures.places.values()
        ]

    def _used(self) -> list[Figures]:
        totals = self._blank()
        first_step = self._steps[0]
        if first_step.end - first_step.start < _SHORTEST_DAY:
            for figures, step in zip(totals, self._steps, strict=True):
                for held, _state in self._breakdown.holds(step):
                    self._measures.add_holds(figures, held)
            return totals
        # The pivot has counted the days already.
        for day, figures in self._pivot.by_day().items():
            index = _step_at(self._edges, self._calendar.span(day, day).start)
            totals[index] = list(map(add, totals[index], figures))
        return totals

    def _pending(self) -> list[Figures]:
        pending = _WaitedFor(self._edges, self._measures)
        for index, step in enumerate(self._steps):
            for ended in self._breakdown.ended_waits(step):
                pending.add(ended.before)
                pending.add_inside(index, ended.before, ended.micros_inside)
        for ended in self._breakdown.ended_waits(Window(self._edges[-1], END_OF_TIME)):
            pending.add(ended.before)
        for waiting in self._breakdown.open_waits():
            pending.add(waiting)
        return pending.totals()

    def _offered(self) -> list[Figures]:
        """The capacity. A step has it only if that of some place is known throughout the step.

        A resource whose capacity covers only a part of its use has none in any step.
        """
        utilisation, totals = Utilisation(self._calendar, None), self._blank()
        supplies = [utilisation.supplies[place] for place in utilisation.places(by_pool=False)]
        for figures, step in zip(totals, self._steps, strict=True):
            offers = [supply.over(step.start, step.end) for supply in supplies]
            for name, place in self._measures.places.items():
                if name not in self._measures.with_capacity:
                    continue
                if any(not any(supply.gaps(name, step.start, step.end)) for supply in supplies):
                    figures[place] = counting.in_seconds(sum(offer[name] for offer in offers))
        return totals

    def _heat(self) -> dict[str, Any] | None:
        """The mean slots on each of the busiest nodes. A hold's are shared evenly by its nodes."""
        edges_in_a_column = ceil(len(self._edges) / _HEAT_COLUMNS)
        edges = sorted({*self._edges[::edges_in_a_column], self._edges[-1]})
        columns = [Window(start, end) for start, end in pairwise(edges)]
        loads: defaultdict[str, list[float]] = defaultdict(lambda: [0.0] * len(columns))
        for index, column in enumerate(columns):
            for held, nodes in self._breakdown.holds_on_nodes(column):
                mean_slots = counting.in_seconds(counting.billed(held)) / _seconds_in(column)
                for node in nodes:
                    loads[node][index] += mean_slots / len(nodes)
        busiest = sorted(loads, key=lambda node: (-sum(loads[node]), node))[:_HEAT_NODES]
        if not busiest:
            return None
        return {
            "edges": _in_milliseconds(edges),
            "nodes": busiest,
            "rows": [[float(f"{load:.4g}") for load in loads[node]] for node in busiest],
            "known": len(loads),
        }


class _WaitedFor:
    """The resource-seconds that were waited for in each step.

    A wait may span hundreds of steps. So it is noted only where it starts and where it ends, as a
    change in the amount that waits, and `totals` carries that amount through the steps between.
    """

    def __init__(self, edges: list[int], measures: Measures) -> None:
        self._edges, self._measures = edges, measures
        self._whole = Window(edges[0], edges[-1])
        self._partial = [measures.blank() for _ in pairwise(edges)]
        self._changes = [measures.blank() for _ in edges]  # At each edge.

    def add(self, waiting: Waiting) -> None:
        start, end = counting.clip(waiting.start, waiting.end, self._whole)
        if start < end:
            self._change(waiting, start, waiting.number)
            self._change(waiting, end, -waiting.number)

    def add_inside(self, index: int, waiting: Waiting, micros: float) -> None:
        """Add time that waits for the same resources as `waiting` spent inside one step."""
        for place, seconds in self._measures.rates_of_request(waiting.slots, waiting.resources):
            self._partial[index][place] += seconds * micros

    def totals(self) -> list[Figures]:
        totals = []
        level = self._measures.blank()
        for index, (start, end) in enumerate(pairwise(self._edges)):
            level = list(map(add, level, self._changes[index]))
            # Where all waits have ended, what was added and taken away leaves only rounding.
            totals.append(
                [
                    max(round(partial + throughout * (end - start), 6), 0)
                    for partial, throughout in zip(self._partial[index], level, strict=True)
                ]
            )
        return totals

    def _change(self, waiting: Waiting, at: int, number: int) -> None:
        """From `at` on, `number` more such requests wait."""
        index = _step_at(self._edges, at)
        rest_of_the_step = self._edges[index + 1] - at
        for place, seconds in self._measures.rates_of_request(waiting.slots, waiting.resources):
            self._partial[index][place] += number * seconds * rest_of_the_step
            self._changes[index + 1][place] += number * seconds


def _step_at(edges: list[int], at: int) -> int:
    """The index of the step that has this time. The last edge belongs to the last step."""
    return min(bisect_right(edges, at), len(edges) - 1) - 1


def _seconds_in(window: Window) -> float:
    return (window.end - window.start) / SECOND


def _in_milliseconds(times: list[int]) -> list[int]:
    return [at // 1000 for at in times]
