"""What a report reads besides `usage` and `waits`: its days, and holds and waits in detail."""

from datetime import date
from typing import NamedTuple

from accounting.model.days import FIRST_DAY, day_of
from accounting.model.times import latest
from accounting.queries.calendar import Calendar
from accounting.queries.scope import Scope
from accounting.store.breakdown import Breakdown, State, TaskPosition, Waiting
from accounting.store.engine.database import Transaction
from accounting.store.records.record_filter import RecordFilter

__all__ = ["Breakdown", "ReportRange", "State", "TaskPosition", "Waiting", "report_range"]

_MONTHS_BY_DEFAULT = 12


class ReportRange(NamedTuple):
    """The days and the records that a report is about."""

    calendar: Calendar  # Its scope has both ends of the range.
    data_end: int  # Where the last hold or wait ends. An open wait is in no usage, but counts here.
    record_filter: RecordFilter
    breakdown: Breakdown


def report_range(scope: Scope, now: int, tx: Transaction) -> ReportRange:
    """The range of a report. Left open, it is the last 12 calendar months that have data."""
    calendar = Calendar(tx, scope, now)
    heartbeats = calendar.heartbeats
    record_filter = RecordFilter(tx, scope.filters, scope.labels, heartbeats, now)
    data_end = latest(calendar.last_instant, record_filter.last_open_time()) or now

    first, last = calendar.first, calendar.last
    if not (scope.last or scope.lookback):
        filtered_end = record_filter.last_time() if scope.is_filtered else None
        last = max(first, day_of(min(filtered_end or now, data_end, now), calendar.zone))
    if not (scope.first or scope.lookback):
        year, month = divmod(last.year * 12 + last.month - _MONTHS_BY_DEFAULT, 12)
        first = max(first, date(year, month + 1, 1), FIRST_DAY)

    calendar = Calendar(tx, scope._replace(first=first, last=last, lookback=None), now)
    breakdown = Breakdown(record_filter, calendar.span(first, last), heartbeats, now)
    return ReportRange(calendar, data_end, record_filter, breakdown)
