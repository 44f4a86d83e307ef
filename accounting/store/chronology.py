"""The holds and the waits of a window one by one, in the order in which they start.

The database sorts them, and they are streamed, so that few are in memory at a time.
"""

from collections.abc import Generator
from typing import Any

from msgspec import Struct
from sqlalchemy import ColumnElement, Executable, Text, case, cast, null, select, union_all

from accounting.model.allocation import OPEN
from accounting.model.counting import open_end
from accounting.model.life import Heartbeats
from accounting.model.owner import Owner, shared_owner
from accounting.model.times import END_OF_TIME, Window
from accounting.store import intervals, waits
from accounting.store.archive.staging import stage_window
from accounting.store.codec import split_watchers
from accounting.store.engine import dialects
from accounting.store.holds import NEAR_WINDOW
from accounting.store.intervals import IS_LIVE, OWNER_COLUMNS
from accounting.store.records.allocations import UNENDED
from accounting.store.records.record_filter import RecordFilter
from accounting.store.schema import records

_c = records.c


class Interval(Struct, frozen=True, gc=False):
    """One hold or one wait, whole. An open one ends where it stops counting."""

    start: int
    end: int
    slots: int  # In billionths.
    resources: str | None
    owner: Owner  # As it was recorded.


class Chronology:
    """The holds and waits that have time in a window, of the records that pass a filter.

    Under a dated filter, those of a record that passes at any time are given.
    """

    def __init__(
        self, record_filter: RecordFilter, window: Window, heartbeats: Heartbeats, now: int
    ) -> None:
        self._connection, self._conditions = record_filter.connection, record_filter.conditions
        self._window, self._heartbeats, self._now = window, heartbeats, now
        stage_window(self._connection, window)

    def holds(self) -> Generator[Interval, None, None]:
        watchers = case((IS_LIVE, _c.watchers))
        statement = select(*_columns(_c.start_us, _c.held_until_us, watchers))
        statement = statement.where(NEAR_WINDOW, *self._conditions)
        return self._read(statement.order_by("since"), self._window)

    def waits(self) -> Generator[Interval, None, None]:
        """The part of each wait in which it was eligible."""
        since = waits.ELIGIBLE_SINCE
        conditions = [_c.request_us < self._window.end, *self._conditions]
        ended = select(*_columns(since, _c.wait_end_us, cast(null(), Text))).where(
            waits.ended_in_window(postgresql=dialects.is_postgresql(self._connection)), *conditions
        )
        still_open = select(*_columns(since, _c.seen_us, _c.watchers)).where(
            UNENDED, _c.ending == OPEN, ~_c.granted, *conditions
        )
        # Waits are indexed by their ends, and one of this window may end at any later time.
        ends = Window(self._window.start, END_OF_TIME)
        return self._read(union_all(ended, still_open).order_by("since"), ends)

    def _read(self, statement: Executable, window: Window) -> Generator[Interval, None, None]:
        values = intervals.parameters(self._connection, window)
        rows = dialects.stream(self._connection, statement, values)
        # In the order of `_columns`. Reading a row's columns by name would be far slower.
        for start, end, watchers, slots, resources, source, username, pool, project in rows:
            if watchers is not None:
                end = open_end(source, end, split_watchers(watchers), self._heartbeats, self._now)
            if end > start and end > window.start:
                owner = shared_owner(source, username, pool, project)
                yield Interval(start, end, slots, resources, owner)


def _columns(
    start: ColumnElement[Any], end: ColumnElement[Any], watchers: ColumnElement[Any]
) -> list[ColumnElement[Any]]:
    """What an `Interval` is read from. `watchers` is null unless heartbeats may extend it."""
    times = [start.label("since"), end.label("until"), watchers.label("watchers")]
    return [*times, _c.slots_nano, _c.resources, *OWNER_COLUMNS]
