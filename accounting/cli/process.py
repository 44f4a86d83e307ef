"""What a command does to a process that is its own. The library does none of this to a host's."""

import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

_CLEAN_UP_SECONDS = 5


def run_as_owner(command: Callable[[Sequence[str]], int]) -> int:
    """Run a command on the process's arguments, and return its exit status."""
    _tune()
    stop = _Stop()
    try:
        with suppress(_Stopped):
            stop.listen()
            status = command(sys.argv[1:])
            if stop.signal is None:
                _flush_output()
                return status
    finally:
        stop.finish()
    return 128 + (stop.signal or 0)  # A container's first process outlives its own signal.


def _tune() -> None:
    # Loading modules and rows makes many objects and hardly a cycle, so collect seldom.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # After each wait for the database, the thread that stores waits this long for Python's lock.
    sys.setswitchinterval(0.0002)


def _flush_output() -> None:
    try:
        sys.stdout.flush()
    except BrokenPipeError:  # Its reader has left. Python would say so at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError:  # The command met this too, and has said so.
        pass


class _Stopped(KeyboardInterrupt):
    """Unwinds a command as Ctrl-C does, which removes its drafts and temporary files."""


class _Stop:
    """Puts off death by SIGTERM or SIGHUP until the command has cleaned up."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._handled: list[int] = []

    def listen(self) -> None:
        if os.name != "posix" or threading.current_thread() is not threading.main_thread():
            return
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is signal.SIG_DFL:  # `nohup` has SIGHUP ignored.
                self._handled.append(number)
                signal.signal(number, self._unwind)

    def finish(self) -> None:
        """Give the signals their usual effect again, and die of the one that came."""
        for number in self._handled:
            signal.signal(number, signal.SIG_DFL)
        if self.signal is not None:
            signal.raise_signal(self.signal)

    def _unwind(self, number: int, frame: object) -> None:
        if self.signal is not None:
            return  # `timeout` and systemd send two, and the second must not stop the cleaning.
        self.signal = number
        signal.signal(signal.SIGALRM, lambda *_: self.finish())
        signal.alarm(_CLEAN_UP_SECONDS)
        raise _Stopped
