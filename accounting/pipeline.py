"""A second thread, so that one batch's database work goes on while Python prepares the next."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import Self, TypeVar

T = TypeVar("T")


class Pipeline:
    """Runs jobs in order on one other thread, or at once if `threaded` is false.

    Leaving its block waits for the jobs, so that none outlives the connections that it uses.
    """

    def __init__(self, *, threaded: bool = True) -> None:
        self._executor = ThreadPoolExecutor(1, "accounting-pipeline") if threaded else None

    def submit(self, job: Callable[[], T]) -> Future[T]:
        """Start a job. Its future gives the result, or raises the job's error."""
        if self._executor is not None:
            # An executor takes no work once Python is exiting, as in a host's `atexit` handler.
            with suppress(RuntimeError):
                return self._executor.submit(copy_context().run, job)
        done: Future[T] = Future()
        done.set_result(job())
        return done

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._executor is not None:
            # Ctrl-C does not wait. The job's transaction commits whole or dies with the process.
            self._executor.shutdown(wait=not isinstance(error, KeyboardInterrupt))
