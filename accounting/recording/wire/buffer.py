"""Storing a stream's events without a spool: they wait in memory, and a thread commits them.

The thread takes whatever has arrived since its last commit. So a lone event is stored within a
moment, and a large file in batches.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from typing import NamedTuple

from accounting.model.calls import Call
from accounting.model.times import Clock
from accounting.recording.committer import Refused
from accounting.recording.destinations import Committing, Destination, committer
from accounting.recording.wire.lines import Line

MAX_WAITING_BYTES = 16 << 20  # Of lines. Beyond that, reading waits for the database.

_BATCH_BYTES = 1 << 20
_GATHERING_SECONDS = 0.05  # A transaction costs as much as dozens of events, so more may join.
_FIRST_PAUSE_SECONDS = 0.1  # Between attempts. Each failure doubles it.
_MAX_PAUSE_SECONDS = 2.0
_POLL_SECONDS = 0.1

_log = logging.getLogger("accounting")


class Entry(NamedTuple):
    """The calls that one line stands for."""

    line: Line
    calls: list[Call]


class GaveUpError(Exception):
    """A wait for the buffer has ended, because the database kept failing with `error`."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class _Outage(NamedTuple):
    """The latest failure of a run of failed attempts, and when the first of those began."""

    error: Exception
    since: float


class Buffer:
    """Entries that one thread adds and another commits, in order, through any outage.

    An entry leaves only after its commit, or after the database has refused it.
    """

    def __init__(self, destination: Destination, clock: Clock, seconds: float) -> None:
        self._takes_threads = destination.takes_threads
        self._committer: Committing[Entry] = committer(
            destination, clock, seconds, lambda entry: entry.calls
        )
        self._seconds = seconds
        self._changed = threading.Condition()
        self._waiting: deque[Entry] = deque()
        self._waiting_bytes = 0
        self._refusals: deque[Refused[Entry]] = deque()
        self._outage: _Outage | None = None
        self._stopped = threading.Event()
        # The context has the spelling of messages.
        self._writer = threading.Thread(
            target=copy_context().run, args=[self._run], name="accounting-writer", daemon=True
        )
        if self._takes_threads:
            self._writer.start()

    # For the thread that reads

    def add(self, entry: Entry) -> None:
        """Take an entry, without waiting for the database unless that allows no second thread."""
        with self._changed:
            if not self._waiting:  # Or else the thread is at work already.
                self._changed.notify_all()
            self._waiting.append(entry)
            self._waiting_bytes += len(entry.line.content)
        if not self._takes_threads:
            self._store_batch()

    def wait_for_room(self, *, through_outages: bool) -> None:
        """Wait while the buffer is full. It may raise as `wait_until_empty` does."""
        if self._waiting_bytes > MAX_WAITING_BYTES:
            self._wait(lambda: self._waiting_bytes <= MAX_WAITING_BYTES, through_outages)

    def wait_until_empty(self) -> None:
        """Wait for all entries. Raise `GaveUpError` once the database has failed for `seconds`."""
        self._wait(lambda: not self._waiting, through_outages=False)

    def wait_briefly(self, seconds: float) -> None:
        """Wait for all entries, but no longer than this."""
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting, seconds)

    def first_waiting(self) -> Line | None:
        """The first line that may not be stored. All before it are, unless they were refused."""
        with self._changed:
            if self._waiting:
                return self._waiting[0].line
            return None

    def take_refusals(self) -> list[Refused[Entry]]:
        """The refusals since this was last called."""
        return [self._refusals.popleft() for _ in range(len(self._refusals))]

    def stop(self) -> None:
        """End the thread, and leave what is waiting unstored."""
        with self._changed:
            self._stopped.set()
            self._committer.stop()
            self._changed.notify_all()

    def _wait(self, is_done: Callable[[], bool], through_outages: bool) -> None:
        began = time.monotonic()
        with self._changed:
            while not self._changed.wait_for(is_done, _POLL_SECONDS):
                outage = self._outage
                if outage is None or through_outages:
                    continue
                if time.monotonic() - max(began, outage.since) >= self._seconds:
                    raise GaveUpError(outage.error)

    # The thread that writes

    def _run(self) -> None:
        """Commit whatever is waiting, and go on trying through any failure, until stopped."""
        pause = _FIRST_PAUSE_SECONDS
        while self._wait_for_entries():
            if self._waiting_bytes < _BATCH_BYTES:
                self._stopped.wait(_GATHERING_SECONDS)
            began = time.monotonic()
            try:
                self._store_batch()
            except Exception as error:
                self._note_failure(error, began)
                self._stopped.wait(pause)
                pause = min(2 * pause, _MAX_PAUSE_SECONDS)
            else:
                if self._outage is not None:
                    _log.warning("events are being stored again")
                self._outage = None
                pause = _FIRST_PAUSE_SECONDS

    def _wait_for_entries(self) -> bool:
        """Wait until there is work. Return false if the buffer was stopped instead."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._stopped.is_set())
        return not self._stopped.is_set()

    def _note_failure(self, error: Exception, began: float) -> None:
        if self._outage is not None:
            began = self._outage.since
        elif not self._stopped.is_set():
            _log.warning("events are kept in memory until this ends: %s", error)
        self._outage = _Outage(error, since=began)

    def _store_batch(self) -> None:
        """Commit the first entries that are waiting, and only then let go of them."""
        batch = []
        size = 0
        with self._changed:
            for entry in self._waiting:
                batch.append(entry)
                size += len(entry.line.content)
                if size >= _BATCH_BYTES:
                    break
        refused_entries = self._committer.commit(batch)
        with self._changed:
            self._refusals.extend(refused_entries)
            for _ in batch:
                self._waiting.popleft()
            self._waiting_bytes -= size
            self._changed.notify_all()
