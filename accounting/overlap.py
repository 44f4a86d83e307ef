"""Doing one batch's database work while Python prepares the next."""

import gc
import sys
import threading
from collections.abc import Callable
from typing import Generic, Self, TypeVar

T = TypeVar("T")


class _Tuning:
    """Sets the interpreter up for bulk work while any is under way, and then sets it back."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._before = interval, (young, *older) = (
                    sys.getswitchinterval(),
                    gc.get_threshold(),
                )
                # After each wait for the database, a thread waits this long for Python's lock.
                sys.setswitchinterval(min(interval, 0.0002))
                # A batch is many objects with no cycles, which the collector would walk in vain.
                gc.set_threshold(young and max(young, 1_000_000), *older)
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                sys.setswitchinterval(self._before[0])
                gc.set_threshold(*self._before[1])


in_bulk = _Tuning()


class Overlap(Generic[T]):
    """Runs one job at a time on a second thread. Leaving its block waits for the last."""

    def __init__(self, threaded: bool) -> None:
        self._threaded = threaded
        self._thread: threading.Thread | None = None
        self._results: list[T] = []
        self._errors: list[BaseException] = []

    def start(self, job: Callable[[], T]) -> None:
        """The job before must have been waited for."""

        def run() -> None:
            try:
                self._results.append(job())
            except BaseException as error:
                self._errors.append(error)

        if not self._threaded:
            return run()
        self._thread = threading.Thread(target=run, name="accounting-overlap", daemon=True)
        self._thread.start()

    def wait(self) -> T | None:
        """The result of the job under way, if there is one. Its error is raised here."""
        if self._thread is not None:
            self._thread.join()
            self._thread = None
        if self._errors:
            raise self._errors.pop()
        return self._results.pop() if self._results else None

    def __enter__(self) -> Self:
        in_bulk.__enter__()
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        in_bulk.__exit__()
        # After an interrupt, the job's transaction commits whole or dies with the process.
        if kind is not KeyboardInterrupt and self._thread is not None:
            self._thread.join()
