"""A task for Dask's workers that keeps its own log, and the reading of that log."""

import json
import time
from pathlib import Path
from typing import NamedTuple

from distributed import Reschedule, get_worker, secede


class Run(NamedTuple):
    """One run of a task, by its own account."""

    worker: str
    start: float
    end: float | None

    @property
    def seconds(self):
        return self.end - self.start


def work(folder, name, *inputs, seconds=0, gated=False, fails=0, reschedules=0, secedes=False):
    """Sleep, and if `gated`, wait for `open_gate`. The first runs may fail or be rescheduled."""
    start = time.time()
    earlier_runs = len(runs(folder, name))
    _log(folder, name, Run(get_worker().name, start, None))
    if secedes:
        secede()
    time.sleep(seconds)
    while gated and not Path(folder, f"{name}.open").exists():
        time.sleep(0.02)
    _log(folder, name, Run(get_worker().name, start, time.time()))
    if earlier_runs < fails:
        raise RuntimeError("as planned")
    if earlier_runs < reschedules:
        raise Reschedule


def open_gate(folder, name):
    """Let the gated task of this name end."""
    Path(folder, f"{name}.open").touch()


def runs(folder, name):
    """The runs of the tasks of this name so far, in the order in which they began."""
    path = Path(folder, f"{name}.runs")
    lines = path.read_text().splitlines() if path.exists() else []
    by_start = {run.start: run for run in (Run(*json.loads(line)) for line in lines)}
    return [by_start[start] for start in sorted(by_start)]


def _log(folder, name, run):
    with Path(folder, f"{name}.runs").open("a") as file:
        file.write(json.dumps(run) + "\n")
