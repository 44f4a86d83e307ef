"""`usage`, `efficiency`, `waits`, `now` and `export`, beside other ways to the same answers."""

import math
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any, Generic, TypeVar

from accounting import Ledger
from accounting.model.efficiency import MEASURABLE
from accounting.results import Usage, Waits
from benchmarks import exporting, table, workload
from benchmarks.harness import Bench, agree, timed
from benchmarks.workload import DAYS, day_named, midnight

T = TypeVar("T")

_YEAR = range(DAYS)
_CUT_RANGES = {
    "from 16 January": range(15, DAYS),
    "from 16 January to 15 December": range(15, DAYS - 16),
    "from 2 January to 30 December": range(1, DAYS - 1),  # No range has more odd days.
}
_MEASURED_DAYS = range(10)
_JOBS_A_DAY = 20_000
_MEASURE_ALL = """
    UPDATE accounting_records SET outcome = 'completed',
        cpu_used_us = (end_us - start_us) * (start_us % 9),
        peak_memory_nano = end_us % 9000000000, gpu_utilisation_nano = start_us % 1000000000
"""
# These read the records' integer columns, which is quicker than the views. The master is alive.
_USAGE = """
    SELECT {by}, sum(slots_nano / 1000000000 * (
        CASE WHEN end_us < {end} THEN end_us ELSE {end} END - {since}) * CAST(1e-6 AS float8))
    FROM accounting_records WHERE {lasts} AND start_us < {end} GROUP BY 1
"""
_WAITS = """
    SELECT {by}, count(*), avg(w),
           percentile_cont(ARRAY[0.5, 0.9, 0.99]) WITHIN GROUP (ORDER BY w)
    FROM (SELECT *, (grant_us - request_us) * CAST(1e-6 AS float8) AS w FROM accounting_records
          WHERE grant_us >= {start} AND grant_us < {end}) AS waits
    GROUP BY 1
"""


@dataclass(frozen=True)
class _Measured(Generic[T]):
    answer: T
    seconds: float


def run(bench: Bench, kind: str, url: str, year: Ledger, tenth: Ledger) -> None:
    """Time the questions on a year's ledger at `url`, and on one with a tenth of its history."""
    with closing(bench.connect(url)) as connection:
        for by in ("username", "resource_pool"):
            _usage(kind, year, connection, by)
            if kind != "SQLite":  # It has no percentiles.
                _waits(kind, year, connection, by)
            _cut_ranges(kind, year, connection, by)
    _efficiency(bench, kind)
    exporting.run(bench, kind, url, year)

    work = f"`now` for each open allocation, 365 days of history, {kind}"
    table.time_ratio(
        work, _now_per_allocation(year), "36 days of history", _now_per_allocation(tenth)
    )


def _usage(kind: str, ledger: Ledger, connection: Any, by: str) -> None:
    ours = _measure(partial(ledger.usage, by=by, **_named(_YEAR)))
    theirs = _measure(partial(_usage_in_sql, connection, by, _YEAR))
    _check_usage(ours.answer, theirs.answer, by)
    work = f"A year's `usage` by {by}, {kind}"
    table.speedup(work, ours.seconds, "SQL on the records", theirs.seconds)


def _waits(kind: str, ledger: Ledger, connection: Any, by: str) -> None:
    ours = _measure(partial(ledger.waits, by=by, **_named(_YEAR)))
    theirs = _measure(partial(_waits_in_sql, connection, by, _YEAR))
    _check_waits(ours.answer, theirs.answer, by)
    work = f"A year's `waits` by {by}, {kind}"
    table.speedup(work, ours.seconds, "SQL on the records", theirs.seconds)


