"""What a spool costs its master in all: the CPU of the whole process, beside release 0001."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import paced_master, table
from benchmarks.harness import Bench, agree

FIRST_RELEASE = "e7edc57"  # The commit.
ROOT = Path(__file__).resolve().parents[2]


class _Load(NamedTuple):
    """How many tasks begin each second, and how long each waits and then runs."""

    rate: int
    step_seconds: float


# The longer tasks are the worst case, since no two of a task's events are delivered together.
_LOADS = [_Load(rate, step_seconds) for rate in (10, 100) for step_seconds in (0.1, 2.5)]


def run(bench: Bench) -> None:
    """Report the CPU for each task. Both releases run at once, and so meet the same machine."""
    first_release = _unpack_first_release(bench.folder / "0001")
    if first_release is None:
        table.row("A spool's CPU beside release 0001", "skipped: git does not have that release")
        return
    loads = _LOADS if bench.full else [_Load(rate=100, step_seconds=0.1)]
    for kind in bench.kinds:
        for load in loads:
            urls = [bench.database(kind), bench.database(kind)]
            with ThreadPoolExecutor() as pool:
                measure = partial(_cpu_for_each_task, bench, load)
                ours, theirs = pool.map(measure, [ROOT, first_release], urls)
            tasks = f"{load.rate} tasks a second that wait and run {load.step_seconds} s"
            work = f"A master's CPU for a task, with a spool, {tasks}, {kind}"
            table.time_ratio(work, ours, "release 0001", theirs)


def _unpack_first_release(folder: Path) -> Path | None:
    """Put that release's code into the folder. `None` if this is no clone with its history."""
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        return None
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    (folder / "migrations").rename(folder / "accounting/migrations")  # As its wheel has it.
    return folder


def _cpu_for_each_task(bench: Bench, load: _Load, release: Path, url: str) -> float:
    """Run the paced master on one release's code, and check that it recorded every task."""
    seconds = 20 if bench.full else 4
    spool = bench.folder / f"{Path(url).name}.spool"
    lag = round(load.step_seconds * load.rate)
    arguments = map(str, (url, spool, load.rate, lag, seconds))
    command = [sys.executable, "-P", paced_master.__file__, *arguments]
    environment = os.environ | {"PYTHONPATH": str(release)}
    cpu_seconds = subprocess.check_output(command, env=environment, text=True)
    ended = bench.sql(url, "SELECT count(*) FROM allocations WHERE outcome = 'completed'")
    agree("the paced master's tasks", ended, [[seconds * load.rate]])
    return float(cpu_seconds)
