"""Showing the library's log on the terminal, for the commands that keep running."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from accounting.cli import terminal

Wording = Callable[[logging.LogRecord], str]


class _TerminalHandler(logging.Handler):
    """Prints each record as one of the command's own messages."""

    def __init__(self, level: int, wording: Wording) -> None:
        super().__init__(level)
        self._wording = wording

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # The work must go on if the messages' reader has left.
            terminal.message(self._wording(record))


@contextmanager
def on_terminal(level: int, wording: Wording) -> Iterator[None]:
    """Print what the library logs at this level or above, while the block runs."""
    logger, handler = logging.getLogger("accounting"), _TerminalHandler(level, wording)
    usual_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(min(level, logger.getEffectiveLevel()))
    try:
        yield
    finally:
        logger.setLevel(usual_level)
        logger.removeHandler(handler)
