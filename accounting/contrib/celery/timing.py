"""Timing a task where it runs, which with the prefork pool is a child of the worker."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple, Self


class Timed(NamedTuple):
    """What Celery's tracer returned for a task, and when it ran, in Unix seconds."""

    result: Any
    start: float
    end: float


class TimedCall:
    """Calls Celery's tracer, and returns a `Timed`, so the times travel with the pool's result.

    They are then exact even if the worker reads the result late, as while its broker is down.
    `on_exception` is for the pools that run tasks in the worker's own process, and report no
    exception of the tracer. It is left out of what is sent to a child.
    """

    def __init__(
        self,
        tracer: Callable[..., Any],
        on_exception: Callable[[BaseException], None] | None = None,
    ) -> None:
        self._tracer = tracer
        self._on_exception = on_exception

    def __call__(self, *arguments: Any, **options: Any) -> Timed:
        start = time.time()
        began = time.monotonic()  # The length stays true if the clock is set meanwhile.
        try:
            result = self._tracer(*arguments, **options)
        except BaseException as error:
            if self._on_exception:
                self._on_exception(error)
            raise
        return Timed(result, start, start + time.monotonic() - began)

    def __reduce__(self) -> tuple[type[Self], tuple[Callable[..., Any]]]:
        return type(self), (self._tracer,)
