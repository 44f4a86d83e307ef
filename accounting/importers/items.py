"""What a format's reader is given, and what it may yield."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple, Protocol
from zoneinfo import ZoneInfo

from accounting.fileio.problems import Note, Rejected, UnreadableError
from accounting.fileio.time_parser import TimeParser
from accounting.model.allocation import Allocation, Capacity
from accounting.model.amounts import Amount
from accounting.model.days import zone_named
from accounting.model.description import Description, checked_fields
from accounting.model.statements import Statement
from accounting.model.text import checked_text
from accounting.model.times import instant
from accounting.wording import argument

__all__ = [
    "Amend",
    "CompleteListing",
    "Context",
    "Format",
    "IdScheme",
    "ImportOptions",
    "ImportState",
    "Item",
    "Note",
    "Rejected",
    "Skipped",
    "SourceInfo",
    "StateEntry",
    "Stated",
    "UnreadableError",
    "checked_description",
    "checked_options",
]

ImportState = dict[str, dict[str, int]]


class IdScheme(NamedTuple):
    """Where the time in ids of the form JOB@TIME comes from."""

    zone: str  # Empty for Unix times.
    has_submits: bool


class SourceInfo(NamedTuple):
    """What the file says of the items that follow: their cluster, and when it was written.

    `as_of` may be a function that finds the time. It is called only if the user gave none.
    """

    source: str | None
    as_of: int | Callable[[], int | None] | None
    id_scheme: IdScheme | None = None


class Stated(NamedTuple):
    line: int
    statement: Statement


class Skipped(NamedTuple):
    """A row that a rule of the format leaves out."""

    reason: str
    is_counted_elsewhere: bool = False


class StateEntry(NamedTuple):
    """Something that the source's other files need to know. The greatest value is kept."""

    topic: str
    name: str
    value: int = 0


class Amend(NamedTuple):
    """A change to what files have stated of an allocation, in place of any earlier change."""

    allocation_id: str
    change: Callable[[Allocation], Allocation | None]  # `None` removes it.
    split_off: tuple[str, ...] = ()  # The allocations that now have a part of its usage.


class CompleteListing(NamedTuple):
    """The file lists all that is open in this scope. One that ends in "/" covers all below it."""

    scope: str


Item = (
    SourceInfo
    | Stated
    | Capacity
    | Skipped
    | Rejected
    | Note
    | StateEntry
    | Amend
    | CompleteListing
)


class ImportOptions(NamedTuple):
    """What the user has said about the file."""

    zone: ZoneInfo  # Of times that carry none.
    as_of: int | None = None
    columns: tuple[str, ...] | None = None
    mapping: Mapping[str, str] = {}
    date_order: Literal["dmy", "mdy"] | None = None
    decimal_mark: Literal[".", ","] | None = None
    slots: str | None = None  # The resource to bill, in place of the input's own slots.
    origin: int | None = None  # The time from which numbers count seconds, if not the Unix epoch.

    def time_parser(self, lines: Iterable[str]) -> TimeParser:
        """A parser for the times in these lines, with the user's zone and date order."""
        return TimeParser(lines, self.zone, self.date_order)


def checked_options(
    timezone: str | None,
    as_of: datetime | None,
    columns: Iterable[str] | None,
    mapping: Mapping[str, str] | None,
    date_order: Literal["dmy", "mdy"] | None,
    decimal_mark: Literal[".", ","] | None,
    slots: str | None,
    now: int,
    origin: datetime | None = None,
) -> ImportOptions:
    stated_at = instant(as_of, argument("as_of"), now)
    if as_of is not None and stated_at is None:
        raise ValueError(f"the as-of time {as_of} is not in the years 1971 to 2099")
    counted_from = instant(origin, argument("origin"), now)
    if origin is not None and counted_from is None:
        raise ValueError(f"the origin {origin} is not in the years 1971 to 2099")
    if isinstance(columns, str):
        raise TypeError("columns must be a list of names, not one str")
    if date_order not in (None, "dmy", "mdy"):
        raise ValueError(f"date_order must be 'dmy' or 'mdy', not {date_order!r}")
    if decimal_mark not in (None, ".", ","):
        raise ValueError(f"decimal_mark must be '.' or ',', not {decimal_mark!r}")
    # In sacct's --format, a width may follow the name.
    names = (
        checked_text(it, "a column", empty=True).partition("%")[0].strip() for it in columns or ()
    )
    pairs = {
        checked_text(k, "a field"): checked_text(v, "a column") for k, v in (mapping or {}).items()
    }
    zone = zone_named("UTC" if timezone is None else timezone)
    billed = "slots" if slots is None else checked_text(slots, argument("slots")).strip().lower()
    return ImportOptions(
        *(zone, stated_at, tuple(names) or None, pairs, date_order, decimal_mark),
        slots=None if billed == "slots" else billed,
        origin=counted_from,
    )


class Context(Protocol):
    @property
    def options(self) -> ImportOptions: ...

    @property
    def as_of(self) -> int:
        """The as-of time of the items that are being yielded."""

    def is_plausible(self, time: int) -> bool:
        """Whether it is not far ahead of the clock."""

    def begin_row(self, line: int, text: str) -> None:
        """Give the row whose items come next, for the loader to show if it rejects them."""

    def recall(self, topics: Iterable[str]) -> ImportState:
        """The source's memos on these topics, with those that were just yielded."""


class Format(NamedTuple):
    name: str
    recognises: Callable[[list[str], ImportOptions], bool]  # Given the file's first lines.
    # The lines can be read again, even while a reading is under way.
    read: Callable[[Iterable[str], Context], Iterator[Item]]
    options: frozenset[str] = frozenset()  # Which of --columns, --map and --origin it takes.


def checked_description(resources: Mapping[str, Amount] | None, **fields: object) -> Description:
    """A checked description. Unless it has slots of its own, they are its CPUs."""
    slots = (resources or {}).get("cpu", 0)
    checked: Any = checked_fields({"slots": slots, "resources": resources, **fields})
    return Description(**checked)
