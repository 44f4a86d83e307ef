"""A report's figures over time: use, capacity and pending demand, and the load on each node."""

import json
from bisect import bisect_right
from collections import defaultdict
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

from accounting.model.amounts import UNIT
from accounting.model.days import day_of, days_between
from accounting.model.times import END_OF_TIME, HOUR, SECOND
from accounting.queries.calendar import Calendar
from accounting.queries.utilisation import Utilisation
from accounting.reports.data.measures import RESOURCES, Measures
from accounting.reports.data.pivot import Pivot
from accounting.rollup.counting import in_seconds
from accounting.store.breakdown import Overview

_STEPS = [n * SECOND for n in (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 14_400)]
_MAX_STEPS = 120
_MAX_DAY_STEPS = 400
_HEAT_COLUMNS = 60
_HEAT_NODES = 150


class Series:
    """Each figure is a mean over one step. A short history gets steps of less than a day."""

    def __init__(
        self, calendar: Calendar, sums: Overview, measures: Measures, cube: Pivot, until: int
    ) -> None:
        self._calendar, self._sums, self._measures, self._cube = calendar, sums, measures, cube
        self._until = until  # Where the data ends.

    def tables(self) -> dict[str, Any]:
        edges = self._edges
        if len(edges) < 2:
            return {"series": None, "heat": None}
        parts = {"used": self._used(), "pending": self._pending(), "capacity": self._offered()}
        lengths = [(end - start) / SECOND for start, end in pairwise(edges)]
        series = {
            kind: [
                [
                    float(f"{own[place] / length:.6g}")
                    for own, length in zip(steps, lengths, strict=True)
                ]
                for place in range(RESOURCES, self._measures.width)
            ]
            for kind, steps in parts.items()
        }
        return {"series": {"edges": [at // 1000 for at in edges], **series}, "heat": self._heat()}

    @cached_property
    def _edges(self) -> list[int]:
        calendar = self._calendar
        begins, ends = calendar.span(calendar.first, calendar.last)
        start = max(begins, calendar.began or END_OF_TIME)
        end = min(ends, self._until, calendar.now)
        if start >= end:
            return []
        for step in _STEPS:
            if end - start <= step * _MAX_STEPS:
                return [*range(max(start - start % step, begins), end, step), end]
        days = list(days_between(*(day_of(at, calendar.zone) for at in (start, end - 1))))
        starts = (calendar.span(day, day)[0] for day in days[:: -(-len(days) // _MAX_DAY_STEPS)])
        return sorted({*starts, end})

    def _blank(self) -> list[list[float]]:
        return [[0.0] * self._measures.width for _ in self._edges[1:]]

    def _used(self) -> list[list[float]]:
        edges, steps = self._edges, self._blank()
        if edges[1] - edges[0] < 20 * HOUR:
            for figures, (start, end) in zip(steps, pairwise(edges), strict=True):
                for holds, _ in self._sums.holds(start, end, start):
                    self._measures.add_holds(figures, holds, end)
            return steps
        for day, own in self._cube.by_day().items():
            step = min(bisect_right(edges, self._calendar.span(day, day)[0]), len(steps)) - 1
            steps[step] = list(map(sum, zip(steps[step], own, strict=True)))
        return steps

    def _pending(self) -> list[list[float]]:
        edges, steps, measures = self._edges, self._blank(), self._measures
        # How the amount that waits through whole steps changes at each edge.
        changes = [[0.0] * measures.width for _ in edges]

        def wait(rates: list[tuple[int, float]], number: int, start: int, end: int) -> None:
            start, end = max(start, edges[0]), min(end, edges[-1])
            for at, sign in ((start, number), (end, -number)) if start < end else ():
                following = min(bisect_right(edges, at), len(steps))
                for place, rate in rates:
                    steps[following - 1][place] += sign * rate * (edges[following] - at)
                    changes[following][place] += sign * rate

        for step, (start, end) in enumerate(pairwise([*edges, END_OF_TIME])):
            for slots, resources, request, number, inside in self._sums.waiting(start, end):
                rates = measures.per_microsecond(slots, resources)
                wait(rates, number, request or start, start)
                for place, rate in rates if step < len(steps) else ():
                    steps[step][place] += rate * inside
        for slots, resources, request, *life in self._sums.open_waits():
            wait(measures.per_microsecond(slots, resources), 1, request, measures.live_until(*life))
        levels = zip(*map(accumulate, zip(*changes, strict=True)), strict=True)
        return [
            [
                max(round(own + level * (end - start), 6), 0)
                for own, level in zip(figures, through, strict=True)
            ]
            for figures, through, (start, end) in zip(steps, levels, pairwise(edges), strict=False)
        ]

    def _offered(self) -> list[list[float]]:
        """None in a step that no place's capacity covers, or beside use of which it covers part."""
        room, steps = Utilisation(self._calendar, None), self._blank()
        supplies = [room.supplies[place] for place in room.places(by_pool=False)]
        for figures, (start, end) in zip(steps, pairwise(self._edges), strict=True):
            offers = [it.over(start, end) for it in supplies]
            for n, name in enumerate(self._measures.names, RESOURCES):
                if name in self._measures.with_capacity and any(
                    not any(it.gaps(name, start, end)) for it in supplies
                ):
                    figures[n] = in_seconds(sum(it[name] for it in offers))
        return steps

    def _heat(self) -> dict[str, Any] | None:
        """Mean slots on each node. A hold's are shared evenly among its nodes."""
        edges = sorted({*self._edges[:: -(-len(self._edges) // _HEAT_COLUMNS)], self._edges[-1]})
        nodes: defaultdict[str, list[float]] = defaultdict(lambda: [0.0] * (len(edges) - 1))
        for step, (start, end) in enumerate(pairwise(edges)):
            for names, source, since, seen, watchers, weight in self._sums.on_nodes(start, end):
                if watchers is not None:
                    weight *= max(
                        min(self._measures.live_until(source, seen, watchers), end) - since, 0
                    )
                for name in (own := json.loads(names)):
                    nodes[name][step] += weight / UNIT / (end - start) / len(own)
        busiest = sorted(nodes, key=lambda name: (-sum(nodes[name]), name))[:_HEAT_NODES]
        if not busiest:
            return None
        rows = [[float(f"{it:.4g}") for it in nodes[name]] for name in busiest]
        return {
            "edges": [at // 1000 for at in edges],
            "nodes": busiest,
            "rows": rows,
            "known": len(nodes),
        }
