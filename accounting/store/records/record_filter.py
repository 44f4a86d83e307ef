"""The records that a report or a timeline is about, as conditions."""

import json
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from sqlalchemy import Connection, and_, case, func, or_, select

from accounting.model import silence
from accounting.model.allocation import OPEN
from accounting.model.life import Heartbeats
from accounting.model.times import latest
from accounting.store import sums
from accounting.store.engine import dialects
from accounting.store.records.allocations import UNENDED
from accounting.store.records.lookup import BEGAN, TASK, Task, of_tasks
from accounting.store.schema import records

Labels = Iterable[tuple[str, Iterable[str]]]

_c = records.c
_LAST_OWN_TIME = func.coalesce(_c.end_us, _c.seen_us, BEGAN)


class RecordFilter:
    """The described records that meet some filters. An open one lasts to its last sign of life."""

    def __init__(
        self,
        connection: Connection,
        filters: sums.Filters,
        labels: Labels,
        heartbeats: Heartbeats,
        now: int,
    ) -> None:
        self.connection = connection
        position = func.strpos if dialects.is_postgresql(connection) else func.instr

        def has(key: str, value: str) -> Any:
            pair = json.dumps({key: value}, separators=(",", ":"), ensure_ascii=False)[1:-1]
            return or_(*(position(_c.labels, mark + pair) > 0 for mark in "{,"))

        self.filters = [
            *sums.wanted(connection, records, filters),
            *(or_(*(has(key, it) for it in values)) for key, values in labels),
        ]
        self.conditions = [_c.slots_nano.is_not(None), *self.filters]
        self._heartbeats, self._now = heartbeats, now
        watched = select(_c.source, _c.watchers).distinct()
        watched = watched.where(UNENDED, _c.watchers.is_not(None), *self.conditions)
        self._watched_until = {
            (source, watchers): heartbeats.open_until(source, 0, watchers.split(), now)
            for source, watchers in connection.execute(watched)
        }

    def watched_after(self, at: int) -> Any:
        """Open ones that heartbeats, or trust in a source with none, carry beyond this time."""
        return self._watched_by(key for key, until in self._watched_until.items() if until > at)

    def silent(self) -> Any:
        """Open ones that neither their watchers nor their own signs of life keep from silence."""
        unheard = self._watched_by(
            (source, watchers)
            for source, watchers in self._watched_until
            if silence.is_silent(source, None, watchers.split(), self._heartbeats, self._now)
        )
        quiet_for = self._now - func.coalesce(_c.seen_us, 0)
        recorded = and_(unheard, quiet_for > silence.LIMIT_WITH_HEARTBEATS)
        imported = and_(_c.watchers.is_(None), quiet_for > silence.LIMIT_WITHOUT_HEARTBEATS)
        return and_(_c.ending == OPEN, or_(recorded, imported))

    def during(self, start: int, end: int) -> Any:
        """Those that wait or hold in this time."""
        return and_(
            or_(end > BEGAN, _c.start_us < end),
            or_(
                start < _LAST_OWN_TIME,
                start <= BEGAN,
                _c.start_us >= start,
                self.watched_after(start),
            ),
        )

    def last_time(self) -> int | None:
        own = self.connection.scalar(select(func.max(_LAST_OWN_TIME)).where(*self.conditions))
        return latest(own, *self._watched_until.values())

    def last_open_time(self) -> int | None:
        """How far the open waits and holds reach. This costs what is open, not history."""
        query = select(func.max(_c.seen_us)).where(UNENDED, _c.ending == OPEN, *self.conditions)
        return latest(self.connection.scalar(query), *self._watched_until.values())

    @cached_property
    def foreign_parents(self) -> set[Task]:
        """The parents of chosen records that belong to others, and so must not be named."""
        if not self.filters:
            return set()
        query = select(_c.source, _c.parent_id).where(_c.parent_id.is_not(None), *self.filters)
        parents = {
            Task(row.source, row.parent_id) for row in self.connection.execute(query.distinct())
        }
        if not parents:
            return set()
        # A parent is given by its task's id, but a source may give one attempt's.
        is_parent = or_(
            *(of_tasks(self.connection, parents, id) for id in (TASK, _c.allocation_id))
        )
        is_chosen = case((and_(*self.filters), 1), else_=0)
        attempts = select(_c.source, TASK, _c.allocation_id, is_chosen).where(is_parent)
        own: set[Task] = set()
        others: set[Task] = set()
        for source, task, allocation_id, chosen in dialects.stream(self.connection, attempts):
            names = own if chosen else others
            names.update([Task(source, task), Task(source, allocation_id)])
        return others - own

    def _watched_by(self, keys: Iterable[tuple[str, str]]) -> Any:
        """The open records of these sources with these watchers."""
        return dialects.one_of(
            self.connection, _c.source + " " + _c.watchers, list(map(" ".join, keys))
        )
