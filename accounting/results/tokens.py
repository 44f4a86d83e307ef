"""What listing the server's tokens returns."""

import datetime as dt
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Token:
    """What is known of a token. The token itself is shown only once, when it is added."""

    name: str
    scope: Literal["record", "user", "admin"]
    source: str | None
    """The source into which it may record."""
    username: str | None
    """The user for whom it reads."""
    state: Literal["active", "expired", "revoked"]
    created: dt.datetime
    expires: dt.datetime | None
    revoked: dt.datetime | None
