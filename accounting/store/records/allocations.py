"""Reading and changing records by their ids. Every write notes in `changes` what it touched.

An archived record is read from its file. If it changes, it comes back into the database.
"""

from collections.abc import Callable, Iterable, Mapping
from itertools import starmap
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, func, literal_column, select

from accounting.model.allocation import LOST, OPEN
from accounting.model.record import Record
from accounting.store import codec, schema
from accounting.store.archive import catalogue, names
from accounting.store.archive import records as archived
from accounting.store.archive.catalogue import ArchiveSettings
from accounting.store.engine import bulk, dialects
from accounting.store.engine.deadline import made_progress
from accounting.store.records import changes, expired, phase_rows
from accounting.store.records.changes import Change
from accounting.store.schema import phases, records

# Takes an allocation's id and its record, and returns the record to store in its place. `None` is
# a record that does not exist.
Update = Callable[[str, Record | None], Record | None]
# Takes the ids of archived allocations, for a caller that does not read the archive.
IfArchived = Callable[[list[str]], object]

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


def stored(connection: Connection, source: str, ids: list[str]) -> dict[str, Record]:
    """Those of these records that exist, in the database or in the archive, by id."""
    found = in_database(connection, source, ids)
    places = names.locate(connection, source, _without(ids, found))
    return found | archived.read(connection, places)


def in_database(
    connection: Connection, source: str, ids: list[str], *, lock: bool = False
) -> dict[str, Record]:
    """Those of these records that the database has. `lock` holds them for the transaction."""
    query = select(records).where(with_ids(connection, source, ids))
    if lock:
        query = query.order_by(records.c.allocation_id).with_for_update()
    return {row.allocation_id: codec.from_row(row) for row in connection.execute(query)}


def unended(connection: Connection, source: str, ending: int, mention: str = "") -> list[str]:
    """The sorted ids of the source's recorded allocations with this ending, OPEN or LOST.

    With a recorder's id or a member as `mention`, those whose facts do not name it are left out.
    Only a reported end abridges the facts, so these have every name in their text.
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
    new_phases = []
    additions = []
    for allocation_id, record in new.items():
        additions.append(Change(allocation_id, None, record))
        if record.phases:
            new_phases += codec.to_phase_rows(source, allocation_id, record.phases)
    return NewRecords(
        source, ids, record_rows, new_phases, changes.rows_for(source, additions, None)
    )


def add(connection: Connection, new: NewRecords) -> bool:
    """Store these as `change` would, unless one of them exists. Return whether they are stored."""
    if connection.scalar(select(func.count()).where(with_ids(connection, new.source, new.ids))):
        return False
    if _may_have_left(connection, new):
        return False
    bulk.insert(connection, records, new.record_rows)
    archived.refuse_if_archived(connection, new.source, new.ids)
    bulk.insert(connection, phases, new.phase_rows)
    bulk.insert(connection, schema.changes, new.change_rows)
    return True


def _may_have_left(connection: Connection, new: NewRecords) -> bool:
    """Whether one of these records is archived, or is old enough to have expired."""
    settings = catalogue.settings(connection)
    if expired.has_any(settings, starmap(codec.RecordRow, new.record_rows)):
        return True
    return settings.location is not None and bool(names.locate(connection, new.source, new.ids))


# Changing


def change(
    connection: Connection,
    source: str,
    ids: Iterable[str],
    update: Update,
    events: changes.Events | None = None,
    *,
    if_archived: IfArchived | None = None,
) -> list[Change]:
    """Replace each of these records by what `update` makes of it, and return what changed.

    `events` are the recorder's events that the update applies, if there are any. With
    `if_archived`, archived records are not read or changed, and their ids are passed to that.

    No record is added that is old enough to have expired, since it may be in the totals already.
    """
    ids = sorted(ids)  # Writers that take their rows in one order cannot deadlock.
    existing = in_database(connection, source, ids, lock=True)

    # The archive is asked second: the lock may have waited for a record's move into it.
    missing = _without(ids, existing)
    may_add = missing or any(record.is_only_observed for record in existing.values())
    settings = catalogue.settings(connection) if may_add else ArchiveSettings()
    places = {} if settings.location is None else names.locate(connection, source, missing)
    if places and if_archived is not None:
        if_archived(list(places))
        ids, places = _without(ids, places), {}
    elif places:
        found, places = _lock_archived(connection, source, list(places))
        existing |= found

    changed = []
    for allocation_id in ids:
        before = existing.get(allocation_id)
        after = update(allocation_id, before)
        if after != before:
            changed.append(Change(allocation_id, before, after))
    changed = expired.leave_out(settings, source, changed)
    _write(connection, source, changed, places)
    if changed or events:  # Even an event that is no news shows that its source was alive.
        changes.note(connection, source, changed, events)
    return changed


def change_in_batches(
    connection: Connection,
    source: str,
    ids: list[str],
    update: Update,
    if_archived: IfArchived | None,
) -> None:
    """`change`, for any number of sorted ids. Each batch renews the call's time limit."""
    for offset in range(0, len(ids), _BATCH):
        change(connection, source, ids[offset : offset + _BATCH], update, if_archived=if_archived)
        made_progress()


def leave_alone(_ids: list[str]) -> None:
    """The `if_archived` of a caller that has nothing to do for archived records."""


def _without(ids: Iterable[str], others: Mapping[str, object]) -> list[str]:
    return [allocation_id for allocation_id in ids if allocation_id not in others]


def _lock_archived(
    connection: Connection, source: str, ids: list[str]
) -> tuple[dict[str, Record], dict[str, int]]:
    """Hold and read records that were just seen in the archive. Also say where they still are."""
    catalogue.lock(connection)  # Another writer may have brought some back meanwhile.
    brought_back = in_database(connection, source, ids, lock=True)
    places = names.locate(connection, source, _without(ids, brought_back))
    return brought_back | archived.read(connection, places), places


def _write(
    connection: Connection, source: str, changed: list[Change], places: archived.Places
) -> None:
    """Store some changes. To the database, a record that comes back from the archive is new."""
    if places:
        ids = [change.allocation_id for change in changed if change.allocation_id in places]
        archived.withdraw(
            connection, {allocation_id: places[allocation_id] for allocation_id in ids}
        )
        changed = [
            change._replace(before=None) if change.allocation_id in places else change
            for change in changed
        ]
    _write_records(connection, source, changed)
    phase_rows.write(connection, source, changed)


def _write_records(connection: Connection, source: str, changed: list[Change]) -> None:
    new_ids, new_rows, updated_rows, removed_ids = [], [], [], []
    for change in changed:
        if change.after is None:
            removed_ids.append(change.allocation_id)
            continue
        row = codec.to_row(source, change.allocation_id, change.after).values()
        if change.before is None:
            new_ids.append(change.allocation_id)
            new_rows.append(row)
        else:
            updated_rows.append(row)
    bulk.insert(connection, records, new_rows)
    archived.refuse_if_archived(connection, source, new_ids)
    bulk.update(connection, records, updated_rows)
    if removed_ids:
        connection.execute(records.delete().where(with_ids(connection, source, removed_ids)))


def with_ids(connection: Connection, source: str, ids: list[str]) -> ColumnElement[bool]:
    """The condition that a record is one of these."""
    has_id = dialects.one_of(connection, records.c.allocation_id, ids)
    return and_(has_id, records.c.source == source)
