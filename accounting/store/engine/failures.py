"""What a database's error means: whether to try again, and what to tell the user."""

import re
import sqlite3
from enum import Enum, auto

from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from accounting.errors import LedgerError, RefusedError, SnapshotLostError

DUPLICATE_KEY = "23505"
LOCK_TIMEOUT = "55P03"
NO_PRIVILEGE = "42501"

# Serialization failure, deadlock, and a key that another writer inserted first.
_CONFLICTS = ("40001", "40P01", DUPLICATE_KEY)
# Connection errors, shutdown and start-up, and a session that we let sit idle for too long.
_DROPS = ("08", "57P01", "57P02", "57P03", "57P05", "25P03")
# Bad data, a broken constraint, a value too large, a check option, and a trigger's exception.
_REFUSALS = ("22", "23", "54", "44", "P0")
# A failed connection attempt has no SQLSTATE, so only its text says that waiting will not help.
_TURNED_AWAY = re.compile("authentication failed|does not exist|pg_hba|no password|invalid ")
# A user who may only read a SQLite file gets these until its writer has set up the log's index.
_INDEX_NOT_READY = (sqlite3.SQLITE_READONLY_RECOVERY, sqlite3.SQLITE_READONLY_CANTINIT)


class Failure(Enum):
    CONFLICT = auto()  # The transaction lost a race.
    BUSY = auto()  # SQLite's lock, or every pooled connection, is taken.
    DROPPED = auto()  # The server is gone or out of reach.
    REFUSED = auto()
    OTHER = auto()


def kind_of(error: BaseException) -> Failure:
    cause = _cause(error)
    if isinstance(cause, SnapshotLostError):
        return Failure.CONFLICT
    if isinstance(cause, PoolTimeoutError):
        return Failure.BUSY
    if isinstance(cause, sqlite3.Error):
        code = sqlite_code(cause)
        if code & 0xFF == sqlite3.SQLITE_BUSY or code in _INDEX_NOT_READY:
            return Failure.BUSY
        refused = isinstance(cause, sqlite3.IntegrityError | sqlite3.DataError)
        return Failure.REFUSED if refused else Failure.OTHER
    state = sqlstate(error)
    if state is None:
        lost = type(cause).__name__ in ("OperationalError", "ConnectionTimeout")
        lost |= isinstance(error, DBAPIError) and error.connection_invalidated
        return Failure.DROPPED if lost and not _TURNED_AWAY.search(str(cause)) else Failure.OTHER
    for states, kind in (
        (_CONFLICTS, Failure.CONFLICT),
        (_DROPS, Failure.DROPPED),
        (_REFUSALS, Failure.REFUSED),
    ):
        if state.startswith(states):
            return kind
    return Failure.OTHER


def sqlstate(error: BaseException) -> str | None:
    cause = _cause(error)
    return getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None)


def sqlite_code(error: BaseException) -> int:
    """SQLite's extended result code, whose low byte is the primary one. Other errors have 0."""
    return getattr(_cause(error), "sqlite_errorcode", 0)


def reason_for(error: BaseException) -> str:
    if isinstance(error, PoolTimeoutError):
        return "all of its connections are in use"
    reason = str(_cause(error)).strip().partition("\n")[0].rstrip(".")
    if re.search(r'database ".*" does not exist', reason):
        reason += ". Create it with `createdb`, then run `accounting init`"
    return reason


def explained(error: BaseException, database: str, advice: str) -> LedgerError:
    # A duplicate key that outlasts every retry is no race: it breaks an index of the host's.
    if kind_of(error) is Failure.REFUSED or sqlstate(error) == DUPLICATE_KEY:
        return RefusedError(f"the database {database} refused the data: {reason_for(error)}.")
    return LedgerError(f"cannot use the database {database}: {reason_for(error)}.{advice}")


def _cause(error: BaseException) -> BaseException:
    return error.orig if isinstance(error, DBAPIError) and error.orig else error
