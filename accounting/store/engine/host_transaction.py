"""Working inside a transaction of the host's, and leaving it usable whatever happens.

The host is the program that embeds the ledger, such as a scheduler's master.
"""

import sqlite3
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from sqlalchemy import Connection, false

from accounting.errors import RetryTransactionError
from accounting.store.engine import dialects, failures
from accounting.store.engine.database import MAX_ATTEMPTS, Database, Transaction
from accounting.store.engine.failures import Failure
from accounting.store.schema import recorders

if TYPE_CHECKING:
    from sqlalchemy.orm import Session, scoped_session

# What holds the host's transaction.
HostConnection: TypeAlias = "Connection | Session | scoped_session[Any]"


def checked_host(host: HostConnection) -> HostConnection:
    """Return `host` if it is a connection or a session, or else raise `TypeError`."""
    accepted: list[type] = [Connection]
    # The ORM is slow to import, and whoever has a session has imported it.
    if orm := sys.modules.get("sqlalchemy.orm"):
        accepted += [orm.Session, orm.scoped_session]
    if not isinstance(host, tuple(accepted)):
        raise TypeError(
            f"bind() takes a SQLAlchemy Connection or Session, not {type(host).__name__}. "
            "With an asynchronous one, call bind() inside its run_sync()."
        )
    return host


def write(database: Database, host: HostConnection, work: Callable[[Transaction], None]) -> None:
    """Run `work` under a savepoint in the host's transaction, which the host then ends.

    Raises `RetryTransactionError` if `work` can only succeed in a new transaction.
    """
    with database.clear_errors():
        connection = host if isinstance(host, Connection) else host.connection()
        if connection.dialect.name != database.engine.dialect.name:
            raise ValueError(
                f"the connection is to {connection.dialect.name}, and the ledger is in "
                f"{database.name}. Bind to a connection to the ledger's database."
            )
        _ensure_transaction(connection)
        host_schemas = connection.get_execution_options().get("schema_translate_map")
        connection.execution_options(schema_translate_map=database.schemas)
        try:
            _run_in_savepoint(database, connection, work)
        finally:
            connection.execution_options(schema_translate_map=host_schemas)


def _ensure_transaction(connection: Connection) -> None:
    """Begin the host's transaction if it has not begun. Refuse a connection that never has one."""
    if not connection.in_transaction():
        connection.begin()
    if dialects.is_postgresql(connection):
        adapter: Any = connection.connection.dbapi_connection
        if adapter.autocommit:
            raise _autocommit_error()
        return
    driver: Any = connection.connection.driver_connection
    if driver.in_transaction:
        return
    if driver.isolation_level is None or getattr(driver, "autocommit", None) is True:
        raise _autocommit_error()
    # The driver has put off BEGIN, and releasing an outermost savepoint would commit.
    connection.exec_driver_sql("BEGIN IMMEDIATE")


def _autocommit_error() -> ValueError:
    return ValueError(
        "the connection is in autocommit mode, so it has no transaction to join. "
        "Record without bind()."
    )


def _run_in_savepoint(
    database: Database, connection: Connection, work: Callable[[Transaction], None]
) -> None:
    """Run `work`, and again while another writer inserts the same key first."""
    for attempt in range(1, MAX_ATTEMPTS + 1):
        try:
            with connection.begin_nested():
                if not dialects.is_postgresql(connection):
                    _take_sqlite_write_lock(connection)
                work(database.current(connection))
            return
        except Exception as error:
            if not _has_lost_a_race(error):
                raise
            # Only a lost race to insert can go better inside the same transaction.
            if attempt == MAX_ATTEMPTS or failures.sqlstate(error) != failures.DUPLICATE_KEY:
                raise RetryTransactionError(
                    f"another transaction in {database.name} is in the way: "
                    f"{failures.reason_for(error)}. Roll back, and run yours again."
                ) from error


def _has_lost_a_race(error: Exception) -> bool:
    # SQLite lets no transaction write once another has committed since its first read.
    is_outdated = failures.sqlite_code(error) == sqlite3.SQLITE_BUSY_SNAPSHOT
    return is_outdated or failures.kind_of(error) is Failure.CONFLICT


def _take_sqlite_write_lock(connection: Connection) -> None:
    """Update no row. SQLite waits for its write lock only if nothing has been read yet."""
    connection.execute(recorders.update().values(id="").where(false()))