def _efficiency(bench: Bench, kind: str) -> None:
    """On a ledger of its own, in which every job is measured. Both questions read the records."""
    url = bench.database(kind)
    with Ledger(url) as ledger:
        ledger.migrate()
        jobs = workload.jobs(bench.seed, bench.scaled(_JOBS_A_DAY), _MEASURED_DAYS)
        workload.load(
            url, (job for job in jobs if job.end), lambda job: {"name": job.resource_pool}
        )
        bench.sql(url, _MEASURE_ALL)
        ledger.aggregate_day()
        bench.settle(url)
        ours = _measure(partial(ledger.efficiency, by="user", jobs=0))
        with_jobs = _measure(partial(ledger.efficiency, by="user"))
        theirs = _measure(partial(ledger.usage, by="user,outcome", resource=MEASURABLE))
    agree(
        "held hours",
        [(total.resource, total.held_hours) for total in ours.answer.totals],
        [(total.resource, total.hours) for total in theirs.answer.totals],
    )
    work = f"Ten measured days' `efficiency` by user, {kind}"
    note = f", or {table.duration(with_jobs.seconds)} with the lists of jobs"
    table.time_ratio(work, ours.seconds, "`usage` by user and outcome", theirs.seconds, note)


def _cut_ranges(kind: str, ledger: Ledger, connection: Any, by: str) -> None:
    usage, waits = partial(ledger.usage, by=by), partial(ledger.waits, by=by)
    for words, days in _CUT_RANGES.items():
        _check_usage(usage(**_named(days)), _usage_in_sql(connection, by, days), by)
        if kind != "SQLite":
            _check_waits(waits(**_named(days)), _waits_in_sql(connection, by, days), by)
        _beside_the_year(f"`usage` by {by} {words}, {kind}", usage, days)
        _beside_the_year(f"`waits` by {by} {words}, {kind}", waits, days)


def _beside_the_year(work: str, ask: Callable[..., object], days: range) -> None:
    """Report a question about some days. It takes turns with the same about the whole year."""
    part, whole = [], []
    for _ in range(7):
        part.append(timed(partial(ask, **_named(days))))
        whole.append(timed(partial(ask, **_named(_YEAR))))
    table.time_ratio(work, median(part), "the whole year", median(whole))


def _named(days: range) -> dict[str, Any]:
    """The keywords that ask for the year's days with these numbers."""
    return {"from_day": day_named(days.start), "to_day": day_named(days.stop - 1)}


def _usage_in_sql(connection: Any, by: str, days: range) -> list[Any]:
    start, end = midnight(days.start), midnight(days.stop)
    since, lasts = "start_us", f"start_us >= {start}"
    if days.start > 0:  # Only then may a hold have begun earlier.
        since = f"CASE WHEN start_us > {start} THEN start_us ELSE {start} END"
        lasts = f"(end_us > {start} OR end_us IS NULL)"
    return list(connection.execute(_USAGE.format(by=by, since=since, lasts=lasts, end=end)))


def _waits_in_sql(connection: Any, by: str, days: range) -> list[Any]:
    query = _WAITS.format(by=by, start=midnight(days.start), end=midnight(days.stop))
    return list(connection.execute(query))


def _check_usage(ours: Sequence[Usage], theirs: list[Any], by: str) -> None:
    agree("usage", [(getattr(row, by), row.seconds) for row in ours], theirs)


def _check_waits(ours: Sequence[Waits], theirs: list[Any], by: str) -> None:
    their_means, exact_percentiles = [], {}
    for group, waits, mean, percentiles in theirs:
        their_means.append((group, waits, mean))
        exact_percentiles[group] = percentiles
    agree(
        "waits",
        [(getattr(row, by), row.waits, row.mean_seconds) for row in ours],
        their_means,
    )
    for row in ours:
        exact = exact_percentiles[getattr(row, by)]
        estimates = (row.median_seconds, row.p90_seconds, row.p99_seconds)
        for estimate, true in zip(estimates, exact, strict=True):
            if estimate is None or not math.isclose(estimate, true, rel_tol=0.01):
                sys.exit(f"a percentile of {row} is over 1% from {exact}")


def _now_per_allocation(ledger: Ledger) -> float:
    now = _measure(ledger.now)
    return now.seconds / (now.answer.running + now.answer.pending)


def _measure(ask: Callable[[], T]) -> _Measured[T]:
    """Ask once for the answer, which also warms the caches, and then take the median time."""
    answer = ask()
    return _Measured(answer, median(timed(ask) for _ in range(7)))
