"""Checking the stored sums by day, month and year, which `usage` and `waits` read.

A day's sums are compared with the recount. A month's are compared with the sum of its days, and a
year's with the sum of its months. So a fault is reported once, at the lowest level that has it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from math import isclose

from msgspec.structs import replace

from accounting.audit.compare import MISMATCH
from accounting.audit.findings import Found
from accounting.model.figures import WaitSum
from accounting.rollup.periods import summed_by_owner, summed_by_pool
from accounting.store import sums
from accounting.store.engine.database import Transaction
from accounting.store.sums import DAY, MONTH, OWNER, YEAR, Period, UsageSum

_THAT_QUERIES_READ = "that `usage` and `waits` read"
_TOLERANCE = 1e-13  # The database adds up doubles, in any order.


class SumsCheck:
    """Give `check_day` or `skip_day` each compared day in order, and then call `check_periods`."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        # The months and years that are not expected to add up: those that are due to be summed
        # again, and those with a fault at a lower level.
        self._skipped = sums.outdated(tx)
        # The months and years that were met, each with a day to report it under.
        self._periods: dict[Period, date] = {}
        # The stored sums of waits, for the days of one month at a time.
        self._stored_waits: defaultdict[date, set[WaitSum]] = defaultdict(set)

    def check_day(self, day: date, recounted: Iterable[WaitSum]) -> list[Found]:
        """Compare the stored sums of a day's waits with the recounted ones."""
        self._enter_month_of(day)
        if self._stored_waits[day] == set(recounted):
            return []
        self._skip_periods_of(day)
        message = f"The day's sums {_THAT_QUERIES_READ} differ from the records."
        return [Found(MISMATCH, day, message)]

    def skip_day(self, day: date) -> None:
        """Pass over a day whose public rows were wrong already, and over its month and year."""
        self._enter_month_of(day)
        self._skip_periods_of(day)

    def check_periods(self) -> Iterator[Found]:
        """Compare each month that was met with its days, and then each year with its months."""
        for period, day in sorted(self._periods.items()):
            if period in self._skipped:
                continue
            if self._usage_adds_up(period) and self._waits_add_up(period):
                continue
            self._skip_periods_of(day)
            name = f"{day:%Y-%m}" if period.level == MONTH else day.year
            message = f"The sums of {name} {_THAT_QUERIES_READ} differ from those of its days."
            yield Found(MISMATCH, day, message)

    def _enter_month_of(self, day: date) -> None:
        """If this is the first day that is met of its month, read that month's sums of waits."""
        month = sums.period_of(MONTH, day)
        if month in self._periods:
            return
        self._periods[month] = day
        self._periods[sums.period_of(YEAR, day)] = day
        self._stored_waits.clear()
        for wait_sum in sums.waits(self._tx, Period(DAY, month.first, month.last), {}):
            self._stored_waits[wait_sum.first_day].add(wait_sum)

    def _skip_periods_of(self, day: date) -> None:
        self._skipped |= {sums.period_of(MONTH, day), sums.period_of(YEAR, day)}

    def _usage_adds_up(self, period: Period) -> bool:
        stored, of_parts = self._usage_in(period), self._usage_in(period.parts)
        if stored.keys() != of_parts.keys():
            return False
        return all(isclose(stored[key], of_parts[key], rel_tol=_TOLERANCE) for key in stored)

    def _usage_in(self, period: Period) -> dict[UsageSum, float]:
        """The seconds of each owner and resource. The key is the row without its seconds."""
        rows = sums.usage(self._tx, period, OWNER, {})
        return {replace(row, seconds=0): row.seconds for row in rows}

    def _waits_add_up(self, period: Period) -> bool:
        """Whether the owners' waits follow from the level below, and the pools' from those."""
        parts = sums.waits(self._tx, period.parts, {})
        of_owners = sums.waits(self._tx, period, {})
        of_pools = sums.waits(self._tx, period, {}, of_pools=True)
        if _undated(of_owners) != _undated(summed_by_owner(period.first, parts)):
            return False
        return _undated(of_pools) == _undated(summed_by_pool(period.first, of_owners))


def _undated(wait_sums: Iterable[WaitSum]) -> set[WaitSum]:
    return {replace(wait_sum, first_day=date.min) for wait_sum in wait_sums}
