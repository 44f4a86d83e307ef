"""Keeps a count of the budgets that is never older than a limit, by recounting in a thread."""

import logging
import threading

from accounting.billing.budgets.standings import Standings
from accounting.errors import DatabaseUnavailableError, LedgerError
from accounting.forking import ForkAware
from accounting.model.times import SECOND, Clock, checked_seconds, read_clock
from accounting.store.engine.database import Database, Transaction
from accounting.store.engine.deadline import Deadline

_RETRY_SECONDS = 1.0  # The pause after a count that failed.

_log = logging.getLogger("accounting")


class Recounter(ForkAware):
    """Counts the budgets anew whenever the last count is half of `max_age` seconds old.

    Its thread starts with the first question, in a forked child too. A host's SQLite engine may not
    be used by another thread, so there the caller counts, when the last count is too old.
    """

    def __init__(self, database: Database, clock: Clock, max_age: float, timeout: float) -> None:
        self._database, self._clock = database, clock
        self._max_age = round(checked_seconds(max_age, "max_age") * SECOND)
        self._timeout = checked_seconds(timeout, "timeout")
        self._changed = threading.Condition()  # It guards all that follows.
        self._latest: Standings | None = None
        self._failure: Exception | None = None  # Of the last count, if that failed.
        self._is_stopped = False
        self._thread: threading.Thread | None = None
        self._time_limit: Deadline | None = None  # Of the last count that began.
        self.watch_forks()

    def standings(self) -> Standings:
        """A count that began at most `max_age` ago. If there is none, wait for one, or raise."""
        with self._changed:
            self._require_running()
            asked, known = read_clock(self._clock), self._latest
            if self._database.takes_threads and self._thread is None:
                self._start()
            if not self._is_younger(self._max_age // 2, asked):
                self._changed.notify_all()  # The ledger's clock may outrun the thread's sleep.
            if known and self._is_younger(self._max_age, asked):
                return known
            if not self._database.takes_threads:
                self._latest = self._count()
                return self._latest
            return self._next_count(asked)

    def stop(self) -> None:
        """Have the thread end, and give up a count that is under way."""
        with self._changed:
            self._is_stopped = True
            if self._time_limit:
                self._time_limit.expire()
            self._changed.notify_all()

    def close(self) -> None:
        """Stop, and wait until the thread has ended."""
        self.stop()
        if self._thread:
            self._thread.join()

    def in_child(self) -> None:
        self._changed = threading.Condition()
        self._thread = self._failure = self._time_limit = None

    def _require_running(self) -> None:
        if self._is_stopped:
            raise LedgerError("the budget guard is closed. Make a new one with `budget_guard()`.")

    def _is_younger(self, age: int, now: int) -> bool:
        """Whether the last count is under this age. After the clock is set back, it is not."""
        return self._latest is not None and 0 <= now - self._latest.time < age

    def _next_count(self, asked: int) -> Standings:
        """Wait for a count that was young enough at the time `asked`, or has begun since."""
        while True:
            self._require_running()
            latest, now = self._latest, read_clock(self._clock)
            if latest and min(asked, now) - self._max_age < latest.time <= now:
                return latest
            if self._failure:
                # A new error for each caller, since raising one adds to its traceback.
                is_outage = isinstance(self._failure, DatabaseUnavailableError)
                kind = DatabaseUnavailableError if is_outage else LedgerError
                raise kind(f"the budgets cannot be counted: {self._failure}") from self._failure
            self._changed.wait()

    def _start(self) -> None:
        thread = threading.Thread(target=self._run, name="accounting-budgets", daemon=True)
        thread.start()
        self._thread = thread

    def _run(self) -> None:
        while True:
            try:
                if not self._wait_until_due():
                    return
                counted = self._count()
            except Exception as error:  # The thread must live on, or callers would wait for ever.
                self._fail(error)
                continue
            with self._changed:
                self._latest, self._failure = counted, None
                self._changed.notify_all()

    def _wait_until_due(self) -> bool:
        """Wait until it is time to count. Returns false if it is time to stop."""
        with self._changed:
            if self._failure:
                self._changed.wait_for(lambda: self._is_stopped, _RETRY_SECONDS)
                return not self._is_stopped
            while not self._is_stopped:
                now, half = read_clock(self._clock), self._max_age // 2
                if self._latest is None or not self._is_younger(half, now):
                    return True
                self._changed.wait((self._latest.time + half - now) / SECOND)
            return False

    def _count(self) -> Standings:
        # The time is read before the snapshot is taken, so a count is never older than it says.
        now = read_clock(self._clock)

        def count(tx: Transaction) -> Standings:
            return Standings(now, self._database.current(tx))

        with self._changed:
            self._require_running()
            self._time_limit = time_limit = Deadline(self._timeout)
        if self._database.is_sqlite:
            return self._database.read(count)
        return self._database.run(count, write=False, within=time_limit)

    def _fail(self, error: Exception) -> None:
        with self._changed:
            is_news = not (self._failure or self._is_stopped)
            self._failure = error
            self._changed.notify_all()
        if is_news:
            _log.warning("the budgets cannot be counted, and will be tried again: %s", error)
