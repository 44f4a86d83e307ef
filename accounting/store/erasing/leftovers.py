"""Clearing an erased name out of what a database keeps beside its rows: free space, statistics."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from functools import partial
from typing import cast

from sqlalchemy import Connection

from accounting.store import schema
from accounting.store.engine import dialects, failures
from accounting.store.engine.database import Database
from accounting.store.engine.deadline import Deadline
from accounting.store.engine.driver import DriverConnections
from accounting.store.engine.target import BUSY_SECONDS

_PATIENCE_SECONDS = 10  # For each of the steps that other users of a SQLite file can hold up.
_SECURE_DELETE = {0: "OFF", 1: "ON", 2: "FAST"}


class Left(Enum):
    """Why the database's files may still hold the old rows."""

    DEAD_ROWS = auto()  # PostgreSQL keeps them until it rewrites their tables.
    SHARED_FILE = auto()  # The SQLite file has a host's tables too, whose rows VACUUM may renumber.
    NOT_COMPACTED = auto()  # The SQLite file is in use, or the disk is full.


@contextmanager
def overwriting(connection: Connection) -> Iterator[None]:
    """Have SQLite fill the space that is freed inside the block with zeros."""
    if dialects.is_postgresql(connection):
        yield
        return
    before = connection.exec_driver_sql("PRAGMA secure_delete").scalar_one()
    connection.exec_driver_sql("PRAGMA secure_delete = ON")
    try:
        yield
    finally:
        connection.exec_driver_sql(f"PRAGMA secure_delete = {_SECURE_DELETE[before]}")


def clear(database: Database) -> Left | None:
    """Do what can be done once an erasure has been committed, and say what is left."""
    if not database.is_sqlite:
        database.write(_analyse)
        return Left.DEAD_ROWS
    is_shared = database.read(_has_other_tables)
    compact = partial(_compact, vacuum=not is_shared)
    if not database.try_on_driver(compact, Deadline(BUSY_SECONDS)):
        return Left.NOT_COMPACTED
    return Left.SHARED_FILE if is_shared else None


def _analyse(connection: Connection) -> None:
    """Renew PostgreSQL's statistics, which list each column's most common values."""
    tables = (dialects.qualified(connection, table) for table in schema.metadata.tables.values())
    connection.exec_driver_sql(f"ANALYZE {', '.join(tables)}")


def _has_other_tables(connection: Connection) -> bool:
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    tables = set(connection.exec_driver_sql(query).scalars())
    return bool(tables - schema.RELATIONS - {schema.VERSION_TABLE})


def _compact(connections: DriverConnections, *, vacuum: bool) -> bool:
    """Write a SQLite file anew without its free space, and empty its log. Return whether it did."""
    connection = connections.take()
    driver = cast(sqlite3.Connection, connection.driver_connection)
    try:
        if driver.execute("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_stat4'").fetchall():
            _insist(driver, "ANALYZE")  # That table has samples of the keys.
        if vacuum:
            _insist(driver, "VACUUM")
        patience = Deadline(_PATIENCE_SECONDS)
        while True:
            [(is_busy, _pages, _copied)] = _insist(driver, "PRAGMA wal_checkpoint(TRUNCATE)")
            if not (is_busy and patience.left()):
                return not is_busy
            time.sleep(0.01)
    except sqlite3.Error:
        return False
    finally:
        connections.give_back(connection, succeeded=False)


def _insist(driver: sqlite3.Connection, statement: str) -> list[tuple[int, ...]]:
    """Run a statement, and again for a while if another process has the file's lock."""
    patience = Deadline(_PATIENCE_SECONDS)
    while True:
        try:
            return driver.execute(statement).fetchall()
        except sqlite3.Error as error:
            if failures.kind_of(error) is not failures.Failure.BUSY or not patience.left():
                raise
        time.sleep(0.01)
