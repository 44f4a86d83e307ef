"""The short way to store one event: a compare-and-swap of its record, straight on the driver.

It holds no rule. The caller merges, and says which facts it merged with. Whatever is out of the
ordinary is declined, and left to a whole transaction.
"""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from itertools import compress, count
from operator import ne
from typing import Any, NamedTuple

from sqlalchemy import Engine

from accounting.model.life import RecorderIdentity
from accounting.store.engine import deadline, dialects, versions
from accounting.store.engine.deadline import Deadline
from accounting.store.records import recorders
from accounting.store.schema import REVISION, changes, records


class Outcome(Enum):
    STORED = auto()
    DECLINED = auto()


class ConditionalWrite(NamedTuple):
    by: RecorderIdentity
    old_row: Sequence[Any] | None  # `None` for a new record. Only its facts are compared.
    row: Sequence[object]
    notes: Sequence[Sequence[object]]  # Rows of `accounting_changes`.

    @property
    def expected(self) -> str | None:
        return self.old_row[-1] if self.old_row else None


_NAMES = records.c.keys()
_IS_CURRENT = f"version_num = '{REVISION}'"
_FIND = f"""
    SELECT r.facts, r.detail IS NOT NULL OR EXISTS (
        SELECT 1 FROM accounting_recorders
        WHERE source = ?2 AND made_us > ?3 AND recovered_us IS NOT NULL)
        OR NOT EXISTS (SELECT 1 FROM {versions.table_name(None)} WHERE {_IS_CURRENT})
    FROM (SELECT 1) LEFT JOIN accounting_records r ON r.allocation_id = ?1 AND r.source = ?2
"""
_INSERT = f"INSERT INTO accounting_records VALUES ({', '.join('?' * len(_NAMES))})"
_NOTE = f"INSERT INTO accounting_changes VALUES ({', '.join('?' * len(changes.c))})"
_COMMAND_OK, _TUPLES_OK = 1, 2  # libpq's statuses.
_NO_SUCH_STATEMENT = b"26000"
_DIRECT = "accounting: direct"
_ABANDONED: list[Any] = []  # Collecting one would roll back on the parent's socket.


class Line:
    """Connections for swaps. From an engine of our own, one stays out of the pool between them."""

    def __init__(self, engine: Engine, keeps: bool) -> None:
        self._engine, self._keeps = engine, keeps
        self._spare: list[Any] = []

    def take(self) -> Any:
        try:
            return self._spare.pop()
        except IndexError:
            return self._engine.raw_connection()

    def give_back(self, pooled: Any, *, sound: bool) -> None:
        if sound and self._keeps and not self._spare:
            self._spare.append(pooled)
        else:
            pooled.close()

    def release(self) -> None:
        with suppress(IndexError):
            while True:
                self._spare.pop().close()

    def abandon(self) -> None:
        """In a forked child, whose parent goes on using the connection."""
        _ABANDONED.extend(self._spare)
        self._spare = []


def on_postgresql(
    line: Line, schema: str | None, swap: ConditionalWrite, within: Deadline
) -> Outcome | str:
    """Commit the swap. If the record has other facts than were expected, return those."""
    lock = dialects.lock_key(schema, recorders.lock_name(swap.by.source))
    sent: list[Any] = [b"%d" % it for it in (lock, within.left() * 1000 + 1000, swap.by.made)]
    sent += [swap.expected and swap.expected.encode(), *map(_literal, (swap.row, *swap.notes))]
    pooled, found = line.take(), None
    driver: Any = pooled.driver_connection
    try:
        libpq = driver.pgconn
        if libpq.parameter_status(b"client_encoding") != b"UTF8":
            return Outcome.DECLINED
        with deadline.watching(libpq.socket, within):
            result = _execute(libpq, pooled.info, _call(schema, len(swap.notes)), sent)
        if result.status == _TUPLES_OK and result.ntuples:
            found = result.get_value(0, 0)
    finally:
        if driver.closed:
            pooled.invalidate()
        line.give_back(pooled, sound=found is not None)
    return Outcome.DECLINED if found is None else found.decode() or Outcome.STORED


def _execute(libpq: Any, info: dict[Any, Any], call: bytes, values: list[Any]) -> Any:
    """As a prepared statement, unless a pooler stands between."""
    if call not in info:
        name = b"accounting_%x" % zlib.crc32(call)
        prepared = _is_direct(libpq, info) and libpq.prepare(name, call).status == _COMMAND_OK
        info[call] = name if prepared else None
    if info[call] is None:
        return libpq.exec_params(call, values)
    result = libpq.exec_prepared(info[call], values)
    if result.status != _TUPLES_OK and result.error_field(ord("C")) == _NO_SUCH_STATEMENT:
        del info[call]  # The host has discarded it.
    return result


def _is_direct(libpq: Any, info: dict[Any, Any]) -> bool:
    """A pooler gives a pid of its own."""
    if _DIRECT not in info:
        pid = libpq.exec_(b"SELECT pg_backend_pid()")
        info[_DIRECT] = pid.status == _TUPLES_OK and int(pid.get_value(0, 0)) == libpq.backend_pid
    return bool(info[_DIRECT])


@lru_cache
def _call(schema: str | None, notes: int) -> bytes:
    """On a ledger of another format, this calls nothing and gives no row."""
    place = f'"{schema}".' if schema else ""
    marks = ", ".join(f"${number}" for number in range(1, 6 + notes))
    version = versions.table_name(schema)
    return f"SELECT {place}accounting_swap({marks}) FROM {version} WHERE {_IS_CURRENT}".encode()


def _literal(row: Sequence[object]) -> bytes:
    """A row as PostgreSQL reads a composite value, which is quicker than a parameter a column."""
    # No stored text holds a NUL, so it can stand for the outer quotes while all is escaped at once.
    cells = ["" if it is None else f"\0{it}\0" if type(it) is str else str(it) for it in row]
    text = ",".join(cells).replace("\\", "\\\\").replace('"', '""').replace("\0", '"')
    return f"({text})".encode()


def on_sqlite(line: Line, swap: ConditionalWrite) -> Outcome | str:
    """As `on_postgresql`."""
    pooled = line.take()
    driver: Any = pooled.driver_connection
    stored = False
    try:
        driver.execute("BEGIN IMMEDIATE")
        [(found, unusual)] = driver.execute(_FIND, (*swap.row[:2], swap.by.made))
        if unusual or found != swap.expected:
            return Outcome.DECLINED if unusual or found is None else str(found)
        if swap.old_row is None:
            driver.execute(_INSERT, swap.row)
        elif changed := tuple(compress(count(), map(ne, swap.old_row, swap.row))):
            # SQLite rewrites the index entries of every column that is named, changed or not.
            driver.execute(_update(changed), [*map(swap.row.__getitem__, changed), *swap.row[:2]])
        driver.executemany(_NOTE, swap.notes)
        driver.execute("COMMIT")
        stored = True
        return Outcome.STORED
    finally:
        if driver.in_transaction:
            driver.execute("ROLLBACK")
        line.give_back(pooled, sound=stored)


@lru_cache(maxsize=256)
def _update(places: tuple[int, ...]) -> str:
    columns = ", ".join(f"{_NAMES[place]} = ?" for place in places)
    return f"UPDATE accounting_records SET {columns} WHERE allocation_id = ? AND source = ?"
