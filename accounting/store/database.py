"""Transactions on one ledger, and clear errors when the database lets us down."""

import random
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeVar

from sqlalchemy import Connection, Engine, StaticPool, column, inspect, select, table
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from accounting.errors import LedgerError
from accounting.store import dialects
from accounting.store.tables import REVISION, VERSION_TABLE
from accounting.store.target import Target, engine_for, shown, sqlite_file

T = TypeVar("T")
Transaction = Connection

_ATTEMPTS = 20
_SCHEMA_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,62}")
_INIT = "Run `accounting init`, or call Ledger.migrate()."


class Database:
    def __init__(self, target: Target, schema: str | None) -> None:
        self.owns_engine = not isinstance(target, Engine)
        self.engine = engine_for(target)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        self.schema = schema
        if schema is not None and self.is_sqlite:
            raise ValueError("SQLite has no schemas. Leave the schema out, or use another file.")
        if schema is not None and not _SCHEMA_NAME.fullmatch(schema):
            raise ValueError(
                f"the schema name {schema[:100]!r} must be up to 63 letters, digits, '_' or '-', "
                "and begin with a letter or '_'"
            )
        self.name = shown(self.engine.url) + (f" (schema {schema})" if schema else "")
        self._schemas = {None: schema} if schema else {}
        self._is_current = False
        # SQLite's own lock is polled, so threads that queue here get their turn sooner.
        self._turn = threading.RLock()

    def read(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` on one snapshot."""
        self._require_current()
        return self.run(work, write=False)

    def write(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` in one transaction, and again if it loses a race with another."""
        self._require_current()
        return self.run(work, write=True)

    def run(self, work: Callable[[Transaction], T], *, write: bool) -> T:
        """As `read` and `write`, whatever the database holds."""
        attempt = 0
        with self.clear_errors():
            while True:
                try:
                    with self._turn_for(write), self.engine.connect() as connection:
                        connection.execution_options(schema_translate_map=self._schemas)
                        with dialects.transaction(connection, write=write):
                            return work(connection)
                except Exception as error:
                    attempt += 1
                    if attempt == _ATTEMPTS or not dialects.is_conflict(error):
                        raise
                time.sleep(random.uniform(0, 0.005 * attempt))

    def revision(self, connection: Connection) -> str | None:
        """The ledger's format, which this release must know. `None` if there is no ledger."""
        if not inspect(connection).has_table(VERSION_TABLE, self.schema):
            return None
        version = table(VERSION_TABLE, column("version_num"), schema=self.schema)
        found: str | None = connection.scalar(select(version))
        if found is not None and not (re.fullmatch(r"\d{4}", found) and found <= REVISION):
            raise LedgerError(
                f"the ledger in {self.name} has format {found}, from a newer release; this one "
                f"reads up to {REVISION}. Upgrade task-accounting."
            )
        return found

    def close(self) -> None:
        if self.owns_engine:
            self.engine.dispose()

    @contextmanager
    def clear_errors(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error, self.engine.dialect.loaded_dbapi.Error) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            reason = str(cause).strip().partition("\n")[0].rstrip(".")
            if re.search(r'database ".*" does not exist', reason):
                reason += ". Create it with `createdb`, then run `accounting init`"
            raise LedgerError(f"cannot use the database {self.name}: {reason}.") from cause

    def _turn_for(self, write: bool) -> AbstractContextManager[object]:
        one_connection = isinstance(self.engine.pool, StaticPool)
        return self._turn if one_connection or (write and self.is_sqlite) else nullcontext()

    def _require_current(self) -> None:
        if self._is_current:
            return
        path = sqlite_file(self.engine.url)
        if path is not None and not path.exists():
            raise LedgerError(f"there is no database at {self.name}. {_INIT}")
        found = self.run(self.revision, write=False)
        if found is None:
            raise LedgerError(f"there is no ledger in {self.name}. {_INIT}")
        if found != REVISION:
            raise LedgerError(f"the ledger in {self.name} has the older format {found}. {_INIT}")
        self._is_current = True
