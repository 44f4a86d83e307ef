"""The page itself, its files, and who is looking at it."""

from fastapi import APIRouter, HTTPException, Request, status
from starlette.responses import HTMLResponse, Response

from accounting.errors import ForbiddenError
from accounting.server.asking import Asking
from accounting.server.callers import Reader
from accounting.server.page import files
from accounting.server.replies import json_reply
from accounting.server.sign_in import follow_link
from accounting.server.site import ThisSite

_CONTENT_POLICY = "; ".join(
    [
        "default-src 'none'",
        "script-src 'self'",
        "style-src 'self' 'unsafe-inline'",  # Plotly writes its styles into the page.
        "img-src 'self' data: blob:",
        "connect-src 'self'",
        "base-uri 'none'",
        "form-action 'none'",
        "frame-ancestors 'none'",
    ]
)

router = APIRouter()


@router.get("/")
def page(request: Request, site: ThisSite, token: str | None = None) -> Response:
    """The page, which has no data in it and so needs no token. With one, it is a sign-in link."""
    if token is None:
        return _page_reply()
    try:
        return follow_link(request, site, token)
    except HTTPException as refusal:
        return _page_reply(refusal.status_code, refusal.detail)
    except ForbiddenError as refusal:
        return _page_reply(status.HTTP_403_FORBIDDEN, str(refusal))


def _page_reply(code: int = status.HTTP_200_OK, sign_in_problem: str = "") -> Response:
    headers = {"Content-Security-Policy": _CONTENT_POLICY}
    if code == status.HTTP_401_UNAUTHORIZED:
        headers["WWW-Authenticate"] = "Bearer"
    return HTMLResponse(files.document(sign_in_problem), code, headers)


@router.get("/page/page.js")
def script(request: Request) -> Response:
    return files.script().reply(request)


@router.get("/page/page.css")
def style(request: Request) -> Response:
    return files.style().reply(request)


@router.get("/page/plotly.js")
def plotly(request: Request) -> Response:
    return files.plotly().reply(request)


@router.get("/page/icon.svg")
def icon(request: Request) -> Response:
    return files.icon().reply(request)


@router.get("/page/profile")
def profile(answers: Asking, caller: Reader, site: ThisSite) -> Response:
    """Who is signed in, and what the ledger and the server have to offer."""
    of_the_server = {
        "signed_in_as": caller.name,
        "can_sign_out": not caller.is_from_proxy,
        "open_queue": site.open_queue,
        "has_cost": site.rates is not None,
    }
    return json_reply(vars(answers.profile()) | of_the_server)
