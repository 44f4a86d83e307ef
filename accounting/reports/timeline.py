"""The timeline: waits, phases and holds as bars in lanes, as a page or as a trace."""

from collections.abc import Mapping
from typing import Any

import msgspec

from accounting.errors import LedgerError
from accounting.queries.timeline import TimelineData
from accounting.reports.lanes import LANES, MAX_NODES, DrawnAttempt, bars_of
from accounting.reports.page import Page
from accounting.reports.trace import trace_events

_MAX_ON_A_PAGE = 10_000


class Timeline(Page):
    """The timeline. It displays in a notebook, and has `html`, `trace()` and `save(path)`.

    A file whose name ends in `.json` gets the trace. `notes` says what was left out.
    """

    _NAME = "timeline"
    _TITLE = "Task timeline"
    _PARTS = ("lanes",)

    def __init__(self, found: TimelineData, lanes: str | None) -> None:
        if lanes is None:
            lanes = "node" if any(attempt.nodes for attempt in found.attempts) else "user"
        elif lanes not in LANES:
            raise ValueError(f"lanes must be one of {', '.join(LANES)}, not {lanes!r}")
        self._found = found
        self._lanes_by = lanes
        self._drawn: list[DrawnAttempt] = []
        for attempt in found.attempts:
            if bars := bars_of(attempt):
                self._drawn.append(DrawnAttempt(attempt, bars))

        notes = [found.note] if found.note else []
        if any(len(attempt.nodes) > MAX_NODES for attempt in found.attempts):
            notes.append(
                f"In lanes by node, an allocation is drawn on its first {MAX_NODES} nodes only."
            )
        self._note_on_page = " ".join(notes)
        self.notes = (*notes, *found.notes_on_filters)

    def trace(self) -> dict[str, Any]:
        """The timeline as Chrome trace events. Unlike a page, it may be of any size."""
        return {"traceEvents": trace_events(self._drawn, self._lanes_by), "displayTimeUnit": "ms"}

    def _data(self) -> Mapping[str, object]:
        if len(self._drawn) > _MAX_ON_A_PAGE:
            raise LedgerError(
                f"a page holds {_MAX_ON_A_PAGE:,} allocations. Choose fewer, or write .json."
            )
        return {
            "zone": self._found.zone,
            "range": [self._found.since, self._found.until],
            "lanes": self._lanes_by,
            "maxNodes": MAX_NODES,
            "note": self._note_on_page,
            "tasks": [{**vars(drawn.attempt), "steps": drawn.bars} for drawn in self._drawn],
        }

    def _content(self, path: str) -> bytes:
        if path.lower().endswith(".json"):
            return msgspec.json.encode(self.trace())
        return super()._content(path)
