"""The turns that one process's threads take at a SQLite file."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import TimeoutError as PoolTimeoutError


class Turns:
    """SQLite's own lock is polled, so writers that queue here get their turn sooner."""

    def __init__(self) -> None:
        self._writing = threading.RLock()
        self._state = threading.Condition()
        self._inside: Counter[int] = Counter()
        self._paused = False

    @contextmanager
    def turn(self, *, alone: bool, seconds: float) -> Iterator[None]:
        if alone and not self._writing.acquire(timeout=seconds):
            raise PoolTimeoutError
        thread = threading.get_ident()
        try:
            with self._state:
                while self._paused and thread not in self._inside:
                    self._state.wait()
                self._inside[thread] += 1
            try:
                yield
            finally:
                with self._state:
                    self._inside[thread] -= 1
                    if not self._inside[thread]:
                        del self._inside[thread]
                    self._state.notify_all()
        finally:
            if alone:
                self._writing.release()

    def pause(self) -> None:
        """Wait until no other thread is in a transaction, and let none begin."""
        with self._state:
            self._paused = True
            self._state.wait_for(lambda: self._inside.keys() <= {threading.get_ident()})

    def resume(self) -> None:
        with self._state:
            self._paused = False
            self._state.notify_all()
