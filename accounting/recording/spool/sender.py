"""Recording through a spool: calls return at once, and a thread takes them to the database."""

import logging
import os
import random
import threading
from functools import partial

from accounting.errors import LedgerError, RefusedError
from accounting.forking import ForkAware
from accounting.model.calls import Call
from accounting.model.times import Clock, read_clock, to_datetime
from accounting.recording import delivery
from accounting.recording.bounded import wait_at_most
from accounting.recording.routes import Direct, Route
from accounting.recording.spool.file import Spool
from accounting.recording.ticker import Ticker
from accounting.results import Backlog
from accounting.store import codec
from accounting.store.engine.database import Database
from accounting.store.engine.deadline import Deadline

SYNC_SECONDS = 0.5
_POLL_SECONDS = 0.1
_LONGEST_PAUSE = 10.0
_STEP_SECONDS = 10.0  # Nobody waits for a step, so it gets this long even if calls get less.

_log = logging.getLogger("accounting")
_jitter = random.SystemRandom()  # The host may have seeded the module's own generator.


class Spooled(Route, ForkAware):
    def __init__(
        self, database: Database, clock: Clock, path: str | os.PathLike[str], seconds: float
    ) -> None:
        self._database = database
        self._clock = clock
        self._seconds = seconds
        self._spool = Spool(path)
        self._in_child: Direct | None = None
        self._wake = threading.Event()
        self._progress = threading.Condition()
        self._stopped = False
        self._deadline = Deadline(0)
        self._error: str | None = None
        self._rejected = 0
        self.watch_forks()
        self._syncs = Ticker("sync", SYNC_SECONDS, self._sync)
        self._thread = threading.Thread(target=self._run, name="accounting-courier", daemon=True)
        self._thread.start()

    def send(self, call: Call) -> None:
        if self._in_child:
            return self._in_child.send(call)
        try:
            self._spool.append(codec.encode_spool_line(call))
        except OSError as error:
            raise self._unwritable(error, "The event was not recorded.") from None

    def flush(self, seconds: float) -> bool:
        if self._in_child:
            return True
        spool, goal = self._spool, self._spool.appended
        self._wake.set()
        self._sync()
        with self._progress:
            return self._progress.wait_for(lambda: spool.delivered >= goal, seconds)

    def backlog(self) -> Backlog:
        if self._in_child:
            return super().backlog()
        events = self._spool.appended - self._spool.delivered
        try:
            first = next(filter(None, map(codec.decode_spool_line, self._spool.peek())), None)
        except OSError:  # It is closed.
            first = None
        return Backlog(events, first and to_datetime(first.made), self._rejected, self._error)

    def close(self, seconds: float) -> None:
        if self._in_child:
            return
        spool = self._spool
        try:
            delivered = self.flush(seconds)
        finally:
            self._syncs.stop()
            # Once this is set the thread leaves the file alone, even if it is stuck in a call.
            with self._progress:
                self._stopped = True
                self._deadline.expire()
                self._shrink(eagerly=True)
                if spool.is_held_up():
                    wait_at_most(0, spool.close)  # It closes once the interrupted call is done.
                else:
                    spool.close()
            self._wake.set()
        if delivered:
            self._thread.join(seconds)
        else:
            left = spool.appended - spool.delivered
            _log.warning("%s: closed with %d events left for the next start", spool.path, left)

    def in_child(self) -> None:
        # The spool stays the parent's. A copy of its descriptor would keep it locked.
        self._spool.abandon()
        self._in_child = Direct(self._database, self._clock, self._seconds)

    def _run(self) -> None:
        pause = _POLL_SECONDS
        while not self._stopped:
            try:
                while self._deliver_some():
                    pass
                pause = _POLL_SECONDS
            except Exception as error:
                if not self._stopped and self._error is None:
                    _log.warning("%s: events are kept until this ends: %s", self._spool.path, error)
                self._error = str(error)
                pause = min(2 * pause, _LONGEST_PAUSE)
            self._wake.wait(_jitter.uniform(pause / 2, pause))
            self._wake.clear()

    def _deliver_some(self) -> bool:
        """Deliver one batch. Return whether more is waiting."""
        spool = self._spool
        with self._progress:
            if self._stopped:
                return False
            goal, lines = spool.appended, spool.waiting()
        calls = list(map(codec.decode_spool_line, lines))
        bad = [
            (line, "it is damaged")
            for line, call in zip(lines, calls, strict=True)
            if call is None and not line.isspace()
        ]
        for step in delivery.steps(list(filter(None, calls))):
            bad += self._deliver(step)
        with self._progress:
            if self._stopped:
                return False
            for line, reason in bad:
                spool.set_aside(line)
                self._rejected += 1
                _log.error("an event was moved to %s: %s", spool.rejects, reason)
            if lines:
                spool.acknowledge(lines)
            if self._error is not None:
                self._error = None
                _log.info("%s: delivering again", spool.path)
            self._shrink()
            self._progress.notify_all()
        return bool(lines) and spool.delivered < goal

    def _deliver(self, step: list[Call]) -> list[tuple[bytes, str]]:
        """Return the calls that can never be delivered, each with the reason."""
        self._deadline = Deadline(max(self._seconds, _STEP_SECONDS))
        if self._stopped:
            raise LedgerError("the recorder is closed.")
        now = read_clock(self._clock)
        try:
            self._database.write(partial(delivery.apply, step, now), self._deadline)
        except (RefusedError, ValueError, TypeError, LookupError) as error:
            if len(step) == 1:
                return [(codec.encode_spool_line(step[0]), str(error) or repr(error))]
            half = len(step) // 2
            return self._deliver(step[:half]) + self._deliver(step[half:])
        return []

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
