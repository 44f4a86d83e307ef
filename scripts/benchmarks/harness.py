"""What the benchmarks share: fresh databases, timing, checks and the report's rows."""

import math
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

import psycopg

KINDS = ("PostgreSQL", "SQLite")
TABLES = ("resource_aggregates", "usage_daily", "queue_daily")
DERIVED = (*TABLES, "accounting_days", "accounting_usage_sums", "accounting_wait_sums")

_WITH_PEAK = """
import sys
from accounting.cli.main import accounting
status = accounting()
print(*(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
sys.exit(status)
"""


class Bench:
    def __init__(
        self, server: str, folder: Path, seed: int, full: bool, kinds: Sequence[str]
    ) -> None:
        self.folder, self.seed, self.full, self.kinds = folder, seed, full, kinds
        self._server, self._numbers = server, count()

    def scaled(self, number: int) -> int:
        return number if self.full else number // 50

    def database(self, kind: str) -> str:
        """The URL of a new, empty one."""
        name = f"bench{next(self._numbers)}"
        if kind == "SQLite":
            return f"sqlite:///{self.folder / name}.db"
        self.sql(self._server, f"CREATE DATABASE {name}")
        return f"{self._server.rpartition('/')[0]}/{name}"

    @staticmethod
    def connect(url: str) -> Any:
        """The driver's own connection, in autocommit mode."""
        if url.startswith("sqlite"):
            return sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None)
        return psycopg.connect(url, autocommit=True)

    def sql(self, url: str, statement: str) -> list[Any]:
        with closing(self.connect(url)) as connection:
            cursor = connection.execute(statement)
            return list(cursor) if cursor.description else []

    def settle(self, url: str) -> None:
        """Do now what PostgreSQL would do in the background, in the middle of a measurement."""
        if not url.startswith("sqlite"):
            self.sql(url, "VACUUM ANALYZE")
            self.sql(url, "CHECKPOINT")

    def jobs_and_slot_seconds(self, url: str) -> tuple[int, float]:
        used = "sum(slots_nano / 1e9 * (end_us - start_us) / 1e6)"
        [(jobs, seconds)] = self.sql(url, f"SELECT count(*), {used} FROM accounting_records")
        return jobs, float(seconds)

    def import_command(self, work: str, kind: str, whole: Path, tenth: Path) -> None:
        """Report the time and memory of `accounting import`, which tunes its own process."""
        url, began = self.database(kind), time.perf_counter()
        peak = peak_megabytes("import", whole, "--db", url)
        seconds = time.perf_counter() - began
        [(jobs,)] = self.sql(url, "SELECT count(*) FROM allocations")
        row(f"{work}, whole process, {kind}", shown(seconds), "", f"{jobs / seconds:,.0f} a second")
        peak_of_tenth = peak_megabytes("import", tenth, "--db", self.database(kind))
        flat_memory(f"{work}, {kind}", peak, peak_of_tenth)

    def disk(self, url: str, what: str) -> None:
        size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        if not url.startswith("sqlite"):
            size = "SELECT pg_database_size(current_database())"
        [(used,)] = self.sql(url, size)
        [(number,)] = self.sql(url, "SELECT count(*) FROM allocations")
        each = f"{used / number:,.0f} bytes each"
        row(f"Disk for {number:,} allocations, {what}", f"{used / 1e6:,.0f} MB", "", each)


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def peak_megabytes(*arguments: object) -> float:
    """Run `accounting` in a process of its own. This needs Linux."""
    command = [sys.executable, "-c", _WITH_PEAK, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"accounting {arguments[0]} failed: {done.stdout}{done.stderr}")
    return int(done.stdout.split()[-1]) * 1024 / 1e6


def agree(what: str, ours: Iterable[Sequence[Any]], theirs: Iterable[Sequence[Any]]) -> None:
    """Stop unless the rows are the same. Baselines round as they go, so numbers get some slack."""
    left, right = (sorted(map(_comparable, rows)) for rows in (ours, theirs))
    if not left or len(left) != len(right):
        sys.exit(f"{what}: we have {len(left):,} rows, and the baseline has {len(right):,}")
    for a, b in zip(left, right, strict=True):
        numbers = zip(a[1], b[1], strict=True)
        if a[0] != b[0] or not all(math.isclose(x, y, rel_tol=1e-9) for x, y in numbers):
            sys.exit(f"{what}: we have {a}, and the baseline has {b}")


def row(
    work: str, ours: str, baseline: str, result: str, target: str = "", met: bool = True
) -> None:
    verdict = target and f"{target}: {'met' if met else '**missed**'}"
    print(f"| {work} | {ours} | {baseline} | {result} | {verdict} |", flush=True)


def at_most(
    work: str, ours: float, name: str, baseline: float, limit: float, note: str = ""
) -> None:
    ratio = ours / baseline
    against = f"{shown(baseline)}, {name}"
    row(work, shown(ours) + note, against, f"{ratio:.2f} times", f"{limit:g} times", ratio <= limit)


def faster(work: str, ours: float, name: str, baseline: float, factor: float) -> None:
    ratio = baseline / ours
    result, target = f"{ratio:.1f} times faster", f"{factor:g} times faster"
    row(work, shown(ours), f"{shown(baseline)}, {name}", result, target, ratio >= factor)


def flat_memory(work: str, ours: float, tenth: float) -> None:
    ratio = ours / tenth
    figures = f"{ours:.0f} MB", f"{tenth:.0f} MB, a tenth of the size", f"{ratio:.2f} times"
    row(f"Peak memory, {work}", *figures, "1.5 times and 250 MB", ratio <= 1.5 and ours < 250)


def shown(seconds: float) -> str:
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    value = seconds * factor
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def _comparable(values: Sequence[Any]) -> tuple[list[str], list[float]]:
    numbers = [value for value in values if isinstance(value, int | float)]
    return [str(value) for value in values if not isinstance(value, int | float)], numbers
