"""One process's spool, and the thread that takes its lines to the database."""

import logging
import random
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

from accounting.errors import LedgerError
from accounting.model.calls import Call
from accounting.model.times import Clock, to_datetime
from accounting.recording.bounded import wait_at_most
from accounting.recording.destinations import Committing, Destination, committer
from accounting.recording.routes import Route
from accounting.recording.spool.file import Spool
from accounting.recording.spool.folder import SpoolFolder
from accounting.recording.ticker import Ticker
from accounting.results import Backlog
from accounting.store import codec
from accounting.store.engine.deadline import Deadline

SYNC_SECONDS = 0.5  # How often the file is synced to disk.
# How often the lines are delivered. A transaction costs as much CPU as a hundred events do, and an
# allocation whose events share one is written only once. Each failure doubles the pause.
_DELIVERY_SECONDS = 2.0
_MAX_PAUSE_SECONDS = 10.0
_SEARCH_SECONDS = 5.0  # How often the folder is searched for spools that were left behind.
_MAX_ADOPTED = 16  # So many of those are open at a time.

_log = logging.getLogger("accounting")
_jitter = random.SystemRandom()  # The host may have seeded the module's own generator.


class _Undeliverable(NamedTuple):
    """A line that can never be delivered."""

    line: bytes
    reason: str


