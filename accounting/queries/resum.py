"""For `verify`: whether the sums that `usage` and `waits` read agree with the recounted days."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from math import isclose
from typing import Any

from accounting.model.days import month_of
from accounting.queries.findings import Findings
from accounting.rollup.months import waits_by_level
from accounting.store import days, sums
from accounting.store.database import Transaction
from accounting.store.days import Row

_READ = "that `usage` and `waits` read"


class SumsWatch:
    """Give it the days in order. It holds one month's sums at a time."""

    def __init__(self, tx: Transaction, found: Findings) -> None:
        self._tx, self._found = tx, found
        self._unsummed = set(map(month_of, days.not_in_months(tx)))
        self._sound: dict[tuple[date, date], date | None] = {}  # A day of each, until one fails.
        self._waits: defaultdict[date, set[Row]] = defaultdict(set)

    def see(self, day: date, waits: Iterable[Row], is_sound: bool) -> None:
        """`waits` are the day's rows of `queue_daily`, each with its codes."""
        month = month_of(day)
        if month not in self._sound:
            self._sound[month] = day
            self._waits.clear()
            for row in sums.waits(self._tx, sums.BY_DAY, *month, {}):
                self._waits[row[0]].add(row[1:])
        if is_sound and self._waits[day] != set(waits):
            self._found.add("mismatch", day, f"The day's sums {_READ} differ from the records.")
            is_sound = False
        if not is_sound:
            self._sound[month] = None

    def check_months(self) -> None:
        for month, day in self._sound.items():
            if day and month not in self._unsummed and not self._is_the_sum_of_its_days(*month):
                message = f"The sums of {day:%Y-%m} {_READ} differ from those of its days."
                self._found.add("mismatch", day, message)

    def _is_the_sum_of_its_days(self, first: date, last: date) -> bool:
        tx = self._tx
        has, wants = (
            {row[1:-1]: row[-1] for row in sums.usage(tx, monthly, first, last, {*sums.OWNER}, {})}
            for monthly in (True, False)
        )
        levels = waits_by_level(first, sums.waits(tx, sums.BY_DAY, first, last, {}))
        return (
            has.keys() == wants.keys()
            and all(isclose(has[key], wants[key], rel_tol=1e-13) for key in has)
            and all(
                _undated(rows) == _undated(sums.waits(tx, level, first, last, {}))
                for level, rows in levels.items()
            )
        )


def _undated(rows: Iterable[Sequence[Any]]) -> set[Sequence[Any]]:
    return {row[1:] for row in rows}
