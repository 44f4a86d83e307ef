"""Reading entries: the names and times of records, without the rest. `forget` works from these."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, func, or_, select, tuple_

from accounting.model.naming import Entry
from accounting.model.times import Window, earliest, latest
from accounting.store.engine import dialects
from accounting.store.records.lookup import BEGAN, TASK, TIMES, among
from accounting.store.schema import records

_c = records.c
_ENTRIES = select(
    _c.allocation_id, _c.source, TASK.label("task"), _c.name, BEGAN.label("began"), *TIMES
)


class EntryFilter(NamedTuple):
    """Selects the records of one source that began inside a window. `None` allows any."""

    source: str | None
    began: Window | None

    def has_beginning(self, at: int | None) -> bool:
        """Whether a record that began at this time passes the filter's window."""
        if self.began is None:
            return True
        return at is not None and self.began.start <= at < self.began.end


def page(
    connection: Connection, entry_filter: EntryFilter, after: Entry | None, size: int
) -> list[Entry]:
    """The next `size` entries that pass the filter, in the order of their primary key.

    `after` is the last entry of the page before, or `None` for the first page.
    """
    query = _ENTRIES.order_by(_c.allocation_id, _c.source).limit(size)
    if after is not None:
        key = tuple_(_c.allocation_id, _c.source)
        query = query.where(key > (after.allocation_id, after.source))
    if entry_filter.source is not None:
        query = query.where(_c.source == entry_filter.source)
    if entry_filter.began is not None:
        query = query.where(BEGAN.between(entry_filter.began.start, entry_filter.began.end - 1))
    return [_entry(row) for row in connection.execute(query)]


def with_ids(connection: Connection, ids: list[str]) -> list[Entry]:
    """The entries with these allocation ids, in any source."""
    wanted = _c.allocation_id.in_(select(dialects.each_of(connection, ids).c.value))
    return [_entry(row) for row in connection.execute(_ENTRIES.where(wanted))]


def beginning_like(connection: Connection, texts: list[str], source: str | None) -> Iterator[Entry]:
    """The entries whose id, task or name begins with one of these texts, and maybe some others.

    It reads every record once, however many texts there are. To that end it compares only as many
    characters as the shortest text has.
    """
    length = min(map(len, texts))
    prefixes = list({text[:length] for text in texts})
    matches = [
        among(connection, func.substr(column, 1, length), prefixes)
        for column in (_c.allocation_id, _c.task_id, _c.name)
    ]
    query = _ENTRIES.where(or_(*matches))
    if source is not None:
        query = query.where(_c.source == source)
    return map(_entry, dialects.stream(connection, query))


def _entry(row: Row[*tuple[Any, ...]]) -> Entry:
    times = row.request_us, row.grant_us, row.start_us, row.end_us, row.seen_us
    return Entry(
        allocation_id=row.allocation_id,
        source=row.source,
        task=row.task,
        name=row.name,
        began=row.began,
        first=earliest(*times),
        last=latest(*times),
    )
