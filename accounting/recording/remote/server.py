"""A ledger's server, as a master sees it: something that takes events and says what it did."""

import gzip
import ssl
import time
from collections.abc import Sequence
from http import HTTPStatus
from http.client import HTTPException, IncompleteRead
from typing import NamedTuple

from accounting.errors import DatabaseUnavailableError, LedgerError
from accounting.recording.remote import replies
from accounting.recording.remote.address import TOKEN_VARIABLE, checked_address, checked_token
from accounting.recording.remote.connections import Connections, Reply, Request
from accounting.store.engine.deadline import Deadline

_GZIP_FROM_BYTES = 1024
_SHOWN_CHARACTERS = 1000  # Of what a server says.


class TooLargeError(LedgerError):
    """The request was refused for its size. Its events may be taken in smaller ones."""


class _Pause(NamedTuple):
    """A time in which the server has asked to be left alone."""

    until: float  # By the monotonic clock.
    reason: str


class Server:
    """The `accounting serve` at a URL, with the token for it. Nothing connects until a request."""

    takes_threads = True  # As `Database` has it.

    def __init__(self, url: str, token: str | None) -> None:
        self._address = checked_address(url)
        self.name = self._address.url
        self.token = checked_token(token)
        self._connections = Connections(self._address)
        self._pause = _Pause(until=time.monotonic(), reason="")

    def post(self, events: Sequence[bytes], within: Deadline) -> dict[int, str]:
        """Send these lines of JSON. Return why any were rejected, by their place among them.

        The others are committed. After a `LedgerError`, all must be sent again.
        """
        if self.pause_left():
            raise DatabaseUnavailableError(self._pause.reason)
        reply = self._reply_to(self._request_with(events), within)
        reasons = replies.rejections_in(reply, len(events))
        if reasons is not None:
            return {place: self._shown(reason) for place, reason in reasons.items()}

        message = self._failure(replies.fault_in(reply))
        if replies.is_outage(reply):
            self._pause = _Pause(time.monotonic() + replies.pause_asked_in(reply), message)
            raise DatabaseUnavailableError(message)
        if reply.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            raise TooLargeError(message)
        raise LedgerError(message)

    def pause_left(self) -> float:
        """The seconds that remain of the last `Retry-After`. Until then, no request is sent."""
        return max(self._pause.until - time.monotonic(), 0)

    def close(self) -> None:
        """Close the connections that are not in use."""
        self._connections.close()

    def _request_with(self, events: Sequence[bytes]) -> Request:
        if self.token is None:
            advice = f"Put one from `accounting token add` in ${TOKEN_VARIABLE}."
            raise LedgerError(self._failure(f"there is no token for it. {advice}"))
        headers = {
            "Host": self._address.authority,
            "User-Agent": "task-accounting",
            "Authorization": f"Bearer {self.token}",
            "Content-Type": "application/x-ndjson",
        }
        body = b"".join(events)
        if len(body) >= _GZIP_FROM_BYTES:
            body = gzip.compress(body, compresslevel=1)
            headers["Content-Encoding"] = "gzip"
        return Request(f"{self._address.prefix}/v1/events", headers, body)

    def _reply_to(self, request: Request, within: Deadline) -> Reply:
        try:
            return self._connections.post(request, within)
        except (OSError, HTTPException) as error:
            failure = self._explained(error, within)
        raise failure  # Not in the handler, since that error may quote an echo of the request.

    def _explained(self, error: OSError | HTTPException, within: Deadline) -> LedgerError:
        """The error for a request that got no reply."""
        if isinstance(error, ssl.SSLCertVerificationError):
            advice = "If your site signs its own, name the authority's file in $SSL_CERT_FILE."
            reason = error.verify_message.rstrip(".")
            return LedgerError(self._failure(f"its certificate is not trusted: {reason}. {advice}"))
        if isinstance(error, TimeoutError) or not within.left():
            reason = f"it did not answer within {within.seconds:g} s."
        elif isinstance(error, IncompleteRead | ssl.SSLEOFError | ssl.SSLZeroReturnError):
            reason = "it hung up."
        elif isinstance(error, ssl.SSLError):
            return LedgerError(self._failure(f"TLS failed: {error.reason}. Does it serve HTTPS?"))
        elif isinstance(error, OSError):
            reason = f"{error.strerror or 'it hung up'}."
        else:
            return LedgerError(self._failure("its answer is not HTTP. Check the URL's port."))
        return DatabaseUnavailableError(self._failure(reason))

    def _failure(self, reason: str) -> str:
        return f"cannot use the server {self.name}: {self._shown(reason)}"

    def _shown(self, text: str) -> str:
        """A server's words for a message: on one line, and without any echo of the token."""
        if self.token is not None:
            text = text.replace(self.token, "***")
        return "".join(filter(str.isprintable, " ".join(text[:_SHOWN_CHARACTERS].split())))
