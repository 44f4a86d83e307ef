"""Checking a server's URL and a token. No error quotes either, as a URL may hold a token too."""

import os
import re
from typing import NamedTuple
from urllib.parse import quote, urlsplit

TOKEN_VARIABLE = "ACCOUNTING_TOKEN"

_ACCEPTED_FORM = "Use https://HOST[:PORT][/PREFIX]."
_HOST = re.compile(r"[a-z0-9_.:%-]+", re.IGNORECASE)
_TOKEN = re.compile(r"[!-~]{1,4096}")  # What a header can carry.


class Address(NamedTuple):
    """Where a server is."""

    has_tls: bool
    host: str
    port: int
    authority: str  # The host and any port, as a URL and the `Host` header write them.
    prefix: str  # The path under which the server is mounted, with no final slash.

    @property
    def url(self) -> str:
        scheme = "https" if self.has_tls else "http"
        return f"{scheme}://{self.authority}{self.prefix}"


def checked_address(url: str) -> Address:
    """The address in a URL that begins with http:// or https://."""
    unreadable = ValueError(f"the server's URL cannot be read. {_ACCEPTED_FORM}")
    try:
        parts = urlsplit(url.strip())
        host = (parts.hostname or "").encode("idna").decode()
        port = parts.port
        prefix = quote(parts.path.rstrip("/"), safe="/%:@!$&'()*+,;=")
    except ValueError:
        raise unreadable from None
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError(
            f"the server's URL may have no user, password or query. {_ACCEPTED_FORM} Put the token "
            f"in ${TOKEN_VARIABLE}."
        )
    if not _HOST.fullmatch(host) or port == 0:
        raise unreadable

    has_tls = parts.scheme == "https"
    usual_port = 443 if has_tls else 80
    authority = f"[{host}]" if ":" in host else host
    if port not in (None, usual_port):
        authority += f":{port}"
    return Address(has_tls, host, port or usual_port, authority, prefix)


def checked_token(token: str | None) -> str | None:
    """The token that was given, or else the environment's, if there is one."""
    if token is None:
        token = os.environ.get(TOKEN_VARIABLE, "")
    if not isinstance(token, str):
        raise TypeError(f"the token must be a str, not {type(token).__name__}")
    token = token.strip()  # One that was read from a file has the end of its line.
    if token and not _TOKEN.fullmatch(token):
        raise ValueError(
            "the token is too long, or has a space or another character that no token has. Give "
            "it as `accounting token add` printed it."
        )
    return token or None
