"""For `verify`: whether the sums that `usage` and `waits` read agree with the recounted days."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from math import isclose

from msgspec import structs

from accounting.audit.findings import Findings
from accounting.model.figures import WaitSum
from accounting.rollup.periods import summed_by_owner, summed_by_pool
from accounting.store import sums
from accounting.store.engine.database import Transaction
from accounting.store.sums import DAY, MONTH, OWNER, YEAR, Period, UsageSum

_READ = "that `usage` and `waits` read"


class SumsWatch:
    """Checks the stored sums of the days that it is shown, in order, and of their periods.

    A fault is reported at the lowest level that has it.
    """

    def __init__(self, tx: Transaction, found: Findings) -> None:
        self._tx, self._found = tx, found
        self._skipped = sums.outdated(tx)
        self._seen: dict[Period, date] = {}  # A day of each.
        self._waits: defaultdict[date, set[WaitSum]] = defaultdict(set)  # Of one month at a time.

    def see(self, day: date, waits: Iterable[WaitSum], is_sound: bool) -> None:
        """Compare a day's stored sums with its recounted `waits`, if its public rows are sound."""
        month = sums.period_of(MONTH, day)
        if month not in self._seen:
            self._seen[month] = self._seen[sums.period_of(YEAR, day)] = day
            self._waits.clear()
            for stored in sums.waits(self._tx, Period(DAY, month.first, month.last), {}):
                self._waits[stored.first_day].add(stored)
        if not is_sound:
            self._fail(day)
        elif self._waits[day] != set(waits):
            self._fail(day, f"The day's sums {_READ} differ from the records.")

    def check_periods(self) -> None:
        """Check that each month seen is the sum of its days, and each year that of its months."""
        for period, day in sorted(self._seen.items()):
            if period not in self._skipped and not self._is_the_sum_of_its_parts(period):
                name = f"{day:%Y-%m}" if period.level == MONTH else day.year
                self._fail(day, f"The sums of {name} {_READ} differ from those of its days.")

    def _fail(self, day: date, message: str | None = None) -> None:
        self._skipped.update(sums.period_of(level, day) for level in (MONTH, YEAR))
        if message:
            self._found.add("mismatch", day, message)

    def _is_the_sum_of_its_parts(self, period: Period) -> bool:
        stored, expected = self._usage(period), self._usage(period.parts)
        parts = sums.waits(self._tx, period.parts, {})
        owners = sums.waits(self._tx, period, {})
        pools = sums.waits(self._tx, period, {}, of_pools=True)
        return (
            stored.keys() == expected.keys()
            and all(isclose(stored[key], expected[key], rel_tol=1e-13) for key in stored)
            and set(owners) == set(summed_by_owner(period.first, parts))
            and set(pools) == set(summed_by_pool(period.first, owners))
        )

    def _usage(self, period: Period) -> dict[UsageSum, float]:
        """The seconds of each owner and resource."""
        rows = sums.usage(self._tx, period, OWNER, {})
        return {structs.replace(row, seconds=0): row.seconds for row in rows}
