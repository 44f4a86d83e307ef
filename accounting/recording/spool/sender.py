"""Recording through a spool: calls return at once, and a thread takes them to the database."""

import logging
import os
import random
import threading
from functools import partial
from typing import NamedTuple

from accounting.errors import LedgerError, RefusedError
from accounting.forking import ForkAware
from accounting.model.calls import Call
from accounting.model.times import Clock, read_clock, to_datetime
from accounting.recording import delivery
from accounting.recording.bounded import wait_at_most
from accounting.recording.routes import DirectRoute, Route
from accounting.recording.spool import grouping
from accounting.recording.spool.file import Spool
from accounting.recording.ticker import Ticker
from accounting.results import Backlog
from accounting.store import codec
from accounting.store.engine.database import Database
from accounting.store.engine.deadline import Deadline

SYNC_SECONDS = 0.5  # How often the file is synced to disk.
_POLL_SECONDS = 0.1  # How often the sender looks for new lines. Each failure doubles the pause.
_MAX_PAUSE_SECONDS = 10.0
# Nobody waits for the sender, so a transaction gets this long even if the recorder's limit is less.
_MIN_TRANSACTION_SECONDS = 10.0

_log = logging.getLogger("accounting")
_jitter = random.SystemRandom()  # The host may have seeded the module's own generator.


class _Undeliverable(NamedTuple):
    """A line that can never be delivered."""

    line: bytes
    reason: str


class SpooledRoute(Route, ForkAware):
    """Appends each call to a spool, from which a thread of its own, the sender, delivers it.

    A line leaves the spool only after its commit, so a crash may deliver it twice, and never loses
    it. In a forked child the spool stays the parent's, and calls go directly to the database.
    """

    def __init__(
        self, database: Database, clock: Clock, path: str | os.PathLike[str], seconds: float
    ) -> None:
        self._database = database
        self._clock = clock
        self._seconds = seconds
        self._spool = Spool(path)
        self._route_in_child: DirectRoute | None = None
        self._wake_sender = threading.Event()
        # The sender holds this while it uses the file, and notifies it after each batch.
        self._progress = threading.Condition()
        self._stopped = False
        self._deadline = Deadline(0)  # Of the sender's latest transaction, so `close` can end it.
        self._error: str | None = None  # Why delivery is failing, while it is.
        self._rejected = 0
        self.watch_forks()
        self._syncer = Ticker("sync", SYNC_SECONDS, self._sync)
        self._sender = threading.Thread(target=self._run, name="accounting-sender", daemon=True)
        self._sender.start()

    # For the recorder's threads

    def send(self, call: Call) -> None:
        if self._route_in_child:
            self._route_in_child.send(call)
            return
        try:
            self._spool.append(codec.encode_spool_line(call))
        except OSError as error:
            raise self._unwritable(error, "The event was not recorded.") from None

    def flush(self, seconds: float) -> bool:
        if self._route_in_child:
            return True
        goal = self._spool.appended
        self._wake_sender.set()
        self._sync()
        with self._progress:
            return self._progress.wait_for(lambda: self._spool.delivered >= goal, seconds)

    def backlog(self) -> Backlog:
        if self._route_in_child:
            return self._route_in_child.backlog()
        waiting = self._spool.appended - self._spool.delivered
        oldest = self._oldest_waiting()
        return Backlog(
            events=waiting,
            oldest=None if oldest is None else to_datetime(oldest.made),
            rejected=self._rejected,
            error=self._error,
        )

    def close(self, seconds: float) -> None:
        """Deliver for up to `seconds`, then stop the threads and close the file."""
        if self._route_in_child:
            return
        try:
            all_delivered = self.flush(seconds)
        finally:
            self._stop()
        if all_delivered:
            self._sender.join(seconds)
        else:
            spool = self._spool
            left = spool.appended - spool.delivered
            _log.warning("%s: closed with %d events left for the next start", spool.path, left)

    def in_child(self) -> None:
        # The spool stays the parent's. A copy of its descriptor would keep it locked.
        self._spool.abandon()
        self._route_in_child = DirectRoute(self._database, self._clock, self._seconds)

    def _oldest_waiting(self) -> Call | None:
        try:
            lines = self._spool.peek()
        except OSError:  # It is closed.
            return None
        for line in lines:
            if call := codec.decode_spool_line(line):
                return call
        return None

    def _stop(self) -> None:
        self._syncer.stop()
        with self._progress:
            # Once this is set the sender leaves the file alone, even if it is stuck in a call.
            self._stopped = True
            self._deadline.expire()
            self._shrink(eagerly=True)
            if self._spool.is_held_up():
                wait_at_most(0, self._spool.close)  # It closes once the interrupted call is done.
            else:
                self._spool.close()
        self._wake_sender.set()

    # The sender

    def _run(self) -> None:
        """Deliver whatever is waiting, and go on trying through any failure, until stopped."""
        pause = _POLL_SECONDS
        while not self._stopped:
            try:
                while self._deliver_batch():
                    pass
                pause = _POLL_SECONDS
            except Exception as error:
                if not self._stopped and self._error is None:
                    _log.warning("%s: events are kept until this ends: %s", self._spool.path, error)
                self._error = str(error)
                pause = min(2 * pause, _MAX_PAUSE_SECONDS)
            self._wake_sender.wait(_jitter.uniform(pause / 2, pause))
            self._wake_sender.clear()

    def _deliver_batch(self) -> bool:
        """Deliver the first lines that are waiting. Return whether more were waiting with them."""
        with self._progress:
            if self._stopped:
                return False
            goal = self._spool.appended
            lines = self._spool.waiting()
        rejected = self._deliver_lines(lines)
        with self._progress:
            if self._stopped:
                return False
            self._finish_batch(lines, rejected)
            self._progress.notify_all()
        return bool(lines) and self._spool.delivered < goal

    def _deliver_lines(self, lines: list[bytes]) -> list[_Undeliverable]:
        """Commit the calls in these lines, and return those that can never be delivered."""
        calls, rejected = [], []
        for line in lines:
            if call := codec.decode_spool_line(line):
                calls.append(call)
            elif not line.isspace():
                rejected.append(_Undeliverable(line, "it is damaged"))
        for group in grouping.transactions(calls):
            rejected += self._commit(group)
        return rejected

    def _commit(self, calls: list[Call]) -> list[_Undeliverable]:
        """Commit calls in one transaction. If it is refused, halve it to find those at fault."""
        self._deadline = Deadline(max(self._seconds, _MIN_TRANSACTION_SECONDS))
        if self._stopped:  # Checked second, or `close` might expire only the previous deadline.
            raise LedgerError("the recorder is closed.")
        now = read_clock(self._clock)
        try:
            self._database.write(partial(delivery.apply, calls, now), self._deadline)
        except (RefusedError, ValueError, TypeError, LookupError) as error:
            if len(calls) == 1:
                return [
                    _Undeliverable(codec.encode_spool_line(calls[0]), str(error) or repr(error))
                ]
            half = len(calls) // 2
            return self._commit(calls[:half]) + self._commit(calls[half:])
        return []

    def _finish_batch(self, lines: list[bytes], rejected: list[_Undeliverable]) -> None:
        """Set the rejected lines aside, and only then mark all of the lines as done with."""
        spool = self._spool
        for reject in rejected:
            spool.set_aside(reject.line)
            self._rejected += 1
            _log.error("an event was moved to %s: %s", spool.rejects, reject.reason)
        if lines:
            spool.acknowledge(lines)
        if self._error is not None:
            self._error = None
            _log.info("%s: delivering again", spool.path)
        self._shrink()

    # The file's upkeep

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
