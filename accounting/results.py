"""What the ledger's calls return. These classes may gain fields, and are not for you to create."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal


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
