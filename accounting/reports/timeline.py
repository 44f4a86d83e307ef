"""Waits, phases and holds as bars in lanes: as a page, or as Chrome trace events."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple

import msgspec

from accounting.errors import LedgerError
from accounting.model.times import SECOND, to_micros
from accounting.queries.timeline import TimelineData
from accounting.reports.page import Page
from accounting.results import Attempt

LANES = ("node", "user", "pool")

_MAX_ON_A_PAGE = 10_000
_MAX_NODES = 64
_OWN = ("QUEUED", "ALLOCATED")


class _Bar(NamedTuple):
    start: int
    end: int
    kind: str
    is_open: bool


class Timeline(Page):
    """A file whose name ends in `.json` gets the trace."""

    _NAME, _TITLE = "timeline", "Task timeline"
    _SCRIPTS = "lanes", "pointer", "timeline"

    def __init__(self, found: TimelineData, lanes: str | None) -> None:
        if lanes not in (None, *LANES):
            raise ValueError(f"lanes must be one of {', '.join(LANES)}, not {lanes!r}")
        self._drawn = [(it, bars) for it in found.attempts if (bars := list(_bars(it)))]
        self._lanes = lanes or ("node" if any(it.nodes for it in found.attempts) else "user")
        self._found = found
        wide = f"In lanes by node, an allocation is drawn on its first {_MAX_NODES} nodes only."
        is_cut = any(len(it.nodes) > _MAX_NODES for it in found.attempts)
        self.notes = tuple(filter(None, (found.note, wide * is_cut)))

    @property
    def _data(self) -> dict[str, Any]:
        if len(self._drawn) > _MAX_ON_A_PAGE:
            raise LedgerError(
                f"a page holds {_MAX_ON_A_PAGE:,} allocations. Choose fewer, or write .json."
            )
        _, zone, since, until, _ = self._found
        tasks = [{**vars(it), "steps": bars} for it, bars in self._drawn]
        return {
            "zone": zone,
            "range": [since, until],
            "lanes": self._lanes,
            "maxNodes": _MAX_NODES,
            "note": " ".join(self.notes),
            "tasks": tasks,
        }

    def trace(self) -> dict[str, Any]:
        """A lane is a process. Its threads are rows, as slices on one thread must not overlap."""
        events: list[dict[str, Any]] = []
        lanes = defaultdict(list)
        for it, bars in self._drawn:
            for lane in {
                "node": it.nodes[:_MAX_NODES] or ("(no node)",),
                "user": (it.username,),
                "pool": (it.resource_pool,),
            }[self._lanes]:
                lanes[lane].append((it, bars))
        threads: dict[tuple[int, int], int] = {}
        anchors: defaultdict[tuple[str, str], dict[str, dict[str, int]]] = defaultdict(dict)
        for pid, (lane, own) in enumerate(sorted(lanes.items(), key=lambda it: it[0]), 1):
            events.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": lane}})
            groups = [(it, group) for it, bars in own for group in _in_sequences(bars)]
            for row, it, bars in _in_rows(groups):
                place = {
                    "pid": pid,
                    "tid": threads.setdefault((pid, row), len(lanes) + len(threads) + 1),
                }
                events += (_slice(it, bar) | place for bar in bars)
                if bars[0].kind in _OWN:
                    times = {"ts": bars[0].start, "until": bars[-1].end}
                    anchors[it.source, it.task_id][it.allocation_id] = place | times
        return {"traceEvents": events + list(self._arrows(anchors)), "displayTimeUnit": "ms"}

    def _arrows(
        self, anchors: dict[tuple[str, str], dict[str, dict[str, int]]]
    ) -> Iterator[dict[str, Any]]:
        for id, (it, _) in enumerate(self._drawn):
            child = anchors.get((it.source, it.task_id), {}).get(it.allocation_id)
            above = anchors.get((it.source, it.parent_id or ""), {}).values()
            if child and (earlier := [each for each in above if each["ts"] <= child["ts"]]):
                parent = max(earlier, key=lambda each: each["ts"])
                at = max(min(child["ts"], parent["until"] - 1), parent["ts"])
                for phase, end, ts in (("s", parent, at), ("f", child, child["ts"])):
                    place = {"pid": end["pid"], "tid": end["tid"], "ts": ts}
                    yield {
                        "ph": phase,
                        "bp": "e",
                        "name": "child",
                        "cat": "parent",
                        "id": id,
                        **place,
                    }

    def _content(self, path: str) -> bytes:
        if path.lower().endswith(".json"):
            return msgspec.json.encode(self.trace())
        return super()._content(path)


def _bars(attempt: Attempt) -> Iterator[_Bar]:
    for step in attempt.steps:
        if step.start_time is not None and step.seconds is not None:
            start = to_micros(step.start_time)
            yield _Bar(
                start, start + round(step.seconds * SECOND), step.event_type, step.end_time is None
            )


def _in_sequences(bars: list[_Bar]) -> list[list[_Bar]]:
    """A wait and its hold share a row, unless they overlap. Each phase stands alone."""
    own = [bar for bar in bars if bar.kind in _OWN]
    if len(own) < 2 or own[0].end > own[1].start:
        return [[bar] for bar in bars]
    return [own, *([bar] for bar in bars if bar.kind not in _OWN)]


def _in_rows(
    groups: Iterable[tuple[Attempt, list[_Bar]]],
) -> Iterator[tuple[int, Attempt, list[_Bar]]]:
    free: list[tuple[int, int]] = []
    rows = count(1)
    for it, bars in sorted(groups, key=lambda each: each[1][0].start):
        row = heapq.heappop(free)[1] if free and free[0][0] < bars[0].start else next(rows)
        heapq.heappush(free, (max(bar.end for bar in bars), row))
        yield row, it, bars


def _slice(it: Attempt, bar: _Bar) -> dict[str, Any]:
    name = it.name or it.task_id
    names = (
        "source",
        "allocation_id",
        "task_id",
        "parent_id",
        "username",
        "resource_pool",
        "slots",
        "resources",
        "outcome",
    )
    return {
        "ph": "X",
        "name": {"ALLOCATED": name, "QUEUED": f"{name} (waiting)"}.get(bar.kind, bar.kind),
        "cat": {"ALLOCATED": "hold", "QUEUED": "wait"}.get(bar.kind, "phase"),
        "ts": bar.start,
        "dur": bar.end - bar.start,
        "args": {field: getattr(it, field) for field in names} | {"open": bar.is_open},
    }
