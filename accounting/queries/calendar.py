"""The days of a question, and where each one's figures are best read."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date
from functools import cached_property
from itertools import groupby

from accounting.model.days import day_of, days_between, span_of, zone_named
from accounting.model.life import Heartbeats
from accounting.model.times import latest
from accounting.queries.scope import Scope, recent_start
from accounting.rollup.stale import standing
from accounting.store import daily, intervals, sums
from accounting.store.engine.database import Transaction
from accounting.store.records import clocks
from accounting.store.sums import DAY, MONTH, YEAR, Period

RECORDS = -1  # In place of a level of sums.


class Calendar:
    """An open side of the range is where the data ends."""

    def __init__(self, tx: Transaction, scope: Scope, now: int) -> None:
        self.tx, self.scope, self.now = tx, scope, now
        self.zone = zone_named(daily.settings(tx).timezone)
        self.today = day_of(now, self.zone)
        stands, self.began = standing(tx, now)
        # A roll-up whose clock was ahead may have stored a day as over that is not.
        self._stands = {day: stands[day] and day < self.today for day in stands}
        self._first_with_data = day_of(self.began, self.zone) if self.began else self.today
        if scope.recent:
            self.first, self.last = recent_start(self.today, *scope.recent), self.today
        else:
            self.first = scope.first or min(self._first_with_data, scope.last or self.today)
            self.last = scope.last or max(self.last_with_data, self.first)
        unsettled = (day for day in self._days(self.first, self.last) if not self._stands.get(day))
        self._unsettled = list(unsettled)
        self._provisional = {scope.period_of(day) for day in self._unsettled}

    @property
    def not_rolled_up(self) -> int:
        """How many of the range's finished days are missing or stale."""
        return sum(day < self.today for day in self._unsettled)

    def is_provisional(self, period: date | None) -> bool:
        """Whether it has a day that is not over, or not rolled up. `None` is the whole range."""
        return period in self._provisional if period else bool(self._unsettled)

    @cached_property
    def heartbeats(self) -> Heartbeats:
        return clocks.true_heartbeats(self.tx, self.now)

    @cached_property
    def last_instant(self) -> int | None:
        open_ends = (
            self.heartbeats.open_until(source, seen, watchers, self.now)
            for source, seen, watchers in intervals.open_hold_signs(self.tx)
        )
        return latest(intervals.last_time(self.tx), self.began, *open_ends)

    @property
    def last_with_data(self) -> date:
        last = self.last_instant
        return min(day_of(last, self.zone), self.today) if last else self.today

    def span(self, first: date, last: date) -> tuple[int, int]:
        return span_of(first, last, self.zone)

    def stretches(
        self, first: date, last: date, stored: bool, cuts: Iterable[date] = ()
    ) -> Iterator[Period]:
        """Runs of days, each with the coarsest level that is up to date.

        A run of records lies in one period. Neither it, a month nor a year has a cut inside.
        """
        wanted, cuts = list(self._days(first, last)), sorted(cuts)
        levels = {day: DAY for day in wanted if stored and self._stands.get(day)}
        coarse = {None: (MONTH, YEAR), "month": (MONTH,)}.get(self.scope.period, ())
        outdated = sums.outdated(self.tx) if levels and coarse else set()
        stale = [day for day, stands in self._stands.items() if not stands]
        months = {day.replace(day=1) for day in levels}
        for period in sorted({sums.period_of(it, day) for it in coarse for day in months}):
            level, begins, final = period
            own = dict.fromkeys(days_between(max(begins, self._first_with_data), final), level)
            if (
                own.keys() <= levels.keys()
                and period not in outdated
                and not any(begins <= day <= final for day in stale)  # Before the first record.
                and not any(begins < cut <= final for cut in cuts)
            ):
                levels.update(own)

        def key(day: date) -> tuple[int, date | None, int]:
            if day in levels:
                return levels[day], None, 0
            return RECORDS, self.scope.period_of(day), sum(cut <= day for cut in cuts)

        for (level, *_), group in groupby(wanted, key):
            run = list(group)
            begins = sums.period_of(level, run[0]).first if level > DAY else run[0]
            yield Period(level, begins, run[-1])

    def notes(self, is_empty: bool, what: str) -> Iterator[str]:
        if is_empty and self.began is None:
            yield "The ledger has no records yet."
        elif is_empty:
            chosen = " that meet the filters" if self.scope.filters or self.scope.labels else ""
            yield (
                f"There are no {what}{chosen} from {self.first} to {self.last}. The ledger has "
                f"data from {self._first_with_data} to {self.last_with_data}."
            )
        elif self._unsettled:
            why = ["today is not over"] * (self.today in self._unsettled)
            if late := self.not_rolled_up:
                why.append(f"{late:,} of the days {'is' if late == 1 else 'are'} not rolled up")
            yield f"These figures are provisional: {', and '.join(why)}."

    def _days(self, first: date, last: date) -> Iterator[date]:
        return days_between(max(first, self._first_with_data), min(last, self.today))


def skipping_quiet(
    tx: Transaction, spans: Iterable[tuple[int, int]], read: Callable[[int, int], bool]
) -> None:
    """Read each span, in order. After one that had nothing, go on to where something begins."""
    quiet_until: float = 0
    for start, end in spans:
        if end > quiet_until and not read(start, end):
            quiet_until = intervals.next_beginning(tx, end) or float("inf")
