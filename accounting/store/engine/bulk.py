"""Writing many rows by each database's fastest route.

Inserts work column by column, which lets Python's built-ins do the looping.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from itertools import chain, count, repeat
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, text

from accounting.store.engine import dialects

Column = tuple[Any, ...]

_FEW = 8
_NULL = r"\N"
_ROWS_IN_A_STATEMENT = 250


def insert(connection: Connection, table: Table, rows: Sequence[Sequence[object]]) -> None:
    """Each row gives every column, in order."""
    if not rows:
        return
    dialect, names = connection.dialect, table.c.keys()
    if len(rows) < _FEW or dialect.is_async or dialect.driver not in ("psycopg", "pysqlite"):
        connection.execute(table.insert(), [dict(zip(names, row, strict=True)) for row in rows])
        return
    columns = {
        dialect.identifier_preparer.quote(name): values
        for name, values in zip(names, zip(*rows, strict=True), strict=True)
        if values[0] is not None or not _constant(values)
    }
    into = f"{dialects.qualified(connection, table)} ({', '.join(columns)})"
    driver: Any = connection.connection.driver_connection
    if isinstance(driver, sqlite3.Connection):
        _into_sqlite(driver, into, list(columns.values()))
        return
    lines = "\n".join(map("\t".join, zip(*map(_as_text, columns.values()), strict=True)))
    try:
        with driver.cursor() as cursor, cursor.copy(f"COPY {into} FROM STDIN") as copy:
            copy.write(lines + "\n")
    finally:
        if driver.closed:  # SQLAlchemy did not see it break, and would hand it out again.
            connection.invalidate()


def update(connection: Connection, table: Table, rows: Sequence[Sequence[object]]) -> None:
    """Each row gives every column, in order, and replaces the row that has its key."""
    if not rows:
        return
    names, key = table.c.keys(), table.primary_key.columns.keys()
    rest = [name for name in names if name not in key]
    name = dialects.qualified(connection, table)
    if dialects.is_postgresql(connection):
        data = msgspec.json.encode([dict(zip(names, row, strict=True)) for row in rows])
        statement = (
            f"UPDATE {name} AS old SET {', '.join(f'{it} = new.{it}' for it in rest)} "
            f"FROM json_populate_recordset(NULL::{name}, CAST(:rows AS json)) AS new "
            f"WHERE {' AND '.join(f'old.{it} = new.{it}' for it in key)}"
        )
        connection.execute(text(statement), {"rows": data.decode()})
        return
    is_value = {it: f"{it} = ?{number}" for number, it in enumerate(names, 1)}.__getitem__
    changes, found = ", ".join(map(is_value, rest)), " AND ".join(map(is_value, key))
    connection.exec_driver_sql(f"UPDATE {name} SET {changes} WHERE {found}", list(map(tuple, rows)))


def _constant(values: Column) -> bool:
    first = values[0]
    return first == values[-1] == values[len(values) // 2] and values.count(first) == len(values)


def _as_text(values: Column) -> Iterable[str]:
    """In the text format of COPY."""
    if isinstance(values[0], bytes):
        return [rf"\\x{value.hex()}" for value in values]
    if _constant(values):
        return repeat(_escaped(str(values[0])), len(values))
    sample = next(value for value in values if value is not None)
    if type(sample) in (int, float, bool):
        # For these, JSON is spelled as COPY reads it, and is written many times quicker.
        return msgspec.json.encode(values)[1:-1].decode().replace("null", _NULL).split(",")
    if not isinstance(sample, str):
        return [_NULL if value is None else str(value) for value in values]
    # No stored text holds a NUL, so the whole column can be escaped at once.
    if None not in values:
        escaped = _escaped(joined := "\0".join(values))
        return values if escaped == joined else escaped.split("\0")
    cells = _escaped("\0".join([value or "" for value in values])).split("\0")
    return [_NULL if value is None else cell for value, cell in zip(values, cells, strict=True)]


def _escaped(cells: str) -> str:
    return cells.replace("\\", r"\\").replace("\t", r"\t").replace("\n", r"\n").replace("\r", r"\r")


def _into_sqlite(driver: sqlite3.Connection, into: str, columns: list[Column]) -> None:
    """Many rows to a statement, as each step hands Python's lock to other threads."""
    is_shared = (False, *map(_constant, columns[1:]))
    shared = [values[0] for values, once in zip(columns, is_shared, strict=True) if once]
    own = [values for values, once in zip(columns, is_shared, strict=True) if not once]
    limit = driver.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) - len(shared)
    size, rows = min(limit // len(own), _ROWS_IN_A_STATEMENT), list(zip(*own, strict=True))
    whole = len(rows) - len(rows) % size
    for part, step in ((rows[:whole], size), (rows[whole:], 1)):
        if part:
            numbers = count(1)
            picked = (f"column{next(numbers)}" if not once else "?" for once in is_shared)
            marks = ",".join([f"({','.join('?' * len(own))})"] * step)
            driver.executemany(
                f"INSERT INTO {into} SELECT {', '.join(picked)} FROM (VALUES {marks})",
                (list(chain(shared, *part[n : n + step])) for n in range(0, len(part), step)),
            )
