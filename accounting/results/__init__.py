"""What the ledger's calls return. These classes may gain fields, and are not for you to create."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal

from accounting.results.archives import ArchivedMonth, ArchiveSummary
from accounting.results.budgets import BudgetCheck, BudgetStatus
from accounting.results.charges import (
    Booking,
    Charge,
    ChargeExplanation,
    ChargeShare,
    CloseSummary,
    JournalEntry,
)
from accounting.results.efficiency import Efficiency, EfficiencyRows, RecurringJob, WastefulJob
from accounting.results.erasures import EraseSummary
from accounting.results.fleet import PublishSummary
from accounting.results.loads import LoadSummary, PolicyChange
from accounting.results.rows import Rows, _Group
from accounting.results.statements import Statement
from accounting.results.tokens import Token

__all__ = [
    "ArchiveSummary",
    "ArchivedMonth",
    "Attempt",
    "Backlog",
    "Booking",
    "BudgetCheck",
    "BudgetStatus",
    "Charge",
    "ChargeExplanation",
    "ChargeShare",
    "CloseSummary",
    "Demand",
    "Diagnosis",
    "Efficiency",
    "EfficiencyRows",
    "EraseSummary",
    "Explanation",
    "ExportSummary",
    "Finding",
    "ForgetSummary",
    "ImportSummary",
    "JournalEntry",
    "LoadSummary",
    "OpenAllocation",
    "PolicyChange",
    "PublishSummary",
    "RecordSummary",
    "RecurringJob",
    "Rejection",
    "Revision",
    "RollupSummary",
    "Rows",
    "Share",
    "Snapshot",
    "Statement",
    "Step",
    "Token",
    "Usage",
    "Verification",
    "Waits",
    "WastefulJob",
]


@dataclass(frozen=True)
class Backlog:
    """What a recorder's spool has not delivered yet."""

    events: int
    oldest: dt.datetime | None
    """When the first of those events was recorded."""
    rejected: int
    """How many events this recorder has moved to the spool's `.rejected` file."""
    error: str | None
    """Why delivery is failing, if it is."""


@dataclass(frozen=True)
class Revision:
    """A finished day whose figures a roll-up changed."""

    date: dt.date
    old_seconds: float
    """The day's total slot-seconds before the roll-up."""
    new_seconds: float
    old_mean_wait: float
    """The day's mean wait before the roll-up, in seconds."""
    new_mean_wait: float
    notes: tuple[str, ...] = ()
    """What else changed, such as another resource's total or who pays."""


@dataclass(frozen=True)
class RollupSummary:
    """What one roll-up did."""

    days: tuple[dt.date, ...]
    """The days that it counted and stored, in order."""
    redone: tuple[dt.date, ...]
    """Those of `days` that had been rolled up before."""
    provisional: tuple[dt.date, ...]
    """Those of `days` that were not over yet."""
    revised: tuple[Revision, ...]
    timezone: str
    notes: tuple[str, ...] = ()
    """What it had to leave undone, such as late events for an archive that cannot be read."""


@dataclass(frozen=True)
class Rejection:
    """A row that could not be imported, or a line that could not be recorded."""

    file: str
    line: int
    reason: str
    text: str
    """The row, as the file has it."""


@dataclass(frozen=True)
class ImportSummary:
    """What became of one file's rows. Each row is counted once."""

    file: str
    format: str
    sources: tuple[str, ...]
    new: int
    updated: int
    unchanged: int
    """Rows that the ledger already had, or for whose allocation it had a better statement."""
    skipped: int
    """Rows that a rule of the format left out."""
    rejected: int
    skipped_by_rule: Mapping[str, int]
    timezone: str
    """The zone in which the file's times were read, if they have no offset."""
    as_of: dt.datetime | None
    """When the file is taken to have been written."""
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    examples: tuple["Attempt", ...]
    """In a dry run, the first few allocations."""


@dataclass(frozen=True)
class RecordSummary:
    """What became of the events in one stream of JSON lines."""

    recorded: int
    """Events that are committed, or safe in the spool. A resend counts too."""
    rejected: int
    """Lines that were given to `on_reject`."""
    backlog: Backlog
    """What the spool still holds at the end, and how many events it has set aside."""


@dataclass(frozen=True)
class ExportSummary:
    """What one export wrote."""

    rows: int
    notes: tuple[str, ...]
    """Why the export is empty, or which days it lacks."""


@dataclass(frozen=True)
class ForgetSummary:
    """What `forget` removed, or in a dry run would remove."""

    allocations: int
    capacities: int
    """How many records of capacity. They are removed only with their whole source."""
    sources: tuple[str, ...]
    examples: tuple[str, ...]
    """The first few ids."""
    first_day: dt.date | None
    last_day: dt.date | None
    """The allocations' times span the days from `first_day` to this one."""
    unmatched: tuple[str, ...] = ()
    """The given ids that match nothing."""
    notes: tuple[str, ...] = ()
    """For each given id that is not an allocation's own: what it matched, or why nothing."""


