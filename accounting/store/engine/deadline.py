"""Time limits that hold even when the server, or the network to it, has stopped answering."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from accounting.errors import LedgerError
from accounting.forking import ForkAware

_TICK = 0.05
_IDLE_TICKS = 100


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.renew()

    def renew(self) -> None:
        self._at = time.monotonic() + self.seconds

    def expire(self) -> None:
        self.seconds = self._at = 0.0

    def left(self) -> float:
        return max(self._at - time.monotonic(), 0.0)


current: ContextVar[Deadline | None] = ContextVar("deadline", default=None)


def made_progress() -> None:
    """Start the time limit afresh. Work that grows with the ledger calls this after each part."""
    if deadline := current.get():
        deadline.renew()


class _Watchdog(ForkAware):
    """Shuts down the socket of a call that is overdue, which makes its driver raise an error."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # A signal handler may record while its thread holds it.
        self._sockets: dict[int, Deadline] = {}
        self._running = False
        self.watch_forks()

    @contextmanager
    def watching(self, descriptor: int, deadline: Deadline) -> Iterator[None]:
        with self._lock:
            # The driver may close its descriptor, and the host then reuse the number.
            try:
                own = socket.dup(descriptor)
            except OSError as error:
                raise LedgerError(f"cannot use the database: {error.strerror}.") from None
            self._sockets[own] = deadline
            if not self._running:
                with suppress(RuntimeError):  # No thread starts while the interpreter exits.
                    name = "accounting-watchdog"
                    threading.Thread(target=self._run, name=name, daemon=True).start()
                    self._running = True
        try:
            yield
        finally:
            with self._lock:
                del self._sockets[own]
                socket.close(own)

    def in_child(self) -> None:
        for descriptor in self._sockets:
            socket.close(descriptor)
        self._lock, self._sockets, self._running = threading.RLock(), {}, False

    def _run(self) -> None:
        idle = 0
        while True:
            time.sleep(_TICK)
            with self._lock:
                idle = 0 if self._sockets else idle + 1
                if idle == _IDLE_TICKS:
                    self._running = False
                    return
                for descriptor, deadline in self._sockets.items():
                    if not deadline.left():
                        with suppress(OSError), socket.socket(fileno=socket.dup(descriptor)) as it:
                            it.shutdown(socket.SHUT_RDWR)


watching = _Watchdog().watching
