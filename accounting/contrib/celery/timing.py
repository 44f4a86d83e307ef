"""Timing a task where it runs, which with the prefork pool is a child of the worker."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from typing import Any, NamedTuple, Self

from celery import Celery


class Timed(NamedTuple):
    """What Celery's tracer returned for a task, and when it ran, in Unix seconds."""

    result: Any
    start: float
    end: float


@dataclass
class _Stopwatch:
    """When a task's function began and ended, by the monotonic clock, once it has."""

    began: float | None = None
    ended: float | None = None


_stopwatch: ContextVar[_Stopwatch | None] = ContextVar("stopwatch", default=None)


def time_functions(app: Celery) -> None:
    """Have each task's function note when it runs. Call it before the pool builds its tracers.

    No signal comes between a function's end and the storing of its result, so `run` is wrapped, as
    Celery's own `autoretry_for` does.
    """
    for task in app.tasks.values():
        if not hasattr(task.run, "is_timed_for_accounting"):
            task.run = _noting_its_times(task.run)


def _noting_its_times(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a task's function. If it calls another's directly, the outer times stand."""

    @wraps(function)
    def run(*arguments: Any, **keywords: Any) -> Any:
        stopwatch = _stopwatch.get()
        if stopwatch is None:
            return function(*arguments, **keywords)
        stopwatch.began = stopwatch.began or time.monotonic()
        try:
            return function(*arguments, **keywords)
        finally:
            stopwatch.ended = time.monotonic()

    run.is_timed_for_accounting = True  # type: ignore[attr-defined]
    return run


class TimedCall:
    """Calls Celery's tracer, and returns a `Timed`, so the times travel with the pool's result.

    They are those of the task's function, or else of the whole tracer if `time_functions` has not
    reached the task. They are exact even if the worker reads the result late, as while its broker
    is down.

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
        called = time.monotonic()  # The length stays true if the clock is set meanwhile.
        to_unix = time.time() - called
        stopwatch = _Stopwatch()
        token = _stopwatch.set(stopwatch)
        try:
            result = self._tracer(*arguments, **options)
        except BaseException as error:
            if self._on_exception:
                self._on_exception(error)
            raise
        finally:
            _stopwatch.reset(token)
        began = stopwatch.began or called
        ended = stopwatch.ended or time.monotonic()
        return Timed(result, start=began + to_unix, end=ended + to_unix)

    def __reduce__(self) -> tuple[type[Self], tuple[Callable[..., Any]]]:
        return type(self), (self._tracer,)
