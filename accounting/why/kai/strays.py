"""The solver's messages that fall in no attempt, as when a log begins in the middle of one."""

from collections import deque
from typing import NamedTuple

from accounting.why.kai import messages

_MAX_CHARACTERS = 5_000_000


class Stray(NamedTuple):
    kind: str
    time: str
    message: str
    values: tuple[str, ...]  # The groups of its pattern.


class Strays:
    """The latest of them, kept until a closing line tells whose attempt they were part of."""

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
        """Those that came after the last one which is plainly about another job."""
        own: list[Stray] = []
        for stray in self._kept:
            if messages.is_about_another(job, stray.message):
                own = []
            else:
                own.append(stray)
        return own
