"""The page itself, and who is looking at it."""

from fastapi import APIRouter, Request
from starlette.responses import HTMLResponse, Response

from accounting.server.asking import Asking
from accounting.server.callers import Reader
from accounting.server.replies import json_reply
from accounting.server.sign_in import follow_link
from accounting.server.site import ThisSite

router = APIRouter()


@router.get("/")
def page(request: Request, site: ThisSite, token: str | None = None) -> Response:
    """The page, which has no data in it and so needs no token. With one, it is a sign-in link."""
    if token is not None:
        return follow_link(request, site, token)
    return HTMLResponse("")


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
