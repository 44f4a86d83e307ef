"""Reading a server's reply: which events it has rejected, or why it has taken none."""

import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus

import msgspec

from accounting.recording.remote.connections import Reply

_MAX_PAUSE_SECONDS = 300.0  # A longer `Retry-After` is more likely a mistake.
_TEMPORARY_REFUSALS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_ADVICE: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "Get a token with `accounting token add NAME --record SOURCE`.",
    HTTPStatus.FORBIDDEN: "A token must have `--record` for the events' source, or `--admin`.",
    HTTPStatus.NOT_FOUND: "The URL must be that of `accounting serve`, without /v1/events.",
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: "Let any proxy in between take larger requests.",
}


class _RejectedLine(msgspec.Struct):
    line: int
    reason: str


class _Receipt(msgspec.Struct):
    recorded: int
    rejected: list[_RejectedLine]


class _Problem(msgspec.Struct):
    detail: str


def rejections_in(reply: Reply, events: int) -> dict[int, str] | None:
    """The reason for each rejected event, by its place among the `events` that were sent.

    It is `None` unless the reply accounts for every one of them, which a login page does not.
    """
    if reply.status != HTTPStatus.OK:
        return None
    try:
        receipt = msgspec.json.decode(reply.body, type=_Receipt)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    reasons = {rejected.line - 1: rejected.reason for rejected in receipt.rejected}
    are_ours = all(0 <= place < events for place in reasons)
    if not are_ours or len(reasons) != len(receipt.rejected):
        return None
    if receipt.recorded + len(reasons) != events:
        return None
    return reasons


def is_outage(reply: Reply) -> bool:
    """Whether the same request may succeed later."""
    return reply.status in _TEMPORARY_REFUSALS or reply.status >= HTTPStatus.INTERNAL_SERVER_ERROR


def pause_asked_in(reply: Reply) -> float:
    """The seconds that `Retry-After` asks for, as a number or as a date. Without it, 0."""
    asked = reply.headers.get("Retry-After", "").strip()
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        if asked.isdigit():
            seconds = float(asked)
        elif date := parsedate_tz(asked):
            seconds = mktime_tz(date) - time.time()
    return min(max(seconds, 0), _MAX_PAUSE_SECONDS)


def fault_in(reply: Reply) -> str:
    """What is wrong with a reply that is no receipt. It may quote the server's own words."""
    if reply.status == HTTPStatus.OK:
        return (
            "it answered 200, but not with a count of the events that were sent. Is there a login "
            "page in front of it?"
        )
    fault = f"it answered {reply.status}"
    with suppress(ValueError):
        fault += f" {HTTPStatus(reply.status).phrase}"
    if "Location" in reply.headers:
        target, _mark, _query = reply.headers["Location"].partition("?")
        return f"{fault}. No redirect is followed, and this one leads to {target}"
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        fault += f": {msgspec.json.decode(reply.body, type=_Problem).detail.rstrip('.')}"
    return f"{fault}. {_ADVICE.get(reply.status, '')}".rstrip()
