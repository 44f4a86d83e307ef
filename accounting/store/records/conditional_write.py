"""Storing one record in one round trip, on condition that its facts are what the caller expects.

This is a compare-and-swap, straight on the driver. It holds no merge rule: the caller merges, and
says which facts it merged with. It declines, and leaves the event to a whole transaction, when

- a file has stated the allocation too, or it has only been observed so far,
- the allocation has ended and its facts are abridged, so that they no longer identify its state,
- a recorder that was made later has recovered the source, or this member,
- the allocation has been archived, or may have expired,
- a name has been erased that the caller does not know of, or
- the ledger has another format than this release's.

It leaves a stored record's observations as they are, since no event bears on those.

On PostgreSQL the function `accounting_swap`, which a migration creates, does the work.
"""

import sqlite3
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache, partial
from itertools import compress
from operator import ne
from typing import NamedTuple, cast

from msgspec import Struct

from accounting.model.life import ID_DIGITS, RecorderIdentity
from accounting.store.archive.names import NameKind
from accounting.store.codec import RecordRow, is_abridged
from accounting.store.engine import dialects, versions
from accounting.store.engine.database import Database
from accounting.store.engine.deadline import Deadline
from accounting.store.engine.driver import DriverConnections, composite_literal, query_postgresql
from accounting.store.records import recorders
from accounting.store.records.changes import ChangeRow
from accounting.store.schema import REVISION, changes, records


class ConditionalWrite(Struct, frozen=True, gc=False):
    """A record's new row, and the row that it is meant to replace."""

    recorder: RecorderIdentity
    old_row: RecordRow | None  # `None` for a new record.
    new_row: RecordRow
    change_rows: Sequence[ChangeRow]  # These are stored with it.
    last_erasure: int  # The number of the last that has been applied to the row, or 0.

    @property
    def expected_facts(self) -> str | None:
        """All that is compared. The other columns that are written follow from it."""
        return None if self.old_row is None else self.old_row.facts


class WriteOutcome(Enum):
    """How an attempt ended, unless it found `OtherFacts`."""

    STORED = auto()
    DECLINED = auto()


class OtherFacts(NamedTuple):
    """Nothing was stored, because the record has other facts than were expected."""

    text: str  # The column `facts`.


_COLUMNS = records.c.keys()
_HAS_THIS_FORMAT = f"version_num = '{REVISION}'"


def attempt(
    database: Database, write: ConditionalWrite, within: Deadline
) -> WriteOutcome | OtherFacts:
    """Commit the write if its condition holds. A failure of the database declines it."""
    if database.is_sqlite:
        work = partial(_on_sqlite, write)
    else:
        work = partial(_on_postgresql, write, database.schema, within)
    return database.try_on_driver(work, within) or WriteOutcome.DECLINED


def _unexpected(facts: str | None) -> WriteOutcome | OtherFacts:
    """The outcome of an attempt that found these facts in place of the expected ones."""
    if facts is None or is_abridged(facts):
        return WriteOutcome.DECLINED
    return OtherFacts(facts)


# PostgreSQL


def _on_postgresql(
    write: ConditionalWrite, schema: str | None, within: Deadline, connections: DriverConnections
) -> WriteOutcome | OtherFacts:
    """Try the write in one round trip, as a call of the ledger's function on the server."""
    lock_timeout_ms = (within.left() + 1) * 1000  # The server gives up just after we do.
    expected = write.expected_facts
    parameters = [
        _source_lock(schema, write.recorder.source),
        b"%d" % lock_timeout_ms,
        b"%d" % write.recorder.made,
        None if expected is None else expected.encode(),
        composite_literal(write.new_row.values()),
        *map(composite_literal, write.change_rows),
    ]
    statement = _function_call(schema, len(parameters), write.last_erasure)
    answer = query_postgresql(connections, statement, parameters, within)
    if answer is None:
        return WriteOutcome.DECLINED
    if answer == b"":
        return WriteOutcome.STORED
    return _unexpected(answer.decode())


@lru_cache
def _source_lock(schema: str | None, source: str) -> bytes:
    return b"%d" % dialects.lock_key(schema, recorders.lock_name(source))


