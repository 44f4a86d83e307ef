"""The turns that one process's threads take at a SQLite file."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import TimeoutError as PoolTimeoutError


class SqliteGate:
    """A queue of writers, and a gate that a fork closes.

    SQLite's own lock is polled, so writers that queue here get their turn sooner. Both locks are
    re-entrant, since a signal handler may call the ledger while its thread is in here.
    """

    def __init__(self) -> None:
        self._writing = threading.RLock()
        self._state = threading.Condition(threading.RLock())
        self._inside: dict[int, float] = {}  # When each thread's outermost turn began.
        self._paused = False

    @property
    def in_use(self) -> bool:
        return bool(self._inside)

    @contextmanager
    def turn(self, *, alone: bool, seconds: float) -> Iterator[None]:
        if alone and not self._writing.acquire(timeout=seconds):
            raise PoolTimeoutError
        thread = threading.get_ident()
        is_outermost = thread not in self._inside
        try:
            if is_outermost:
                with self._state:
                    if self._paused and not self._state.wait_for(self._is_open, seconds):
                        raise PoolTimeoutError
                    self._inside[thread] = time.monotonic()
            yield
        finally:
            if is_outermost:
                with self._state:
                    self._inside.pop(thread, None)
                    self._state.notify_all()
            if alone:
                self._writing.release()

    def pause(self) -> None:
        """Let no turn begin."""
        with self._state:
            self._paused = True

    def drain(self, longest: float) -> None:
        """Wait for the other threads' turns to end, but for none that has lasted `longest` seconds.

        The limit runs from a turn's beginning, so a long one does not hold up fork after fork.
        """
        own = threading.get_ident()
        with self._state:
            while others := [began for thread, began in self._inside.items() if thread != own]:
                left = min(others) + longest - time.monotonic()
                if left <= 0:
                    return
                self._state.wait(left)

    def resume(self) -> None:
        with self._state:
            self._paused = False
            self._state.notify_all()

    def _is_open(self) -> bool:
        return not self._paused
