"""The days of a question, and where each one's figures are best read."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from functools import cached_property
from itertools import chain, groupby, pairwise
from typing import Final, NamedTuple, TypeVar

from accounting.model.counting import open_end
from accounting.model.days import ONE_DAY, day_of, days_between, span_of, zone_named
from accounting.model.life import Heartbeats
from accounting.model.policy import Policy
from accounting.model.times import Window, latest
from accounting.queries.attribution import Attribution
from accounting.queries.scope import DayGroup, Scope
from accounting.rollup.stale import last_expired_day, standing
from accounting.store import daily, intervals, sums
from accounting.store.archive import staging
from accounting.store.archive.pieces import Pieces
from accounting.store.billing import policy
from accounting.store.detail import DetailReader
from accounting.store.engine.database import Transaction
from accounting.store.records import clocks
from accounting.store.records.record_filter import RecordFilter
from accounting.store.sums import DAY, MONTH, YEAR, Period

T = TypeVar("T")

RECORDS: Final = -1  # In place of a level of sums: these days are counted from the records.

# For each period of an answer, the levels above days whose sums lie inside one such period.
_COARSE_LEVELS: Final = {
    None: (MONTH, YEAR),
    "year": (MONTH, YEAR),
    "quarter": (MONTH,),
    "month": (MONTH,),
}


class _ReadFrom(NamedTuple):
    """Where a day's figures are read. Neighbouring days that agree in it are read together."""

    level: int
    cuts_passed: int
    day_group: DayGroup | None = None  # Records are counted for one of these at a time.


class Reading(NamedTuple):
    """Days that one query reads: periods of stored sums, or one stretch of records."""

    periods: list[Period]
    by_date: bool  # Whether its days differ in their group, so that the query must tell them apart.

    @property
    def first_period(self) -> Period:
        return self.periods[0]


