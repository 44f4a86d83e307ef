"""What a format's reader is given, and what it may yield."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple
from zoneinfo import ZoneInfo

from accounting.model.allocation import Capacity
from accounting.model.statements import Statement


class Origin(NamedTuple):
    """What the file says of the items that follow: their cluster, and when it was written."""

    source: str | None
    as_of: int | None


class Row(NamedTuple):
    line: int
    statement: Statement


class Skipped(NamedTuple):
    """A line that a rule of the format leaves out."""

    line: int


class Rejected(NamedTuple):
    line: int
    reason: str


class Unreadable(Exception):
    """Nothing from here on can be understood. The message names the line."""


Item = Origin | Row | Capacity | Skipped | Rejected


class Format(NamedTuple):
    name: str
    recognises: Callable[[list[str]], bool]  # Given the file's first lines.
    read: Callable[[Iterable[str], ZoneInfo], Iterator[Item]]  # The zone is for times with none.
