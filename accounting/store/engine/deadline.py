"""Time limits that hold even when the server, or the network to it, has stopped answering."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from accounting.errors import DatabaseUnavailableError
from accounting.forking import ForkAware

_TICK_SECONDS = 0.05  # How often the watchdog looks at the calls in progress.
_IDLE_TICKS = 100  # Its thread ends when it has found none so many times in a row.


class Deadline:
    """A time limit of `seconds`, which starts when it is made."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.renew()

    def renew(self) -> None:
        """Start the limit afresh."""
        self._ends = time.monotonic() + self.seconds

    def expire(self) -> None:
        """End the limit now, and for good: renewing it gives no more time."""
        self.seconds = self._ends = 0.0

    def left(self) -> float:
        """The seconds that remain, or 0."""
        return max(self._ends - time.monotonic(), 0.0)


# The limit of the call that this thread is in, for code that SQLAlchemy calls back.
current: ContextVar[Deadline | None] = ContextVar("deadline", default=None)


def made_progress() -> None:
    """Start the time limit afresh. Work that grows with the ledger calls this after each part."""
    if deadline := current.get():
        deadline.renew()


class _Watchdog(ForkAware):
    """Shuts down the socket of a call that is overdue, which makes its driver raise an error.

    The drivers have no time limit of their own for a query, and the server's cannot help when the
    server is what has stopped.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()  # A signal handler may record while its thread holds it.
        self._deadlines: dict[int, Deadline] = {}  # By our own descriptor of each call's socket.
        self._running = False
        self.watch_forks()

    @contextmanager
    def watching(self, descriptor: int, deadline: Deadline) -> Iterator[None]:
        """Shut this socket down if the block is still running when the deadline is up."""
        with self._lock:
            # A copy, since the driver may close its descriptor, and the host then reuse the number.
            try:
                copy = socket.dup(descriptor)
            except OSError as error:
                message = f"cannot use the database: {error.strerror}."
                raise DatabaseUnavailableError(message) from None
            self._deadlines[copy] = deadline
            if not self._running:
                self._start()
        try:
            yield
        finally:
            with self._lock:
                del self._deadlines[copy]
                socket.close(copy)

    def in_child(self) -> None:
        for descriptor in self._deadlines:
            socket.close(descriptor)
        self._lock = threading.RLock()
        self._deadlines = {}
        self._running = False

    def _start(self) -> None:
        with suppress(RuntimeError):  # No thread starts while the interpreter exits.
            threading.Thread(target=self._run, name="accounting-watchdog", daemon=True).start()
            self._running = True

    def _run(self) -> None:
        idle_ticks = 0
        while True:
            time.sleep(_TICK_SECONDS)
            with self._lock:
                idle_ticks = 0 if self._deadlines else idle_ticks + 1
                if idle_ticks == _IDLE_TICKS:
                    self._running = False
                    return
                for descriptor, deadline in self._deadlines.items():
                    if not deadline.left():
                        _shut_down(descriptor)


def _shut_down(descriptor: int) -> None:
    """End the traffic on a socket, and leave its descriptor open."""
    with suppress(OSError), socket.socket(fileno=socket.dup(descriptor)) as overdue:
        overdue.shutdown(socket.SHUT_RDWR)


watching = _Watchdog().watching
