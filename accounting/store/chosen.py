"""The records that a report or a timeline is about, as conditions."""

import json
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, and_, func, or_, select

from accounting.model.life import Heartbeats
from accounting.model.times import latest
from accounting.store import dialects, sums
from accounting.store.lookup import BEGAN
from accounting.store.records import UNENDED
from accounting.store.tables import records

Labels = Iterable[tuple[str, Iterable[str]]]

_c = records.c
_LAST_OWN_TIME = func.coalesce(_c.end_us, _c.seen_us, BEGAN)


class Chosen:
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

        self.conditions = [
            _c.slots_nano.is_not(None),
            *sums.wanted(connection, records, filters),
            *(or_(*(has(key, it) for it in values)) for key, values in labels),
        ]
        watched = select(_c.source, _c.watchers).distinct()
        watched = watched.where(UNENDED, _c.watchers.is_not(None), *self.conditions)
        self._watched_until = {
            (source, watchers): heartbeats.open_until(source, 0, watchers.split(), now)
            for source, watchers in connection.execute(watched)
        }

    def watched_after(self, at: int) -> Any:
        """Open ones that heartbeats, or trust in a source with none, carry beyond this time."""
        alive = [key for key, until in self._watched_until.items() if until > at]
        return dialects.one_of(
            self.connection, _c.source + " " + _c.watchers, list(map(" ".join, alive))
        )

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
