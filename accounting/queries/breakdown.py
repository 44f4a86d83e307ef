"""What a report reads besides `usage` and `waits`: its days, and holds and waits in detail."""

from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from msgspec import structs

from accounting.model.counting import HeldTime
from accounting.model.days import FIRST_DAY, ONE_DAY, day_of, day_start
from accounting.model.owner import Owner
from accounting.model.times import latest
from accounting.queries.attribution import Attribution
from accounting.queries.calendar import Calendar
from accounting.queries.scope import Scope
from accounting.store.breakdown import Breakdown, TaskPosition, Waiting
from accounting.store.engine.database import Transaction
from accounting.store.records.record_filter import RecordFilter
from accounting.store.records.states import State

__all__ = ["Breakdown", "ReportRange", "State", "TaskPosition", "Waiting", "report_range"]

_MONTHS_BY_DEFAULT = 12


class ReportRange(NamedTuple):
    """The days and the records that a report is about."""

    calendar: Calendar  # Its scope has both ends of the range.
    data_end: int  # Where the last hold or wait ends. An open wait is in no usage, but counts here.
    record_filter: RecordFilter
    breakdown: Breakdown  # It gives the names of the records.
    attribution: Attribution  # Of whole owners.

    def tasks(self) -> Iterator[tuple[HeldTime, TaskPosition]]:
        """`Breakdown.tasks`, with the owners that the aliases give.

        A hold that is divided is counted, with its wait, in the piece in which it comes into view.
        """
        if self.attribution.is_as_recorded:
            yield from ((piece.held, piece.place) for piece in self.breakdown.tasks())
            return
        for piece in self.breakdown.tasks():
            day = day_of(piece.at, self.calendar.zone)
            owner = self.attribution.owner_on(day, piece.held.owner)
            if owner is None:
                continue
            held, place = structs.replace(piece.held, owner=owner), piece.place
            if piece.goes_on:
                place = place._replace(micros_waited=0)
                if not self.comes_into_view(day, piece.held.owner):
                    held = structs.replace(held, holds=0)
            yield held, place

    def comes_into_view(self, day: date, recorded: Owner) -> bool:
        """Whether a day of this owner is in the report, when the day before is not."""
        if day == self.calendar.first:
            return True
        return day in self.attribution.cuts and not self.attribution.owner_on(
            day - ONE_DAY, recorded
        )


def report_range(scope: Scope, now: int, tx: Transaction) -> ReportRange:
    """The range of a report. Left open, it is the last 12 calendar months that have data."""
    calendar = Calendar(tx, scope, now)
    heartbeats = calendar.heartbeats
    attribution = Attribution(scope._replace(by=frozenset(Owner._fields)), calendar.policy)

    def filter_for(first: date, last: date) -> RecordFilter:
        dated = attribution.dated_filters(calendar.zone, first, last)
        return RecordFilter(tx, attribution.recorded_filters, scope.labels, heartbeats, now, dated)

    record_filter = filter_for(calendar.first, scope.last or calendar.today)
    data_end = latest(calendar.last_instant, record_filter.last_open_time()) or now

    first, last = calendar.first, calendar.last
    if not (scope.last or scope.lookback):
        filtered_end = record_filter.last_time() if scope.is_filtered else None
        last = max(first, day_of(min(filtered_end or now, data_end, now), calendar.zone))
    if not (scope.first or scope.lookback):
        year, month = divmod(last.year * 12 + last.month - _MONTHS_BY_DEFAULT, 12)
        first = max(first, date(year, month + 1, 1), FIRST_DAY)

    calendar = Calendar(tx, scope._replace(first=first, last=last, lookback=None), now)
    cuts = [day_start(cut, calendar.zone) for cut in attribution.cuts if first < cut <= last]
    if attribution.cuts:
        record_filter = filter_for(first, last)
    breakdown = Breakdown(record_filter, calendar.span(first, last), heartbeats, now, cuts)
    return ReportRange(calendar, data_end, record_filter, breakdown, attribution)
