"""Reading and changing records by their ids. Every write notes in `changes` what it touched."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, func, literal_column, select

from accounting.model.allocation import LOST, OPEN, Phase
from accounting.model.record import Record
from accounting.store import codec, schema
from accounting.store.engine import bulk, dialects
from accounting.store.engine.deadline import made_progress
from accounting.store.records import changes
from accounting.store.records.changes import Change
from accounting.store.schema import phases, records

# Takes an allocation's id and its record, and returns the record to store in its place. `None` is
# a record that does not exist.
Update = Callable[[str, Record | None], Record | None]

_BATCH = 2000

# Open or lost. Spelled as in the partial index, which SQLite would otherwise pass over.
UNENDED = records.c.ending <= literal_column(str(LOST))


class NewRecords(NamedTuple):
    """Records that are thought to be new, as the rows that will store them."""

    source: str
    ids: list[str]
    record_rows: list[tuple[object, ...]]
    phase_rows: list[codec.PhaseRow]
    change_rows: list[changes.ChangeRow]


# Reading


def stored(
    connection: Connection, source: str, ids: list[str], *, lock: bool = False
) -> dict[str, Record]:
    """Those of these records that exist, by id. `lock` holds them until the transaction ends."""
    query = select(records).where(_with_ids(connection, source, ids))
    if lock:
        query = query.order_by(records.c.allocation_id).with_for_update()
    return {row.allocation_id: codec.from_row(row) for row in connection.execute(query)}


def unended(connection: Connection, source: str, ending: int, mention: str = "") -> list[str]:
    """The sorted ids of the source's recorded allocations with this ending, OPEN or LOST.

    With a recorder's id or a member as `mention`, those whose facts do not name it are left out.
    """
    query = select(records.c.allocation_id).where(
        records.c.source == source,
        UNENDED,
        records.c.ending == ending,
        records.c.facts.contains(f'"{mention}"') if mention else records.c.facts.is_not(None),
    )
    return sorted(connection.scalars(query))


def in_snapshots(connection: Connection, source: str) -> list[str]:
    """The sorted ids of the source's open allocations that a snapshot or export may have shown."""
    query = select(records.c.allocation_id).where(
        records.c.source == source,
        UNENDED,
        records.c.ending == OPEN,
        records.c.stated.is_not(None),
    )
    return sorted(connection.scalars(query))


# Adding in bulk


def encode_new(source: str, new: Mapping[str, Record]) -> NewRecords:
    """Encode new records for `add`. This needs no transaction, and so holds no lock."""
    ids = sorted(new)
    record_rows = [
        codec.to_row(source, allocation_id, new[allocation_id]).values() for allocation_id in ids
    ]
    phase_rows = []
    additions = []
    for allocation_id, record in new.items():
        additions.append(Change(allocation_id, None, record))
        if record.phases:
            phase_rows += codec.to_phase_rows(source, allocation_id, record.phases)
    return NewRecords(
        source, ids, record_rows, phase_rows, changes.rows_for(source, additions, None)
    )


def add(connection: Connection, new: NewRecords) -> bool:
    """Store these as `change` would, unless one of them exists. Return whether they are stored."""
    if connection.scalar(select(func.count()).where(_with_ids(connection, new.source, new.ids))):
        return False
    bulk.insert(connection, records, new.record_rows)
    bulk.insert(connection, phases, new.phase_rows)
    bulk.insert(connection, schema.changes, new.change_rows)
    return True


# Changing


def change(
    connection: Connection,
    source: str,
    ids: Iterable[str],
    update: Update,
    events: changes.Events | None = None,
) -> list[Change]:
    """Replace each of these records by what `update` makes of it, and return what changed.

    `events` are the recorder's events that the update applies, if there are any.
    """
    ids = sorted(ids)  # Writers that take their rows in one order cannot deadlock.
    existing = stored(connection, source, ids, lock=True)
    changed = []
    for allocation_id in ids:
        before = existing.get(allocation_id)
        after = update(allocation_id, before)
        if after != before:
            changed.append(Change(allocation_id, before, after))
    _write_records(connection, source, changed)
    _write_phases(connection, source, changed)
    if changed or events:  # Even an event that is no news shows that its source was alive.
        changes.note(connection, source, changed, events)
    return changed


def change_in_batches(connection: Connection, source: str, ids: list[str], update: Update) -> None:
    """`change`, for any number of sorted ids. Each batch renews the call's time limit."""
    for offset in range(0, len(ids), _BATCH):
        change(connection, source, ids[offset : offset + _BATCH], update)
        made_progress()


def _write_records(connection: Connection, source: str, changed: list[Change]) -> None:
    new_rows, updated_rows, removed_ids = [], [], []
    for change in changed:
        if change.after is None:
            removed_ids.append(change.allocation_id)
            continue
        row = codec.to_row(source, change.allocation_id, change.after).values()
        if change.before is None:
            new_rows.append(row)
        else:
            updated_rows.append(row)
    bulk.insert(connection, records, new_rows)
    bulk.update(connection, records, updated_rows)
    if removed_ids:
        connection.execute(records.delete().where(_with_ids(connection, source, removed_ids)))


def _write_phases(connection: Connection, source: str, changed: list[Change]) -> None:
    """Replace the rows of phases for those records whose phases have changed."""
    for change in changed:
        new_phases = _phases_of(change.after)
        if new_phases == _phases_of(change.before):
            continue
        old_rows = and_(phases.c.allocation_id == change.allocation_id, phases.c.source == source)
        connection.execute(phases.delete().where(old_rows))
        new_rows = codec.to_phase_rows(source, change.allocation_id, new_phases)
        bulk.insert(connection, phases, new_rows)


def _phases_of(record: Record | None) -> tuple[Phase, ...]:
    return () if record is None else record.phases


def _with_ids(connection: Connection, source: str, ids: list[str]) -> ColumnElement[bool]:
    has_id = dialects.one_of(connection, records.c.allocation_id, ids)
    return and_(has_id, records.c.source == source)
