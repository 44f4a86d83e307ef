"""Creating and upgrading a ledger, as a guest in a database that may be someone else's."""

import sqlite3
import threading
import time
from contextlib import closing
from importlib.resources import files

from sqlalchemy import Connection, inspect
from sqlalchemy.schema import CreateSchema

from accounting.errors import LedgerError
from accounting.store import days, dialects, tables
from accounting.store.database import Database
from accounting.store.target import BUSY_SECONDS, sqlite_file

_ALEMBIC = threading.Lock()  # It keeps the migration under way in module globals.


def migrate(database: Database, timezone: str | None, *, change_timezone: bool) -> str:
    """Bring the database to this release's format, and return the ledger's time zone."""

    def work(connection: Connection) -> str:
        dialects.lock(connection, "migrate")
        found = database.revision(connection)
        if found is None:
            _make_room(database, connection)
        if found != tables.REVISION:
            run_alembic(connection, database.schema, tables.REVISION)
        stored = days.settings(connection).timezone
        if timezone in (None, stored):
            return stored
        if found is not None and not change_timezone:
            raise LedgerError(
                f"the ledger in {database.name} counts days in {stored}, not {timezone}. To "
                f"change that, run `accounting init --timezone {timezone} --change-timezone` "
                "and then `aggregate-day`, which recounts every day."
            )
        days.set_timezone(connection, str(timezone))
        return str(timezone)

    _create_file(database)
    return database.run(work, write=True)


def run_alembic(connection: Connection, schema: str | None, to: str, *, down: bool = False) -> None:
    """Upgrade or downgrade inside the connection's transaction."""
    from alembic import command
    from alembic.config import Config

    # Alembic gets a connection and never the URL, which it would mangle and print.
    config = Config(attributes={"connection": connection, "schema": schema})
    location = str(files("accounting.migrations"))
    config.set_main_option("script_location", location.replace("%", "%%"))
    with _ALEMBIC:
        (command.downgrade if down else command.upgrade)(config, to)


def is_ours(database: Database, name: str | None, schema: str | None) -> bool:
    """Whether this relation is the ledger's. Alembic calls the default schema `None`."""
    here = (schema or "public") == (database.schema or "public")
    return here and (name in tables.RELATIONS or name == tables.VERSION_TABLE)


def _make_room(database: Database, connection: Connection) -> None:
    catalog, schema = inspect(connection), database.schema
    if schema is not None and not catalog.has_schema(schema):
        connection.execute(CreateSchema(schema))
    present = {*catalog.get_table_names(schema), *catalog.get_view_names(schema)}
    if database.is_sqlite:
        present = {name.lower() for name in present}
    else:
        present.update(catalog.get_materialized_view_names(schema))
    if taken := sorted(present & tables.RELATIONS):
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
