"""Kills masters, roll-ups, imports and the database at random, and checks that no total moves."""

import argparse
import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from multiprocessing.process import BaseProcess
from pathlib import Path

import psycopg
from sqlalchemy import text

import faults_checks as checks
import faults_workload as workload
import postgres
from accounting import Ledger
from faults_workload import Writer, engine_of, time_of

ROUTES = ("direct", "spool", "bound", "direct", "spool", "bound", "spool", "direct")
WRITERS = [Writer(n, f"master{min(n, 6)}", route) for n, route in enumerate(ROUTES)]
WEIGHTS = {"master": 10, "aggregate-day": 5, "import": 2, "server": 1}
MAX_FILES = 12
PATIENCE = 300

# Real processes, forked from one that has done the imports, so that no kill lands in those.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["faults_workload", "psycopg", "alembic.command"])


class Run:
    def __init__(self, url: str, folder: Path, seed: int, server: postgres.Server | None) -> None:
        self.url, self.folder, self.seed, self.server = url, folder, seed, server
        self.ledger, self.engine = Ledger(url), engine_of(url)
        self.problems: list[str] = []
        self.counts: Counter[str] = Counter()
        self.done = [_processes.RawValue("q", 0) for _ in WRITERS]
        self._goals = [_processes.RawValue("q", sys.maxsize) for _ in WRITERS]
        self._goal_of: dict[str, int] = {}
        self._random = random.Random(seed)
        self._running: dict[tuple[str, int], BaseProcess] = {}
        self.ledger.migrate()
        with self.engine.begin() as connection:
            connection.execute(text("CREATE TABLE host_progress (writer integer, done integer)"))
            for writer in WRITERS:
                connection.execute(text(f"INSERT INTO host_progress VALUES ({writer.number}, 0)"))

    def inject(self, faults: int) -> None:
        weights = {kind: n for kind, n in WEIGHTS.items() if self.server or kind != "server"}
        for number in range(faults):
            until = time.monotonic() + self._random.uniform(0.05, 1.0)
            [kind] = self._random.choices(list(weights), list(weights.values()))
            while time.monotonic() < until or not self._strike(kind):
                self._tend()
                time.sleep(0.02)
            self.counts[f"faults: {kind}"] += 1
            self._check("half-written days", checks.half_written_days(self.engine))
            if number % 20 == 19:
                self._tend()
                self._check("missed stale days", checks.missed_stale_days(self.ledger))
            if self.problems:
                return

    def finish(self) -> None:
        """Let every writer make some more calls in peace, and roll up once, plainly."""
        for writer, goal in zip(WRITERS, self._goals, strict=True):
            twins = (self.done[it.number].value for it in WRITERS if it.source == writer.source)
            self._goal_of[writer.source] = self._goal_of.get(writer.source) or max(twins) + 200
            goal.value = self._goal_of[writer.source]
        self._tend()
        for (kind, number), process in self._running.items():
            self._wait_for(process)
            if process.exitcode is None:
                self.problems.append(f"{kind} {number} hung")
            elif process.exitcode != 0 and (kind == "master" or process.exitcode != 1):
                self.problems.append(f"{kind} {number} ended with status {process.exitcode}")
        self.ledger.import_file(self.log(self.last_file))
        self.ledger.aggregate_day()

    def compare(self, calm_url: str) -> None:
        calm = engine_of(calm_url)
        now = [time_of(0)]
        with Ledger(calm_url, clock=lambda: now[0]) as ledger:
            ledger.migrate()
            for source, calls in self._goal_of.items():
                self.counts["calls acknowledged"] += calls
                self._check(
                    "lost events", checks.lost_events(self.engine, self.seed, source, calls)
                )
                now[0] = time_of(0)
                recorder = ledger.recorder(source)
                for number, call in enumerate(islice(workload.script(self.seed, source), calls)):
                    now[0] = time_of(number)
                    workload.make(recorder, call)
                recorder.heartbeat(at=time_of(calls + 1))
        with Ledger(calm_url) as ledger:
            for number in range(self.last_file + 1):
                self.counts["jobs imported"] += ledger.import_file(self.log(number)).new
            ledger.aggregate_day()
        self._check("equality with the calm run", checks.differences(self.engine, calm))
        errors = (it.message for it in self.ledger.verify().findings if it.severity == "error")
        self._check("a clean verify", errors)
        if self.server:
            log = self.server.log.read_text().splitlines()
            self._check("deadlocks", (line for line in log if "deadlock detected" in line))
        calm.dispose()

    @property
    def last_file(self) -> int:
        return min(self.counts["finished: import"], MAX_FILES - 1)

    def log(self, number: int) -> Path:
        path = self.folder / f"{number}.swf"
        if not path.exists():
            workload.write_log(path, self.seed, number)
        return path

    def close(self) -> None:
        for process in self._running.values():
            process.kill()
            process.join()
        self.ledger.close()
        self.engine.dispose()

    def _wait_for(self, process: BaseProcess) -> None:
        """Wait until the process ends, or no master has made a call for `PATIENCE` seconds.

        A direct master may have thousands of calls to catch up on its spooled twin.
        """
        calls_before = None
        while process.is_alive() and (calls := sum(n.value for n in self.done)) != calls_before:
            calls_before = calls
            process.join(PATIENCE)

    def _strike(self, kind: str) -> bool:
        """Return whether the fault hit something that was running."""
        if kind == "server" and self.server:
            self.server.stop(self._random.choice(["immediate", "fast"]))
            time.sleep(self._random.uniform(0, 1))
            self.server.start()
            self.ledger.close()
            return True
        key = self._random.choice([key for key in self._jobs() if key[0] == kind])
        if (process := self._running.get(key)) is None or not process.is_alive():
            return False
        process.kill()
        process.join()
        return process.exitcode == -9

    def _tend(self) -> None:
        """Start whatever is not running."""
        for key, process in list(self._running.items()):
            if (status := process.exitcode) is not None:
                self._running.pop(key).close()
                self.counts[f"finished: {key[0]}"] += status == 0
                if status != -9 and (key[0] == "master" or status not in (0, 1)):
                    self.problems.append(f"{key[0]} ended with status {status}")
        for key, job in self._jobs().items():
            if key not in self._running:
                self._running[key] = _processes.Process(target=job)
                self._running[key].start()

    def _jobs(self) -> dict[tuple[str, int], Callable[[], None]]:
        command = partial(workload.command, "--db", self.url)
        jobs: dict[tuple[str, int], Callable[[], None]] = {
            ("master", it.number): partial(
                workload.master, self.url, self.folder, self.seed, it, *own
            )
            for it, *own in zip(WRITERS, self.done, self._goals, strict=True)
        }
        jobs["import", 0] = partial(command, "import", str(self.log(self.last_file)))
        return jobs | {("aggregate-day", n): partial(command, "aggregate-day") for n in range(2)}

    def _check(self, name: str, problems: Iterable[str]) -> None:
        self.counts[f"checks: {name}"] += 1
        self.problems += islice(problems, 5)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the work and the faults' order")
    parser.add_argument("--faults", type=int, default=500)
    parser.add_argument("--sqlite", action="store_true", help="in place of PostgreSQL")
    args = parser.parse_args()
    began = time.monotonic()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="accounting-faults-")))
        server = None
        url, calm_url = (f"sqlite:///{folder / name}" for name in ("ledger.db", "calm.db"))
        if not args.sqlite:
            server = stack.enter_context(postgres.server(postgres.find_programs() or _missing()))
            url, calm_url = server.url, f"{server.url.rpartition('/')[0]}/calm"
            with psycopg.connect(url, autocommit=True) as admin:
                admin.execute("CREATE DATABASE calm")
        run = stack.enter_context(closing(Run(url, folder, args.seed, server)))
        for stage in (partial(run.inject, args.faults), run.finish, partial(run.compare, calm_url)):
            if not run.problems:
                stage()
    for name, number in sorted(run.counts.items()):
        if number:
            print(f"{name:<40}{number:>9,}")
    print(*run.problems, sep="\n", end="\n" * bool(run.problems))
    verdict = "FAILED" if run.problems else "Every check held"
    print(f"{verdict}: seed {args.seed}, {time.monotonic() - began:.0f} s.")
    return bool(run.problems)


def _missing() -> Path:
    sys.exit(f"{postgres.MISSING}. Install PostgreSQL, or pass --sqlite.")


if __name__ == "__main__":
    sys.exit(main())
