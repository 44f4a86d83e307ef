"""Recording through a spool: calls return at once, and a thread takes them to the database."""

import logging
import os
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from accounting.errors import LedgerError
from accounting.forking import ForkAware
from accounting.model.calls import Call
from accounting.model.times import Clock
from accounting.recording.destinations import Destination, direct_route
from accounting.recording.routes import Route
from accounting.recording.spool.file import Spool
from accounting.recording.spool.folder import SpoolFolder
from accounting.recording.spool.sender import Sender
from accounting.results import Backlog

_log = logging.getLogger("accounting")


class SpooledRoute(Route, ForkAware):
    """Gives each process a spool and a `Sender`, and hands the process's calls to that.

    `path` is a file, or a folder that processes share. A forked child gets its spool at its first
    call, in that folder, or else in one beside the file.
    """

    def __init__(
        self, destination: Destination, clock: Clock, path: str | os.PathLike[str], seconds: float
    ) -> None:
        location = Path(os.path.realpath(os.path.expanduser(path)))
        if location.is_dir() or os.fspath(path).endswith(os.sep):
            self._folder = SpoolFolder(location)
            spool = self._folder.new_spool()
        else:
            self._folder = SpoolFolder(location.with_name(f"{location.name}.children"))
            spool = Spool(location)
        self._seconds = seconds
        self._new_sender = partial(Sender, destination, clock, seconds, self._folder)
        self._new_direct_route = partial(direct_route, destination, clock, seconds)
        self._starting = threading.RLock()  # A signal handler may record while its thread has it.
        self._own: Route | None = self._new_sender(spool)  # `None` until a child's first call.
        self.watch_forks()

    def send(self, call: Call) -> None:
        (self._own or self._start_in_child()).send(call)

    def flush(self, seconds: float) -> bool:
        return self._own is None or self._own.flush(seconds)

    def backlog(self) -> Backlog:
        return super().backlog() if self._own is None else self._own.backlog()

    def close(self, seconds: float) -> None:
        """Deliver for up to `seconds`, then stop the threads and close the file."""
        if isinstance(self._own, Sender):
            self._own.close(seconds)

    def in_child(self) -> None:
        if isinstance(self._own, Sender):
            self._own.abandon()
        self._own = None
        self._starting = threading.RLock()

    def _start_in_child(self) -> Route:
        """Give a forked child its own spool, or a direct route if it may not create the file."""
        with self._starting:
            if self._own is None:
                try:
                    self._own = sender = self._new_sender(self._folder.new_spool())
                    _when_multiprocessing_exits(partial(sender.flush_before_exit, self._seconds))
                except LedgerError as error:
                    _log.warning("a forked process records without a spool: %s", error)
                    self._own = self._new_direct_route()
            return self._own


def _when_multiprocessing_exits(action: Callable[[], None]) -> None:
    """Have a child of `multiprocessing` do something as it ends. It runs no `atexit` function."""
    if "multiprocessing.util" in sys.modules:
        from multiprocessing.util import Finalize

        Finalize(None, action, exitpriority=0)
