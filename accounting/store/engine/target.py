"""Turning what the user typed into an engine, without ever repeating a password."""

import copy
import math
import os
import re
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, QueuePool, StaticPool, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from accounting.store.engine import deadline, sqlite_access

Target = str | os.PathLike[str] | URL | Engine

CONNECT_SECONDS = 10
BUSY_SECONDS = 60
# The pool gives up this soon, and the caller tries again until its own time is up.
_GLANCE_SECONDS = 0.1

_FORMS = "Use postgresql://USER:PASSWORD@HOST:PORT/DATABASE, or the path of a SQLite file."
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
_ASYNC = "an asynchronous engine is not supported. Pass the database's URL, and see AsyncRecorder."
# A mistyped URL or a libpq string must not become a file that is named after its password.
_NOT_A_PATH = re.compile(
    r"://|^(postgres(ql)?|sqlite)(\+\w+)?(:|//)|^(?![a-z]:[\\/]).*:.*@"
    r"|(^|\s)(password|dbname|host)\s*=",
    re.IGNORECASE,
)


def engine_for(target: Target) -> Engine:
    """The host's engine if it gave one, and else a new one. Nothing connects yet."""
    if isinstance(target, Engine):
        _check_engine(target)
        path = sqlite_file(target.url)
        if path and sqlite_access.may_only_read(path):
            # The host's own connections would leave files behind that lock the master out.
            return _sqlite_engine(URL.create("sqlite", database=str(path)))
        return target
    url = _url(target)
    if url.get_backend_name() == "postgres":
        url = url.set(drivername=url.drivername.replace("postgres", "postgresql", 1))
    _check_backend(url.get_backend_name())
    if url.drivername not in _URL_SCHEMES:
        raise ValueError(f"the driver in {url.drivername}:// is not supported. {_FORMS}")
    if url.get_backend_name() == "sqlite":
        return _sqlite_engine(url)
    # Without prepared statements, a transaction-pooling proxy may stand in between.
    arguments: dict[str, Any] = {"prepare_threshold": None, "client_encoding": "utf8"}
    if "connect_timeout" not in url.query:
        arguments["connect_timeout"] = CONNECT_SECONDS
    try:
        url = url.set(drivername="postgresql+psycopg")
        engine = create_engine(url, connect_args=arguments, pool_timeout=_GLANCE_SECONDS)
    except (ArgumentError, ValueError):
        raise ValueError(f"the database URL's hosts or ports cannot be read. {_FORMS}") from None
    event.listen(engine, "do_connect", _connect_in_time)
    return engine


def with_new_pool(engine: Engine) -> Engine:
    """An engine that connects as this one does, and shares none of its connections."""
    pool = engine.pool.recreate()
    if "pool" not in vars(engine):
        # It came from execution_options(), and setting its pool would set that of its origin.
        options = engine.get_execution_options()
        return Engine(pool, engine.dialect, engine.url, execution_options=options)
    twin = copy.copy(engine)
    twin.pool = pool
    return twin


def sqlite_file(url: URL) -> Path | None:
    """`None` for PostgreSQL, and for a database in memory."""
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        return None
    return None if "uri" in url.query else Path(str(url.database))


def shown(url: URL) -> str:
    """The database's name for messages."""
    if url.get_backend_name() == "sqlite":
        return url.database or ":memory:"
    host = url.host or url.query.get("host", "")
    user, port = f"{url.username}@" if url.username else "", f":{url.port}" if url.port else ""
    return f"postgresql://{user}{host}{port}/{url.database or ''}"


def _url(target: str | os.PathLike[str] | URL) -> URL:
    if isinstance(target, URL):
        return target
    if hasattr(target, "sync_engine"):
        raise TypeError(_ASYNC)
    if not isinstance(target, str | os.PathLike):
        kind = type(target).__name__
        raise TypeError(
            f"the database must be a URL, a path or an Engine, not {kind}. To record in a "
            "transaction of yours, see Recorder.bind()."
        )
    text = os.fspath(target)
    if not text.strip():
        raise ValueError(f"the database's name is empty. {_FORMS}")
    if not _NOT_A_PATH.search(text):
        return URL.create("sqlite", database=text)
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise ValueError(f"the database URL cannot be read. {_FORMS}") from None
    # An unescaped @ spills the rest of the password into parts that error messages quote.
    if url.password is not None and text.count("@") > 1 + (url.username or "").count("@"):
        raise ValueError("the database URL has more than one '@'. Write all but one as %40.")
    return url


def _connect_in_time(dialect: Any, record: Any, arguments: Any, options: dict[str, Any]) -> Any:
    if (within := deadline.current.get()) is None:
        return None
    left, own = max(math.ceil(within.left()), 1), str(options["connect_timeout"])
    seconds = min(left, int(own) or left) if own.isdigit() else left
    return dialect.connect(*arguments, **options | {"connect_timeout": seconds})


def _check_engine(engine: Engine) -> None:
    dialect = engine.dialect
    _check_backend(dialect.name)
    if dialect.is_async:
        raise ValueError(_ASYNC)
    if dialect.driver not in _ENGINE_DRIVERS:
        raise ValueError(
            f"the engine's driver {dialect.driver} is not supported. Pass the database's URL, or "
            "an engine that uses psycopg, psycopg2 or Python's sqlite3."
        )


def _check_backend(name: str) -> None:
    if name not in ("postgresql", "sqlite"):
        raise ValueError(f"a ledger cannot be kept in {name!r}. {_FORMS}")


def _sqlite_engine(url: URL) -> Engine:
    if url.host or url.username or url.query:
        raise ValueError("a SQLite URL is sqlite:///relative/path or sqlite:////absolute/path")
    path = sqlite_file(url)
    if path is not None:
        path = Path(os.path.abspath(os.path.expanduser(path)))
        url = url.set(database=str(path))
    pool = {"poolclass": QueuePool, "max_overflow": -1} if path else {"poolclass": StaticPool}
    connect = partial(sqlite_access.connect, path)
    engine = create_engine(url.set(drivername="sqlite"), creator=connect, **pool)
    event.listen(engine, "checkin", _close_if_read_only)
    return engine


def _close_if_read_only(connection: object, record: Any) -> None:
    if isinstance(connection, sqlite_access.ReadOnlyConnection):
        record.close()
