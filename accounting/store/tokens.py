"""The server's tokens, each of which is known only by its digest."""

from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from accounting.store.engine import dialects
from accounting.store.schema import tokens

# Every request runs it, so it is built once.
_WITH_DIGEST = select(tokens).where(tokens.c.digest == bindparam("digest"))


class StoredToken(NamedTuple):
    """A row of the table. With neither a source nor a user, it is an administrator's."""

    digest: str
    name: str
    source: str | None
    username: str | None
    made_us: int
    expires_us: int | None
    revoked_us: int | None = None


def lock(connection: Connection) -> None:
    """Keep others from adding or revoking a token until this transaction ends."""
    dialects.lock(connection, "tokens")


def add(connection: Connection, token: StoredToken) -> None:
    connection.execute(tokens.insert().values(token._asdict()))


def revoke(connection: Connection, digest: str, now: int) -> None:
    connection.execute(tokens.update().where(tokens.c.digest == digest).values(revoked_us=now))


def with_digest(connection: Connection, digest: str) -> StoredToken | None:
    row = connection.execute(_WITH_DIGEST, {"digest": digest}).one_or_none()
    return None if row is None else StoredToken(*row)


def every_token(connection: Connection) -> list[StoredToken]:
    """All tokens that were ever added, the oldest first."""
    rows = connection.execute(select(tokens).order_by(tokens.c.made_us, tokens.c.name))
    return [StoredToken(*row) for row in rows]
