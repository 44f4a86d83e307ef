"""Requests to one server, each within a time limit, over connections that are kept alive.

No redirect is followed and no proxy is looked up, so a token goes only where the URL says.
"""

import socket
import ssl
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPConnection, HTTPMessage, IncompleteRead
from typing import NamedTuple

from accounting.forking import ForkAware
from accounting.recording.remote.address import Address
from accounting.store.engine import deadline
from accounting.store.engine.deadline import Deadline

_MAX_REPLY_BYTES = 32 << 20  # Ample for a reason for every event. The rest is not read.
_MAX_IDLE = 8
_IDLE_SECONDS = 50  # After a minute, a load balancer may forget a connection without a word.
_HUNG_UP = (ConnectionError, ssl.SSLEOFError, ssl.SSLZeroReturnError)


class Request(NamedTuple):
    """A POST request."""

    path: str
    headers: Mapping[str, str]
    body: bytes


class Reply(NamedTuple):
    """What a server, or a proxy in front of it, has answered."""

    status: int
    headers: HTTPMessage
    body: bytes


class _Idle(NamedTuple):
    """A connection that is open, and in nobody's use."""

    connection: HTTPConnection
    since: float  # By the monotonic clock.


class Connections(ForkAware):
    """The connections to one server. Any thread may post, and so may a forked child.

    A connection belongs to whoever has popped it. There is no lock, which a signal handler that
    records might find held by its own thread.
    """

    def __init__(self, address: Address) -> None:
        self._address = address
        self._idle: deque[_Idle] = deque()
        self._tls: ssl.SSLContext | None = None
        self.watch_forks()

    def post(self, request: Request, within: Deadline) -> Reply:
        """Send a request that is safe to repeat. A failure is an `OSError` or `HTTPException`."""
        if kept := self._take_idle():
            with suppress(*_HUNG_UP):  # The server may have closed it at any time since.
                return self._exchange(kept, request, within)
        return self._exchange(self._connect(within), request, within)

    def close(self) -> None:
        """Close the idle connections. A later request opens a new one."""
        while connection := self._take_idle():
            connection.close()

    def in_child(self) -> None:
        self.close()  # That sends nothing, so the parent's connections go on working.

    def _take_idle(self) -> HTTPConnection | None:
        while True:
            try:
                idle = self._idle.pop()
            except IndexError:
                return None
            if time.monotonic() - idle.since < _IDLE_SECONDS:
                return idle.connection
            idle.connection.close()

    def _connect(self, within: Deadline) -> HTTPConnection:
        address = self._address
        connection = HTTPConnection(address.host, address.port)
        stream = socket.create_connection((address.host, address.port), _seconds_left(within))
        try:
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if address.has_tls:
                stream = self._secured(stream, within)
        except BaseException:
            stream.close()
            raise
        connection.sock = stream
        connection.auto_open = False  # It would reconnect without TLS.
        return connection

    def _secured(self, stream: socket.socket, within: Deadline) -> ssl.SSLSocket:
        """The socket with TLS, once the server's certificate and name have been verified."""
        tls = self._tls = self._tls or ssl.create_default_context()
        stream.settimeout(_seconds_left(within))
        try:
            return tls.wrap_socket(stream, server_hostname=self._address.host)
        except ssl.SSLCertVerificationError:
            self._tls = None  # Read the trusted certificates again, in case they are mended.
            raise

    def _exchange(self, connection: HTTPConnection, request: Request, within: Deadline) -> Reply:
        """Send a request and read its reply. The connection is then kept, or closed."""
        try:
            connection.sock.settimeout(_seconds_left(within))
            # The socket's own limit is for each read, and a server may answer a byte at a time.
            with deadline.watching(connection.sock.fileno(), within):
                reply = _reply_to(request, connection)
            _seconds_left(within)  # Or else the watchdog may have cut the reply short.
        except BaseException:
            connection.close()
            raise
        if connection.sock is not None and len(self._idle) < _MAX_IDLE:
            self._idle.append(_Idle(connection, since=time.monotonic()))
        else:
            connection.close()
        return reply


def _reply_to(request: Request, connection: HTTPConnection) -> Reply:
    # A server may refuse a request and hang up before it has read the body. Its reply says why.
    with suppress(*_HUNG_UP):
        connection.request("POST", request.path, request.body, request.headers)
    with connection.getresponse() as response:
        body = response.read(_MAX_REPLY_BYTES)
        if len(body) == _MAX_REPLY_BYTES:
            connection.close()
        elif response.length:
            raise IncompleteRead(b"", response.length)
        return Reply(response.status, response.headers, body)


def _seconds_left(within: Deadline) -> float:
    """What remains of a time limit. To a socket, 0 would mean something else."""
    seconds = within.left()
    if not seconds:
        raise TimeoutError
    return seconds
