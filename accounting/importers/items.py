"""All that a format needs: what its reader is given, and the items that it may yield.

A reader only translates. It never touches the database, and need not care whether a row is new,
repeated or out of date: the loader merges, batches and counts. `formats/__init__.py` has a whole
example. A simple format needs only the first three items.

    SourceInfo        first: which cluster the file is about, and when it was written
    Stated            one allocation
    Rejected          a row that is at fault; the others still load
    Skipped           a row that a rule of the format leaves out
    Note              a remark or a warning for the summary
    Capacity          what a pool offers from some time on (from `model.allocation`)
    CompleteListing   the file is a snapshot, so open allocations that it lacks have vanished
    StillOpen         a watch has reported every change so far, so what is open has lasted till now
    StateEntry        something to remember for the source's other files
    Amend             a correction of what other files have stated

Raise `UnreadableError` where the rest of the file cannot be understood. Times are microseconds
since the Unix epoch, as `context.options.time_parser(lines)` gives them. In a message, name an
option with `accounting.wording.option`, so that it suits both Python and the command line.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from accounting.fileio.problems import Note, Rejected, UnreadableError
from accounting.importers.options import ImportOptions
from accounting.model.allocation import Allocation, Capacity
from accounting.model.amounts import Amount
from accounting.model.description import Description, checked_fields
from accounting.model.statements import Statement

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
    "StillOpen",
    "UnreadableError",
    "checked_description",
]

ImportState = dict[str, dict[str, int]]  # The values of `StateEntry` items, by topic and name.


class IdScheme(NamedTuple):
    """Where the time comes from in ids of the form JOB@TIME.

    A format gives this if that time depends on how the file was exported or read. The writer then
    looks for the same jobs under other ids.
    """

    zone: str  # In which the time was read. Empty for Unix times.
    has_submits: bool  # Whether it is the job's submit time. Otherwise it is the start.


class SourceInfo(NamedTuple):
    """What the file says of the items that follow: their cluster, and when it was written.

    The user's own `source` and `as_of` override these. With no source, the format's name is taken.
    Open allocations count up to the as-of time, and the later of two files wins. `as_of` may be a
    function that finds the time, which is called only if that is needed.
    """

    source: str | None
    as_of: int | Callable[[], int | None] | None
    id_scheme: IdScheme | None = None


class Stated(NamedTuple):
    """One allocation as a row of the file gives it. Rows with one id are one allocation."""

    line: int
    statement: Statement
    as_of: int | None = None  # For a row of a stream of changes, which has a time of its own.


class Skipped(NamedTuple):
    """A row that a rule of the format leaves out. The summary counts these by their reason."""

    reason: str  # What such rows are, in the plural, such as "job steps".
    is_counted_elsewhere: bool = False  # Another allocation stands for it.


class StateEntry(NamedTuple):
    """Something that the source's other files need to know, and get from `Context.recall`.

    For each topic and name the greatest value is kept, so that the files' order does not matter.
    """

    topic: str
    name: str
    value: int = 0


class Amend(NamedTuple):
    """A change to what files have stated of an allocation, in place of any earlier change."""

    allocation_id: str
    change: Callable[[Allocation], Allocation | None]  # `None` removes it.
    split_off: tuple[str, ...] = ()  # The allocations that take over a part of its usage.
    # Another allocation, whose statements count for this one too. It is created if need be.
    copy_of: str | None = None


class CompleteListing(NamedTuple):
    """The file lists all that is open in this scope, so what else was open there has vanished.

    An allocation's scope is its `Extra.scope`. One that ends in "/" covers all below it.
    """

    scope: str


class StillOpen(NamedTuple):
    """All that the ledger has open in this scope was still open at this time.

    It takes effect once the input's rows are stored, and before any `CompleteListing` does.
    """

    scope: str  # As in `CompleteListing`.
    at: int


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
    | StillOpen
)


class Context(Protocol):
    """What a reader may ask of the import that is under way."""

    @property
    def options(self) -> ImportOptions:
        """What the user has said about the file."""

    @property
    def as_of(self) -> int:
        """The as-of time of the items that are being yielded, or 0 if it is unknown."""

    def is_plausible(self, time: int) -> bool:
        """Whether a time is not far ahead of the clock."""

    def begin_row(self, line: int, text: str) -> None:
        """Give the row whose items come next, for the loader to show if it rejects them."""

    def recall(self, topics: Iterable[str]) -> ImportState:
        """The source's state on these topics, with the entries that were just yielded."""


class Format(NamedTuple):
    """A file format, as `formats/__init__.py` registers it."""

    # What the user calls it, and the source of a file that names none.
    name: str
    # Whether a file has this format, given its first few hundred lines that are not blank.
    recognises: Callable[[list[str], ImportOptions], bool]
    # The reader, given all lines. They can be read again, even while a reading is under way.
    read: Callable[[Iterable[str], Context], Iterator[Item]]
    # Which of the options "columns", "mapping" and "origin" it takes. The others are refused.
    options: frozenset[str] = frozenset()


def checked_description(resources: Mapping[str, Amount] | None, **fields: object) -> Description:
    """A `Description` from plain values, such as `{"cpu": 4}` and `username="ada"`.

    Unless `slots` are given, they are its CPUs. A bad value raises `ValueError`.
    """
    slots = (resources or {}).get("cpu", 0)
    checked: dict[str, Any] = checked_fields({"slots": slots, "resources": resources, **fields})
    return Description(**checked)
