"""Checking the daily tables: which days are missing or stale, and whether the others are right."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from typing import NamedTuple, TypeVar

from accounting.audit.checks import Audit
from accounting.audit.findings import Found, days_were
from accounting.model.checks import Kind
from accounting.model.days import ONE_DAY, days_between, runs
from accounting.model.figures import AggregateRow, DayRows, QueueRow, UsageRow
from accounting.rollup.stale import stale_days
from accounting.store import daily
from accounting.store.daily import DayResult
from accounting.store.records import lookup

MISMATCH = Kind(
    "mismatch",
    "error",
    "Run {aggregate_day_date} to recount the day, and find out what wrote to the tables.",
)
MISSING = Kind("missing", "error", "Run {aggregate_day}, and check that its nightly job works.")
STALE = Kind("stale", "error", "Run {aggregate_day}.")

DailyRow = TypeVar("DailyRow", AggregateRow, UsageRow, QueueRow)


class AuditedDays(NamedTuple):
    """The days that an audit covers, by what it can say about them."""

    missing: set[date]  # They are over, and have not been rolled up.
    stale: set[date]  # They are over, and their records have changed since they were rolled up.
    comparable: list[date]  # The others that have rows, in order. They should equal a recount.


class _ShownValues(NamedTuple):
    """A row of any daily table, as the plain values that a message shows."""

    key: tuple[str | None, ...]  # What the row is about.
    figures: tuple[float, ...]


def audited_days(audit: Audit) -> AuditedDays:
    """Sort the days that an audit covers. A rolled-up day that is not over is left out."""
    today = audit.day_of(audit.now)
    rolled_up = daily.rolled_up(audit.tx).keys()
    stale = {day for day in stale_days(audit.tx, audit.now) if audit.covers(day)}

    missing = set()
    first_time = lookup.first_time(audit.tx)
    if first_time:
        due = days_between(audit.day_of(first_time), today - ONE_DAY)
        missing = {day for day in due if day not in rolled_up and audit.covers(day)}

    with_rows = rolled_up | daily.with_rows(audit.tx)
    not_over = {day for day in rolled_up if day >= today}
    return AuditedDays(
        missing=missing,
        stale={day for day in stale if day < today},
        comparable=sorted(filter(audit.covers, with_rows - missing - stale - not_over)),
    )


def days_to_roll_up(days: AuditedDays) -> Iterator[Found]:
    """One finding for each run of missing days, and for each run of stale ones."""
    for run in runs(days.missing):
        yield Found(MISSING, run[0], f"{days_were(run)} not rolled up.")
    for run in runs(days.stale):
        message = f"{days_were(run)} rolled up from records that have since changed."
        yield Found(STALE, run[0], message)


def mismatches(stored: DayResult, recounted: DayRows) -> list[Found]:
    """One finding for each daily table whose rows of this day are not exactly the recounted."""
    has = stored.rows
    # Rows on a day that no roll-up has stored were written by something else, so none is right.
    wants = recounted if stored.state.rolled_up_at else DayRows()
    differences = (
        _difference(
            "resource_aggregates",
            has.resource_aggregates,
            wants.resource_aggregates,
            _aggregate_columns,
        ),
        _difference("usage_daily", has.usage_daily, wants.usage_daily, _usage_columns),
        _difference("queue_daily", has.queue_daily, wants.queue_daily, _queue_columns),
    )
    return [Found(MISMATCH, stored.day, message) for message in differences if message]


def _difference(
    table: str,
    stored: Sequence[DailyRow],
    recounted: Sequence[DailyRow],
    columns_of: Callable[[DailyRow], _ShownValues],
) -> str | None:
    """A message about one row that differs, and how many more do. `None` if all agree."""
    has, wants = Counter(stored), Counter(recounted)  # A row may be there twice.
    if has == wants:
        return None
    keys = {columns_of(row).key for row in (has - wants) + (wants - has)}
    example = min(keys, key=repr)  # Keys may hold `None`, which does not sort.

    def figures_in(rows: Sequence[DailyRow]) -> str:
        matching = (row for row in map(columns_of, rows) if row.key == example)
        return " and ".join(", ".join(map(repr, row.figures)) for row in matching) or "no row"

    name = "/".join(part for part in example if part is not None)
    message = (
        f"{table} has {figures_in(stored)} for {name}; the records give {figures_in(recounted)}."
    )
    if len(keys) > 1:
        message += f" {len(keys) - 1:,} more of its rows differ."
    return message


def _aggregate_columns(row: AggregateRow) -> _ShownValues:
    return _ShownValues(key=tuple(row.key), figures=(row.seconds,))


def _usage_columns(row: UsageRow) -> _ShownValues:
    return _ShownValues(key=(*row.owner, row.resource), figures=(row.seconds,))


def _queue_columns(row: QueueRow) -> _ShownValues:
    waits = row.figures
    granted = (waits.waits, waits.wait_seconds, waits.max_wait_seconds)
    return _ShownValues(tuple(row.owner), (*granted, waits.abandoned, waits.abandoned_seconds))
