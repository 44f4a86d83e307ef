"""Adding, listing, revoking and recognising the server's tokens."""

import hashlib
import secrets
from datetime import datetime, timedelta
from typing import NamedTuple

from accounting.errors import LedgerError, NotFoundError
from accounting.model.times import HOUR, instant, maybe_datetime, to_datetime
from accounting.results.tokens import Token, TokenScope, TokenState
from accounting.store import erasures, tokens
from accounting.store.engine.database import Transaction
from accounting.store.tokens import StoredToken
from accounting.wording import argument, call

_PREFIX = "acct_"  # Scanners for leaked secrets can look for it, and no shell takes it for a flag.
_RANDOM_BYTES = 32
_LONGEST_LIFE = 36_525 * 24 * HOUR


class TokenRequest(NamedTuple):
    """A token to add. With neither a source nor a user, it is an administrator's."""

    name: str
    source: str | None
    username: str | None
    expires: int | None


def new_secret() -> str:
    """The text of a new token."""
    return _PREFIX + secrets.token_urlsafe(_RANDOM_BYTES)


def checked_expiry(expires: datetime | timedelta | None, now: int) -> int | None:
    """When a token ends that is added now."""
    if expires is None:
        return None
    if isinstance(expires, timedelta):
        end = now + expires // timedelta(microseconds=1)
    else:
        end = instant(expires, argument("expires")) or 0
    if not now < end <= now + _LONGEST_LIFE:
        raise ValueError(f"{argument('expires')} must lie in the future, by up to 100 years")
    return end


def add(request: TokenRequest, secret: str, now: int, tx: Transaction) -> None:
    """Store a token's digest. A name is free again once its token has expired or is revoked."""
    tokens.lock(tx)
    pseudonyms = erasures.pseudonyms(tx)
    name = pseudonyms.apply(request.name)
    if any(_state(namesake, now) == "active" for namesake in _called(name, tx)):
        raise LedgerError(
            f"there is a token named {name!r} already. Choose another name, or first run "
            f"{call('revoke_token', name)}."
        )
    token = StoredToken(
        digest=digest_of(secret),
        name=name,
        source=request.source,
        username=request.username and pseudonyms.username(request.username),
        made_us=now,
        expires_us=request.expires,
    )
    tokens.add(tx, token)


def listed(now: int, tx: Transaction) -> tuple[Token, ...]:
    """All tokens that were ever added, the oldest first."""
    return tuple(_published(token, now) for token in tokens.every_token(tx))


def revoke(name: str, now: int, tx: Transaction) -> None:
    """End the token of this name. One that has ended already stays as it is."""
    tokens.lock(tx)
    namesakes = _called(erasures.pseudonyms(tx).apply(name), tx)
    if not namesakes:
        # The name is not repeated, since it may be a token that was given by mistake.
        raise NotFoundError(f"no token has that name. {call('tokens')} lists them.")
    for token in namesakes:
        if _state(token, now) == "active":
            tokens.revoke(tx, token.digest, now)


def recognised(secret: str, now: int, tx: Transaction) -> Token | None:
    """The token with this text, whatever its state. `None` if there is none."""
    token = tokens.with_digest(tx, digest_of(secret))
    return None if token is None else _published(token, now)


def digest_of(secret: str) -> str:
    """The hash by which a token is known.

    A token is too long and too random to be guessed, so a quick hash with no salt will do.
    """
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _called(name: str, tx: Transaction) -> list[StoredToken]:
    return [token for token in tokens.every_token(tx) if token.name == name]


def _state(token: StoredToken, now: int) -> TokenState:
    if token.revoked_us is not None:
        return "revoked"
    if token.expires_us is not None and token.expires_us <= now:
        return "expired"
    return "active"


def _scope(token: StoredToken) -> TokenScope:
    if token.source is not None:
        return "record"
    return "admin" if token.username is None else "user"


def _published(token: StoredToken, now: int) -> Token:
    return Token(
        name=token.name,
        scope=_scope(token),
        source=token.source,
        username=token.username,
        state=_state(token, now),
        created=to_datetime(token.made_us),
        expires=maybe_datetime(token.expires_us),
        revoked=maybe_datetime(token.revoked_us),
    )
