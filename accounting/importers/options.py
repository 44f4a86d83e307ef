"""What the user can say about an input file, and the checks on it."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from accounting.fileio.spelled_dates import DateOrder
from accounting.fileio.time_parser import TimeParser
from accounting.model.days import zone_named
from accounting.model.text import checked_text
from accounting.model.times import instant
from accounting.wording import argument

DecimalMark = Literal[".", ","]


class ImportOptions(NamedTuple):
    """The arguments of `Ledger.import_file` that say how to read the file, after checking."""

    zone: ZoneInfo  # Of times that carry none.
    as_of: int | None = None  # When the file was written.
    columns: tuple[str, ...] | None = None  # Their names, for a file with no header.
    mapping: Mapping[str, str] = {}  # For a field, the column or the label in which it is found.
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
    slots: str | None = None  # The resource to bill, in place of the input's own slots.
    origin: int | None = None  # The time from which numbers count seconds, if not the Unix epoch.

    def time_parser(self, lines: Iterable[str]) -> TimeParser:
        """A parser for the times in these lines, with the user's zone and date order."""
        return TimeParser(lines, self.zone, self.date_order)


def checked_options(
    *,
    timezone: str | None,
    as_of: datetime | None,
    columns: Iterable[str] | None,
    mapping: Mapping[str, str] | None,
    date_order: DateOrder | None,
    decimal_mark: DecimalMark | None,
    slots: str | None,
    now: int,
    origin: datetime | None,
) -> ImportOptions:
    """Check a caller's arguments. With no `timezone`, the zone is UTC until `run` sets it."""
    as_of_time = instant(as_of, argument("as_of"), now)
    if as_of is not None and as_of_time is None:
        raise ValueError(f"the as-of time {as_of} is not in the years 1971 to 2099")
    origin_time = instant(origin, argument("origin"), now)
    if origin is not None and origin_time is None:
        raise ValueError(f"the origin {origin} is not in the years 1971 to 2099")
    if isinstance(columns, str):
        raise TypeError("columns must be a list of names, not one str")
    if date_order not in (None, "dmy", "mdy"):
        raise ValueError(f"date_order must be 'dmy' or 'mdy', not {date_order!r}")
    if decimal_mark not in (None, ".", ","):
        raise ValueError(f"decimal_mark must be '.' or ',', not {decimal_mark!r}")
    return ImportOptions(
        mapping={
            checked_text(field, "a field"): checked_text(column, "a column")
            for field, column in (mapping or {}).items()
        },
        zone=zone_named("UTC" if timezone is None else timezone),
        slots=_billed_resource(slots),
        columns=tuple(map(_column_name, columns or ())) or None,
        as_of=as_of_time,
        date_order=date_order,
        decimal_mark=decimal_mark,
        origin=origin_time,
    )


def _column_name(given: str) -> str:
    """The name without the width that may follow it in sacct's own lists, as in `JobID%20`."""
    name, _, _width = checked_text(given, "a column", empty=True).partition("%")
    return name.strip()


def _billed_resource(slots: str | None) -> str | None:
    if slots is None:
        return None
    name = checked_text(slots, argument("slots")).strip().lower()
    return None if name == "slots" else name