@lru_cache
def _function_call(schema: str | None, parameter_count: int, last_erasure: int) -> bytes:
    """The statement that calls the function.

    It gives no row on a ledger of another format, or with a later erasure.
    """
    prefix = f'"{schema}".' if schema else ""
    marks = ", ".join(f"${number}" for number in range(1, parameter_count + 1))
    version_table = versions.table_name(schema)
    return (
        f"SELECT {prefix}accounting_swap({marks}) FROM {version_table} WHERE {_HAS_THIS_FORMAT} "
        f"AND NOT EXISTS (SELECT FROM {prefix}accounting_erasures WHERE number > {last_erasure:d})"
    ).encode()


# SQLite

# Always one row. The parameters are the allocation's id, its source, the recorder's `made` and
# `member`, the number of the last erasure that is known, and the latest time on the new row.
_FIND = f"""
    SELECT record.facts,
           record.detail IS NOT NULL OR record.observed IS NOT NULL AND record.facts IS NULL
           OR EXISTS (SELECT 1 FROM accounting_recorders
                      WHERE source = ?2 AND made_us > ?3 AND recovered_us IS NOT NULL
                        AND substr(id, {ID_DIGITS + 1}) IN ('', ?4))
           OR NOT EXISTS (SELECT 1 FROM {versions.table_name(None)} WHERE {_HAS_THIS_FORMAT})
           OR EXISTS (SELECT 1 FROM accounting_erasures WHERE number > ?5)
           OR record.source IS NULL AND EXISTS (
               SELECT 1 FROM accounting_archive
               WHERE expired_until_us > ?6
                  OR EXISTS (SELECT 1 FROM accounting_archived_names
                             JOIN accounting_archive_files ON number = file
                             WHERE name = ?1 AND kind = {NameKind.ALLOCATION:d} AND source = ?2))
           AS must_decline
    FROM (SELECT 1)
    LEFT JOIN accounting_records AS record ON record.allocation_id = ?1 AND record.source = ?2
"""
_ALL_NULL = (None,) * len(_COLUMNS)
_INSERT_CHANGE = f"INSERT INTO accounting_changes VALUES ({', '.join('?' * len(changes.c))})"


def _on_sqlite(
    write: ConditionalWrite, connections: DriverConnections
) -> WriteOutcome | OtherFacts:
    """Try the write in one transaction on the driver's own connection.

    Nothing is stored unless the record's facts are the expected ones.
    """
    connection = connections.take()
    driver = cast(sqlite3.Connection, connection.dbapi_connection)
    row, by = write.new_row, write.recorder
    stored = False
    try:
        cursor = driver.execute("BEGIN IMMEDIATE")
        key = (row.allocation_id, row.source)
        parameters = (*key, by.made, by.member, write.last_erasure, row.last_time)
        [(facts, must_decline)] = cursor.execute(_FIND, parameters)
        if must_decline:
            return WriteOutcome.DECLINED
        if facts != write.expected_facts:
            return _unexpected(facts)
        _write_row(cursor, write.old_row, row)
        cursor.executemany(_INSERT_CHANGE, write.change_rows)
        cursor.execute("COMMIT")
        stored = True
        return WriteOutcome.STORED
    finally:
        if driver.in_transaction:
            driver.execute("ROLLBACK")
        connections.give_back(connection, succeeded=stored)


def _write_row(cursor: sqlite3.Cursor, old_row: RecordRow | None, new_row: RecordRow) -> None:
    """Insert or update a record, and name only the columns that get a new value.

    The driver is slow to bind a null, and SQLite rewrites the index entries of every named column.
    """
    values = new_row.values()
    old_values = _ALL_NULL if old_row is None else old_row.values()
    is_new = tuple(map(ne, old_values, values))
    new_values = compress(values, is_new)
    if old_row is None:
        cursor.execute(_insert_statement(is_new), tuple(new_values))
    elif any(is_new):
        key = (new_row.allocation_id, new_row.source)
        cursor.execute(_update_statement(is_new), (*new_values, *key))


@lru_cache(maxsize=256)
def _insert_statement(is_named: tuple[bool, ...]) -> str:
    columns = list(compress(_COLUMNS, is_named))
    marks = ", ".join("?" * len(columns))
    return f"INSERT INTO accounting_records ({', '.join(columns)}) VALUES ({marks})"


@lru_cache(maxsize=256)
def _update_statement(is_named: tuple[bool, ...]) -> str:
    assignments = ", ".join(f"{column} = ?" for column in compress(_COLUMNS, is_named))
    return f"UPDATE accounting_records SET {assignments} WHERE allocation_id = ? AND source = ?"
