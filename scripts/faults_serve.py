"""The `accounting serve` of the fault run, which is killed at the moments that matter."""

import os
import random
import signal
import socket
import time
from collections.abc import Callable
from ctypes import c_bool, c_longlong
from http import HTTPStatus
from multiprocessing.context import ForkServerContext
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple
from unittest.mock import patch

from starlette.types import ASGIApp, Message, Receive, Scope, Send

import faults_workload as workload
from accounting import Ledger

KILLED = -signal.SIGKILL  # The exit code of a process that a fault has hit.

_LOOK_SECONDS = 0.0005
_WATCH_SECONDS = 0.3  # Then the run looks after its other processes, and tries again.
_REQUEST_SECONDS = 0.005  # About as long as a request takes.
_WARMING_REQUESTS = 2  # A new server's first requests are spent in connecting.


class Traffic(NamedTuple):
    """The requests of the present process. These are in shared memory, and so outlive it."""

    begun: c_longlong
    answered: c_longlong
    is_doomed: c_bool  # Whether it is to die once it has sent its next 200.


class Serve:
    """One server process at a time, always at `url`."""

    def __init__(self, processes: ForkServerContext, ledger_url: str) -> None:
        self._processes = processes
        self._ledger_url = ledger_url
        # A socket that does not listen keeps the port from others while the server is down.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        _host, self._port = self._reservation.getsockname()
        self.url = f"http://127.0.0.1:{self._port}"
        self._traffic = Traffic(
            begun=processes.RawValue(c_longlong, 0),
            answered=processes.RawValue(c_longlong, 0),
            is_doomed=processes.RawValue(c_bool, False),
        )
        self._process = self._start()

    @property
    def has_failed(self) -> bool:
        """Whether the server has ended without being killed."""
        return self._process.exitcode not in (None, KILLED)

    def kill_in_a_request(self, rng: random.Random) -> bool:
        """Kill the server at a random point of a request, and start another.

        Return whether that worked. It may have had no request, or have answered it first.
        """
        traffic = self._traffic
        begun = max(traffic.begun.value, _WARMING_REQUESTS)
        if not _comes_true(lambda: traffic.begun.value > begun):
            return False
        time.sleep(rng.uniform(0, _REQUEST_SECONDS))
        if not self._has_open_request():
            return False
        self._kill()
        has_hit = self._has_open_request()
        self._process = self._start()
        return has_hit

    def kill_behind_an_answer(self) -> bool:
        """Kill the server as its next 200 leaves, and start another. Return whether it sent one.

        That is when a server that answered before its commit would lose events. No other process
        could aim so exactly, so it sends itself the signal.
        """
        self._traffic.is_doomed.value = True
        if not _comes_true(lambda: self._process.exitcode == KILLED):
            return False
        self._process.close()
        self._process = self._start()
        return True

    def close(self) -> None:
        self._kill()
        self._reservation.close()

    def _has_open_request(self) -> bool:
        return self._traffic.begun.value > self._traffic.answered.value

    def _start(self) -> BaseProcess:
        self._traffic.is_doomed.value = False
        self._traffic.begun.value = self._traffic.answered.value = 0
        arguments = (self._ledger_url, self._port, self._traffic)
        process = self._processes.Process(target=_serve, args=arguments)
        process.start()
        return process

    def _kill(self) -> None:
        self._process.kill()
        self._process.join()
        self._process.close()


def _comes_true(condition: Callable[[], bool]) -> bool:
    until = time.monotonic() + _WATCH_SECONDS
    while time.monotonic() < until:
        if condition():
            return True
        time.sleep(_LOOK_SECONDS)
    return False


def _serve(ledger_url: str, port: int, traffic: Traffic) -> None:
    """Run the real command, and count its requests on their way in and out."""
    new_app = Ledger.asgi_app

    def new_counted_app(ledger: Ledger, **options: Any) -> ASGIApp:
        return _counted(new_app(ledger, **options), traffic)

    with patch.object(Ledger, "asgi_app", new_counted_app):
        workload.command("--db", ledger_url, "serve", "--port", str(port), "--no-link")


def _counted(app: ASGIApp, traffic: Traffic) -> ASGIApp:
    async def counted_app(scope: Scope, receive: Receive, send: Send) -> None:
        status = None

        async def counted_send(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            is_last = message["type"] == "http.response.body" and not message.get("more_body")
            if is_last:
                traffic.answered.value += 1
            await send(message)
            if is_last and status == HTTPStatus.OK and traffic.is_doomed.value:
                os.kill(os.getpid(), signal.SIGKILL)

        traffic.begun.value += 1
        await app(scope, receive, counted_send)

    return counted_app
