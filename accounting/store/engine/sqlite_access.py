"""Opening a SQLite file that several users share, so that its readers cannot lock out its master.

The first connection to a file in WAL mode creates two files beside it, and the last removes them.
A user who may only read would create them as their own and leave them behind, and the master could
then not write. So that user's connections create nothing: they go through the two files if those
are there, and otherwise read the database as it lies, checking that it stays unchanged.
"""

import os
import shlex
import sqlite3
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from accounting.errors import SnapshotLostError
from accounting.store.engine import failures
from accounting.wording import call

T = TypeVar("T")
ConnectionT = TypeVar("ConnectionT", bound=sqlite3.Connection)

# The suffixes of the two files beside a database: the write-ahead log, and the index into it.
_LOG = "-wal"
_INDEX = "-shm"

# SQLite waits this long for a lock, and the caller tries again until its own time is up.
_BUSY_TIMEOUT_SECONDS = 0.1


class _FileState(NamedTuple):
    """Enough of a file's status to tell that it has been written."""

    size: int
    modified_ns: int


class ReadOnlyConnection(sqlite3.Connection):
    """A connection that serves one transaction, for a user who may only read."""

    # A second connection, whose lock keeps others from removing the log. It closes with this one.
    lock_holder: sqlite3.Connection | None = None

    def close(self) -> None:
        super().close()
        if self.lock_holder is not None:
            self.lock_holder.close()


class _ImmutableConnection(ReadOnlyConnection):
    """Reads the database file without its log, as if it could not change.

    A master that starts meanwhile does not know of this reader and may write the file. So its
    cursors check after every step that the file is as it was.
    """

    path: Path
    state_at_open: _FileState | None

    def cursor(self, factory: Any = None) -> Any:  # Any, since the base method is overloaded.
        return super().cursor(factory or _CheckedCursor)

    def check_unchanged(self) -> None:
        if _state_of(self.path) != self.state_at_open:
            raise SnapshotLostError(f"the database {self.path} changed while it was being read.")


def _then_check(method: Callable[..., T]) -> Callable[..., T]:
    """Wrap a cursor's method, so that it ends by checking that the file has not changed."""

    def checked(cursor: sqlite3.Cursor, *arguments: object) -> T:
        try:
            return method(cursor, *arguments)
        finally:
            cast(_ImmutableConnection, cursor.connection).check_unchanged()

    return checked


class _CheckedCursor(sqlite3.Cursor):
    """Hands over no row, and no error, that may come from a mixture of old and new pages."""

    execute = _then_check(sqlite3.Cursor.execute)
    fetchone = _then_check(sqlite3.Cursor.fetchone)
    fetchmany = _then_check(sqlite3.Cursor.fetchmany)
    fetchall = _then_check(sqlite3.Cursor.fetchall)


def connect(path: Path | None) -> sqlite3.Connection:
    """A connection to a file that exists, or with `None` to a new database in memory."""
    if path is None:
        connection = _open(":memory:", sqlite3.Connection)
    elif may_only_read(path):
        connection = _connect_read_only(path)
    else:
        connection = _open(f"{path.as_uri()}?mode=rw", sqlite3.Connection)
    try:
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA threads = 2")  # For the large sorts of a report.
    except BaseException:
        connection.close()
        raise
    return connection


def may_only_read(path: Path) -> bool:
    """Whether this user cannot write the file, or cannot create the files beside it."""
    if not os.path.isfile(path):
        return False
    if not _can_write(path):
        return True
    log = _beside(path, _LOG)
    return not (_can_write(log.parent) or log.exists())


def advice(path: Path, error: BaseException) -> str:
    """Sentences on what causes this error and how to mend it, if the file's state shows that.

    They begin with a space, to follow the error's own message. Without advice this is empty.
    """
    primary_code = failures.sqlite_code(error) & 0xFF
    with suppress(OSError):
        if primary_code == sqlite3.SQLITE_BUSY and not _beside(path, _LOG).exists():
            return (
                " If a reader is in the way, put the file in WAL mode, in which readers block "
                f"nobody: sqlite3 {shlex.quote(str(path))} 'PRAGMA journal_mode = WAL'"
            )
        if primary_code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN) and path.is_file():
            return _advice_on_permissions(path, cannot_open=primary_code == sqlite3.SQLITE_CANTOPEN)
    return ""


def _advice_on_permissions(path: Path, *, cannot_open: bool) -> str:
    """Which right this user lacks on the database, on the files beside it, or on their folder."""
    log, index = _beside(path, _LOG), _beside(path, _INDEX)
    if not os.access(path, os.R_OK):
        return " This user may not read the file."
    if not _can_write(path) and cannot_open:
        return (
            f" This user must be able to read both {log.name} and {index.name}. If one is "
            f"missing, have the ledger's owner run {call('migrate')}."
        )
    if not _can_write(path):
        return " This user may only read the file."
    unwritable = [str(file) for file in (log, index) if file.exists() and not _can_write(file)]
    if unwritable:
        names = shlex.join(unwritable)
        return (
            f" This user may not write {names}, which another user's program made when it "
            f"opened the database. To mend that, run as root: chown {os.geteuid()} {names}"
        )
    if not _can_write(log.parent):
        return f" This user may not create files in {log.parent}, which a writer must."
    return ""


def _connect_read_only(path: Path) -> ReadOnlyConnection:
    """A connection that creates no file beside the database, as the module's docstring explains."""
    uri = f"{path.as_uri()}?mode=ro"
    with ExitStack() as cleanup:
        lock_holder = _open(uri, sqlite3.Connection)
        cleanup.callback(lock_holder.close)
        is_in_wal_mode = _hold_shared_lock(lock_holder)
        if not is_in_wal_mode:
            return _open(uri, ReadOnlyConnection)
        # The database's state is taken first, so that no write after the look at the log is missed.
        database_state = _state_of(path)
        log_state = _state_of(_beside(path, _LOG))
        if log_state and (log_state.size or _beside(path, _INDEX).exists()):
            connection = _open(f"{uri}&readonly_shm=1", ReadOnlyConnection)
        else:
            connection = _open(f"{uri}&immutable=1", _ImmutableConnection)
            connection.path = path
            connection.state_at_open = database_state
        connection.lock_holder = lock_holder
        cleanup.pop_all()
        return connection


def _hold_shared_lock(connection: sqlite3.Connection) -> bool:
    """Have a read-only connection keep a shared lock, and return whether the file is in WAL mode.

    While that connection is open, no other can remove the log. In this locking mode SQLite keeps
    the shared lock that it begins with. Before it would open or create a log it asks for a write
    lock, which a read-only descriptor cannot have. So that error is the sign of WAL mode.
    """
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    try:
        connection.execute("PRAGMA schema_version")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_IOERR_LOCK:
            raise
        return True
    return False


def _open(uri: str, factory: type[ConnectionT]) -> ConnectionT:
    return sqlite3.connect(
        uri,
        uri=True,
        timeout=_BUSY_TIMEOUT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        factory=factory,
    )


def _beside(path: Path, suffix: str) -> Path:
    """Where SQLite keeps a database's log or index: beside the file, not beside a link to it."""
    return Path(os.path.realpath(path) + suffix)


def _can_write(path: Path) -> bool:
    return os.access(path, os.W_OK, effective_ids=os.access in os.supports_effective_ids)


def _state_of(path: Path) -> _FileState | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return _FileState(size=status.st_size, modified_ns=status.st_mtime_ns)
