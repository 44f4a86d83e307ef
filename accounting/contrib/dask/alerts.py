"""Telling people what the plugin could not do, without ever disturbing the scheduler."""

from distributed import Scheduler

from accounting import LedgerError
from accounting.contrib.warning_log import WarningLog


class Alerts:
    """Gives each warning once, to the log and to the clients, who seldom see a scheduler's log."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._mistakes = WarningLog()
        self._failures = WarningLog()  # Apart, so that no number of mistakes can hide one.

    def mistake(self, message: str) -> None:
        """Warn of something wrong in a task's or a worker's description."""
        self._warn_once(self._mistakes, message)

    def failed(self, error: Exception) -> None:
        """Warn of a failure of the plugin. The log gets the traceback of an unforeseen one."""
        if isinstance(error, LedgerError):
            self._warn_once(self._failures, str(error))
        else:
            self._warn_once(self._failures, f"an event was not recorded: {error!r}", cause=error)

    def tell_clients(self, message: str) -> None:
        """Have each connected client issue a Python warning."""
        self._scheduler.log_event("warn", f"accounting: {message}")

    def _warn_once(self, log: WarningLog, message: str, cause: Exception | None = None) -> None:
        if logged := log.warn(message, cause):
            self.tell_clients(logged)
