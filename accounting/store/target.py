"""Turning what the user typed into an engine, without ever repeating a password."""

import os
import re
import sqlite3
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, QueuePool, StaticPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError

Target = str | os.PathLike[str] | URL | Engine

CONNECT_SECONDS = 10
BUSY_SECONDS = 60

_FORMS = "Use postgresql://USER:PASSWORD@HOST:PORT/DATABASE, or the path of a SQLite file."
# A mistyped URL or a libpq string must not become a file that is named after its password.
_NOT_A_PATH = re.compile(
    r"://|^(postgres(ql)?|sqlite)(\+\w+)?(:|//)|^(?![a-z]:[\\/]).*:.*@"
    r"|(^|\s)(password|dbname|host)\s*=",
    re.IGNORECASE,
)


def engine_for(target: Target) -> Engine:
    if isinstance(target, Engine):
        _check_backend(target.dialect.name)
        return target
    url = _url(target)
    if url.get_backend_name() == "postgres":
        url = url.set(drivername=url.drivername.replace("postgres", "postgresql", 1))
    _check_backend(url.get_backend_name())
    if url.get_backend_name() == "sqlite":
        return _sqlite_engine(url)
    if url.drivername not in ("postgresql", "postgresql+psycopg", "postgresql+psycopg2"):
        raise ValueError(f"the driver in {url.drivername}:// is not supported. {_FORMS}")
    # Without prepared statements, a transaction-pooling proxy may stand in between.
    arguments: dict[str, Any] = {"prepare_threshold": None, "client_encoding": "utf8"}
    if "connect_timeout" not in url.query:
        arguments["connect_timeout"] = CONNECT_SECONDS
    try:
        return create_engine(url.set(drivername="postgresql+psycopg"), connect_args=arguments)
    except (ArgumentError, ValueError):
        raise ValueError(f"the database URL's hosts or ports cannot be read. {_FORMS}") from None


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
    if not isinstance(target, str | os.PathLike):
        kind = type(target).__name__
        raise TypeError(f"the database must be a URL, a path or an Engine, not {kind}")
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

    def connect() -> sqlite3.Connection:
        # mode=rw: only a migration may create the file.
        name = f"{path.as_uri()}?mode=rw" if path else ":memory:"
        connection = sqlite3.connect(
            name, uri=True, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.execute("PRAGMA synchronous = FULL")
        return connection

    pool = QueuePool if path else StaticPool
    return create_engine(url.set(drivername="sqlite"), creator=connect, poolclass=pool)
