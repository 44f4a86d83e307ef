"""Logging each warning once, however many tasks give cause for it."""

import logging

_MAX_REMEMBERED = 100  # A million tasks may each have a mistake of their own.

_log = logging.getLogger("accounting")


class WarningLog:
    """The warnings of one kind that have been logged. Past a limit, new ones are left out."""

    def __init__(self) -> None:
        self._given: set[str] = set()

    def warn(self, message: str, cause: Exception | None = None) -> str | None:
        """Log a warning that is new, with the traceback of `cause`. Return the text, if logged."""
        if message in self._given or len(self._given) >= _MAX_REMEMBERED:
            return None
        self._given.add(message)
        if len(self._given) == _MAX_REMEMBERED:
            message += " (further warnings of this kind are left out)"
        _log.warning("%s", message, exc_info=cause)
        return message
