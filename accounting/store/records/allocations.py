"""Reading and changing records. Every write notes what it touched."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, func, literal_column, select

from accounting.model.allocation import LOST, OPEN, Phase
from accounting.model.record import Record
from accounting.store import schema
from accounting.store.codec import from_row, to_row
from accounting.store.engine import bulk, dialects
from accounting.store.engine.deadline import made_progress
from accounting.store.records import changes
from accounting.store.schema import phases, records

Update = Callable[[str, Record | None], Record | None]

_BATCH = 2000

# Spelled as in the partial index, which SQLite would otherwise pass over.
UNENDED = records.c.ending <= literal_column(str(LOST))


class Change(NamedTuple):
    allocation_id: str
    before: Record | None
    after: Record | None


class Fresh(NamedTuple):
    """Records that are thought to be new, made ready outside any transaction."""

    source: str
    ids: list[str]
    rows: list[tuple[object, ...]]
    notes: list[tuple[object, ...]]
    phases: list[tuple[object, ...]]


def fresh(source: str, made: Mapping[str, Record]) -> Fresh:
    ids = sorted(made)
    return Fresh(
        source,
        ids,
        [to_row(source, id, made[id]).values() for id in ids],
        changes.rows_for(source, [(id, None, it) for id, it in made.items()], None),
        [row for id, it in made.items() if it.phases for row in _phase_rows(source, id, it.phases)],
    )


def add(connection: Connection, new: Fresh) -> bool:
    """Store these as `change` would, unless one of them exists. Return whether they are stored."""
    wanted = dialects.one_of(connection, records.c.allocation_id, new.ids)
    if connection.scalar(select(func.count()).where(wanted, records.c.source == new.source)):
        return False
    bulk.insert(connection, records, new.rows)
    bulk.insert(connection, phases, new.phases)
    bulk.insert(connection, schema.changes, new.notes)
    return True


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
    new = [to_row(source, id, after).values() for id, before, after in made if after and not before]
    bulk.insert(connection, records, new)
    old = [to_row(source, id, after).values() for id, before, after in made if after and before]
    bulk.update(connection, records, old)
    if gone := [each.allocation_id for each in made if each.after is None]:
        wanted = dialects.one_of(connection, records.c.allocation_id, gone)
        connection.execute(records.delete().where(wanted, records.c.source == source))
    for each in made:
        if _phases(each.before) != _phases(each.after):
            _write_phases(connection, source, each.allocation_id, _phases(each.after))
    if made or events:  # Even an event that is no news shows that its source was alive.
        changes.note(connection, source, made, events)
    return made


def change_in_batches(connection: Connection, source: str, ids: list[str], update: Update) -> None:
    """`change`, for any number of records in order. Each batch renews the call's time limit."""
    for offset in range(0, len(ids), _BATCH):
        change(connection, source, ids[offset : offset + _BATCH], update)
        made_progress()


def unended(connection: Connection, source: str, ending: int, watcher: str = "") -> list[str]:
    """The ids of the source's recorded allocations that are open, or lost."""
    query = select(records.c.allocation_id).where(
        records.c.source == source,
        UNENDED,
        records.c.ending == ending,
        records.c.facts.contains(watcher) if watcher else records.c.facts.is_not(None),
    )
    return sorted(connection.scalars(query))


def in_snapshots(connection: Connection, source: str) -> list[str]:
    """The ids of the source's open allocations that a snapshot or an export may have shown."""
    c = records.c
    wanted = c.source == source, UNENDED, c.ending == OPEN, c.stated.is_not(None)
    return sorted(connection.scalars(select(c.allocation_id).where(*wanted)))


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
    bulk.insert(connection, phases, _phase_rows(source, id, steps))


def _phase_rows(source: str, id: str, steps: Sequence[Phase]) -> list[tuple[object, ...]]:
    return [(id, source, kind, start or 0, end) for kind, start, end in steps]
