"""`usage`, `waits` and `now`, beside the same answers from the records in SQL."""

import math
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any, Generic, TypeVar

from accounting import Ledger
from benchmarks import table
from benchmarks.harness import Bench, agree, timed
from benchmarks.workload import DAYS, day_named, midnight

T = TypeVar("T")

_START, _END = midnight(0), midnight(DAYS)
_YEAR: dict[str, Any] = {"from_day": day_named(0), "to_day": day_named(DAYS - 1)}
# These read the records' integer columns, which is quicker than the views. The master is alive.
_USAGE = f"""
    SELECT {{by}}, sum(slots_nano / 1000000000 * (
        CASE WHEN end_us < {_END} THEN end_us ELSE {_END} END - start_us) * CAST(1e-6 AS float8))
    FROM accounting_records WHERE start_us >= {_START} AND start_us < {_END} GROUP BY 1
"""
_WAITS = f"""
    SELECT {{by}}, count(*), avg(w),
           percentile_cont(ARRAY[0.5, 0.9, 0.99]) WITHIN GROUP (ORDER BY w)
    FROM (SELECT *, (grant_us - request_us) * CAST(1e-6 AS float8) AS w FROM accounting_records
          WHERE grant_us >= {_START} AND grant_us < {_END}) AS waits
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

    part_of_the_year: dict[str, Any] = _YEAR | {"from_day": day_named(15)}
    for name, ask in (("usage", year.usage), ("waits", year.waits)):
        seconds = _measure(partial(ask, by="username", **part_of_the_year)).seconds
        work = f"`{name}` by username from the middle of January, {kind}"
        table.row(work, table.duration(seconds))

    work = f"`now` for each open allocation, 365 days of history, {kind}"
    table.time_ratio(
        work, _now_per_allocation(year), "36 days of history", _now_per_allocation(tenth)
    )


def _usage(kind: str, ledger: Ledger, connection: Any, by: str) -> None:
    ours = _measure(partial(ledger.usage, by=by, **_YEAR))
    theirs = _measure(lambda: list(connection.execute(_USAGE.format(by=by))))
    agree("usage", [(getattr(row, by), row.seconds) for row in ours.answer], theirs.answer)
    work = f"A year's `usage` by {by}, {kind}"
    table.speedup(work, ours.seconds, "SQL on the records", theirs.seconds)


def _waits(kind: str, ledger: Ledger, connection: Any, by: str) -> None:
    ours = _measure(partial(ledger.waits, by=by, **_YEAR))
    theirs = _measure(lambda: list(connection.execute(_WAITS.format(by=by))))
    their_means, exact_percentiles = [], {}
    for group, waits, mean, percentiles in theirs.answer:
        their_means.append((group, waits, mean))
        exact_percentiles[group] = percentiles
    agree(
        "waits",
        [(getattr(row, by), row.waits, row.mean_seconds) for row in ours.answer],
        their_means,
    )
    for row in ours.answer:
        exact = exact_percentiles[getattr(row, by)]
        estimates = (row.median_seconds, row.p90_seconds, row.p99_seconds)
        for estimate, true in zip(estimates, exact, strict=True):
            if estimate is None or not math.isclose(estimate, true, rel_tol=0.01):
                sys.exit(f"a percentile of {row} is over 1% from {exact}")
    work = f"A year's `waits` by {by}, {kind}"
    table.speedup(work, ours.seconds, "SQL on the records", theirs.seconds)


def _now_per_allocation(ledger: Ledger) -> float:
    now = _measure(ledger.now)
    return now.seconds / (now.answer.running + now.answer.pending)


def _measure(ask: Callable[[], T]) -> _Measured[T]:
    """Ask once for the answer, which also warms the caches, and then take the median time."""
    answer = ask()
    return _Measured(answer, median(timed(ask) for _ in range(7)))
