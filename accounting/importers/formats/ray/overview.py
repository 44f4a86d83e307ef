"""The first pass over one of Ray's files: when it was made, and whether it lacks rows."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from accounting.fileio.json_node import Node
from accounting.fileio.problems import Note
from accounting.fileio.time_parser import TimeParser
from accounting.importers.formats.ray import tasks
from accounting.importers.formats.ray.rows import kind_of
from accounting.importers.items import Context
from accounting.model.times import latest

_USUAL_LIMITS = (100, 10_000)  # The default of Ray's `--limit`, and the most that it takes.
_REPLY_COUNTS = ("total", "num_after_truncation", "num_filtered")


class Overview:
    """What must be known of a file before its rows are read."""

    def __init__(self, clock: TimeParser, context: Context) -> None:
        self.newest: int | None = None  # Its latest event, which stands for when it was made.
        self._clock = clock
        self._context = context
        self._rows_by_kind: Counter[str] = Counter()
        self._has_times = False
        self._replies: list[Node] = []  # The dashboard's, each without its rows.

    @property
    def tasks_lack_times(self) -> bool:
        """Whether it has tasks and none of them has a time, as without Ray's `--detail`."""
        return self._rows_by_kind["task"] > 0 and not self._has_times

    def begin_list(self, wrapper: dict[str, Any] | None) -> None:
        if wrapper and isinstance(wrapper.get("data"), dict):
            self._replies.append(Node(wrapper["data"].get("result")))

    def add_row(self, row: Node) -> None:
        kind = kind_of(row)
        self._rows_by_kind[kind] += 1
        if kind != "task":
            return
        if any(tasks.time_members(row)):
            self._has_times = True
        last_event = tasks.last_event(row, self._clock)
        if last_event and self._context.is_plausible(last_event):
            self.newest = latest(self.newest, last_event)

    def truncation_warnings(self) -> Iterator[Note]:
        """Warnings of rows that Ray left out. The dashboard's reply tells; the command does not."""
        if self._replies:
            yield from self._reported_truncation()
            return
        for number in set(self._rows_by_kind.values()).intersection(_USUAL_LIMITS):
            yield Note(
                f"It has exactly {number:,} rows, so Ray's --limit has probably cut it short."
            )

    def _reported_truncation(self) -> Iterator[Note]:
        counts: Counter[str] = Counter()
        for reply in self._replies:
            with suppress(ValueError):
                counts.update({key: reply[key].whole_number() for key in _REPLY_COUNTS})
                if failure := reply["partial_failure_warning"].text():
                    yield Note(f"Ray's reply may lack rows. It says: {failure[:200]!r}")
        cut_at_the_source = counts["total"] - counts["num_after_truncation"]
        cut_by_the_limit = counts["num_filtered"] - self._rows_by_kind.total()
        if missing := max(cut_at_the_source, 0) + max(cut_by_the_limit, 0):
            yield Note("Rows that Ray truncated from its reply: {}. Raise its limit.", missing)
