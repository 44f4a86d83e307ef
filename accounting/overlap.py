"""Doing one batch's database work while Python prepares the next."""

import threading
from collections.abc import Callable
from typing import Generic, Self, TypeVar

T = TypeVar("T")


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
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        # After an interrupt, the job's transaction commits whole or dies with the process.
        if not isinstance(error, KeyboardInterrupt) and self._thread is not None:
            self._thread.join()
