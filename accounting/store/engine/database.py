"""The ledger's own transactions: retried, limited in time, and failing with clear errors."""

import logging
import math
import random
import re
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine, StaticPool
from sqlalchemy.exc import SQLAlchemyError

from accounting.errors import LedgerError
from accounting.forking import ForkAware
from accounting.store.engine import (
    deadline,
    dialects,
    failures,
    sqlite_access,
    sqlite_forks,
    versions,
)
from accounting.store.engine.deadline import Deadline
from accounting.store.engine.failures import Failure
from accounting.store.engine.sqlite_gate import SqliteGate
from accounting.store.engine.target import (
    BUSY_SECONDS,
    Target,
    engine_for,
    shown,
    sqlite_file,
    with_new_pool,
)
from accounting.store.records import conditional_write

T = TypeVar("T")
Transaction = Connection

ATTEMPTS = 20
_GAP_SECONDS = 0.03  # A writer that waits for SQLite's lock looks at least this often.
_SCHEMA_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,62}")

_log = logging.getLogger("accounting")
_jitter = random.SystemRandom()  # The host may have seeded the module's own generator.
_parents_engines: list[Engine] = []  # Collecting one would close connections that the parent uses.


class Database(ForkAware):
    def __init__(self, target: Target, schema: str | None) -> None:
        self.engine = engine_for(target)
        self.owns_engine = self.engine is not target
        self._owns_pool = self.owns_engine  # In a forked child, it always does.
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
        self.schemas = {None: schema} if schema else {}
        self._has_own_driver = self.engine.dialect.driver in ("psycopg", "pysqlite")
        # A host's SQLite engine may tie a connection, or a whole database, to one thread.
        self.takes_threads = self.owns_engine or not self.is_sqlite
        self._is_current = False
        self._part_ended = -math.inf
        self._line = conditional_write.Line(self.engine, keeps=self.owns_engine)
        self._file = sqlite_file(self.engine.url)
        self._turns = SqliteGate()
        self._handover: sqlite_forks.Handover | None = None
        self.watch_forks()

    def read(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` on one snapshot."""
        self._require_file()
        return self.run(lambda tx: work(self.current(tx)), write=False)

    def write(
        self, work: Callable[[Transaction], T], within: Deadline | None = None, redial: bool = False
    ) -> T:
        """Run `work` in one transaction, and again if it loses a race with another.

        With `redial`, it is also run again while the server is out of reach, until `within` is up.
        That may repeat a transaction whose commit went unanswered.
        """
        self._require_file()
        return self.run(lambda tx: work(self.current(tx)), write=True, within=within, redial=redial)

    def write_part(self, work: Callable[[Transaction], T]) -> T:
        """`write`, for one of many long transactions. It leaves other writers a turn in between."""
        if self.is_sqlite:
            time.sleep(max(self._part_ended + _GAP_SECONDS - time.monotonic(), 0))
        try:
            return self.write(work)
        finally:
            self._part_ended = time.monotonic()

    def run(
        self,
        work: Callable[[Transaction], T],
        *,
        write: bool,
        within: Deadline | None = None,
        redial: bool = False,
    ) -> T:
        """As `read` and `write`, whatever the database holds."""
        patience = within or Deadline(BUSY_SECONDS)
        conflicts = drops = 0
        with self.clear_errors():
            while True:
                connected = committing = False
                try:
                    with self._connection(write, patience, within) as connection:
                        connected = True
                        with (
                            dialects.transaction(connection, write=write),
                            _discard_if_dropped(connection),
                        ):
                            if within:
                                dialects.limit_waits(connection, within.left(), within.seconds)
                            result = work(connection)
                            committing = True
                        return result
                except Exception as error:
                    kind = failures.kind_of(error)
                    conflicts += kind is Failure.CONFLICT
                    drops += kind is Failure.DROPPED
                    waiting = kind in (Failure.BUSY, Failure.DROPPED)
                    if within and waiting and not within.left():
                        raise self._too_slow(within, error, connected) from error
                    again = {
                        Failure.CONFLICT: conflicts < ATTEMPTS,
                        Failure.BUSY: patience.left(),
                        # A pooled connection that went bad is always replaced.
                        Failure.DROPPED: redial or (drops == 1 and connected and not committing),
                    }
                    if not again.get(kind):
                        raise
                    _log.debug("%s: trying again: %s", self.name, failures.reason_for(error))
                pause = _jitter.uniform(0, 0.005 * (conflicts + 2 ** min(drops, 7)))
                time.sleep(min(pause, patience.left()))

    def attempt(
        self, change: conditional_write.ConditionalWrite, within: Deadline
    ) -> conditional_write.Outcome | str:
        """Try a swap. A failure declines, so that `write` meets it again and deals with it."""
        if not (self._is_current and self._has_own_driver):
            return conditional_write.Outcome.DECLINED
        token = deadline.current.set(within)
        try:
            if self.is_sqlite:
                sqlite_forks.check_usable(self._file)
                with self._turns.turn(alone=True, seconds=within.left()):
                    return conditional_write.on_sqlite(self._line, change)
            return conditional_write.on_postgresql(self._line, self.schema, change, within)
        except (SQLAlchemyError, self.engine.dialect.loaded_dbapi.Error) as error:
            if not within.left():
                raise self._too_slow(within, error, connected=False) from error
            return conditional_write.Outcome.DECLINED
        finally:
            deadline.current.reset(token)

    def current(self, connection: Connection) -> Connection:
        """`connection`, if the ledger behind it has this release's format."""
        if not self._is_current:
            versions.require_current(self.revision(connection), self.name)
            self._is_current = True
        seen = versions.read(connection, self.schema)
        if seen.may_be_replaced:
            versions.require_current(self.run(self.revision, write=False), self.name)
        versions.require_current(seen.revision, self.name)
        return connection

    def revision(self, connection: Connection) -> str | None:
        """The ledger's format, which this release must know. `None` if there is no ledger."""
        if self.is_sqlite and not self.owns_engine:
            self._file = _file_behind(connection)
        if not versions.has_table(connection, self.schema):
            return None
        found = versions.read(connection, self.schema).revision
        versions.refuse_newer(found, self.name)
        return found

    def file_is_missing(self) -> bool:
        path = sqlite_file(self.engine.url)
        return path is not None and not path.exists()

    def close(self) -> None:
        if self._owns_pool:
            self._line.release()
            self.engine.dispose()

    @contextmanager
    def clear_errors(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error, self.engine.dialect.loaded_dbapi.Error) as error:
            if self._file and failures.sqlite_code(error) & 0xFF == sqlite3.SQLITE_READONLY:
                self._close_idle()  # They would stay read-only after the cause is mended.
            explained = failures.explained(error, self.name, self._advice(error))
            raise explained from getattr(error, "orig", error)

    def pause_for_fork(self) -> None:
        if self._file:
            self._turns.pause()

    def before_fork(self) -> None:
        if self._file:
            self._turns.drain(sqlite_forks.WAIT_SECONDS)
            self._close_idle()
            self._handover = sqlite_forks.Handover(self._file)

    def in_parent(self) -> None:
        handover, self._handover = self._handover, None
        try:
            if handover:
                handover.in_parent()
        finally:
            self._turns.resume()

    def in_child(self) -> None:
        handover, self._handover = self._handover, None
        has_locks = handover is not None and handover.in_child()
        if self._file and (self._turns.in_use or not has_locks):
            sqlite_forks.refuse(self._file)
        self._turns = SqliteGate()
        if self.is_sqlite and not self._file:
            return  # The child has its own copy of a database in memory.
        self._line.abandon()
        _parents_engines.append(self.engine)
        self.engine = with_new_pool(self.engine)
        self._owns_pool = True
        self._line = conditional_write.Line(self.engine, keeps=self.owns_engine)

    def _close_idle(self) -> None:
        """Close the ledger's own SQLite connections, apart from those that are in use."""
        if self._owns_pool:
            self._line.release()
            self.engine.pool.dispose()

    @contextmanager
    def _connection(
        self, write: bool, patience: Deadline, within: Deadline | None
    ) -> Iterator[Connection]:
        with ExitStack() as stack:
            stack.callback(deadline.current.reset, deadline.current.set(within))
            if self.is_sqlite:
                sqlite_forks.check_usable(self._file)
                alone = write or isinstance(self.engine.pool, StaticPool)
                stack.enter_context(self._turns.turn(alone=alone, seconds=patience.left()))
            connection = stack.enter_context(self.engine.connect())
            if within and not self.is_sqlite:
                stack.enter_context(deadline.watching(self._socket_of(connection), within))
            yield connection.execution_options(schema_translate_map=self.schemas)

    def _socket_of(self, connection: Connection) -> int:
        driver: Any = connection.connection.driver_connection
        if not hasattr(driver, "fileno"):
            raise LedgerError(
                f"cannot record in {self.name}: the engine's driver {self.engine.dialect.driver} "
                "is not supported for that, as its calls cannot be limited in time. Pass the "
                "database's URL, or an engine that uses psycopg or psycopg2."
            )
        return int(driver.fileno())

    def _advice(self, error: Exception) -> str:
        return sqlite_access.advice(self._file, error) if self._file else ""

    def _too_slow(self, within: Deadline, error: Exception, connected: bool) -> LedgerError:
        cut_off = connected and not self.is_sqlite
        reason = "it is locked, or not answering" if cut_off else failures.reason_for(error)
        return LedgerError(
            f"cannot use the database {self.name} within {within.seconds:g} s: {reason}."
            + self._advice(error)
        )

    def _require_file(self) -> None:
        if not self._is_current and self.file_is_missing():
            raise LedgerError(f"there is no database at {self.name}. {versions.HOW_TO_INIT}")


@contextmanager
def _discard_if_dropped(connection: Connection) -> Iterator[None]:
    """Discard the connection, with no rollback, if the server drops it.

    In a batch of statements the driver may report the loss before it marks the connection closed.
    A rollback would then fail, and the pool would put a traceback into the host's log.
    """
    try:
        yield
    except SQLAlchemyError as error:
        if failures.kind_of(error) is Failure.DROPPED:
            connection.invalidate()
        raise


def _file_behind(connection: Connection) -> Path | None:
    """The file of a host's SQLite connection, which its URL need not name."""
    main = connection.exec_driver_sql("PRAGMA database_list").first()
    return Path(main.file) if main and main.file else None
