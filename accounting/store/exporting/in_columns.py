"""The records of an export as Arrow tables, which have the columns of `accounting_records`."""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import ColumnElement, Connection, case, exists, select

from accounting.model.allocation import OPEN
from accounting.store import codec
from accounting.store.archive import reading
from accounting.store.archive.catalogue import ArchiveFile
from accounting.store.codec import signs
from accounting.store.engine import columnar
from accounting.store.exporting.selection import RecordSelection
from accounting.store.intervals import fixed
from accounting.store.records.lookup import TIMES, StoredRecord
from accounting.store.schema import phases, records

_c = records.c
_SCHEMA = columnar.schema_of(records)
_ROWS_TO_DECODE_AT_ONCE = 5000

_NOT_EXPORTED = (
    "detail",
    "as_of_us",
    "wait_end_us",
    "held_until_us",
    "hold_class",
    "watchers",
    "observed",
)
_EXPORTED = pa.schema(field for field in _SCHEMA if field.name not in _NOT_EXPORTED)
_SIGNS_OF_PHASES = {"stated": signs.PHASES_IN_STATED, "facts": signs.PHASES_IN_FACTS}


def tables(connection: Connection, selection: RecordSelection) -> Generator[pa.Table, None, None]:
    """The selected records, some at a time. No other statement may run meanwhile.

    They come as they are stored, which is roughly in the order of time. Sorting them all would take
    as long as reading them, and as much room again. Only the rows that `has_more` picks can be
    decoded, since the others may lack their JSON.
    """
    for file in selection.archive_files(connection):
        yield archived(connection, file, selection)
    query = select(*map(_as_far_as_needed, _EXPORTED.names)).where(
        *selection.conditions(connection)
    )
    with closing(columnar.read(connection, query, _EXPORTED)) as some_at_a_time:
        for rows in some_at_a_time:
            columns = [
                rows[field.name] if field in _EXPORTED else pa.nulls(len(rows), field.type)
                for field in _SCHEMA
            ]
            yield pa.table(columns, schema=_SCHEMA)


def archived(connection: Connection, file: ArchiveFile, selection: RecordSelection) -> pa.Table:
    """The selected records of one file."""
    rows = reading.rows_that_count(connection, file)
    for column, names in selection.filters.items():
        rows = rows.filter(reading.is_one_of(rows[column], names))
    if selection.during is not None:
        began = pc.coalesce(*(rows[time.name] for time in TIMES))
        has_begun = pc.less(began, selection.during.end)
        lasts = pc.greater_equal(rows["end_us"], selection.during.start).fill_null(True)
        rows = rows.filter(pc.and_(has_begun, lasts))
    return rows


def has_more(rows: pa.Table) -> pa.Array:
    """For each record, whether its plain columns may not tell all: it is open, or has phases."""
    more = pc.equal(rows["ending"], OPEN)
    for column, sign in _SIGNS_OF_PHASES.items():
        more = pc.or_(more, pc.match_substring(rows[column], sign).fill_null(False))
    return more.combine_chunks()


def decoded(rows: pa.Table) -> Iterator[StoredRecord]:
    """The record in each row."""
    for batch in rows.to_batches(_ROWS_TO_DECODE_AT_ONCE):
        for values in columnar.to_rows(batch):
            row = codec.RecordRow(*values)
            yield StoredRecord(row.source, row.allocation_id, codec.from_row(values))


def _as_far_as_needed(name: str) -> ColumnElement[Any]:
    """A column of the records. Their JSON is null unless they are open or have phases."""
    column = _c[name]
    if name not in _SIGNS_OF_PHASES:
        return column
    has_phases = exists().where(
        phases.c.allocation_id == _c.allocation_id, phases.c.source == _c.source
    )
    is_needed = column.is_not(None) & ((_c.ending == fixed(OPEN)) | has_phases)
    return case((is_needed, column)).label(name)
