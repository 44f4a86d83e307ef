"""A master that records tasks through a spool at a steady rate, and prints its CPU for each.

It runs as a program of its own, with whichever release of `accounting` its PYTHONPATH names. The
CPU is that of all of its threads, less what the same loop takes when it records nothing.
"""

import sys
import time
from collections.abc import Callable
from functools import partial

from accounting import Ledger, Recorder


def cpu_of_paced_steps(step: Callable[[int], None], numbers: range, rate: int) -> float:
    """Call `step` with each number, `rate` times a second, and return the process's CPU seconds."""
    began, cpu_before = time.monotonic(), time.process_time()
    for position, number in enumerate(numbers):
        time.sleep(max(began + position / rate - time.monotonic(), 0))
        step(number)
    return time.process_time() - cpu_before


def record_step(recorder: Recorder, lag: int, number: int) -> None:
    """Queue one task, grant the one that has waited `lag` steps, and release one that has run."""
    recorder.queued(f"t{number}", username=f"user{number % 7}", resource_pool="cpu")
    if (granted := number - lag) >= 0:
        recorder.allocated(f"t{granted}")
    if (ended := granted - lag) >= 0:
        recorder.released(f"t{ended}", outcome="completed")


def main(url: str, spool: str, rate: int, lag: int, seconds: int) -> None:
    idle_cpu = cpu_of_paced_steps(lambda number: None, range(rate), rate) * seconds
    warm_up = range(2 * lag)
    measured = range(warm_up.stop, warm_up.stop + seconds * rate)
    with Ledger(url) as ledger:
        ledger.migrate()
        recorder = ledger.recorder(spool=spool)
        step = partial(record_step, recorder, lag)
        cpu_of_paced_steps(step, warm_up, rate)
        recorder.flush(60)
        cpu = cpu_of_paced_steps(step, measured, rate)
        cpu_before_flush = time.process_time()
        recorder.flush(60)
        cpu += time.process_time() - cpu_before_flush
    print((cpu - idle_cpu) / len(measured))


if __name__ == "__main__":
    _program, url, spool, rate, lag, seconds = sys.argv
    main(url, spool, int(rate), int(lag), int(seconds))
