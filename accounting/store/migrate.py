"""Creating and upgrading a ledger, as a guest in a database that may be someone else's."""

import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, inspect
from sqlalchemy.exc import DBAPIError
from sqlalchemy.schema import CreateSchema

from accounting.errors import LedgerError
from accounting.forking import ForkAware
from accounting.model.times import CLOCK_SKEW
from accounting.store import daily
from accounting.store.engine import dialects, failures, versions
from accounting.store.engine.database import Database
from accounting.store.engine.deadline import Deadline
from accounting.store.engine.target import BUSY_SECONDS, sqlite_file
from accounting.store.records import recorders
from accounting.store.schema import RELATIONS, REVISION, VERSION_TABLE

# Masters queue up behind an upgrade that waits for a lock, so each of its waits is this short.
_LOCK_SECONDS = 2


class _InUseError(LedgerError):
    """An upgrade did not get its locks."""


class _AlembicTurn(ForkAware):
    """Alembic keeps the migration under way in module globals, so only one may run at a time."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.watch_forks()

    def in_child(self) -> None:
        self.lock = threading.Lock()


_ALEMBIC = _AlembicTurn()


def migrate(database: Database, timezone: str | None, now: int, *, change_timezone: bool) -> str:
    """Bring the database to this release's format, and return the ledger's time zone."""

    def work(connection: Connection) -> str:
        dialects.lock(connection, "migrate")
        found = database.revision(connection)
        if found is None:
            _make_room(database, connection)
            run_alembic(connection, database.schema, REVISION)
        elif found != REVISION:
            _upgrade(database, connection, found)
            if found == "0001":
                recorders.narrow_assumed_leaps(connection, now + CLOCK_SKEW)
        stored = daily.settings(connection).timezone
        if timezone in (None, stored):
            return stored
        if found is not None and not change_timezone:
            raise LedgerError(
                f"the ledger in {database.name} counts days in {stored}, not {timezone}. To "
                f"change that, run `accounting init --timezone {timezone} --change-timezone` "
                "and then `aggregate-day`, which recounts every day."
            )
        daily.set_timezone(connection, str(timezone))
        return str(timezone)

    _create_file(database)
    patience = Deadline(BUSY_SECONDS)
    while True:
        try:
            return database.run(work, write=True)
        except _InUseError:
            if not patience.left():
                raise
        time.sleep(_LOCK_SECONDS / 2)


def run_alembic(connection: Connection, schema: str | None, to: str, *, down: bool = False) -> None:
    """Upgrade or downgrade inside the connection's transaction."""
    from alembic import command
    from alembic.config import Config

    # Alembic gets a connection and never the URL, which it would mangle and print.
    config = Config(attributes={"connection": connection, "schema": schema})
    config.set_main_option("script_location", str(_scripts_folder()).replace("%", "%%"))
    with _ALEMBIC.lock:
        (command.downgrade if down else command.upgrade)(config, to)


def is_ours(database: Database, name: str | None, schema: str | None) -> bool:
    """Whether this relation is the ledger's. Alembic calls the default schema `None`."""
    here = (schema or "public") == (database.schema or "public")
    return here and (name in RELATIONS or name == VERSION_TABLE)


def _scripts_folder() -> Path:
    """Where the revisions are: inside an installed package, and beside it in a clone."""
    package = Path(__file__).resolve().parent.parent
    installed = package / "migrations"
    return installed if (installed / "env.py").exists() else package.parent / "migrations"


def _upgrade(database: Database, connection: Connection, found: str) -> None:
    """Upgrade between other transactions, each of which begins by reading the version table."""
    cannot = f"cannot upgrade the ledger in {database.name} from format {found}"
    try:
        if not database.is_sqlite:
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{_LOCK_SECONDS}s'")
            connection.exec_driver_sql(f"LOCK TABLE {versions.table_name(database.schema)}")
        run_alembic(connection, database.schema, REVISION)
    except DBAPIError as error:
        if failures.sqlstate(error) == failures.LOCK_TIMEOUT:
            raise _InUseError(
                f"{cannot}: a long transaction is using it. Nothing was changed. Run "
                "`accounting init` when that has ended."
            ) from error.orig
        if failures.sqlstate(error) == failures.NO_PRIVILEGE:
            raise LedgerError(
                f"{cannot}: {failures.reason_for(error)}. Run `accounting init` as its owner."
            ) from error.orig
        if "already exists" in failures.reason_for(error):
            raise LedgerError(
                f"{cannot}: {failures.reason_for(error)}, which no ledger made. Nothing was "
                "changed. Rename it, and run `accounting init`."
            ) from error.orig
        raise


def _make_room(database: Database, connection: Connection) -> None:
    catalog, schema = inspect(connection), database.schema
    if schema is not None and not catalog.has_schema(schema):
        connection.execute(CreateSchema(schema))
    present = {*catalog.get_table_names(schema), *catalog.get_view_names(schema)}
    if database.is_sqlite:
        present = {name.lower() for name in present}
    else:
        present.update(catalog.get_materialized_view_names(schema))
    if taken := sorted(present & RELATIONS):
        place = "file" if database.is_sqlite else "schema (--schema accounting)"
        raise LedgerError(
            f"{database.name} already has {', '.join(taken)}, which no ledger made. Nothing was "
            f"changed. Give the ledger its own {place}."
        )


def _create_file(database: Database) -> None:
    """Create a SQLite file in WAL mode. A file that holds something keeps its owner's mode."""
    path = sqlite_file(database.engine.url)
    if path is None or not database.owns_engine:
        return
    if not path.parent.is_dir():
        raise LedgerError(f"cannot create {path}: there is no folder {path.parent}.")
    if path.is_file() and path.stat().st_size > 0:
        return
    deadline = time.monotonic() + BUSY_SECONDS
    with database.clear_errors(), closing(sqlite3.connect(path)) as connection:
        while True:
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                # This switch does not wait for another process that is opening the file.
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
