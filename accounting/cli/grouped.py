"""What `usage`, `efficiency` and `waits` share: options, and the columns that name a group."""

import argparse
from collections.abc import Sequence
from datetime import date

from accounting import forms
from accounting.cli import options, output, terminal
from accounting.queries.scope import CYCLES
from accounting.queries.selection import GROUPINGS, checked_scope, grouping_words
from accounting.results import Efficiency, Rows, Usage, Waits

# For each field of a row that names its group, the heading of its column.
_HEADINGS = {
    **{field: word.upper() for word, field in GROUPINGS.items()},
    **{cycle: cycle.upper() for cycle in CYCLES},
    "size": "SLOTS",
    "unit": "ORG UNIT",  # The table of usage has a column UNIT, for what its hours are of.
}
# By their numbers. The standard library's names would follow the host's locale.
_WEEKDAYS = dict(enumerate(("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"), start=1))


def add_arguments(parser: argparse.ArgumentParser, *, by_size: bool = False) -> None:
    groups = grouping_words(sizes=by_size)
    parser.add_argument("--by", action="append", metavar="A,B", help=f"any of: {', '.join(groups)}")
    parser.add_argument("--top", type=int, metavar="N", help="only the N largest, in each period")
    output.add_format(parser)
    options.add_days(parser)
    options.add_filters(parser)


class GroupColumns:
    """The first columns of a table, which name each row's group. `--by` says which they are."""

    def __init__(self, by: list[str] | None) -> None:
        scope = checked_scope({}, by, sizes=True)
        self._period = scope.period
        self.fields = forms.group_fields(scope)
        headings = _HEADINGS | {"period": str(scope.period).upper()}
        self.headings = [headings[field] for field in self.fields]

    def cells(self, row: Usage | Efficiency | Waits) -> list[str]:
        return [self._cell(row, field) for field in self.fields]

    def cells_of_total(self, title: str) -> list[str]:
        """What stands in these columns in a row of totals."""
        return [title] + [""] * (len(self.fields) - 1)

    def _cell(self, row: Usage | Efficiency | Waits, field: str) -> str:
        value = getattr(row, field)
        if value is None:
            return "(none)"
        if field == "size":
            return _size_range(value)
        if field == "period":
            return _period_name(value, self._period)
        if field == "weekday":
            return _WEEKDAYS[value]
        if field == "hour":
            return f"{value:02}:00"
        return str(value)


def print_table(
    rows: Rows[Usage] | Rows[Waits], headings: Sequence[str], lines: Sequence[Sequence[str]]
) -> None:
    """Print the range of days, the table if it has any lines, and the notes on the rows."""
    if lines:
        terminal.result(f"{rows.first_day} to {rows.last_day}, {rows.timezone}")
        output.print_table(headings, lines)
    for note in rows.notes:
        terminal.result(note)


def print_as(format: str, table: forms.Table, notes: Sequence[str]) -> None:
    """Print a table as CSV or JSON, and the notes on it to standard error."""
    output.print_as(format, table)
    for note in notes:
        terminal.message(note)


def _period_name(first: date, period: str | None) -> str:
    """What the period that begins on a day is called, such as "2026-Q1"."""
    if period == "month":
        return f"{first:%Y-%m}"
    if period == "quarter":
        return f"{first.year}-Q{(first.month + 2) // 3}"
    if period == "year":
        return str(first.year)
    return str(first)


def _size_range(size: int) -> str:
    """The numbers of slots that round up to this power of two, such as "5-8" for 8."""
    return f"{size // 2 + 1}-{size}" if size > 2 else str(size)