class Sender(Route):
    """Appends each call to a spool, and delivers that on a thread of its own.

    It also adopts the spools that other processes have left behind in `folder`, and removes each
    once it is delivered. A line leaves a spool only after its commit, so a crash may deliver it
    twice, and never loses it.
    """

    def __init__(
        self,
        destination: Destination,
        clock: Clock,
        seconds: float,
        folder: SpoolFolder,
        spool: Spool,
    ) -> None:
        self._committer: Committing[Call] = committer(
            destination, clock, seconds, lambda call: [call]
        )
        self._folder = folder
        self._spool = spool
        self._others_may_adopt_it = spool.path.parent == folder.path
        self._adopted: list[Spool] = []
        self._next_search = 0.0  # By the monotonic clock.
        self._wake_thread = threading.Event()
        # The thread holds this while it uses a file, and notifies it after each batch or failure.
        self._progress = threading.Condition()
        self._stopped = False
        self._error: str | None = None  # Why delivery is failing, while it is.
        self._failures = 0
        self._rejected = 0
        self._syncer = Ticker("sync", SYNC_SECONDS, self._sync)
        self._thread = threading.Thread(target=self._run, name="accounting-sender", daemon=True)
        self._thread.start()

    # For the recorder's threads

    def send(self, call: Call) -> None:
        try:
            self._spool.append(codec.encode_spool_line(call))
        except OSError as error:
            raise self._unwritable(error, "The event was not recorded.") from None

    def flush(self, seconds: float) -> bool:
        return self._wait_for_delivery(seconds, until_a_failure=False)

    def backlog(self) -> Backlog:
        spools = [*self._adopted, self._spool]
        oldest = min(filter(None, map(_time_of_first_waiting, spools)), default=None)
        return Backlog(
            events=sum(spool.backlog for spool in spools),
            oldest=None if oldest is None else to_datetime(oldest),
            rejected=self._rejected,
            error=self._error,
        )

    def close(self, seconds: float) -> None:
        """Deliver for up to `seconds`, then stop the threads and close the files.

        Where another process can deliver the rest, it does not wait out a failure of the database.
        """
        try:
            all_delivered = self._wait_for_delivery(seconds, self._others_may_adopt_it)
        finally:
            self._stop()
        if all_delivered:
            self._thread.join(seconds)
        elif left := self._spool.backlog:
            path = self._spool.path
            _log.warning("%s: closed with %d events left for the next start", path, left)

    def flush_before_exit(self, seconds: float) -> None:
        """Deliver what `close` would, for a process that is about to end without closing."""
        if not self._stopped:
            with suppress(LedgerError):  # The lines stay in the spool, as after a crash.
                self._wait_for_delivery(seconds, until_a_failure=True)

    def abandon(self) -> None:
        """Let go of the files in a forked child, whose copies would keep them locked."""
        for spool in (*self._adopted, self._spool):
            spool.abandon()

    def _wait_for_delivery(self, seconds: float, until_a_failure: bool) -> bool:
        """Wait for the lines so far, and for the spools left behind. Return whether they went."""
        goal = self._spool.appended
        within = Deadline(seconds)

        def is_delivered() -> bool:
            return self._spool.delivered >= goal and not self._adopted

        with self._progress:
            earlier_failures = self._failures
            self._adopt()
        self._wake_thread.set()
        self._sync()

        def has_given_up() -> bool:
            return until_a_failure and self._failures > earlier_failures

        with self._progress:
            self._progress.wait_for(lambda: is_delivered() or has_given_up(), within.left())
            return is_delivered()

    def _stop(self) -> None:
        self._syncer.stop()
        with self._progress:
            # Once this is set the thread leaves the files alone, even if it is stuck in a call.
            self._stopped = True
            self._committer.stop()
            for adopted in self._adopted:
                adopted.close()
            self._adopted = []
            self._shrink(eagerly=True)
            close = partial(self._spool.close, remove_if_empty=self._others_may_adopt_it)
            if self._spool.is_held_up():
                wait_at_most(0, close)  # It closes once the interrupted call is done.
            else:
                close()
        self._wake_thread.set()

    # The thread

    def _run(self) -> None:
        """Deliver whatever is waiting, and go on trying through any failure, until stopped."""
        longest_pause = _DELIVERY_SECONDS
        while not self._stopped:
            try:
                self._deliver_all()
                pause = longest_pause = _DELIVERY_SECONDS
            except Exception as error:
                self._note_failure(error)
                pause = _jitter.uniform(longest_pause / 2, longest_pause)
                longest_pause = min(2 * longest_pause, _MAX_PAUSE_SECONDS)
            self._wake_thread.wait(pause)
            self._wake_thread.clear()

    def _deliver_all(self) -> None:
        """Deliver a batch of each spool in turn, until what was waiting is gone."""
        if time.monotonic() >= self._next_search:
            with self._progress:
                self._adopt()
        more_is_waiting = True
        while more_is_waiting and not self._stopped:
            for adopted in self._adopted:  # Their events are the older ones.
                self._deliver_batch(adopted)
            more_is_waiting = self._deliver_batch(self._spool) or bool(self._adopted)

    def _deliver_batch(self, spool: Spool) -> bool:
        """Deliver the first lines that are waiting. Return whether more were waiting with them."""
        with self._progress:
            if self._stopped:
                return False
            goal = spool.appended
            lines = spool.waiting()
        rejected = self._deliver_lines(lines)
        with self._progress:
            if self._stopped:
                return False
            self._finish_batch(spool, lines, rejected)
            self._progress.notify_all()
        return bool(lines) and spool.delivered < goal

    def _deliver_lines(self, lines: list[bytes]) -> list[_Undeliverable]:
        """Commit the calls in these lines, and return those that can never be delivered."""
        calls, rejected = [], []
        for line in lines:
            if call := codec.decode_spool_line(line):
                calls.append(call)
            elif not line.isspace():
                rejected.append(_Undeliverable(line, "it is damaged"))
        for refused in self._committer.commit(calls):
            rejected.append(_Undeliverable(codec.encode_spool_line(refused.item), refused.reason))
        return rejected

    def _finish_batch(
        self, spool: Spool, lines: list[bytes], rejected: list[_Undeliverable]
    ) -> None:
        """Set the rejected lines aside, and only then mark all of the lines as done with."""
        for reject in rejected:
            spool.set_aside(reject.line)
            self._rejected += 1
            _log.error("an event was moved to %s: %s", spool.rejects, reject.reason)
        if lines:
            spool.acknowledge(lines)
        if self._error is not None:
            self._error = None
            _log.info("%s: delivering again", self._spool.path)
        if spool is self._spool:
            self._shrink()
        elif not (lines and spool.backlog):
            self._let_go_of(spool)

    def _note_failure(self, error: Exception) -> None:
        if not self._stopped and self._error is None:
            _log.warning("%s: events are kept until this ends: %s", self._spool.path, error)
        with self._progress:
            self._error = str(error)
            self._failures += 1
            self._progress.notify_all()

    # The files' upkeep. `_adopted` is replaced and never changed, so any thread may read it.

    def _adopt(self) -> None:
        """Open the spools that have been left behind, as far as there is room for them."""
        if self._stopped:
            return
        self._next_search = time.monotonic() + _SEARCH_SECONDS
        try:
            for spool in islice(self._left_with_lines(), _MAX_ADOPTED - len(self._adopted)):
                self._adopted = [*self._adopted, spool]
        except OSError as error:
            _log.debug("%s cannot be searched now: %s", self._folder.path, error.strerror)

    def _left_with_lines(self) -> Iterator[Spool]:
        """The spools left behind that have lines to deliver. The others are removed."""
        for spool in self._folder.left_behind():
            if spool.backlog:
                yield spool
            else:
                spool.close(remove_if_empty=True)

    def _let_go_of(self, delivered: Spool) -> None:
        """Remove an adopted spool. After the last one, look for any that found no room."""
        delivered.close(remove_if_empty=True)
        self._adopted = [spool for spool in self._adopted if spool is not delivered]
        if not self._adopted:
            self._adopt()

    def _shrink(self, *, eagerly: bool = False) -> None:
        try:
            self._spool.shrink(eagerly=eagerly)
        except OSError as error:
            _log.debug("%s cannot be made smaller now: %s", self._spool.path, error.strerror)

    def _sync(self) -> None:
        try:
            self._spool.sync()
        except OSError as error:
            raise self._unwritable(error, "Its events may not survive a power cut.") from None

    def _unwritable(self, error: OSError, effect: str) -> LedgerError:
        return LedgerError(f"cannot write the spool {self._spool.path}: {error.strerror}. {effect}")


def _time_of_first_waiting(spool: Spool) -> int | None:
    """When the first call that is waiting in a spool was made, if there is one."""
    try:
        lines = spool.peek()
    except OSError:  # It is closed.
        return None
    for line in lines:
        if call := codec.decode_spool_line(line):
            return call.made
    return None
