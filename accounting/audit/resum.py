"""For `verify`: whether the sums that `usage` and `waits` read agree with the recounted days."""

from collections.abc import Iterable, Sequence
from datetime import date
from math import isclose
from typing import Any

from accounting.audit.findings import Findings
from accounting.rollup.periods import summed, summed_by_pool
from accounting.store import sums
from accounting.store.daily import Row
from accounting.store.engine.database import Transaction
from accounting.store.sums import DAY, MONTH, OWNER, YEAR, Period

_READ = "that `usage` and `waits` read"


class SumsWatch:
    """Give it the days in order. A fault is reported at the lowest level that has it."""

    def __init__(self, tx: Transaction, found: Findings) -> None:
        self._tx, self._found = tx, found
        self._skipped = sums.outdated(tx)
        self._seen: dict[Period, date] = {}  # A day of each.
        self._waits: dict[date, set[Row]] = {}  # Of one month at a time.

    def see(self, day: date, waits: Iterable[Row], is_sound: bool) -> None:
        """`waits` are the day's rows of `queue_daily`, each with its codes."""
        if (month := sums.period_of(MONTH, day)) not in self._seen:
            self._seen[month] = self._seen[sums.period_of(YEAR, day)] = day
            self._waits.clear()
            for row in sums.waits(self._tx, DAY, month.first, month.last, {}):
                self._waits.setdefault(row[0], set()).add(row[1:])
        if not is_sound:
            self._fail(day)
        elif self._waits.get(day, set()) != set(waits):
            self._fail(day, f"The day's sums {_READ} differ from the records.")

    def check_periods(self) -> None:
        for period, day in sorted(self._seen.items()):
            if period not in self._skipped and not self._is_the_sum_of_its_parts(period):
                name = f"{day:%Y-%m}" if period.level == MONTH else day.year
                self._fail(day, f"The sums of {name} {_READ} differ from those of its days.")

    def _fail(self, day: date, message: str | None = None) -> None:
        self._skipped.update(sums.period_of(level, day) for level in (MONTH, YEAR))
        if message:
            self._found.add("mismatch", day, message)

    def _is_the_sum_of_its_parts(self, period: Period) -> bool:
        tx, (level, first, last) = self._tx, period
        has, wants = (
            {row[1:-1]: row[-1] for row in sums.usage(tx, run, set(OWNER), {})}
            for run in (period, period._replace(level=level - 1))
        )
        parts, owners, pools = (
            sums.waits(tx, it, first, last, {}) for it in (level - 1, level, -level)
        )
        return (
            has.keys() == wants.keys()
            and all(isclose(has[key], wants[key], rel_tol=1e-13) for key in has)
            and _undated(owners) == _undated(summed(first, parts))
            and _undated(pools) == _undated(summed_by_pool(first, owners))
        )


def _undated(rows: Iterable[Sequence[Any]]) -> set[Sequence[Any]]:
    return {row[1:] for row in rows}
