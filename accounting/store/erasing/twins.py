"""Merging a row that has an erased name again into its twin, which has the pseudonym.

Only a writer that knows nothing of erasures makes such rows, as a master of release 0001 does.
"""

from collections.abc import Mapping

from sqlalchemy import Connection, Table, and_, select

from accounting.model import pseudonymised
from accounting.model.events import NO_FACTS
from accounting.model.figures import QUEUED
from accounting.model.merge import merge as merge_facts
from accounting.model.pseudonyms import Pseudonyms
from accounting.model.record import Record, with_facts, with_observations, with_statement
from accounting.store import codec, schema
from accounting.store.engine.dialects import Condition
from accounting.store.erasing.columns import Row
from accounting.store.records import allocations


def merge(
    connection: Connection,
    table: Table,
    row: Row,
    changes: Mapping[str, str],
    pseudonyms: Pseudonyms,
) -> bool:
    """If these changes would give a row the key of another, merge it into that and return true."""
    if changes.keys().isdisjoint(column.name for column in table.primary_key):
        return False
    if table is schema.records:
        twin_id = changes["allocation_id"]
        if not allocations.stored(connection, row["source"], [twin_id]):
            return False
        _merge_records(connection, row, twin_id, pseudonyms)
        return True
    is_twin = _with_key_of(table, {**row, **changes})
    twin = connection.execute(select(table).where(is_twin)).first()
    if twin is None:
        return False
    if table is schema.resource_aggregates and row["aggregation_type"] != QUEUED:
        added_up = twin.seconds + row["seconds"]
        connection.execute(table.update().where(is_twin).values(seconds=added_up))
    elif table is schema.import_state and row["value"] > twin.value:
        connection.execute(table.update().where(is_twin).values(value=row["value"]))
    connection.execute(table.delete().where(_with_key_of(table, row)))
    return True


def _merge_records(connection: Connection, row: Row, twin_id: str, pseudonyms: Pseudonyms) -> None:
    """Add a record's evidence to that of its twin, and remove it. Their days become stale."""
    stray = pseudonymised.record(codec.from_row(list(row.values())), pseudonyms)

    def update(allocation_id: str, record: Record | None) -> Record | None:
        if allocation_id != twin_id or record is None:
            return None
        if stray.recorded is not None:
            both = merge_facts(record.recorded or NO_FACTS, stray.recorded)
            record = with_facts(record, both)
        if stray.imported is not None:
            record = with_statement(record, stray.imported)
        if stray.observed is not None:
            record = with_observations(record, stray.observed)
        return record

    allocations.change(connection, row["source"], [row["allocation_id"], twin_id], update)


def _with_key_of(table: Table, row: Row) -> Condition:
    return and_(*(column == row[column.name] for column in table.primary_key))
