"""Telling the log what the plugin could not do, without ever disturbing a task."""

from collections.abc import Iterator
from contextlib import contextmanager

from celery.exceptions import SoftTimeLimitExceeded

from accounting import LedgerError
from accounting.contrib.warning_log import WarningLog


class Alerts:
    """Gives each warning once."""

    def __init__(self) -> None:
        self._mistakes = WarningLog()
        self._failures = WarningLog()  # Apart, so that no number of mistakes can hide one.

    def mistake(self, message: str) -> None:
        """Warn of something wrong in a task's description."""
        self._mistakes.warn(message)

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Turn any failure of the block into a warning."""
        try:
            yield
        except SoftTimeLimitExceeded:  # A signal raises it anywhere, and it is meant for the task.
            raise
        except LedgerError as error:
            self._failures.warn(f"Celery's tasks are not being recorded: {error}")
        except Exception as error:
            self._failures.warn(f"a Celery event was not recorded: {error!r}", cause=error)
