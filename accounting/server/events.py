"""`POST /v1/events`: a master's events, each committed or rejected before the reply."""

import time
from functools import partial

from anyio import fail_after
from fastapi import APIRouter, HTTPException, Request, status
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from accounting.recording.wire import body, limits
from accounting.recording.wire.batch import record_batch
from accounting.server import callers, event_schema, problems
from accounting.server.callers import Caller, Credentials
from accounting.server.intake import Intake, Ticket
from accounting.server.replies import json_reply
from accounting.server.site import Site, ThisSite

_GZIP = ("gzip", "x-gzip")
_PLAIN = ("", "identity")
_TOO_LARGE = 413  # Starlette has renamed its constant for this.

_DESCRIPTION = """The body is a JSON array of events, or JSON Lines, gzipped or not, whatever its
`Content-Type`. The token must be an administrator's, or have been added with `--record` for the
events' source. It is always safe to send events again, to any server of the same ledger."""
_FAILURES = {
    status.HTTP_400_BAD_REQUEST: "The body cannot be read as a whole. Nothing was stored.",
    status.HTTP_403_FORBIDDEN: (
        "The token may not record, or an event names another source. Nothing was stored."
    ),
    status.HTTP_408_REQUEST_TIMEOUT: (
        f"The body took over {limits.BODY_SECONDS} seconds, or stalled for "
        f"{limits.SILENCE_SECONDS}. Nothing was stored."
    ),
    _TOO_LARGE: (
        f"The body has over {limits.MAX_EVENTS:,} events, or over {limits.MAX_BODY_BYTES:,} bytes "
        "as it is sent or after gunzip. Nothing was stored."
    ),
    status.HTTP_415_UNSUPPORTED_MEDIA_TYPE: "The `Content-Encoding` is not gzip.",
    status.HTTP_429_TOO_MANY_REQUESTS: (
        f"One server process takes {limits.MAX_REQUESTS_OF_TOKEN:,} requests of a token in "
        f"{limits.RATE_SECONDS} seconds, and {limits.MAX_REQUESTS:,} in all. It has at most "
        f"{limits.MAX_OPEN_REQUESTS_OF_TOKEN:,} requests and {limits.MAX_HELD_BYTES_OF_TOKEN:,} "
        f"bytes of a token under way, and {limits.MAX_OPEN_REQUESTS:,} and "
        f"{limits.MAX_HELD_BYTES:,} in all. Send again after the seconds in `Retry-After`."
    ),
    status.HTTP_503_SERVICE_UNAVAILABLE: (
        f"The database has failed, or a step took too long: {limits.TURN_SECONDS} seconds to wait "
        f"for a turn, {callers.LOOKUP_SECONDS} to look the token up, or "
        f"{limits.TRANSACTION_SECONDS} for a transaction. Some events may be stored. Send all of "
        "them again after the seconds in `Retry-After`."
    ),
}
_EXAMPLE = {
    "event": "queued",
    "source": "prod",
    "started": "2026-03-01T09:00:00Z",
    "at": "2026-03-01T10:00:00Z",
    "id": "a1",
    "username": "ada",
    "resource_pool": "gpu",
    "slots": 2,
}
_REQUEST_BODY = {
    "content": {
        "application/json": {
            "schema": {
                "type": "array",
                "maxItems": limits.MAX_EVENTS,
                "items": event_schema.one_event(),
            },
            "example": [_EXAMPLE],
        },
        "text/plain": {"schema": {"type": "string", "description": "One event on each line."}},
    },
}

router = APIRouter(prefix="/v1", tags=["events"], responses=problems.described(_FAILURES))


class RejectedEvent(BaseModel):
    """An event that will never be stored as it is."""

    line: int = Field(description="Its line, or its place in the array. The first is 1.")
    reason: str


class Recorded(BaseModel):
    """Every event of the request is committed, or is listed as rejected."""

    recorded: int
    rejected: list[RejectedEvent]


@router.post(
    "/events",
    description=_DESCRIPTION,
    responses={status.HTTP_200_OK: {"model": Recorded, "description": Recorded.__doc__}},
    openapi_extra={"requestBody": _REQUEST_BODY},
)
async def events(request: Request, site: ThisSite, credentials: Credentials) -> Response:
    """Take a batch. The event loop only waits and counts, and threads do all of the work."""
    intake: Intake = request.app.state.intake
    with intake.admitted(credentials.credentials if credentials else "") as ticket:
        await intake.check_rates(ticket)  # A token that floods then costs the database nothing.
        caller = await intake.look_up(partial(callers.recorder_of, site, credentials))
        await intake.count_against_rates(ticket)
        is_gzip = _is_said_to_be_gzip(request)
        try:
            content = await _received(request, intake, ticket)
            return await intake.store(ticket, partial(_record, site, caller, content, is_gzip))
        except body.TooLargeError as error:
            raise HTTPException(_TOO_LARGE, str(error)) from None


def _is_said_to_be_gzip(request: Request) -> bool:
    """Whether a header says so. Any other encoding is refused, or each line would be rejected."""
    encoding = ",".join(request.headers.getlist("content-encoding")).strip().lower()
    if encoding not in (*_GZIP, *_PLAIN):
        reason = "the only Content-Encoding that can be read is gzip."
        raise HTTPException(
            status.HTTP_415_UNSUPPORTED_MEDIA_TYPE, reason, {"Accept-Encoding": "gzip"}
        )
    return encoding in _GZIP


async def _received(request: Request, intake: Intake, ticket: Ticket) -> bytearray:
    """The body as it was sent. It is refused as soon as it is known to be too large or too slow."""
    body.check_size(int(request.headers.get("content-length", 0)))
    content = bytearray()
    parts = request.stream()
    ends = time.monotonic() + limits.BODY_SECONDS
    try:
        while True:
            with fail_after(min(limits.SILENCE_SECONDS, ends - time.monotonic())):
                part = await anext(parts, None)
            if part is None:
                return content
            body.check_size(len(content) + len(part))
            intake.hold(ticket, len(part))
            content += part
    except (TimeoutError, ClientDisconnect):
        reason = _FAILURES[status.HTTP_408_REQUEST_TIMEOUT]
        raise HTTPException(
            status.HTTP_408_REQUEST_TIMEOUT, reason, {"Connection": "close"}
        ) from None


def _record(site: Site, caller: Caller, content: bytearray, is_gzip: bool) -> Response:
    lines = body.lines_of(bytes(content), is_said_to_be_gzip=is_gzip)
    receipt = record_batch(site.database, site.clock, lines, only_source=caller.source)
    rejected = [rejection._asdict() for rejection in receipt.rejected]
    return json_reply({"recorded": receipt.recorded, "rejected": rejected})
