"""What the ledger's calls return. These classes may gain fields, and are not for you to create."""

import datetime as dt
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Generic, Literal, TypeVar

__all__ = [
    "Attempt",
    "Backlog",
    "Demand",
    "Diagnosis",
    "Explanation",
    "ExportSummary",
    "Finding",
    "ForgetSummary",
    "ImportSummary",
    "OpenAllocation",
    "Rejection",
    "Revision",
    "RollupSummary",
    "Rows",
    "Share",
    "Snapshot",
    "Step",
    "Usage",
    "Verification",
    "Waits",
]

T = TypeVar("T")


@dataclass(frozen=True)
class Backlog:
    """What a recorder's spool has not delivered yet."""

    events: int
    oldest: dt.datetime | None
    """When the first of them was recorded."""
    rejected: int
    """How many events this recorder has moved to the spool's `.rejected` file."""
    error: str | None
    """Why delivery is failing, if it is."""


@dataclass(frozen=True)
class Revision:
    """A finished day whose figures a roll-up changed."""

    date: dt.date
    old_seconds: float
    new_seconds: float
    old_mean_wait: float
    new_mean_wait: float
    notes: tuple[str, ...] = ()
    """What else changed, such as another resource's total or who pays."""


@dataclass(frozen=True)
class RollupSummary:
    """What one roll-up did."""

    days: tuple[dt.date, ...]
    """The days that it counted and stored, in order."""
    redone: tuple[dt.date, ...]
    """Those of them that had been rolled up before."""
    provisional: tuple[dt.date, ...]
    """Those of them that were not over yet."""
    revised: tuple[Revision, ...]
    timezone: str


@dataclass(frozen=True)
class Rejection:
    """A row that could not be imported."""

    file: str
    line: int
    reason: str
    text: str


@dataclass(frozen=True)
class ImportSummary:
    """What became of one file's rows. Each row is counted once."""

    file: str
    format: str
    sources: tuple[str, ...]
    new: int
    updated: int
    unchanged: int
    """The ledger already had this row, or a better statement of its allocation."""
    skipped: int
    """Left out by a rule of the format."""
    rejected: int
    skipped_by_rule: Mapping[str, int]
    timezone: str
    """Of times that carry none."""
    as_of: dt.datetime | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    examples: tuple["Attempt", ...]
    """In a dry run, the first few allocations."""


@dataclass(frozen=True)
class ExportSummary:
    rows: int
    notes: tuple[str, ...]
    """Why it is empty, and which days it lacks."""


@dataclass(frozen=True)
class ForgetSummary:
    """What was removed, or would be."""

    allocations: int
    capacities: int
    """Offers of capacity, which go only with their whole source."""
    sources: tuple[str, ...]
    examples: tuple[str, ...]
    """The first few ids."""
    first_day: dt.date | None
    last_day: dt.date | None
    """The days that the allocations' times span."""
    unmatched: tuple[str, ...] = ()
    """The given ids that match nothing."""
    notes: tuple[str, ...] = ()
    """What each id that is no allocation's was taken for, or why it matches nothing."""


@dataclass(frozen=True)
class Finding:
    severity: Literal["error", "warning"]
    kind: str
    date: dt.date | None
    source: str | None
    allocation_id: str | None
    message: str
    advice: str


@dataclass(frozen=True)
class Verification:
    days: int
    """How many days were recounted and compared."""
    errors: int
    warnings: int
    counts: Mapping[str, int]
    """The number of findings of each kind, listed or not."""
    findings: tuple[Finding, ...]
    """Errors first."""


@dataclass(frozen=True)
class Share:
    """One allocation's part in a row of `resource_aggregates`."""

    source: str
    allocation_id: str
    username: str
    resource_pool: str
    slots: float
    duration: float
    """Seconds held inside the day, or seconds waited."""
    seconds: float
    """What it adds to the row."""
    share: float
    """`seconds` as a fraction of the row."""


@dataclass(frozen=True)
class Explanation:
    stored: float
    """The row's value."""
    seconds: float
    """What the shares add up to. It differs from `stored` only if the row is stale or wrong."""
    shares: tuple[Share, ...]
    """Largest first."""


