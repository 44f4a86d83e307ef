"""`usage`, `waits` and `now`, beside the same answers from the records in SQL."""

import math
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from statistics import median
from typing import Any

from accounting import Ledger
from benchmarks.harness import Bench, agree, at_most, faster, row, shown, timed
from benchmarks.workload import DAYS, day_named, midnight

_START, _END = midnight(0), midnight(DAYS)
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


def run(bench: Bench, kind: str, url: str, year: Ledger, tenth: Ledger) -> None:
    days: dict[str, Any] = {"from_day": day_named(0), "to_day": day_named(DAYS - 1)}
    with closing(bench.connect(url)) as connection:

        def raw(query: str) -> list[Any]:
            return list(connection.execute(query))

        for by in ("username", "resource_pool"):
            ours, used = _best(partial(year.usage, by=by, **days))
            theirs, rows = _best(partial(raw, _USAGE.format(by=by)))
            agree("usage", [(getattr(it, by), it.seconds) for it in used], rows)
            faster(f"A year's `usage` by {by}, {kind}", ours, "SQL on the records", theirs, 20)
            if kind == "SQLite":  # It has no percentiles.
                continue
            ours, waits = _best(partial(year.waits, by=by, **days))
            theirs, rows = _best(partial(raw, _WAITS.format(by=by)))
            agree(
                "waits",
                [(getattr(it, by), it.waits, it.mean_seconds) for it in waits],
                [it[:3] for it in rows],
            )
            exact = {it[0]: it[3] for it in rows}
            for it in waits:
                pairs = zip(
                    (it.median_seconds, it.p90_seconds, it.p99_seconds),
                    exact[getattr(it, by)],
                    strict=True,
                )
                if not all(math.isclose(a, b, rel_tol=0.01) for a, b in pairs):
                    sys.exit(f"a percentile of {it} is over 1% from {exact[getattr(it, by)]}")
            faster(f"A year's `waits` by {by}, {kind}", ours, "SQL on the records", theirs, 20)
    shifted: dict[str, Any] = days | {"from_day": day_named(15)}
    for name, ask in (("usage", year.usage), ("waits", year.waits)):
        took = shown(_best(partial(ask, by="username", **shifted))[0])
        row(f"`{name}` by username from the middle of January, {kind}", took, "", "")
    (long, many), (short, few) = _best(year.now), _best(tenth.now)
    sizes = [it.running + it.pending for it in (many, few)]
    work = f"`now` for each open allocation, 365 days of history, {kind}"
    at_most(work, long / sizes[0], "36 days of history", short / sizes[1], 1.3)


def _best(ask: Callable[[], Any]) -> tuple[float, Any]:
    """The median time once it is warm, and the answer."""
    answer = ask()
    return median(timed(ask) for _ in range(7)), answer
