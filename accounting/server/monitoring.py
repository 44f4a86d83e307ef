"""The routes for a load balancer and for Prometheus."""

from fastapi import APIRouter, Request
from starlette.responses import PlainTextResponse, Response

from accounting.server import problems
from accounting.server.asking import Asking
from accounting.server.replies import json_reply
from accounting.server.site import ThisSite
from accounting.store.engine.deadline import Deadline

_HEALTH_SECONDS = 5

router = APIRouter(tags=["monitoring"], responses=problems.described({}))


@router.get("/healthz")
def health(site: ThisSite) -> Response:
    """Whether the ledger can be read. It needs no token."""
    site.database.read(lambda _tx: None, Deadline(_HEALTH_SECONDS))
    return json_reply({"status": "ok"})


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request, answers: Asking) -> Response:
    """The gauges of `accounting metrics`. Only an administrator gets those of the budgets."""
    text = answers.metrics(request.app.state.gauges)
    return Response(text, media_type="text/plain; version=0.0.4")
