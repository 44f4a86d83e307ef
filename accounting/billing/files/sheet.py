"""Reading a table that an admin keeps in a spreadsheet, which each file of the policy is.

A bill must not rest on a guess, so any fault refuses the whole file.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from accounting.errors import InputError
from accounting.fileio import table
from accounting.fileio.problems import UnreadableError
from accounting.fileio.table_output import from_csv_cell
from accounting.fileio.textfile import open_text
from accounting.fileio.time_parser import TimeParser
from accounting.model.days import zone_named
from accounting.model.text import checked_text
from accounting.model.times import HOUR, to_datetime

# Any other column might be meant to narrow a row, so it is refused.
_IGNORED_COLUMNS = re.compile("|description|(note|comment|remark)s?")
_FAILED_FORMULA = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!|ERROR!)")


class Layout(NamedTuple):
    """One kind of file: its columns, and how its header is recognised."""

    subject: str  # What it is a file of, such as "rates".
    columns: Sequence[str]
    required: Sequence[Sequence[str]]  # A header has at least one column of each of these groups.
    max_lines: int
    synonyms: Mapping[str, str] = {}  # The column that each other name stands for.
    refused: Mapping[str, str] = {}  # For some columns of other files, what to do instead.
    # Whether its rows go into the ledger. Those are checked more closely than rows for one answer.
    is_stored: bool = True

    def names_in(self, header: Sequence[str]) -> list[str]:
        """The column that each cell of a header names."""
        return [self.synonyms.get(name, name) for name in map(table.normal_name, header)]

    def header_score(self, cells: list[str]) -> int:
        """How many columns a line has if it is a header, and otherwise 0."""
        names = set(self.names_in(cells))
        return len(cells) if all(map(names.intersection, self.required)) else 0


class Row:
    """One row below the header. A method that meets a bad cell raises `ValueError`."""

    def __init__(
        self, line: int, cells: Mapping[str, str], delimiter: str, time_parser: TimeParser
    ) -> None:
        self.line = line
        self.delimiter = delimiter
        self._cells = cells
        self._time_parser = time_parser

    def text(self, column: str) -> str:
        """A cell without the spaces around it. It is empty if the file lacks the column."""
        return self._cells.get(column, "")

    def name(self, column: str) -> str:
        """A cell that holds a name, which the ledger must be able to store."""
        return checked_text(self.text(column), column, empty=True)

    def day(self, column: str) -> date | None:
        """The day in a cell, or `None` if it has none."""
        text = self.text(column)
        try:
            time = self._time_parser.time(text, column)
        except UnreadableError as error:
            # Its own advice names an option that only imports have.
            raise ValueError(f"{error.reason}. Write it as YYYY-MM-DD") from None
        # A date such as 0001-01-01 also stands for no time, but here it is more likely a mistake.
        if time is None and not any(map(str.isdigit, text)):
            return None
        if time is None or time % (24 * HOUR):
            raise ValueError(f"{column} must be a day in the years 1971 to 2099, as YYYY-MM-DD")
        return to_datetime(time).date()


def read(path: str, layout: Layout, take: Callable[[Row], None]) -> None:
    """Hand each row of a file to `take`, which raises `ValueError` for a fault in it.

    That, like any other fault in the file, raises `InputError`.
    """
    if not path:
        raise ValueError(f"the name of the file of {layout.subject} is empty")
    with open_text(path) as file:
        header = table.find_header(file, layout.header_score)
        if header is None or len(header.delimiter) > 1:
            needed = " and ".join(map(_one_of, layout.required))
            raise InputError(f"{path} has no header with the columns {needed}.")
        names = _checked_names(path, layout, header.names)
        time_parser = TimeParser(file, zone_named("UTC"))
        for row in table.rows(file, header):
            try:
                if not _is_passed_over(row, layout, names):
                    take(Row(row.line, _cells(row, layout, names), header.delimiter, time_parser))
            except ValueError as error:
                raise fault(path, row.line, str(error)) from None
        if file.damage:
            raise InputError(f"{path}: {file.damage}.")


def fault(path: str, line: int, reason: str) -> InputError:
    """The error that refuses a file for what one of its lines says."""
    return InputError(f"{path}, line {line}: {reason.rstrip('.')}.")


def _one_of(columns: Sequence[str]) -> str:
    """Such as "amount (or hours)"."""
    first, *others = columns
    return f"{first} (or {', or '.join(others)})" if others else first


def _checked_names(path: str, layout: Layout, header: list[str]) -> list[str]:
    names = layout.names_in(header)
    for name in names:
        may_repeat = name == "currency" and not layout.is_stored
        if name in layout.columns and names.count(name) > 1 and not may_repeat:
            raise InputError(f"{path} has the column {name!r} twice.")
        if name not in layout.columns and not _IGNORED_COLUMNS.fullmatch(name):
            advice = layout.refused.get(name, f"Use: {', '.join(layout.columns)}, note.")
            raise InputError(f"{path} has the column {name[:40]!r}. {advice}")
    return names


def _is_passed_over(row: table.TableRow, layout: Layout, names: list[str]) -> bool:
    """Whether a row is a comment, or the header again, as where two files were joined."""
    if row.text.startswith("#"):
        return not (layout.is_stored and _FAILED_FORMULA.match(row.text))
    if not row.cells or not layout.header_score(row.cells):
        return False
    if layout.is_stored and _named(layout.names_in(row.cells)) != _named(names):
        raise ValueError("it is a header with other columns than the first. A file has one table")
    return True


def _cells(row: table.TableRow, layout: Layout, names: list[str]) -> dict[str, str]:
    """The text in each column of a row."""
    if row.line > layout.max_lines:
        raise ValueError(f"a file of {layout.subject} has at most {layout.max_lines:,} lines")
    width = len(_named(names)) if layout.is_stored else len(names)
    if row.cells is None or any(map(str.strip, row.cells[width:])):
        raise ValueError("it has too many fields, or a quote that is not closed")
    cells = dict(zip(names, map(from_csv_cell, row.cells), strict=False))
    if layout.is_stored:
        if len(row.cells) == 1:
            raise ValueError("it has only one field. If it is a comment, begin it with #")
        for column in layout.columns:
            _check_intact(column, cells.get(column, ""))
    return cells


def _check_intact(column: str, text: str) -> None:
    """Refuse a cell whose text was lost on the way. As a name, it would quietly match nothing."""
    if _FAILED_FORMULA.fullmatch(text):
        raise ValueError(f"{column} is {text}, which a spreadsheet writes where a formula failed")
    if "\ufffd" in text:
        raise ValueError(f"{column} has a character that cannot be read. Save the file as UTF-8")


def _named(names: list[str]) -> list[str]:
    """A header without the empty cells at its end."""
    named = list(names)
    while named and not named[-1]:
        named.pop()
    return named
