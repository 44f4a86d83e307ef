"""Telling people what the plugin could not do, without ever disturbing the scheduler."""

import logging

from distributed import Scheduler

from accounting import LedgerError

_MAX_REMEMBERED = 100  # A graph may have a million tasks, each with a mistake of its own.

_log = logging.getLogger("accounting")


class Alerts:
    """Gives each warning once, to the log and to the clients, who seldom see a scheduler's log."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._given: set[str] = set()

    def warn(self, message: str, cause: Exception | None = None) -> None:
        """Give a warning, unless it has been given. The log gets the traceback of its `cause`."""
        if message in self._given or len(self._given) >= _MAX_REMEMBERED:
            return
        self._given.add(message)
        if len(self._given) == _MAX_REMEMBERED:
            message += " (further warnings are left out)"
        _log.warning("%s", message, exc_info=cause)
        self.tell_clients(message)

    def failed(self, error: Exception) -> None:
        """Warn of a failure of the plugin itself."""
        if isinstance(error, LedgerError):
            self.warn(str(error))
        else:
            self.warn(f"an event was not recorded: {error!r}", cause=error)

    def tell_clients(self, message: str) -> None:
        """Have each connected client issue a Python warning."""
        self._scheduler.log_event("warn", f"accounting: {message}")
