"""Settings and signal handling for a process that runs nothing but one command.

The library does none of this, since its process belongs to the host.
"""

import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

_CLEAN_UP_SECONDS = 5  # How long a command may take to clean up after a signal to stop.


def run_as_main_program(command: Callable[[Sequence[str]], int]) -> int:
    """Run a command on the process's arguments, and return its exit status."""
    _tune_interpreter()
    stop = _GracefulStop()
    try:
        with suppress(_Stopped):
            stop.install_handlers()
            status = command(sys.argv[1:])
            if stop.received is None:
                _flush_output()
                return status
    finally:
        stop.finish()
    # A container's first process survives its own signal, so it exits with the shell's status.
    return 128 + (stop.received or 0)


def _tune_interpreter() -> None:
    # Loading modules and rows makes many objects and hardly a cycle, so collect seldom.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # After each wait for the database, the thread that stores waits this long for the GIL.
    sys.setswitchinterval(0.0002)


def _flush_output() -> None:
    try:
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has left. Discard the rest, or Python would complain of it at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError:  # The command met this error too, and has reported it.
        pass


class _Stopped(KeyboardInterrupt):
    """Unwinds a command as Ctrl-C does, which removes its drafts and temporary files."""


class _GracefulStop:
    """Puts off death by SIGTERM or SIGHUP until the command has cleaned up."""

    def __init__(self) -> None:
        self.received: int | None = None  # The first of those signals that came.
        self._handled: list[int] = []

    def install_handlers(self) -> None:
        if os.name != "posix" or threading.current_thread() is not threading.main_thread():
            return
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is signal.SIG_DFL:  # `nohup` has SIGHUP ignored.
                self._handled.append(number)
                signal.signal(number, self._unwind)

    def finish(self) -> None:
        """Give the signals their usual effect again, and die of the one that came, if any."""
        for number in self._handled:
            signal.signal(number, signal.SIG_DFL)
        if self.received is not None:
            signal.raise_signal(self.received)

    def _unwind(self, number: int, frame: object) -> None:
        """Interrupt the command, and set an alarm in case its clean-up hangs."""
        if self.received is not None:
            return  # `timeout` and systemd send two, and the second must not stop the clean-up.
        self.received = number
        signal.signal(signal.SIGALRM, lambda *_: self.finish())
        signal.alarm(_CLEAN_UP_SECONDS)
        raise _Stopped
