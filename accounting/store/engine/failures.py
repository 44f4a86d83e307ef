"""What a database's error means: whether to try again, and what to tell the user."""

import re
import sqlite3
from enum import Enum, auto

from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from accounting import wording
from accounting.errors import (
    DatabaseUnavailableError,
    LedgerError,
    RefusedError,
    SnapshotLostError,
    UnusableDatabaseError,
)

# PostgreSQL's SQLSTATEs. One of two characters stands for its whole class.
DUPLICATE_KEY = "23505"
LOCK_TIMEOUT = "55P03"
NO_PRIVILEGE = "42501"

# Serialization failure, deadlock, and a key that another writer inserted first.
_CONFLICTS = ("40001", "40P01", DUPLICATE_KEY)
# Connection errors, shutdown and start-up, and a session that we let sit idle for too long.
_DROPS = ("08", "57P01", "57P02", "57P03", "57P05", "25P03")
# Bad data, a broken constraint, a value too large, a check option, and a trigger's exception.
_REFUSALS = ("22", "23", "54", "44", "P0")
# The server's own limits on waiting for a lock, on a statement's time, and on connections. The
# ledger does not try again after these, but its caller may.
_OVERLOADS = (LOCK_TIMEOUT, "57014", "53300")

# A failed connection attempt has no SQLSTATE, so only its text says that waiting will not help.
_TURNED_AWAY = re.compile("authentication failed|does not exist|pg_hba|no password|invalid ")
# A user who may only read a SQLite file gets these until its writer has set up the log's index.
_INDEX_NOT_READY = (sqlite3.SQLITE_READONLY_RECOVERY, sqlite3.SQLITE_READONLY_CANTINIT)


class Failure(Enum):
    """The kinds of error that call for different handling."""

    CONFLICT = auto()  # The transaction lost a race.
    BUSY = auto()  # SQLite's lock, or every pooled connection, is taken.
    DROPPED = auto()  # The server is gone or out of reach.
    REFUSED = auto()  # The database will not take this data.
    OTHER = auto()


def kind_of(error: BaseException) -> Failure:
    """Classify any error: a driver's, SQLAlchemy's wrapper of one, or something else."""
    cause = _cause(error)
    if isinstance(cause, SnapshotLostError):
        return Failure.CONFLICT
    if isinstance(cause, PoolTimeoutError):
        return Failure.BUSY
    if isinstance(cause, sqlite3.Error):
        return _kind_in_sqlite(cause)
    state = sqlstate(error)
    if state is None:
        return Failure.DROPPED if _is_out_of_reach(error) else Failure.OTHER
    if state.startswith(_CONFLICTS):
        return Failure.CONFLICT
    if state.startswith(_DROPS):
        return Failure.DROPPED
    if state.startswith(_REFUSALS):
        return Failure.REFUSED
    return Failure.OTHER


def sqlstate(error: BaseException) -> str | None:
    """PostgreSQL's code for an error, under psycopg's name for it or psycopg2's."""
    cause = _cause(error)
    return getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None)


def sqlite_code(error: BaseException) -> int:
    """SQLite's extended result code. Other errors have 0."""
    return getattr(_cause(error), "sqlite_errorcode", 0)


def sqlite_primary_code(error: BaseException) -> int:
    """SQLite's primary result code, such as `SQLITE_BUSY`. Other errors have 0."""
    return sqlite_code(error) & 0xFF


def reason_for(error: BaseException) -> str:
    """What went wrong, in one line that has no full stop."""
    if isinstance(error, PoolTimeoutError):
        return "all of its connections are in use"
    first_line, _, _ = str(_cause(error)).strip().partition("\n")
    reason = first_line.rstrip(".")
    if re.search(r'database ".*" does not exist', reason):
        reason += f". Create it with `createdb`, then run {wording.call('migrate')}"
    return reason


def explained(error: BaseException, database: str, advice: str) -> LedgerError:
    """The error to raise to the ledger's caller, once the ledger has stopped trying."""
    failure, state = kind_of(error), sqlstate(error)
    # A duplicate key that outlasts every retry is no race: it breaks an index of the host's.
    if failure is Failure.REFUSED or state == DUPLICATE_KEY:
        return RefusedError(f"the database {database} refused the data: {reason_for(error)}.")
    message = f"cannot use the database {database}: {reason_for(error)}.{advice}"
    if failure in (Failure.CONFLICT, Failure.BUSY, Failure.DROPPED) or state in _OVERLOADS:
        return DatabaseUnavailableError(message)
    return UnusableDatabaseError(message)


def _kind_in_sqlite(error: sqlite3.Error) -> Failure:
    if sqlite_primary_code(error) == sqlite3.SQLITE_BUSY or sqlite_code(error) in _INDEX_NOT_READY:
        return Failure.BUSY
    if isinstance(error, sqlite3.IntegrityError | sqlite3.DataError):
        return Failure.REFUSED
    return Failure.OTHER


def _is_out_of_reach(error: BaseException) -> bool:
    """Whether an error with no SQLSTATE is a lost or failed connection, which waiting may mend."""
    cause = _cause(error)
    if _TURNED_AWAY.search(str(cause)):
        return False
    if isinstance(error, DBAPIError) and error.connection_invalidated:
        return True
    # By name, since each driver has classes of its own.
    return type(cause).__name__ in ("OperationalError", "ConnectionTimeout")


def _cause(error: BaseException) -> BaseException:
    """The driver's error, if SQLAlchemy has wrapped one."""
    if isinstance(error, DBAPIError) and error.orig:
        return error.orig
    return error
