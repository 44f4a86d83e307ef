"""The part of the plugin that runs in each worker, and tells the scheduler what ran there.

This module is sent to the workers by value, so they need not have `accounting` installed. It must
therefore import nothing from that package.
"""

import inspect
import sys
import threading
from dataclasses import dataclass
from time import time
from typing import Any, TypedDict

import cloudpickle  # type: ignore[import-untyped]
import msgpack  # type: ignore[import-untyped]
from dask.typing import Key
from distributed import Worker, WorkerPlugin
from distributed.worker_state_machine import TaskState
from tornado.ioloop import PeriodicCallback

ANNOTATIONS = ("username", "user", "project", "labels")  # Those that describe an allocation.

# The states that Dask moves a task to when its function has ended, and the outcome of each.
_OUTCOMES = {"memory": "completed", "error": "failed", "rescheduled": "rescheduled"}
_OFFSET_NOISE = 0.25  # Seconds. A smaller change in the estimate of a clock's error is ignored.


class Report(TypedDict):
    """A worker's message about one run of a task. Times are Unix seconds, by the scheduler's clock.

    It carries the task's description, since the scheduler forgets a cancelled task that still runs.
    """

    worker: str  # Its address.
    key: Key
    start: float
    end: float | None  # `None` while it runs.
    outcome: str | None
    annotations: dict[str, Any]
    resources: dict[str, float]


@dataclass(slots=True)
class _Run:
    """A task whose function is running."""

    task: TaskState
    began: float  # When it was given a thread, by the worker's clock.
    earlier_timings: int  # How many of the task's `startstops` are from before this run.
    is_reported: bool = False

    @property
    def start(self) -> float:
        """When its function was called, after its inputs had been read from disk."""
        return max(self.began, self.task.start_time or 0)


class Reporter(WorkerPlugin):
    """Reports the end of each run at once, and the starts of those that go on at an interval.

    So a short task costs one message, which travels with Dask's own about the result.
    """

    def __init__(self, topic: str, interval: float) -> None:
        self._topic = topic
        self._interval = interval

    def pickled(self) -> bytes:
        """This plugin with its code, in the form in which the scheduler hands it to workers."""
        module = sys.modules[__name__]
        cloudpickle.register_pickle_by_value(module)
        try:
            return bytes(cloudpickle.dumps(self))
        finally:
            cloudpickle.unregister_pickle_by_value(module)

    def setup(self, worker: Worker) -> None:
        self._worker = worker
        self._offset = 0.0
        self._runs: dict[Key, _Run] = {}
        for task in worker.state.all_running_tasks:
            start = time()
            if task.key in worker.active_keys and task.start_time is not None:
                start = task.start_time
            self._begin(task, start)
        self._timer = PeriodicCallback(self._report_new_runs, self._interval * 1000)
        self._timer.start()
        self._report_new_runs()
        # To pickle a traceback, Dask looks up its module within the task's measured time. The first
        # look-up indexes all modules, which would bill a worker's first failure 0.1 s too much.
        threading.Thread(
            target=inspect.getmodule, args=[Worker.__init__.__code__], daemon=True
        ).start()

    def teardown(self, worker: Worker) -> None:
        """Give a last sign of life for whatever the closing worker cuts short."""
        self._timer.stop()
        for run in self._runs.values():
            self._report(run)

    def transition(self, key: Key, start: str, finish: str, **kwargs: Any) -> None:
        run = self._runs.get(key)
        if run is None:
            if finish == "executing":
                self._begin(self._worker.state.tasks[key], time())
        elif finish in _OUTCOMES:
            del self._runs[key]
            self._report_end(run, "cancelled" if start == "cancelled" else _OUTCOMES[finish])
        elif finish == "released":
            # It is cancelled, but Dask cannot stop a function. The scheduler must hear that it has
            # started, before it concludes that the wait was abandoned.
            self._report(run)

    def _begin(self, task: TaskState, at: float) -> None:
        self._runs[task.key] = _Run(task, at, earlier_timings=len(task.startstops))

    def _report_new_runs(self) -> None:
        for run in self._runs.values():
            if not run.is_reported:
                self._report(run)

    def _report_end(self, run: _Run, outcome: str) -> None:
        """Report the length that Dask measured in the task's thread. `Reschedule` leaves none."""
        end = time()
        for timing in run.task.startstops[run.earlier_timings :]:
            if timing["action"] == "compute":
                end = run.start + timing["stop"] - timing["start"]
        self._report(run, end, outcome)

    def _clock_offset(self) -> float:
        """How far the scheduler's clock is ahead of this one.

        Dask's estimate wavers with each heartbeat, which would make a thread's runs overlap.
        """
        if abs(self._worker.scheduler_delay - self._offset) > _OFFSET_NOISE:
            self._offset = self._worker.scheduler_delay
        return self._offset

    def _report(self, run: _Run, end: float | None = None, outcome: str | None = None) -> None:
        run.is_reported = True
        offset = self._clock_offset()
        annotations = run.task.annotations or {}
        report: Report = {
            "worker": self._worker.address,
            "key": run.task.key,
            "start": run.start + offset,
            "end": None if end is None else end + offset,
            "outcome": outcome,
            "annotations": {name: annotations[name] for name in ANNOTATIONS if name in annotations},
            "resources": run.task.resource_restrictions,
        }
        try:
            message = msgpack.packb(report)
        except TypeError:  # An annotation cannot be sent, such as a set. The run still counts.
            message = msgpack.packb({**report, "annotations": {}})
        self._worker.log_event(self._topic, message)  # Dask would inspect each part of a dict.


def read_report(message: bytes) -> Report:
    """The report in a reporter's message. A key that was a tuple is one again."""
    report: Report = msgpack.unpackb(message, use_list=False, strict_map_key=False)
    return report