@dataclass(frozen=True)
class Finding:
    """One thing that `verify` found wrong, or suspects."""

    severity: Literal["error", "warning"]
    kind: str
    date: dt.date | None
    source: str | None
    allocation_id: str | None
    message: str
    advice: str
    """What to do about findings of this kind."""


@dataclass(frozen=True)
class Verification:
    """The result of `verify`."""

    days: int
    """How many days were recounted and compared."""
    errors: int
    warnings: int
    counts: Mapping[str, int]
    """The number of findings of each kind, listed or not."""
    findings: tuple[Finding, ...]
    """The first findings of each kind, with errors before warnings."""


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
    """One row of `resource_aggregates`, and the allocations that it is made of."""

    stored: float
    """The value that the row has in the table."""
    seconds: float
    """What the shares add up to. It differs from `stored` only if the row is stale or wrong."""
    shares: tuple[Share, ...]
    """Each allocation's part, the largest first."""


@dataclass(frozen=True)
class Step:
    """A wait, a hold or a phase."""

    event_type: str
    """`QUEUED` for the wait, `ALLOCATED` for the hold, or the name of a phase."""
    start_time: dt.datetime | None
    end_time: dt.datetime | None
    seconds: float | None
    """Its length, or if it is open, its length so far. `None` if it is unknown or backward."""
    outcome: str | None
    end_inferred: bool
    """Whether the end is the last sign of life, because no end was reported."""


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
    silent: bool = False
    """Whether it is open, but has long shown no sign of life."""
    used: Mapping[str, float] = field(default_factory=dict)
    """Its measurements, under the names that `Recorder.measured` takes. Unknown ones are absent."""
    efficiency: Mapping[str, float] = field(default_factory=dict)
    """The share used of its `cpu`, `memory` and `gpu`, once it has ended. It may exceed 1."""
    eligible_time: dt.datetime | None = None
    """When nothing but the cluster kept it waiting. It may lie ahead."""
    blocked_by: str | None = None
    """What blocked it until then, or with no such time, until further notice."""


@dataclass(frozen=True)
class Usage(_Group):
    """How much of one resource one group used."""

    resource: str
    seconds: float
    """The amount that was held, times the seconds for which it was."""
    hours: float
    capacity_hours: float | None
    idle_hours: float | None
    utilisation: float | None
    """The fraction of the capacity that was used.

    This, `capacity_hours` and `idle_hours` cover only the time for which the capacity is known.
    """
    cost: Decimal | None
    """`None` without a file of rates, or if that has no rate for this."""
    provisional: bool
    """Whether the figures may still change."""


@dataclass(frozen=True)
class Waits(_Group):
    """How long one group's requests waited.

    The lengths are those of the granted waits, and the percentiles are exact to within 1%.
    """

    size: int | None
    """When grouped by size: the slots, rounded up to a power of two, or 0."""
    waits: int
    """How many waits ended in a grant."""
    wait_seconds: float
    mean_seconds: float | None
    median_seconds: float | None
    p90_seconds: float | None
    p99_seconds: float | None
    max_seconds: float | None
    abandoned: int
    """How many waits ended without a grant."""
    abandoned_seconds: float
    provisional: bool
    """Whether the figures may still change."""


@dataclass(frozen=True)
class Demand:
    """How much of a resource is held, and asked for.

    A resource such as `gpu` includes its models, such as `gpu:a100`.
    """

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
    """The longest that a pending allocation has waited, less any time in which it was blocked."""
    blocked: float
    """Asked for by allocations that may not start yet, as for a dependency. It is not `pending`."""


@dataclass(frozen=True)
class OpenAllocation:
    """An allocation that has begun and not ended."""

    source: str
    allocation_id: str
    name: str | None
    username: str
    resource_pool: str
    project: str | None
    state: Literal["running", "pending", "blocked", "silent"]
    since: dt.datetime | None
    """The start of its hold, else its request."""
    slots: float
    resources: Mapping[str, float]
    blocked_by: str | None
    """If it is blocked: `dependency`, `hold`, `delay`, `gate`, `limit` or `other`."""


@dataclass(frozen=True)
class Snapshot:
    """What was running and pending at one instant. All parts come from one reading."""

    at: dt.datetime
    pools: tuple[Demand, ...]
    users: tuple[Demand, ...]
    running: int
    pending: int
    blocked: int
    silent: int
    """This and the three above count all open allocations, listed or not."""
    allocations: tuple[OpenAllocation, ...]
    """One page of the list: running, pending, blocked and then silent, each the oldest first."""
    notes: tuple[str, ...] = ()
    """What became of a filter that names an alias, and how many may have been blocked."""


@dataclass(frozen=True)
class Diagnosis:
    """Why something is pending. It displays in a notebook."""

    subject: str
    verdict: str | None
    """The cause, in one word. `None` for a list of jobs, each of which has its own."""
    facts: Mapping[str, Any]
    """All the figures of the report, as plain values."""
    markdown: str

    def _repr_markdown_(self) -> str:
        return self.markdown
