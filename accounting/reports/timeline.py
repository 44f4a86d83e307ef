"""The timeline: waits, phases and holds as bars in lanes, as a page or as a trace."""

from collections.abc import Mapping
from typing import Any

import msgspec

from accounting.errors import LedgerError
from accounting.queries.timeline import TimelineData
from accounting.reports.lanes import LANES, MAX_NODES, DrawnAttempt, bars_of, page_attempt
from accounting.reports.page import Page
from accounting.reports.trace import trace_events

_MAX_ON_A_PAGE = 10_000


class Drawing:
    """What a timeline shows, whether on a saved page, on the live page or in a trace.

    With no `lanes`, a lane is a node if any is known, and otherwise a user.
    """

    def __init__(self, found: TimelineData, lanes: str | None = None) -> None:
        if lanes is None:
            lanes = "node" if any(attempt.nodes for attempt in found.attempts) else "user"
        elif lanes not in LANES:
            raise ValueError(f"lanes must be one of {', '.join(LANES)}, not {lanes!r}")
        self._found = found
        self.lanes_by = lanes
        self.drawn: list[DrawnAttempt] = []
        for attempt in found.attempts:
            if bars := bars_of(attempt):
                self.drawn.append(DrawnAttempt(attempt, bars))

        self.notes = [found.note] if found.note else []
        if any(len(attempt.nodes) > MAX_NODES for attempt in found.attempts):
            self.notes.append(
                f"In lanes by node, an allocation is drawn on its first {MAX_NODES} nodes only."
            )

    def page_data(self) -> Mapping[str, object]:
        """What `assets/lanes/viewer.js` draws from."""
        if len(self.drawn) > _MAX_ON_A_PAGE:
            raise LedgerError(
                f"a page holds {_MAX_ON_A_PAGE:,} allocations. Choose fewer, or write .json."
            )
        return {
            "zone": self._found.zone,
            "range": [self._found.since, self._found.until],
            "lanes": self.lanes_by,
            "maxNodes": MAX_NODES,
            "note": " ".join(self.notes),
            "tasks": [page_attempt(drawn.attempt) for drawn in self.drawn],
        }


class Timeline(Page):
    """The timeline. It displays in a notebook, and has `html`, `trace()` and `save(path)`.

    A file whose name ends in `.json` gets the trace. `notes` says what was left out.
    """

    _NAME = "timeline"
    _TITLE = "Task timeline"
    _PARTS = ("lanes",)

    def __init__(self, found: TimelineData, lanes: str | None) -> None:
        self._drawing = Drawing(found, lanes)
        self.notes = (*self._drawing.notes, *found.notes_on_filters)

    def trace(self) -> dict[str, Any]:
        """The timeline as Chrome trace events. Unlike a page, it may be of any size."""
        events = trace_events(self._drawing.drawn, self._drawing.lanes_by)
        return {"traceEvents": events, "displayTimeUnit": "ms"}

    def _data(self) -> Mapping[str, object]:
        return self._drawing.page_data()

    def _content(self, path: str) -> bytes:
        if path.lower().endswith(".json"):
            return msgspec.json.encode(self.trace())
        return super()._content(path)
