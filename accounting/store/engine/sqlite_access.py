"""Opening a SQLite file that several users share, so that its readers cannot lock out its master.

The first connection to a file in WAL mode creates two files beside it, and the last removes them.
A user who may only read would create them as their own and leave them behind, and the master could
then not write. So that user's connections create nothing: they go through the two files if those
are there, and otherwise read the database as it lies, checking that it stays unchanged.
"""

import os
import shlex
import sqlite3
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from accounting.errors import SnapshotLostError
from accounting.store.engine import failures

C = TypeVar("C", bound=sqlite3.Connection)

# SQLite gives up this soon, and the caller tries again until its own time is up.
_GLANCE_SECONDS = 0.1


class _Stamp(NamedTuple):
    size: int
    modified: int


class ReadOnlyConnection(sqlite3.Connection):
    """A connection that serves one transaction, for a user who may only read."""

    pin: sqlite3.Connection | None = None

    def close(self) -> None:
        super().close()
        if self.pin is not None:
            self.pin.close()


class _UnlockedConnection(ReadOnlyConnection):
    """Reads the database alone. A master that starts meanwhile does not know of it."""

    path: Path
    stamp: _Stamp | None

    def cursor(self, factory: Any = None) -> Any:
        return super().cursor(factory or _CheckedCursor)

    def check_unchanged(self) -> None:
        if _stamp_of(self.path) != self.stamp:
            raise SnapshotLostError(f"the database {self.path} changed while it was being read.")


def _then_check(method: Any) -> Any:
    def checked(cursor: Any, *arguments: Any) -> Any:
        try:
            return method(cursor, *arguments)
        finally:
            cursor.connection.check_unchanged()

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
    log = _beside(path, "-wal")
    return not (_can_write(path) and (_can_write(log.parent) or log.exists()))


def advice(path: Path, error: BaseException) -> str:
    """Sentences on what causes this error and how to mend it, if the file's state shows that."""
    code = failures.sqlite_code(error) & 0xFF
    log, index = _beside(path, "-wal"), _beside(path, "-shm")
    with suppress(OSError):
        if code == sqlite3.SQLITE_BUSY and not log.exists():
            return (
                " If a reader is in the way, put the file in WAL mode, in which readers block "
                f"nobody: sqlite3 {shlex.quote(str(path))} 'PRAGMA journal_mode = WAL'"
            )
        if code not in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN) or not path.is_file():
            return ""
        if not os.access(path, os.R_OK):
            return " This user may not read the file."
        if not _can_write(path) and code == sqlite3.SQLITE_CANTOPEN:
            return (
                f" This user must be able to read both {log.name} and {index.name}. If one is "
                "missing, have the ledger's owner run `accounting init`."
            )
        if not _can_write(path):
            return " This user may only read the file."
        if foreign := [file for file in (log, index) if file.exists() and not _can_write(file)]:
            names = shlex.join(map(str, foreign))
            return (
                f" This user may not write {names}, which another user's program made when it "
                f"opened the database. To mend that, run as root: chown {os.geteuid()} {names}"
            )
        if not _can_write(log.parent):
            return f" This user may not create files in {log.parent}, which a writer must."
    return ""


def _connect_read_only(path: Path) -> ReadOnlyConnection:
    name = f"{path.as_uri()}?mode=ro"
    with ExitStack() as on_failure:
        pin = _open(name, sqlite3.Connection)
        on_failure.callback(pin.close)
        if not _pin_write_ahead_log(pin):
            return _open(name, ReadOnlyConnection)
        stamp, log = _stamp_of(path), _stamp_of(_beside(path, "-wal"))
        if log and (log.size or _beside(path, "-shm").exists()):
            connection = _open(f"{name}&readonly_shm=1", ReadOnlyConnection)
        else:
            connection = _open(f"{name}&immutable=1", _UnlockedConnection)
            connection.path, connection.stamp = path, stamp
        connection.pin = pin
        on_failure.pop_all()
        return connection


def _pin_write_ahead_log(pin: sqlite3.Connection) -> bool:
    """Keep others from removing the log while `pin` is open. Return whether the file has that mode.

    In this locking mode SQLite keeps the shared lock that it begins with. Before it would open or
    create a log it asks for a write lock, which a read-only descriptor cannot have.
    """
    pin.execute("PRAGMA locking_mode = EXCLUSIVE")
    try:
        pin.execute("PRAGMA schema_version")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_IOERR_LOCK:
            raise
        return True
    return False


def _open(name: str, kind: type[C]) -> C:
    return sqlite3.connect(
        name,
        uri=True,
        timeout=_GLANCE_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        factory=kind,
    )


def _beside(path: Path, suffix: str) -> Path:
    return Path(os.path.realpath(path) + suffix)


def _can_write(path: Path) -> bool:
    return os.access(path, os.W_OK, effective_ids=os.access in os.supports_effective_ids)


def _stamp_of(path: Path) -> _Stamp | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return _Stamp(status.st_size, status.st_mtime_ns)