@dataclass(frozen=True)
class Step:
    """A wait, a hold or a phase."""

    event_type: str
    start_time: dt.datetime | None
    end_time: dt.datetime | None
    seconds: float | None
    """Its length, or if it is open, its length so far. `None` if it is unknown or backward."""
    outcome: str | None
    end_inferred: bool


@dataclass(frozen=True)
class Attempt:
    """One allocation, and all that happened to it."""

    source: str
    allocation_id: str
    task_id: str
    parent_id: str | None
    name: str | None
    username: str
    resource_pool: str
    project: str | None
    slots: float | None
    resources: Mapping[str, float]
    labels: Mapping[str, str]
    nodes: tuple[str, ...]
    outcome: str | None
    steps: tuple[Step, ...]
    notes: tuple[str, ...]
    """Where the record came from, and anything odd about it."""


class Rows(list[T], Generic[T]):
    """A list of rows, with what is known about them as a whole."""

    def __init__(
        self,
        rows: Iterable[T],
        totals: Iterable[T],
        first_day: dt.date,
        last_day: dt.date,
        timezone: str,
        notes: Iterable[str],
    ) -> None:
        super().__init__(rows)
        self.totals = tuple(totals)
        """Of all groups, also those that `top` left out."""
        self.first_day, self.last_day, self.timezone = first_day, last_day, timezone
        self.notes = tuple(notes)
        """Why it is empty or provisional, and what has no rate."""


@dataclass(frozen=True)
class _Group:
    """Each field is `None` unless the rows are grouped by it."""

    period: dt.date | None
    """The first day of the day, week or month."""
    source: str | None
    username: str | None
    resource_pool: str | None
    project: str | None
    label: str | None


@dataclass(frozen=True)
class Usage(_Group):
    resource: str
    seconds: float
    hours: float
    capacity_hours: float | None
    idle_hours: float | None
    utilisation: float | None
    """A fraction. These three cover the time for which the capacity is known."""
    cost: Decimal | None
    provisional: bool


@dataclass(frozen=True)
class Waits(_Group):
    """Lengths are of the granted waits. Percentiles are within 1%."""

    size: int | None
    """The power of two that the slots do not exceed, or 0."""
    waits: int
    wait_seconds: float
    mean_seconds: float | None
    median_seconds: float | None
    p90_seconds: float | None
    p99_seconds: float | None
    max_seconds: float | None
    abandoned: int
    abandoned_seconds: float
    provisional: bool


@dataclass(frozen=True)
class Demand:
    """How much of a resource is held, and asked for. A parent includes its models."""

    source: str
    resource_pool: str | None
    """`None` is the whole source."""
    username: str | None
    """`None` is all users."""
    resource: str
    running: float
    pending: float
    silent: float
    """Held or asked for, with no recent sign of life. It is in neither figure above."""
    capacity: float | None
    oldest_wait_seconds: float | None


@dataclass(frozen=True)
class OpenAllocation:
    source: str
    allocation_id: str
    name: str | None
    username: str
    resource_pool: str
    project: str | None
    state: Literal["running", "pending", "silent"]
    since: dt.datetime | None
    """The start of its hold, else its request."""
    slots: float
    resources: Mapping[str, float]


@dataclass(frozen=True)
class Snapshot:
    """What was running and pending at one instant. All parts come from one reading."""

    at: dt.datetime
    pools: tuple[Demand, ...]
    users: tuple[Demand, ...]
    running: int
    pending: int
    silent: int
    """These count all the allocations, listed or not."""
    allocations: tuple[OpenAllocation, ...]
    """One page: running, then pending, then silent, and the oldest first."""


@dataclass(frozen=True)
class Diagnosis:
    """Why something is pending. It displays in a notebook."""

    subject: str
    verdict: str | None
    """One word. `None` for a list of jobs, each of which has its own."""
    facts: Mapping[str, Any]
    """All the figures of the report, as plain values."""
    markdown: str

    def _repr_markdown_(self) -> str:
        return self.markdown
