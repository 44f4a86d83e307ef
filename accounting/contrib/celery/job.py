"""One attempt's way through the worker's pool, as the pool's callbacks tell of it."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from billiard.einfo import ExceptionWithTraceback
from celery import exceptions

from accounting.contrib.celery.alerts import Alerts
from accounting.contrib.celery.attempts import Attempt, Attempts
from accounting.contrib.celery.timing import Timed, TimedCall

# Any other exception is the outcome `failed`.
_OUTCOMES = {
    exceptions.Retry: "retried",
    exceptions.Ignore: "ignored",
    exceptions.Reject: "rejected",
    exceptions.SoftTimeLimitExceeded: "timeout",
    exceptions.TimeLimitExceeded: "timeout",
    exceptions.Terminated: "lost",
    exceptions.WorkerLostError: "lost",
}


class Job:
    """Stands between the pool and a request. Each callback records, and then calls Celery's own.

    `options` are those that Celery gave to the pool's `apply_async`.
    """

    def __init__(
        self, attempt: Attempt, attempts: Attempts, alerts: Alerts, options: Mapping[str, Any]
    ) -> None:
        self._attempt = attempt
        self._attempts = attempts
        self._alerts = alerts
        self._given = options

    def timed(self, tracer: Callable[..., Any]) -> TimedCall:
        """What the pool is to run in place of Celery's tracer."""
        return TimedCall(tracer, on_exception=self._cut_short_by)

    def options(self) -> dict[str, Any]:
        """The options for the pool, with this job's callbacks."""
        return {
            **self._given,
            "accept_callback": self._on_accepted,
            "callback": self._on_result,
            "error_callback": self._on_error,
            "timeout_callback": self._on_timeout,
        }

    def _on_accepted(self, pid: int, monotonic_time: float) -> Any:
        with self._alerts.catching():
            at = time.time() - (time.monotonic() - monotonic_time)
            self._attempts.started(self._attempt, at, pid)
        return self._given["accept_callback"](pid, monotonic_time)

    def _on_result(self, timed: object, **options: Any) -> Any:
        if not isinstance(timed, Timed):  # The tracer raised, which `TimedCall` has reported.
            return self._given["callback"](timed, **options)
        with self._alerts.catching():
            has_failed, value, _seconds = timed.result
            outcome = "completed"
            if has_failed:
                outcome = "revoked" if self._attempt.is_revoked else _outcome_of(value.exception)
            self._attempts.finished(self._attempt, timed.start, timed.end, outcome)
        return self._given["callback"](timed.result, **options)

    def _on_error(self, information: Any, *arguments: Any, **options: Any) -> Any:
        self._cut_short_by(getattr(information, "exception", None))
        return self._given["error_callback"](information, *arguments, **options)

    def _on_timeout(self, soft: bool, timeout: float) -> Any:
        if not soft:
            self._cut_short_by(exceptions.TimeLimitExceeded())
        return self._given["timeout_callback"](soft, timeout)

    def _cut_short_by(self, error: BaseException | None) -> None:
        with self._alerts.catching():
            self._attempts.cut_short(self._attempt, _outcome_of(error))


def _outcome_of(error: BaseException | None) -> str:
    # On its way from a child, an exception may be wrapped together with its traceback.
    if isinstance(error, ExceptionWithTraceback):
        error = error.exc
    for kind, outcome in _OUTCOMES.items():
        if isinstance(error, kind):
            return outcome
    return "failed"
