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
        self._mistakes: set[str] = set()
        self._failures: set[str] = set()  # Apart, so that no number of mistakes can hide one.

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

    def _warn_once(self, given: set[str], message: str, cause: Exception | None = None) -> None:
        if message in given or len(given) >= _MAX_REMEMBERED:
            return
        given.add(message)
        if len(given) == _MAX_REMEMBERED:
            message += " (further warnings of this kind are left out)"
        _log.warning("%s", message, exc_info=cause)
        self.tell_clients(message)
