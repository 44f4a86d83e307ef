"""Telling the log what the plugin could not do, without ever disturbing a task."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from celery.exceptions import SoftTimeLimitExceeded

from accounting import LedgerError

_MAX_REMEMBERED = 100  # A million messages may each have a mistake of their own.

_log = logging.getLogger("accounting")


class Alerts:
    """Gives each warning once."""

    def __init__(self) -> None:
        self._mistakes: set[str] = set()
        self._failures: set[str] = set()  # Apart, so that no number of mistakes can hide one.

    def mistake(self, message: str) -> None:
        """Warn of something wrong in a task's description."""
        _warn_once(self._mistakes, message)

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Turn any failure of the block into a warning."""
        try:
            yield
        except SoftTimeLimitExceeded:  # A signal raises it anywhere, and it is meant for the task.
            raise
        except LedgerError as error:
            _warn_once(self._failures, f"Celery's tasks are not being recorded: {error}")
        except Exception as error:
            _warn_once(self._failures, f"a Celery event was not recorded: {error!r}", cause=error)


def _warn_once(given: set[str], message: str, cause: Exception | None = None) -> None:
    if message in given or len(given) >= _MAX_REMEMBERED:
        return
    given.add(message)
    if len(given) == _MAX_REMEMBERED:
        message += " (further warnings of this kind are left out)"
    _log.warning("%s", message, exc_info=cause)
