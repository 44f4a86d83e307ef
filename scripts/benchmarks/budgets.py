"""Checking budgets before an admission, and counting them afresh, beside a year's `usage`."""

import sys
from collections.abc import Callable
from functools import partial
from statistics import median

from accounting import Ledger
from accounting.model.times import SECOND, to_datetime
from accounting.results import BudgetStatus
from benchmarks import table
from benchmarks.harness import Bench, agree, timed
from benchmarks.workload import DAYS, day_named, midnight

_CHECKS = 2000
_BASELINE = "a year's `usage` by username"


def run(bench: Bench, kind: str, url: str, ledger: Ledger) -> None:
    """Time the budgets of a year's ledger, whose policy gives some to projects."""
    usage = partial(ledger.usage, by="username", from_day=day_named(0), to_day=day_named(DAYS - 1))
    usage()  # It warms the caches.
    baseline = _median_time(usage, 7)
    budgets = ledger.budgets()
    closed = bench.value(url, "SELECT count(DISTINCT period) FROM charges")
    project = next(status.project for status in budgets if status.project)

    for what, count in (
        (f"all {len(budgets)} budgets", ledger.budgets),
        ("one project's budget", partial(ledger.budgets, project=project)),
    ):
        work = f"A fresh count of {what}, {closed} months closed, {kind}"
        table.time_ratio(work, _median_time(count, 3), _BASELINE, baseline)
    _check_against_usage(ledger, budgets)
    _report_checks(kind, url, project, baseline)


def _report_checks(kind: str, url: str, project: str, baseline: float) -> None:
    """Time a guard at the last second of the year, when the year's budgets still apply."""
    last_second = to_datetime(midnight(DAYS) - SECOND)
    with Ledger(url, clock=lambda: last_second) as ledger:
        check = partial(ledger.budget_guard().check, project=project, username="user0")
        first, later = timed(check), _median_time(check, _CHECKS)
        checked = check().budgets
        if not checked or not set(checked) <= set(ledger.budgets()):
            sys.exit(f"a guard gives {checked}, which a fresh count does not")
    table.time_ratio(f"A guard's first check, which counts, {kind}", first, _BASELINE, baseline)
    work = f"Each later check, of {len(checked)} budgets, {kind}"
    against = f"{table.duration(baseline)}, {_BASELINE}"
    table.row(work, table.duration(later), baseline=against, result=f"{later / baseline:.4f} times")


def _check_against_usage(ledger: Ledger, budgets: tuple[BudgetStatus, ...]) -> None:
    """Exit unless each unit's budget of hours has used what `usage` says."""
    for status in budgets:
        if status.unit and status.resource:
            rows = ledger.usage(
                unit=status.unit,
                resource=status.resource,
                from_day=status.first_day,
                to_day=status.last_day,
            )
            agree("a budget's hours", [[float(status.used)]], [[sum(row.hours for row in rows)]])


def _median_time(work: Callable[[], object], times: int) -> float:
    return median(timed(work) for _ in range(times))
