"""Signing a browser in and out. Its cookie holds the token, so the server keeps no session."""

from fastapi import APIRouter, Request, status
from starlette.responses import Response

from accounting.server.callers import Credentials, Reader, checked_reader, cookie_name, holder_of
from accounting.server.site import Site

_COOKIE_SECONDS = 30 * 24 * 3600

router = APIRouter(prefix="/page")


@router.post("/sign-in", status_code=status.HTTP_204_NO_CONTENT)
def sign_in(request: Request, _caller: Reader, credentials: Credentials) -> Response:
    """Keep the token that the request came with."""
    reply = Response(status_code=status.HTTP_204_NO_CONTENT)
    if credentials:
        _set_cookie(reply, request, credentials.credentials)
    return reply


@router.post("/sign-out", status_code=status.HTTP_204_NO_CONTENT)
async def sign_out(request: Request) -> Response:
    reply = Response(status_code=status.HTTP_204_NO_CONTENT)
    reply.delete_cookie(cookie_name(request))
    return reply


def follow_link(request: Request, site: Site, token: str) -> Response:
    """The reply to a sign-in link: a cookie, and the same address without the token."""
    checked_reader(holder_of(token, site))
    reply = Response(status_code=status.HTTP_303_SEE_OTHER, headers={"Location": "./"})
    _set_cookie(reply, request, token)
    return reply


def _set_cookie(reply: Response, request: Request, token: str) -> None:
    # Anyone may claim to be behind TLS. That only keeps their own cookie off plain connections.
    is_secure = "https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto"))
    reply.set_cookie(
        cookie_name(request),
        token,
        max_age=_COOKIE_SECONDS,
        secure=is_secure,
        httponly=True,
        samesite="lax",
    )
