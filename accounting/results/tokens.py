"""What listing the server's tokens returns."""

import datetime as dt
from dataclasses import dataclass
from typing import Literal

TokenScope = Literal["record", "user", "admin"]
TokenState = Literal["active", "expired", "revoked"]


@dataclass(frozen=True)
class Token:
    """What is known of a token. The token itself is shown only once, when it is added."""

    name: str
    scope: TokenScope
    source: str | None
    """The source into which it may record."""
    username: str | None
    """The user for whom it reads."""
    state: TokenState
    created: dt.datetime
    expires: dt.datetime | None
    revoked: dt.datetime | None
