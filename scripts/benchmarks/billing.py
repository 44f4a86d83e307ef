"""Closing the months of a year, beside a `verify` of the same month."""

import sys
from collections import Counter
from collections.abc import Iterable
from datetime import date
from fractions import Fraction
from functools import partial
from itertools import pairwise
from math import floor
from pathlib import Path
from statistics import median
from typing import NamedTuple

from accounting import Ledger
from accounting.model.times import HOUR
from benchmarks import budgets, table
from benchmarks.harness import Bench, timed
from benchmarks.workload import DAYS, FIRST_DAY, Job, day_named, midnight

PROJECTS = 40
DEPARTMENTS = 8
MANAGER = "user7"  # Of one of the two faculties.

_RATES = """\
resource,price,currency,pool,from,unit,outcome,factor
cpu,0.04,USD,,,,,
memory,0.005,,,,,,
gpu,1.00,,,,,,
gpu,0.90,,,2023-07-01,,,
gpu,0.40,,pool7,,,,
,,,,,faculty1,,0.85
,,,,,,node_fail,0
"""


class _Month(NamedTuple):
    """A month of the year, with the numbers of its first day and of the next month's."""

    name: str
    first: int
    next_first: int


class _Line(NamedTuple):
    """What is rounded once. A user has one project, and no price changes inside a month."""

    month: str
    project: str
    username: str
    pool: str
    resource: str


_FIRSTS = [(date(FIRST_DAY.year, month, 1) - FIRST_DAY).days for month in range(1, 13)]
_MONTHS = [_Month(f"{day_named(a):%Y-%m}", a, b) for a, b in pairwise([*_FIRSTS, DAYS])]


def run(bench: Bench, kind: str, url: str, ledger: Ledger, jobs: Iterable[Job]) -> None:
    """Close each month of a year that is rolled up, and check each against the `jobs` it has."""
    _load_policy(bench.folder, ledger)
    for closed_before, month in enumerate(_MONTHS):
        if closed_before == 11:
            bench.settle(url)
            budgets.run(bench, kind, url, ledger)
        if closed_before in (1, 11):
            bench.settle(url)
            _report_close(kind, ledger, month, closed_before)
        else:
            ledger.billing.close(month.name)

    stored = dict(bench.sql(url, "SELECT period, sum(amount_minor) FROM charges GROUP BY 1"))
    if stored != (true := _cents_by_month(jobs)):
        sys.exit(f"the bills come to {stored} cents, and the jobs to {true}")
    bench.report_disk(url, f"with twelve months closed, {kind}")


def close_months(folder: Path, ledger: Ledger, days: int) -> None:
    """Close the months of a ledger that has the year's last `days`, without measuring anything."""
    _load_policy(folder, ledger)
    for month in _MONTHS:
        if month.next_first > DAYS - days:
            ledger.billing.close(month.name)


def _report_close(kind: str, ledger: Ledger, month: _Month, closed_before: int) -> None:
    first, last = day_named(month.first), day_named(month.next_first - 1)
    verify = partial(ledger.verify, from_day=first, to_day=last)
    verify_seconds = median(timed(verify) for _ in range(3))
    close_seconds = timed(partial(ledger.billing.close, month.name))
    work = f"`billing close` of {first:%B}, after {closed_before} of 12, {kind}"
    table.time_ratio(work, close_seconds, "`verify` of that month", verify_seconds)


def _load_policy(folder: Path, ledger: Ledger) -> None:
    """Two faculties with their departments and projects, of which one moves in each timed month."""
    org = ["project,unit,parent,from,managers", f",faculty0,,,{MANAGER}", ",faculty1,,,"]
    org += (f",department{number},faculty{number % 2},," for number in range(DEPARTMENTS))
    org += (f"project{number},department{number % DEPARTMENTS},,," for number in range(PROJECTS))
    org += ["project0,department2,,2023-02-15,", "project0,department4,,2023-12-10,"]

    year = "2023-01-01,2023-12-31"
    granted = ["unit,project,user,amount,hours,resource,from,to"]
    granted += (f",project{number},,2000000,,,{year}" for number in range(PROJECTS))
    granted += (f"department{number},,,,5000000,gpu,{year}" for number in range(DEPARTMENTS))
    granted += [f",,user0,1000000,,,{year}"]

    texts = {"rates": _RATES, "org": "\n".join(org), "budgets": "\n".join(granted)}
    for name, text in texts.items():
        (folder / f"{name}.csv").write_text(text)
    ledger.billing.load(
        rates=folder / "rates.csv", org=folder / "org.csv", budgets=folder / "budgets.csv"
    )


def _cents_by_month(jobs: Iterable[Job]) -> dict[str, int]:
    """What each month costs, worked out from the jobs with none of the ledger's code."""
    bounds = [(month.name, midnight(month.first), midnight(month.next_first)) for month in _MONTHS]
    used: Counter[_Line] = Counter()
    for job in jobs:
        end = job.end or midnight(DAYS)
        for month, since, until in bounds:
            if job.start < until and end > since:
                micros = min(end, until) - max(job.start, since)
                for resource, amount in job.description["resources"].items():
                    line = _Line(month, job.project, job.username, job.resource_pool, resource)
                    used[line] += amount * micros
    cents: Counter[str] = Counter()
    for line, amount_micros in used.items():
        cents[line.month] += floor(_price(line) * amount_micros * 100 / HOUR + Fraction(1, 2))
    return dict(cents)


def _price(line: _Line) -> Fraction:
    """The same prices as `_RATES` gives. The projects with odd numbers are in `faculty1`."""
    gpu = "1.00" if line.month < "2023-07" else "0.90"
    if line.pool == "pool7":
        gpu = "0.40"
    price = Fraction({"cpu": "0.04", "memory": "0.005", "gpu": gpu}[line.resource])
    if int(line.project.removeprefix("project")) % 2:
        price *= Fraction("0.85")
    return price
