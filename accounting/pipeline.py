"""A second thread, so that one batch's database work goes on while Python prepares the next."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from threading import Thread
from typing import Self, TypeVar

T = TypeVar("T")


class Pipeline:
    """Runs one job at a time on another thread, or at once if `threaded` is false.

    Leaving its block waits for the last job, so that none outlives the connections that it uses.

    It uses no `ThreadPoolExecutor`, because Python waits at exit for an executor's threads. After
    Ctrl-C, the program would hang for as long as its batch waited for a lock in the database.
    """

    def __init__(self, *, threaded: bool = True) -> None:
        self._threaded = threaded
        self._thread: Thread | None = None

    def submit(self, job: Callable[[], T]) -> Future[T]:
        """Start a job, once the one before has ended. Its future gives its result or its error."""
        self._wait()
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(job())
            except BaseException as error:
                outcome.set_exception(error)

        if self._threaded:
            name = "accounting-pipeline"
            thread = Thread(target=copy_context().run, args=[run], name=name, daemon=True)
            # No thread can start at the system's limit, or in some Pythons' `atexit` handlers.
            with suppress(RuntimeError):
                thread.start()
                self._thread = thread
                return outcome
        outcome.set_result(job())
        return outcome

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        # Ctrl-C does not wait. The job's transaction commits whole or dies with the process.
        if not isinstance(error, KeyboardInterrupt):
            self._wait()

    def _wait(self) -> None:
        if self._thread is not None:
            self._thread.join()
