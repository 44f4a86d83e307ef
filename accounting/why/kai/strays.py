"""Strays: messages that belong inside an attempt, but come while none is open.

That happens when a log begins in the middle of an attempt, or has lost the line that opened it.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from accounting.why.kai import messages

_MAX_CHARACTERS = 5_000_000


class Stray(NamedTuple):
    """One such message, and the call that takes it in once its attempt is known."""

    time: str
    message: str
    handler: Callable[..., None]  # A method of `OpenAttempt`.
    arguments: tuple[str | None, ...]
    job: str | None = None  # If the message names one.


class Strays:
    """The latest strays, kept until a closing line tells whose attempt they were part of."""

    def __init__(self) -> None:
        self._kept: deque[Stray] = deque()
        self._characters = 0

    def add(self, stray: Stray) -> None:
        self._kept.append(stray)
        self._characters += len(stray.message)
        while self._characters > _MAX_CHARACTERS:
            self._characters -= len(self._kept.popleft().message)

    def clear(self) -> None:
        self._kept.clear()
        self._characters = 0

    def of(self, job: str) -> list[Stray]:
        """The strays that follow the last one which is plainly of another job's attempt."""
        strays: list[Stray] = []
        for stray in self._kept:
            if messages.is_about_another(job, stray.message):
                strays.clear()
            else:
                strays.append(stray)
        return strays
