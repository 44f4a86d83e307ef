"""Putting off a signal to stop, so that a command can read what its pipe still has to bring.

A service manager or Ctrl-C signals a master and its child at the same moment. The master then
writes its last events, which would be lost if the child had stopped reading.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

GRACE_SECONDS = 5

_Handler = Callable[[int, FrameType | None], object]


@contextmanager
def waiting_for_last_lines() -> Iterator[None]:
    """Let a signal to stop take effect only if the block still runs `GRACE_SECONDS` later."""
    if os.name != "posix" or threading.current_thread() is not threading.main_thread():
        yield
        return
    grace = _Grace()
    try:
        grace.install_handlers()
        yield
    finally:
        grace.restore_handlers()


class _Grace:
    """Stands before the handlers of the signals to stop, and calls one of them when time is up."""

    def __init__(self) -> None:
        self._usual_handlers: dict[int, _Handler] = {}
        self._usual_alarm_handler = signal.getsignal(signal.SIGALRM)
        self._received: int | None = None
        self._is_waiting = False

    def install_handlers(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            usual_handler = signal.getsignal(number)
            if callable(usual_handler):  # Or else it is ignored, or is not ours to handle.
                self._usual_handlers[number] = usual_handler
                signal.signal(number, self._begin)

    def restore_handlers(self) -> None:
        for number, usual_handler in self._usual_handlers.items():
            signal.signal(number, usual_handler)
        if self._is_waiting:
            self._is_waiting = False
            signal.alarm(0)
            signal.signal(signal.SIGALRM, self._usual_alarm_handler)

    def _begin(self, number: int, frame: FrameType | None) -> None:
        if self._received is None:  # `timeout` and systemd send two.
            self._received = number
            self._is_waiting = True
            signal.signal(signal.SIGALRM, self._end)
            signal.alarm(GRACE_SECONDS)

    def _end(self, _alarm: int, frame: FrameType | None) -> None:
        if self._is_waiting and self._received is not None:
            self._is_waiting = False  # The usual handler may set an alarm of its own.
            self._usual_handlers[self._received](self._received, frame)