class Calendar:
    """The days that a question covers, and which of them are rolled up.

    Where the question leaves a side of its range open, that is where the data ends. For a
    question that needs the records, the data begins after the days whose allocations have expired.
    """

    def __init__(self, tx: Transaction, scope: Scope, now: int) -> None:
        self.tx, self.scope, self.now = tx, scope, now
        self.zone = zone_named(daily.settings(tx).timezone)
        self.today = day_of(now, self.zone)
        rolled_up = standing(tx, now)
        self.began = rolled_up.first_time
        # A roll-up whose clock was ahead may have stored a day as over that is not.
        self._stands = {day: stands and day < self.today for day, stands in rolled_up.days.items()}
        self._first_with_data = day_of(self.began, self.zone) if self.began else self.today
        if scope.lookback:
            self.first, self.last = scope.lookback.first_day(self.today), self.today
        else:
            self.first = scope.first or min(self._first_with_data, scope.last or self.today)
            self.last = scope.last or max(self.last_with_data, self.first)
        if scope.needs_records and self.last_expired and self.leaves_expired_open:
            self.first = self.last_expired + ONE_DAY
            self.last = max(self.last, self.first)
        self._provisional_days = [
            day for day in self._days_with_data(self.first, self.last) if not self._stands.get(day)
        ]
        self._provisional_groups = set(map(scope.day_group, self._provisional_days))

    @property
    def not_rolled_up(self) -> int:
        """How many of the range's finished days are missing or stale."""
        return sum(day < self.today for day in self._provisional_days)

    def is_provisional(self, period: date | None, weekday: int | None = None) -> bool:
        """Whether a row has a day that is not over, or not rolled up. With neither, the range."""
        if period is None and weekday is None:
            return bool(self._provisional_days)
        return DayGroup(period, weekday) in self._provisional_groups

    @cached_property
    def policy(self) -> Policy:
        return policy.read(self.tx)

    @cached_property
    def attribution(self) -> Attribution:
        return Attribution(self.scope, self.policy)

    def detail_reader(self, attribution: Attribution) -> DetailReader:
        """A reader of the records, for a scope that the stored sums cannot serve."""
        scope, heartbeats = attribution.scope, self.heartbeats
        wanted = RecordFilter(self.tx, attribution.recorded_filters, (), heartbeats, self.now)
        apart = {*attribution.fields, *scope.by}
        if scope.labels:
            apart.add("label")
        return DetailReader(wanted, apart, self.zone, heartbeats, self.now)

    @cached_property
    def heartbeats(self) -> Heartbeats:
        return clocks.true_heartbeats(self.tx, self.now)

    @cached_property
    def last_instant(self) -> int | None:
        """Where the ledger's last hold or wait ends, open holds included."""
        open_ends = (
            open_end(holds.source, holds.seen, holds.watchers, self.heartbeats, self.now)
            for holds in intervals.open_holds(self.tx)
        )
        return latest(intervals.last_time(self.tx), self.began, *open_ends)

    @property
    def last_with_data(self) -> date:
        if not self.last_instant:
            return self.today
        last = day_of(self.last_instant, self.zone)
        if self.last_expired and last <= self.last_expired:
            # No later allocation is left, so only the daily tables tell how far the data went.
            last = max(last, sums.last_busy_day(self.tx, self.last_expired) or last)
        return min(last, self.today)

    @cached_property
    def last_expired(self) -> date | None:
        """The last day whose allocations have expired, if any have."""
        return last_expired_day(self.tx, self.zone)

    @property
    def leaves_expired_open(self) -> bool:
        """Whether the range takes in expired days only because it was given no beginning."""
        scope = self.scope
        if self.last_expired is None or scope.first or scope.lookback:
            return False
        return scope.last is None or scope.last > self.last_expired

    def span(self, first: date, last: date) -> Window:
        """The time that an inclusive range of days covers."""
        return span_of(first, last, self.zone)

    def spans(self, cuts: Iterable[date]) -> list[Window]:
        """The time of the range up to today, cut at the start of each of these days."""
        first, last = max(self.first, self._first_with_data), min(self.last, self.today)
        if last < first:
            return []
        days = [first, *sorted(cut for cut in cuts if first < cut <= last), last + ONE_DAY]
        return [self.span(day, following - ONE_DAY) for day, following in pairwise(days)]

    def stretches(
        self, first: date, last: date, use_sums: bool, cuts: Iterable[date] = ()
    ) -> Iterator[Period]:
        """The range in runs of days, each with the coarsest level of sums that is up to date.

        The level is `RECORDS` where there is none, and throughout without `use_sums`. No run
        crosses the start of a day in `cuts`, on which a price, an alias or a unit may change.
        """
        days, cuts = list(self._days_with_data(first, last)), sorted(cuts)
        levels = self._coarsest_levels(days, cuts) if use_sums else {}

        def where_read(day: date) -> _ReadFrom:
            if day in levels:
                return _ReadFrom(levels[day], bisect_right(cuts, day))
            return _ReadFrom(RECORDS, bisect_right(cuts, day), self.scope.day_group(day))

        for read_from, group in groupby(days, where_read):
            run = list(group)
            # The ledger's first month and year are stored under days before its first record.
            begins = (
                sums.period_of(read_from.level, run[0]).first if read_from.level > DAY else run[0]
            )
            yield Period(read_from.level, begins, run[-1])

    def readings(
        self, scope: Scope, first: date, last: date, cuts: Iterable[date]
    ) -> list[Reading]:
        """The range's `stretches`, with the sums that a scope counts alike put together."""
        cuts = sorted(cuts)
        readings = []
        alike: defaultdict[tuple[int, DayGroup], list[Period]] = defaultdict(list)
        for stretch in self.stretches(first, last, not scope.needs_records, cuts):
            day_group = scope.day_group(stretch.first)
            if stretch.level == RECORDS:
                readings.append(Reading([stretch], by_date=False))
            elif "weekday" in scope.by or day_group != scope.day_group(stretch.last):
                readings.append(Reading([stretch], by_date=True))
            else:
                alike[bisect_right(cuts, stretch.first), day_group].append(stretch)
        return readings + [Reading(periods, by_date=False) for periods in alike.values()]

    def notes(self, is_empty: bool, what: str) -> Iterator[str]:
        """A sentence on why an answer about `what` is empty or provisional, if it is."""
        if is_empty and self.began is None:
            yield "The ledger has no records yet."
        elif is_empty:
            filtered = " that meet the filters" if self.scope.is_filtered else ""
            yield (
                f"There are no {what}{filtered} from {self.first} to {self.last}. The ledger has "
                f"data from {self._first_with_data} to {self.last_with_data}."
            )
        elif self._provisional_days:
            reasons = []
            if self.today in self._provisional_days:
                reasons.append("today is not over")
            if late := self.not_rolled_up:
                reasons.append(f"{late:,} of the days {'is' if late == 1 else 'are'} not rolled up")
            yield f"These figures are provisional: {', and '.join(reasons)}."

    def _coarsest_levels(self, days: list[date], cuts: list[date]) -> dict[date, int]:
        """For each of these days that is rolled up, the coarsest level that may stand for it."""
        levels: dict[date, int] = {day: DAY for day in days if self._stands.get(day)}
        coarser = _COARSE_LEVELS.get(self.scope.period, ())
        if not (levels and coarser) or "weekday" in self.scope.by:
            return levels
        outdated = sums.outdated(self.tx)
        # A stale day may lie before the first record, if its records have been forgotten.
        stale = [day for day, stands in self._stands.items() if not stands]
        months = {day.replace(day=1) for day in levels}
        for period in sorted({sums.period_of(level, day) for level in coarser for day in months}):
            its_days = list(days_between(max(period.first, self._first_with_data), period.last))
            if (
                all(day in levels for day in its_days)
                and period not in outdated
                and not any(period.first <= day <= period.last for day in stale)
                and not any(period.first < cut <= period.last for cut in cuts)
            ):
                levels.update(dict.fromkeys(its_days, period.level))
        return levels

    def _days_with_data(self, first: date, last: date) -> Iterator[date]:
        return days_between(max(first, self._first_with_data), min(last, self.today))


def read_in_pieces(
    tx: Transaction, windows: Iterable[Window], read: Callable[[Window], Iterable[T]]
) -> Iterator[tuple[Window, Iterable[T]]]:
    """As `skipping_quiet`, but a window with much in the archive is read a piece at a time.

    Go through what each window has before taking the next.
    """
    pieces = Pieces(tx)

    def read_pieces(window: Window) -> Iterable[T]:
        found = filter(None, map(read, pieces.of(window)))
        first = next(found, None)
        return () if first is None else chain(first, chain.from_iterable(found))

    return skipping_quiet(tx, windows, read_pieces)


def skipping_quiet(
    tx: Transaction, windows: Iterable[Window], read: Callable[[Window], Iterable[T]]
) -> Iterator[tuple[Window, Iterable[T]]]:
    """Read windows in order, and yield each that has something, with what it has.

    For one that has nothing, `read` gives an empty list or tuple. The windows from there to the
    next start of a hold or end of a wait are then not read at all.
    """
    quiet_until: float = 0
    for window in windows:
        staging.refuse_if_expired(tx, window)  # Expired time would look quiet.
        if window.end <= quiet_until:
            continue
        found = read(window)
        if found:
            yield window, found
        else:
            quiet_until = intervals.next_beginning(tx, window.end) or float("inf")
