"""Working inside a transaction of the host's, and leaving it usable whatever happens."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from sqlalchemy import Connection, false

from accounting.errors import RetryTransactionError
from accounting.store.engine import dialects, failures
from accounting.store.engine.database import ATTEMPTS, Database, Transaction
from accounting.store.engine.failures import Failure
from accounting.store.schema import recorders

if TYPE_CHECKING:
    from sqlalchemy.orm import Session, scoped_session

Host: TypeAlias = "Connection | Session | scoped_session[Any]"


def checked_host(host: Host) -> Host:
    # The ORM is slow to import, and whoever has a session has imported it.
    orm = sys.modules.get("sqlalchemy.orm")
    if isinstance(host, (Connection, orm.Session, orm.scoped_session) if orm else Connection):
        return host
    raise TypeError(
        f"bind() takes a SQLAlchemy Connection or Session, not {type(host).__name__}. "
        "With an asynchronous one, call bind() inside its run_sync()."
    )


def write(database: Database, host: Host, work: Callable[[Transaction], None]) -> None:
    """Run `work` under a savepoint. The host commits it, or rolls it back."""
    with database.clear_errors():
        connection = host if isinstance(host, Connection) else host.connection()
        if connection.dialect.name != database.engine.dialect.name:
            raise ValueError(
                f"the connection is to {connection.dialect.name}, and the ledger is in "
                f"{database.name}. Bind to a connection to the ledger's database."
            )
        _join(connection)
        own_schemas = connection.get_execution_options().get("schema_translate_map")
        connection.execution_options(schema_translate_map=database.schemas)
        try:
            _attempt(database, connection, work)
        finally:
            connection.execution_options(schema_translate_map=own_schemas)


def _join(connection: Connection) -> None:
    if not connection.in_transaction():
        connection.begin()
    adapter: Any = connection.connection.dbapi_connection
    driver: Any = connection.connection.driver_connection
    if dialects.is_postgresql(connection):
        autocommits = adapter.autocommit
    elif driver.in_transaction:
        return
    else:
        autocommits = driver.isolation_level is None or getattr(driver, "autocommit", 0) is True
    if autocommits:
        raise ValueError(
            "the connection is in autocommit mode, so it has no transaction to join. "
            "Record without bind()."
        )
    if not dialects.is_postgresql(connection):
        # The driver has put off BEGIN, and releasing an outermost savepoint would commit.
        connection.exec_driver_sql("BEGIN IMMEDIATE")


def _attempt(
    database: Database, connection: Connection, work: Callable[[Transaction], None]
) -> None:
    for attempts_left in reversed(range(ATTEMPTS)):
        try:
            with connection.begin_nested():
                if not dialects.is_postgresql(connection):
                    # SQLite waits for its write lock only if nothing has been read yet.
                    connection.execute(recorders.update().values(id="").where(false()))
                return work(database.current(connection))
        except Exception as error:
            if failures.kind_of(error) is not Failure.CONFLICT:
                raise
            # Only a lost race to insert can go better inside the same transaction.
            if not attempts_left or failures.sqlstate(error) != failures.DUPLICATE_KEY:
                raise RetryTransactionError(
                    f"another transaction in {database.name} is in the way: "
                    f"{failures.reason_for(error)}. Roll back, and run yours again."
                ) from error
