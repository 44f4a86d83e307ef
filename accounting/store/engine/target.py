"""Turning what the user typed into an engine, without ever repeating a password."""

import copy
import math
import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TypeGuard

from sqlalchemy import URL, Dialect, Engine, QueuePool, StaticPool, create_engine, event, make_url
from sqlalchemy.engine.interfaces import DBAPIConnection
from sqlalchemy.exc import ArgumentError
from sqlalchemy.pool import ConnectionPoolEntry

from accounting.store.engine import deadline, sqlite_access

Target = str | os.PathLike[str] | URL | Engine

CONNECT_SECONDS = 10  # For connecting to PostgreSQL, unless the URL has a `connect_timeout`.
BUSY_SECONDS = 60  # How long a call with no time limit of its own tries while the database is busy.
# The pool waits this long for a free connection, and the caller retries until its time is up.
_POOL_TIMEOUT_SECONDS = 0.1

_ACCEPTED_FORMS = (
    "Use postgresql://USER:PASSWORD@HOST:PORT/DATABASE, or the path of a SQLite file. To record "
    "through a server, use https://HOST:PORT."
)
_ENGINE_DRIVERS = ("psycopg", "psycopg2", "pg8000", "pysqlite")
# A URL only says where the database is. The ledger opens it with psycopg or sqlite3.
_URL_SCHEMES = (
    "postgresql",
    "postgresql+psycopg",
    "postgresql+psycopg2",
    "sqlite",
    "sqlite+pysqlite",
    "sqlite+aiosqlite",
)
_NO_ASYNC_ENGINE = (
    "an asynchronous engine is not supported. Pass the database's URL, and see AsyncRecorder."
)
# A mistyped URL or a libpq string must not become a file that is named after its password.
_NOT_A_PATH = re.compile(
    r"""
      ://                                     # Any URL.
    | ^(postgres(ql)?|sqlite)(\+\w+)?(:|//)   # One whose "://" is mistyped.
    | ^https?(:/|//)                          # Likewise, a server's.
    | ^(?![a-z]:[\\/]).*:.*@                  # USER:PASSWORD@HOST, but no Windows path.
    | (^|\s)(password|dbname|host)\s*=        # A libpq string.
    """,
    re.IGNORECASE | re.VERBOSE,
)


def is_server_url(target: object) -> TypeGuard[str]:
    """Whether the user has named a server in front of the ledger, and not its database."""
    return isinstance(target, str) and target.lstrip().lower().startswith(("http://", "https://"))


def engine_for(target: Target) -> Engine:
    """The host's engine if it gave one, and else a new one. Nothing connects yet."""
    if isinstance(target, Engine):
        _check_engine(target)
        path = sqlite_file(target.url)
        if path and sqlite_access.may_only_read(path):
            # The host's own connections would leave files behind that lock the master out.
            return _sqlite_engine(URL.create("sqlite", database=str(path)))
        return target
    url = _parse_url(target)
    if url.get_backend_name() == "postgres":
        url = url.set(drivername=url.drivername.replace("postgres", "postgresql", 1))
    _check_backend(url.get_backend_name())
    if url.drivername not in _URL_SCHEMES:
        raise ValueError(f"the driver in {url.drivername}:// is not supported. {_ACCEPTED_FORMS}")
    if url.get_backend_name() == "sqlite":
        return _sqlite_engine(url)
    return _postgresql_engine(url)


def with_new_pool(engine: Engine) -> Engine:
    """An engine that connects as this one does, and shares none of its connections."""
    pool = engine.pool.recreate()
    if "pool" not in vars(engine):
        # It came from execution_options(), and setting its pool would set that of its origin.
        options = engine.get_execution_options()
        return Engine(pool, engine.dialect, engine.url, execution_options=options)
    copied = copy.copy(engine)
    copied.pool = pool
    return copied


def sqlite_file(url: URL) -> Path | None:
    """The file that a URL names. `None` for PostgreSQL, a database in memory, or a `file:` URI."""
    if url.get_backend_name() != "sqlite" or "uri" in url.query:
        return None
    if not url.database or url.database == ":memory:":
        return None
    return Path(url.database)


def shown(url: URL) -> str:
    """The database's name for messages. It has no password, and none of the URL's options."""
    if url.get_backend_name() == "sqlite":
        return url.database or ":memory:"
    user = f"{url.username}@" if url.username else ""
    host = url.host or url.query.get("host", "")
    port = f":{url.port}" if url.port else ""
    return f"postgresql://{user}{host}{port}/{url.database or ''}"


