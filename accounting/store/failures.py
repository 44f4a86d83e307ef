"""What a database's error means: whether to try again, and what to tell the user."""

import re
import sqlite3
from enum import Enum, auto

from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from accounting.errors import LedgerError, RefusedError

DUPLICATE_KEY = "23505"

# Serialization failure, deadlock, and a key that another writer inserted first.
_CONFLICTS = ("40001", "40P01", DUPLICATE_KEY)
# Connection errors, shutdown and start-up, and a session that we let sit idle for too long.
_DROPS = ("08", "57P01", "57P02", "57P03", "57P05", "25P03")
# Bad data, a broken constraint, a value too large, a check option, and a trigger's exception.
_REFUSALS = ("22", "23", "54", "44", "P0")
# A failed connection attempt has no SQLSTATE, so only its text says that waiting will not help.
_TURNED_AWAY = re.compile("authentication failed|does not exist|pg_hba|no password|invalid ")


class Failure(Enum):
    CONFLICT = auto()  # The transaction lost a race.
    BUSY = auto()  # SQLite's lock, or every pooled connection, is taken.
    DROPPED = auto()  # The server is gone or out of reach.
    REFUSED = auto()
    OTHER = auto()


def kind_of(error: BaseException) -> Failure:
    cause = _cause(error)
    if isinstance(cause, PoolTimeoutError):
        return Failure.BUSY
    if isinstance(cause, sqlite3.Error):
        if getattr(cause, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:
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


def reason_for(error: BaseException) -> str:
    if isinstance(error, PoolTimeoutError):
        return "all of its connections are in use"
    reason = str(_cause(error)).strip().partition("\n")[0].rstrip(".")
    if re.search(r'database ".*" does not exist', reason):
        reason += ". Create it with `createdb`, then run `accounting init`"
    return reason


def explained(error: BaseException, database: str) -> LedgerError:
    # A duplicate key that outlasts every retry is no race: it breaks an index of the host's.
    if kind_of(error) is Failure.REFUSED or sqlstate(error) == DUPLICATE_KEY:
        return RefusedError(f"the database {database} refused the data: {reason_for(error)}.")
    return LedgerError(f"cannot use the database {database}: {reason_for(error)}.")


def _cause(error: BaseException) -> BaseException:
    return error.orig if isinstance(error, DBAPIError) and error.orig else error
