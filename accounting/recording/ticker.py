"""A background thread that does one thing at an interval, and logs when that stops working."""

import logging
import threading
from collections.abc import Callable

from accounting.forking import ForkAware

_log = logging.getLogger("accounting")


class Ticker(ForkAware):
    """Calls `action` at once, and then after each pause of `seconds`, until it is stopped.

    Only the first of a run of failures is logged. In a forked child it is stopped.
    """

    def __init__(self, name: str, seconds: float, action: Callable[[], object]) -> None:
        self._name = name
        self._seconds = seconds
        self._action = action
        self._stop = threading.Event()
        self.running = True
        self.watch_forks()
        threading.Thread(target=self._run, name=f"accounting-{name}", daemon=True).start()

    def stop(self) -> None:
        """Start no further action. One that is in progress is not waited for."""
        self.running = False
        self._stop.set()

    def in_child(self) -> None:
        self.running = False
        self._stop = threading.Event()  # The parent's thread may have held the old one's lock.

    def _run(self) -> None:
        failing = False
        while self.running:
            try:
                self._action()
            except Exception as error:
                if self.running and not failing:
                    _log.warning("a %s failed, and will be tried again: %s", self._name, error)
                failing = True
            else:
                if failing:
                    _log.info("a %s has worked again", self._name)
                failing = False
            self._stop.wait(self._seconds)