def _parse_url(target: str | os.PathLike[str] | URL) -> URL:
    """The URL that was given, or that of the SQLite file whose path was. No error quotes it."""
    if isinstance(target, URL):
        return target
    if hasattr(target, "sync_engine"):
        raise TypeError(_NO_ASYNC_ENGINE)
    if not isinstance(target, str | os.PathLike):
        kind = type(target).__name__
        raise TypeError(
            f"the database must be a URL, a path or an Engine, not {kind}. To record in a "
            "transaction of yours, see Recorder.bind()."
        )
    text = os.fspath(target)
    if not text.strip():
        raise ValueError(f"the database's name is empty. {_ACCEPTED_FORMS}")
    if not _NOT_A_PATH.search(text):
        return URL.create("sqlite", database=text)
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise ValueError(f"the database URL cannot be read. {_ACCEPTED_FORMS}") from None
    # An unescaped @ spills the rest of the password into parts that error messages quote.
    if url.password is not None and text.count("@") > 1 + (url.username or "").count("@"):
        raise ValueError("the database URL has more than one '@'. Write all but one as %40.")
    return url


def _check_engine(engine: Engine) -> None:
    """Raise unless the ledger can work through this engine of the host's."""
    dialect = engine.dialect
    _check_backend(dialect.name)
    if dialect.is_async:
        raise ValueError(_NO_ASYNC_ENGINE)
    if dialect.driver not in _ENGINE_DRIVERS:
        raise ValueError(
            f"the engine's driver {dialect.driver} is not supported. Pass the database's URL, or "
            "an engine that uses psycopg, psycopg2 or Python's sqlite3."
        )


def _check_backend(name: str) -> None:
    if name not in ("postgresql", "sqlite"):
        raise ValueError(f"a ledger cannot be kept in {name!r}. {_ACCEPTED_FORMS}")


def _postgresql_engine(url: URL) -> Engine:
    """A new engine that connects with psycopg, whichever driver the URL names."""
    # Without prepared statements, a transaction-pooling proxy may stand in between.
    connect_args: dict[str, object] = {"prepare_threshold": None, "client_encoding": "utf8"}
    if "connect_timeout" not in url.query:
        connect_args["connect_timeout"] = CONNECT_SECONDS
    try:
        engine = create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args=connect_args,
            pool_timeout=_POOL_TIMEOUT_SECONDS,
        )
    except (ArgumentError, ValueError):
        raise ValueError(
            f"the database URL's hosts or ports cannot be read. {_ACCEPTED_FORMS}"
        ) from None
    event.listen(engine, "do_connect", _connect_within_deadline)
    return engine


def _connect_within_deadline(
    dialect: Dialect,
    pool_entry: ConnectionPoolEntry,
    arguments: Sequence[object],
    options: dict[str, object],
) -> DBAPIConnection | None:
    """Connect with a timeout that ends no later than the present call's time limit.

    This is a `do_connect` listener. If the call has no limit, `None` has SQLAlchemy connect.
    """
    call_deadline = deadline.current.get()
    if call_deadline is None:
        return None
    seconds = max(math.ceil(call_deadline.left()), 1)
    configured = str(options["connect_timeout"])
    if configured.isdigit() and int(configured) > 0:  # To libpq, 0 means no limit.
        seconds = min(seconds, int(configured))
    return dialect.connect(*arguments, **{**options, "connect_timeout": seconds})


def _sqlite_engine(url: URL) -> Engine:
    """A new engine whose connections come from `sqlite_access`."""
    if url.host or url.username or url.query:
        raise ValueError("a SQLite URL is sqlite:///relative/path or sqlite:////absolute/path")
    url = url.set(drivername="sqlite")
    path = sqlite_file(url)
    if path is None:
        # A database in memory lives in its connection, so all threads share a single one.
        return create_engine(
            url, creator=partial(sqlite_access.connect, None), poolclass=StaticPool
        )
    path = Path(os.path.abspath(os.path.expanduser(path)))
    engine = create_engine(
        url.set(database=str(path)),
        creator=partial(sqlite_access.connect, path),
        poolclass=QueuePool,
        max_overflow=-1,
    )
    event.listen(engine, "checkin", _close_if_read_only)
    return engine


def _close_if_read_only(connection: object, pool_entry: ConnectionPoolEntry) -> None:
    """Keep a read-only connection out of the pool, since it is good for one transaction only."""
    if isinstance(connection, sqlite_access.ReadOnlyConnection):
        pool_entry.close()
