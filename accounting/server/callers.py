"""Telling who has sent a request: by a token, by a trusted proxy's header, or by a cookie."""

import secrets
from ipaddress import IPv6Address, ip_address
from typing import Annotated, NamedTuple

from fastapi import Depends, HTTPException, Request, status
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from accounting.access import tokens
from accounting.errors import ForbiddenError
from accounting.model.text import checked_text
from accounting.model.times import read_clock
from accounting.results.tokens import TokenScope
from accounting.server.site import SingleSignOn, Site, ThisSite
from accounting.store.engine.deadline import Deadline

LOOKUP_SECONDS = 10  # A database that takes longer to find a token counts as out of reach.

_bearer = HTTPBearer(auto_error=False, description="A token from `accounting token add`.")
Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]


class Caller(NamedTuple):
    """Someone whom the server has recognised."""

    name: str  # Of their token, or their own under single sign-on.
    scope: TokenScope
    source: str | None = None  # The only one that the scope `record` may record into.
    username: str | None = None  # Set if and only if the scope is `user`.
    is_from_proxy: bool = False


def holder_of(secret: str, site: Site) -> Caller:
    """Whose a token is. Unless it is active, the request is refused with 401."""
    if site.admin_token and secrets.compare_digest(_bytes(secret), _bytes(site.admin_token)):
        return Caller(name="the sign-in link", scope="admin")
    now = read_clock(site.clock)
    token = site.database.read(
        lambda tx: tokens.recognised(secret, now, tx), Deadline(LOOKUP_SECONDS)
    )
    if token is None:
        raise _unauthorised("the token is not known.")
    if token.state != "active":
        raise _unauthorised(f"the token is {token.state}.")
    return Caller(token.name, token.scope, token.source, token.username)


def cookie_name(request: Request) -> str:
    """A browser sends a host's cookies to all of its ports, so each port has a name of its own."""
    _, _, port = request.headers.get("host", "").rpartition(":")
    return f"accounting-{port}" if port.isascii() and port.isdigit() else "accounting"


def _reader(request: Request, site: ThisSite, credentials: Credentials) -> Caller:
    if credentials:
        caller = holder_of(credentials.credentials, site)
    elif signed_on := _named_by_proxy(request, site.single_sign_on):
        caller = signed_on
    elif cookie := request.cookies.get(cookie_name(request)):
        caller = holder_of(cookie, site)
    else:
        raise _no_token()
    return checked_reader(caller)


def checked_reader(caller: Caller) -> Caller:
    if caller.scope == "record":
        raise ForbiddenError("this token may only record events.")
    return caller


def recorder_of(site: Site, credentials: HTTPAuthorizationCredentials | None) -> Caller:
    """Who sends events. Only a token counts, since any page can have a browser send cookies."""
    if not credentials:
        raise _no_token()
    caller = holder_of(credentials.credentials, site)
    if caller.scope == "user":
        raise ForbiddenError("this token may not record events.")
    return caller


def _named_by_proxy(request: Request, sign_on: SingleSignOn | None) -> Caller | None:
    """The user whom a trusted proxy has signed in, if this request comes from one."""
    if sign_on is None or not _comes_from_proxy(request, sign_on):
        return None
    values = request.headers.getlist(sign_on.header)
    if not any(values):
        return None
    # Of two, one is the browser's own, which the proxy should have removed.
    if len(values) > 1:
        raise _unauthorised(f"the header {sign_on.header} is given more than once.")
    [value] = values
    username = checked_text(value.encode("latin-1").decode(), sign_on.header)
    if username in sign_on.admins:
        return Caller(username, "admin", is_from_proxy=True)
    return Caller(username, "user", username=username, is_from_proxy=True)


def _comes_from_proxy(request: Request, sign_on: SingleSignOn) -> bool:
    try:
        peer = ip_address(request.client.host if request.client else "")
    except ValueError:  # It is no network's address, as on a Unix socket.
        return False
    if isinstance(peer, IPv6Address) and peer.ipv4_mapped:
        peer = peer.ipv4_mapped
    return any(peer in proxy for proxy in sign_on.proxies)


def _no_token() -> HTTPException:
    return _unauthorised("sign in, or send a token in the header `Authorization: Bearer TOKEN`.")


def _unauthorised(reason: str) -> HTTPException:
    return HTTPException(status.HTTP_401_UNAUTHORIZED, reason, {"WWW-Authenticate": "Bearer"})


def _bytes(secret: str) -> bytes:
    return secret.encode(errors="replace")


Reader = Annotated[Caller, Depends(_reader)]
