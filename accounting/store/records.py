"""Reading and changing records. Every write goes through `change`, which notes what it touched."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, literal_column, select

from accounting.model.allocation import LOST, Phase
from accounting.model.record import Record
from accounting.store import changes, dialects
from accounting.store.rows import from_row, to_row
from accounting.store.tables import phases, records

Update = Callable[[str, Record | None], Record | None]

# Spelled as in the partial index, which SQLite would otherwise pass over.
UNENDED = records.c.ending <= literal_column(str(LOST))

_UPDATE = records.update().where(
    records.c.allocation_id == bindparam("key_id"), records.c.source == bindparam("key_source")
)
_UPDATE_NAMES = ("key_id", "key_source", *records.c.keys()[2:])


class Change(NamedTuple):
    allocation_id: str
    before: Record | None
    after: Record | None


def change(
    connection: Connection,
    source: str,
    ids: Iterable[str],
    update: Update,
    events: changes.Events | None = None,
) -> list[Change]:
    """Replace each of these records by what `update` makes of it. Return those that changed.

    `None` is a record that does not exist.
    """
    ids = sorted(ids)  # Writers that take their rows in one order cannot deadlock.
    found = stored(connection, source, ids, lock=True)
    made = []
    for allocation_id in ids:
        before = found.get(allocation_id)
        after = update(allocation_id, before)
        if after != before:
            made.append(Change(allocation_id, before, after))
    new = [to_row(source, id, after) for id, before, after in made if after and not before]
    dialects.insert_many(connection, records, new)
    if old := [to_row(source, id, after) for id, before, after in made if after and before]:
        connection.execute(_UPDATE, [dict(zip(_UPDATE_NAMES, row, strict=True)) for row in old])
    if gone := [each.allocation_id for each in made if each.after is None]:
        wanted = dialects.one_of(connection, records.c.allocation_id, gone)
        connection.execute(records.delete().where(wanted, records.c.source == source))
    for each in made:
        if _phases(each.before) != _phases(each.after):
            _write_phases(connection, source, each.allocation_id, _phases(each.after))
    if made or events:  # Even an event that is no news shows that its source was alive.
        changes.note(connection, source, made, events)
    return made


def unended(connection: Connection, source: str, ending: int, watcher: str = "") -> list[str]:
    """The ids of the source's recorded allocations that are open, or lost."""
    query = select(records.c.allocation_id).where(
        records.c.source == source,
        UNENDED,
        records.c.ending == ending,
        records.c.facts.contains(watcher) if watcher else records.c.facts.is_not(None),
    )
    return sorted(connection.scalars(query))


def stored(
    connection: Connection, source: str, ids: list[str], *, lock: bool = False
) -> dict[str, Record]:
    wanted = dialects.one_of(connection, records.c.allocation_id, ids)
    query = select(records).where(wanted, records.c.source == source)
    if lock:
        query = query.order_by(records.c.allocation_id).with_for_update()
    return {row[0]: from_row(row) for row in connection.execute(query)}


def _phases(record: Record | None) -> tuple[Phase, ...]:
    return record.phases if record else ()


def _write_phases(connection: Connection, source: str, id: str, steps: Sequence[Phase]) -> None:
    connection.execute(
        phases.delete().where(phases.c.allocation_id == id, phases.c.source == source)
    )
    rows = [(id, source, kind, start or 0, end) for kind, start, end in steps]
    dialects.insert_many(connection, phases, rows)
