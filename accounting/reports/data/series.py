"""A report's figures over time: use, capacity and pending demand, and the load on each node."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from math import ceil
from typing import Any

from accounting.model import counting
from accounting.model.days import day_of, days_between
from accounting.model.times import HOUR, SECOND, Window
from accounting.queries.breakdown import ReportRange
from accounting.queries.calendar import Calendar
from accounting.queries.parts import Part, parts
from accounting.queries.peaks import Levels, Sweep
from accounting.queries.utilisation import Utilisation
from accounting.reports.data.holders import MOST_USERS, holders, in_units
from accounting.reports.data.measures import Measures

_SHORT_STEPS = [
    seconds * SECOND for seconds in (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 14_400)
]
_MAX_SHORT_STEPS = 120
_MAX_DAY_STEPS = 400
_SHORTEST_DAY = 20 * HOUR  # Longer than any short step, and shorter than any real day.
_HEAT_COLUMNS = 60
_HEAT_NODES = 150

_Seconds = defaultdict[str, float]  # The resource-seconds of one step, by resource.


class Series:
    """The range cut into steps, with the mean of each figure over each step, and its peak.

    A step is one or more days. A short history gets steps of less than a day.
    """

    def __init__(self, subject: ReportRange, measures: Measures) -> None:
        self._subject, self._calendar = subject, subject.calendar
        self._resources, self._with_capacity = measures.names, measures.with_capacity

    def tables(self, *, with_holders: bool) -> dict[str, Any]:
        """The page's `series` and `heat`. Only the `holders` in `series` name any users."""
        if not self._steps:
            return {"series": None, "heat": None}
        most_users = MOST_USERS if with_holders else 0
        sweep = Sweep(self._subject, self._edges, self._resources, most_users)
        peaks = {"used": sweep.held(), "pending": sweep.pending()}
        series: dict[str, Any] = {
            "edges": _in_milliseconds(self._edges),
            "inDays": self._is_in_days,
            "used": self._means(self._used()),
            "pending": self._means(self._totals(peaks["pending"])),
            "capacity": self._means(self._offered()),
            "peaks": {kind: self._peaks(by_step) for kind, by_step in peaks.items()},
        }
        if with_holders:
            series["holders"] = holders(peaks, self._resources, self._subject.attribution.scope)
        return {"series": series, "heat": self._heat()}

    @cached_property
    def _edges(self) -> list[int]:
        """Where each step starts, and then where the last one ends."""
        calendar = self._calendar
        whole = calendar.span(calendar.first, calendar.last)
        data = self._subject.data_start, min(self._subject.data_end, calendar.now)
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

    @property
    def _is_in_days(self) -> bool:
        first_step = self._steps[0]
        return first_step.end - first_step.start >= _SHORTEST_DAY

    def _blank(self) -> list[_Seconds]:
        return [defaultdict(float) for _ in self._steps]

    def _means(self, totals: list[_Seconds]) -> list[list[float]]:
        """For each resource, its mean amount in each step, from its seconds in each step."""
        return [
            [
                float(f"{seconds[resource] / _seconds_in(step):.6g}")
                for seconds, step in zip(totals, self._steps, strict=True)
            ]
            for resource in self._resources
        ]

    def _peaks(self, by_step: list[Levels]) -> list[dict[str, Any]]:
        """For each resource, the `amounts` of its peaks, and their `times`.

        Those are in microseconds. A millisecond earlier, the last job may not have started.
        """
        return [
            {
                "amounts": [in_units(levels[resource].peak) for levels in by_step],
                "times": [levels[resource].peak_at for levels in by_step],
            }
            for resource in self._resources
        ]

    def _totals(self, by_step: list[Levels]) -> list[_Seconds]:
        totals = self._blank()
        for seconds, levels in zip(totals, by_step, strict=True):
            for resource, level in levels.items():
                seconds[resource] = counting.in_seconds(level.total)
        return totals

    def _used(self) -> list[_Seconds]:
        totals = self._blank()
        for index, part in self._parts_of_usage():
            totals[index][part.resource] += part.seconds
        return totals

    def _parts_of_usage(self) -> Iterator[tuple[int, Part]]:
        """The usage in parts, each with its step's index. Whole days come from the stored sums."""
        calendar = self._calendar
        if not self._is_in_days:
            for index, step in enumerate(self._steps):
                for part in parts(calendar, calendar.scope, None, during=step):
                    yield index, part
            return
        by_day = calendar.scope._replace(by=frozenset({"day"}), period="day")
        for part in parts(Calendar(calendar.tx, by_day, calendar.now), by_day, None):
            if day := part.key.period:
                yield _step_at(self._edges, calendar.span(day, day).start), part

    def _offered(self) -> list[_Seconds]:
        """The capacity. A step has it only if that of some place is known throughout the step.

        A resource whose capacity covers only a part of its use has none in any step.
        """
        utilisation, totals = Utilisation(self._calendar, None), self._blank()
        supplies = [utilisation.supplies[place] for place in utilisation.places(by_pool=False)]
        for seconds, step in zip(totals, self._steps, strict=True):
            offers = [supply.over(step.start, step.end) for supply in supplies]
            for name in self._with_capacity:
                if any(not any(supply.gaps(name, step.start, step.end)) for supply in supplies):
                    seconds[name] = counting.in_seconds(sum(offer[name] for offer in offers))
        return totals

    def _heat(self) -> dict[str, Any] | None:
        """The mean slots on each of the busiest nodes. A hold's are shared evenly by its nodes."""
        edges_in_a_column = ceil(len(self._edges) / _HEAT_COLUMNS)
        edges = sorted({*self._edges[::edges_in_a_column], self._edges[-1]})
        columns = [Window(start, end) for start, end in pairwise(edges)]
        loads: defaultdict[str, list[float]] = defaultdict(lambda: [0.0] * len(columns))
        for index, column in enumerate(columns):
            for held, nodes in self._subject.breakdown.holds_on_nodes(column):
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


def _step_at(edges: list[int], at: int) -> int:
    """The index of the step that has this time, or else of the nearest step."""
    return bisect_right(edges, at, lo=1, hi=len(edges) - 1) - 1


def _seconds_in(window: Window) -> float:
    return (window.end - window.start) / SECOND


def _in_milliseconds(times: list[int]) -> list[int]:
    return [at // 1000 for at in times]
