"""A background thread that does one thing at an interval, and logs when that stops working."""

import logging
import threading
from collections.abc import Callable

from accounting.forking import ForkAware

_log = logging.getLogger("accounting")


class Ticker(ForkAware):
    def __init__(self, name: str, seconds: float, action: Callable[[], object]) -> None:
        self._name, self._seconds, self._action = name, seconds, action
        self._stop = threading.Event()
        self.running = True
        self.watch_forks()
        threading.Thread(target=self._run, name=f"accounting-{name}", daemon=True).start()

    def stop(self) -> None:
        self.running = False
        self._stop.set()

    def in_child(self) -> None:
        self.running, self._stop = False, threading.Event()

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
