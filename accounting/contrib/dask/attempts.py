"""The open attempts of a cluster: the scheduler's waits, matched with the runs that workers report.

A hold follows from its worker's reports alone. So whatever Dask does with a task meanwhile, such as
moving, cancelling or forgetting it, what ran is billed once.
"""

from collections import OrderedDict, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from dask.typing import Key
from distributed.scheduler import TaskState, WorkerState

from accounting.contrib.dask.description import node_name
from accounting.contrib.dask.reporter import Report
from accounting.contrib.dask.writer import Attempt, Writer

# A worker's idea of the scheduler's time is taken to be right within this many seconds.
_CLOCK_ERROR = 1.0


class _Withdrawal(NamedTuple):
    """A wait that the scheduler has given up. A worker may yet report that the task had started."""

    attempt: Attempt
    at: float
    outcome: str
    stimulus_id: str | None  # Dask's name for the cause.


@dataclass(slots=True)
class _Hold:
    """An attempt that is running."""

    attempt: Attempt
    worker: WorkerState
    start: float
    reported: float  # When its worker last said so.


class Attempts:
    """Every attempt that has not been written as ended.

    An end is written at once, so that a crash of the scheduler loses none. A wait is written only
    when it has lasted a while, which saves short tasks a write. Nothing before `billed_until` is
    billed, as an earlier plugin on this scheduler has done that.
    """

    def __init__(self, writer: Writer, billed_until: float) -> None:
        self._writer = writer
        self._billed_until = billed_until
        self._waits: dict[Key, Attempt] = {}
        self._unwritten: OrderedDict[Key, Attempt] = OrderedDict()  # Of the waits, oldest first.
        self._withdrawals: OrderedDict[Key, _Withdrawal] = OrderedDict()  # Oldest first.
        self._holds: defaultdict[str, dict[Key, _Hold]] = defaultdict(dict)  # By worker's address.

    # What the scheduler does

    def ready(self, task: TaskState, at: float | None, stimulus_id: str | None = None) -> None:
        """A task has all of its inputs since `at`, and lacks only a thread."""
        key = task.key
        if key in self._waits:
            return
        if task.processing_on and key in self._holds[task.processing_on.address]:
            return  # It was cancelled and is wanted again, and the worker carries on with it.
        withdrawal = self._withdrawals.get(key)
        if withdrawal is not None and withdrawal.stimulus_id == stimulus_id:
            # It is only being placed anew, as when its worker has died, so the same wait goes on.
            attempt = self._withdrawals.pop(key).attempt
        else:
            attempt = Attempt(key, task.annotations or {}, task.resource_restrictions or {}, at)
        self._waits[key] = attempt
        if attempt.id is None:
            self._unwritten[key] = attempt

    def withdraw(self, key: Key, at: float, outcome: str, stimulus_id: str | None = None) -> None:
        """A task no longer waits for a thread. One that is running is not affected."""
        attempt = self._take_wait(key)
        if attempt is not None:
            if key in self._withdrawals:
                self._abandon(self._withdrawals.pop(key))
            self._withdrawals[key] = _Withdrawal(attempt, at, outcome, stimulus_id)

    def withdraw_all(self, at: float, outcome: str) -> None:
        """The scheduler has dropped all of its tasks."""
        for key in list(self._waits):
            self.withdraw(key, at, outcome)

    def computed(self, key: Key, at: float) -> None:
        """A task has its result. If it still waits, an earlier attempt gave that result."""
        if key in self._unwritten:
            self._take_wait(key)
        else:
            self.withdraw(key, at, "cancelled")

    # What the workers do

    def reported(self, report: Report, worker: WorkerState, now: float) -> None:
        """A worker says that a task is running, or has run."""
        key, end = report["key"], report["end"]
        start = max(report["start"], self._billed_until)
        holds = self._holds[worker.address]
        hold = holds.get(key)
        if end is not None:
            attempt = self._take_attempt(report) if hold is None else holds.pop(key).attempt
            self._writer.ended(attempt, start, end, report["outcome"] or "")
        elif hold is None:
            attempt = self._take_attempt(report)
            holds[key] = _Hold(attempt, worker, start, reported=now)
            self._writer.started(attempt, start, node_name(worker))
        else:
            hold.reported = now

    def worker_left(self, address: str) -> None:
        """End what ran on a worker at its last sign of life. A frozen one is removed much later."""
        for hold in self._holds.pop(address, {}).values():
            last_sign = max(hold.reported, hold.worker.last_seen)
            self._writer.ended(hold.attempt, hold.start, last_sign, "killed")

    # Writing what is due

    def write_one_due(self, before: float) -> bool:
        """Write one wait or withdrawal from before this time. Return whether there was one."""
        withdrawal = next(iter(self._withdrawals.values()), None)
        if withdrawal is not None and withdrawal.at <= before:
            self._abandon(self._withdrawals.pop(withdrawal.attempt.key))
            return True
        attempt = next(iter(self._unwritten.values()), None)
        if attempt is not None and (attempt.request or 0) <= before:
            self._writer.waiting(self._unwritten.pop(attempt.key), before)
            return True
        return False

    def end_all(self, at: float, outcome: str) -> None:
        """End every hold, and withdraw every wait. Those are then due to be written."""
        while self._holds:
            _address, holds = self._holds.popitem()
            for hold in holds.values():
                self._writer.ended(hold.attempt, hold.start, at, outcome)
        self.withdraw_all(at, outcome)

    def _take_attempt(self, report: Report) -> Attempt:
        """The attempt that a run belongs to, which then waits no longer.

        A task that was cancelled and submitted again has two, and the time of the start decides.
        """
        key, start = report["key"], report["start"]
        waiting = self._waits.get(key)
        request = None if waiting is None else waiting.request or 0
        if key in self._withdrawals and (request is None or start < request):
            return self._withdrawals.pop(key).attempt
        if waiting is not None and start >= (request or 0) - _CLOCK_ERROR:
            self._take_wait(key)
            return waiting
        return Attempt(key, report["annotations"], report["resources"], request=None)

    def _take_wait(self, key: Key) -> Attempt | None:
        self._unwritten.pop(key, None)
        return self._waits.pop(key, None)

    def _abandon(self, withdrawal: _Withdrawal) -> None:
        self._writer.abandoned(withdrawal.attempt, withdrawal.at, withdrawal.outcome)
