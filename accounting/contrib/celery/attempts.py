"""The attempts that one worker has open, and the events that it records of them."""

import os
import threading
from dataclasses import dataclass

from accounting import Recorder
from accounting.contrib.celery.description import Description


@dataclass(eq=False)
class Attempt:
    """One delivery of a message to this worker."""

    id: str
    request_time: float
    due_time: float  # Its `eta`, or the end of its countdown. 0 if it has neither.
    description: Description
    pid: int | None = None  # Of the process that runs it, once that is known.
    is_requested: bool = False  # This and the next two say what has been recorded.
    is_granted: bool = False
    is_over: bool = False
    is_revoked: bool = False  # Its process has been told to stop, and may not have yet.


class Attempts:
    """Records what becomes of each attempt. Any thread may report, and in any order."""

    def __init__(self, recorder: Recorder, node: str) -> None:
        self._recorder = recorder
        self._node = node
        self._lock = threading.RLock()  # A cold shutdown reports from a signal handler.
        self._open: set[Attempt] = set()
        self._running: set[Attempt] = set()

    def received(self, attempt: Attempt) -> None:
        """The worker has fetched a message."""
        with self._lock:
            self._open.add(attempt)
            self._request(attempt)

    def started(self, attempt: Attempt, at: float, pid: int) -> None:
        """A process of the pool has taken the task."""
        with self._lock:
            attempt.pid = pid
            if not attempt.is_over:
                self._running.add(attempt)
                self._grant(attempt, at)

    def finished(self, attempt: Attempt, start: float, end: float, outcome: str) -> None:
        """The task has returned or raised. These times beat any that were recorded before."""
        with self._lock:
            self._close(attempt)
            self._grant(attempt, start)
            self._recorder.released(attempt.id, at=end, outcome=outcome, start_time=start)

    def cut_short(self, attempt: Attempt, outcome: str) -> None:
        """The attempt is over now, and no times will come."""
        with self._lock:
            if attempt.is_over:
                return
            self._close(attempt)
            self._request(attempt)
            self._recorder.released(
                attempt.id, outcome="revoked" if attempt.is_revoked else outcome
            )

    def cut_all_short(self) -> None:
        """The worker is ending. What has not started goes back to the broker."""
        with self._lock:
            for attempt in list(self._open):
                self.cut_short(attempt, "lost" if attempt.is_granted else "requeued")

    def end_those_killed(self) -> None:
        """End each hold whose process has died. Celery says so only ten seconds later or more."""
        with self._lock:
            for attempt in list(self._running):
                if attempt.pid not in (None, os.getpid()) and _has_died(attempt.pid):
                    self.cut_short(attempt, "lost")

    def _request(self, attempt: Attempt) -> None:
        """Record the wait. As a restore, this takes it over from the submitter, who may be gone."""
        if not attempt.is_requested:
            attempt.is_requested = True
            attempt.description.record(
                self._recorder.restored, attempt.id, request_time=attempt.request_time
            )
            if attempt.due_time > attempt.request_time:
                self._recorder.blocked(attempt.id, "delay", until=attempt.due_time)

    def _grant(self, attempt: Attempt, at: float) -> None:
        if not attempt.is_granted:
            attempt.is_granted = True
            self._request(attempt)
            attempt.description.record(
                self._recorder.allocated, attempt.id, at=at, nodes=[self._node]
            )

    def _close(self, attempt: Attempt) -> None:
        attempt.is_over = True
        self._open.discard(attempt)
        self._running.discard(attempt)


def _has_died(pid: int) -> bool:
    """Whether a process has ended. A dead child is left for Celery to collect."""
    try:
        if hasattr(os, "waitid"):
            return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:  # It has been collected, or is the child of a fork server.
        pass
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    except PermissionError:  # It has changed its user.
        pass
    return False
