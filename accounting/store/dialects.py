"""The few operations that SQLite and PostgreSQL spell differently."""

import json
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import ColumnElement, Connection, Executable, Table, func, literal_column, select

from accounting.model.times import to_datetime

_LOCK_SPACE = 0x61636374  # "acct": keeps our advisory locks apart from the host's.


def is_postgresql(connection: Connection) -> bool:
    return connection.dialect.name == "postgresql"


@contextmanager
def transaction(connection: Connection, *, write: bool) -> Iterator[None]:
    """A reader sees one snapshot. A writer sees the latest state of what it has locked."""
    if is_postgresql(connection):
        level = "READ COMMITTED" if write else "REPEATABLE READ"
        with connection.execution_options(isolation_level=level).begin():
            yield
        return
    driver: Any = connection.connection.driver_connection
    with connection.begin():
        if driver.in_transaction:  # A host's engine has begun one, without the write lock.
            connection.exec_driver_sql("ROLLBACK")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
        # In this mode, new in Python 3.12, the driver ignores commit() and rollback().
        by_hand = getattr(driver, "autocommit", None) is True
        try:
            yield
            if by_hand:
                connection.exec_driver_sql("COMMIT")
        finally:
            if by_hand and driver.in_transaction:
                driver.execute("ROLLBACK")


def lock(connection: Connection, name: str, *, shared: bool = False) -> None:
    """Hold a named lock until the transaction ends. A SQLite writer is alone already."""
    if is_postgresql(connection):
        take = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
        key = zlib.crc32(f"{_schema(connection)}/{name}".encode())
        connection.execute(select(take(_LOCK_SPACE << 32 | key)))


def limit_waits(connection: Connection, for_locks: float, idle: float) -> None:
    """Have the server give up too, so that a caller who has left holds and awaits no lock."""
    if is_postgresql(connection):
        limits = {"lock_timeout": for_locks + 1, "idle_in_transaction_session_timeout": idle + 1}
        settings = (func.set_config(k, f"{v * 1000:.0f}", True) for k, v in limits.items())
        connection.execute(select(*settings))


def insert(connection: Connection, table: Table) -> Any:
    """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    if is_postgresql(connection):
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)
    from sqlalchemy.dialects import sqlite

    return sqlite.insert(table)


def insert_many(connection: Connection, table: Table, rows: Sequence[Sequence[object]]) -> None:
    """Insert rows that give every column, in order, by the fastest route."""
    if not rows:
        return
    dialect = connection.dialect
    if len(rows) == 1 or dialect.is_async or dialect.driver not in ("psycopg", "pysqlite"):
        names = table.c.keys()
        connection.execute(table.insert(), [dict(zip(names, row, strict=True)) for row in rows])
        return
    quote = dialect.identifier_preparer.quote
    schema = _schema(connection)
    name = f"{quote(schema)}.{table.name}" if schema else table.name
    into = f"{name} ({', '.join(map(quote, table.c.keys()))})"
    driver: Any = connection.connection.driver_connection
    if isinstance(driver, sqlite3.Connection):
        driver.executemany(f"INSERT INTO {into} VALUES ({', '.join('?' * len(table.c))})", rows)
        return
    try:
        with driver.cursor() as cursor, cursor.copy(f"COPY {into} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
    finally:
        if driver.closed:  # SQLAlchemy did not see it break, and would hand it out again.
            connection.invalidate()


def stream(
    connection: Connection, query: Executable, values: Mapping[str, Any] | None = None
) -> Iterator[Any]:
    """A query's rows, a few thousand in memory at a time. Other queries may run meanwhile."""
    with connection.execute(query, values, execution_options={"yield_per": 2000}) as result:
        for rows in result.partitions(2000):
            yield from rows


def one_of(connection: Connection, column: ColumnElement[str], values: list[str]) -> Any:
    """`column IN values`, with one parameter however many values there are."""
    if len(values) == 1:
        return column == values[0]
    if is_postgresql(connection):
        return column == func.any(values)
    each = func.json_each(json.dumps(values)).table_valued("value")
    return column.in_(select(each.c.value))


def greatest(connection: Connection, *values: Any) -> ColumnElement[Any]:
    """None of the values may be null."""
    return (func.greatest if is_postgresql(connection) else func.max)(*values)


def least(connection: Connection, *values: Any) -> ColumnElement[Any]:
    """None of the values may be null."""
    return (func.least if is_postgresql(connection) else func.min)(*values)


def surface_time(connection: Connection, column: str) -> ColumnElement[Any]:
    """A column of microseconds as the views show it, which is also how it is indexed."""
    if is_postgresql(connection):
        return literal_column(
            f"timezone('UTC', timestamp 'epoch' + {column} * interval '1 microsecond')"
        )
    return literal_column(
        f"datetime({column} / 1000000, 'unixepoch') || '.' "
        f"|| substr(1000000 + {column} - {column} / 1000000 * 1000000, 2)"
    )


def surface_value(connection: Connection, time: int) -> object:
    """An instant in the form that compares with `surface_time`."""
    moment = to_datetime(time)
    return moment if is_postgresql(connection) else moment.strftime("%Y-%m-%d %H:%M:%S.%f")


def _schema(connection: Connection) -> str | None:
    schema: str | None = connection.get_execution_options()["schema_translate_map"].get(None)
    return schema
