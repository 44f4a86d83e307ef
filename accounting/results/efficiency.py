"""What `Ledger.efficiency` returns."""

from dataclasses import dataclass
from decimal import Decimal

from accounting.results.rows import Rows, _Group


@dataclass(frozen=True)
class Efficiency(_Group):
    """How much of one resource one group held, and how much of that it used.

    Hours are resource-hours. All that depends on measurements is `None` if there are none.
    """

    resource: str
    held_hours: float
    """As `Usage.hours`."""
    measured_hours: float
    """The part of `held_hours` whose use is known. It is `used_hours` plus `wasted_hours`."""
    measured_share: float
    used_hours: float | None
    """Each job counts with no more than it held."""
    wasted_hours: float | None
    overused_hours: float | None
    """What jobs used beyond what they held. It is in no other figure."""
    efficiency: float | None
    """`used_hours` as a fraction of `measured_hours`."""
    wasted_cost: Decimal | None
    """What a bill charges for `wasted_hours`. `None` if no rate applies."""
    currency: str | None
    failed_hours: float
    """The part of `held_hours` that jobs held which then failed, whether measured or not."""
    energy_kwh: float | None
    """Of the whole jobs that held this resource, so a job's is in the row of each that it held."""
    provisional: bool
    """Whether the held hours may still change."""


@dataclass(frozen=True)
class WastefulJob:
    """One allocation, and what it wasted of one resource inside the range."""

    resource: str
    source: str
    allocation_id: str
    name: str | None
    username: str
    resource_pool: str
    project: str | None
    outcome: str | None
    amount: float
    """How much of the resource it held."""
    held_hours: float
    wasted_hours: float
    efficiency: float
    wasted_cost: Decimal | None
    currency: str | None


@dataclass(frozen=True)
class RecurringJob:
    """The completed runs of one user's job of one name, and a smaller request that fits them all.

    What was asked for is the most that any run did. Memory is in GiB. `None` is unknown.
    """

    source: str
    username: str
    name: str
    runs: int
    cpus: float | None
    enough_cpus: float | None
    memory: float | None
    enough_memory: float | None
    time_limit_seconds: float | None
    enough_seconds: float
    cpu_hours_saved: float
    """How much less the runs would have held with `enough_cpus`, if they took no longer."""
    memory_hours_saved: float


class EfficiencyRows(Rows[Efficiency]):
    """The rows of `Ledger.efficiency`, with the jobs behind the waste."""

    worst: tuple[WastefulJob, ...] = ()
    """For each resource, the jobs that wasted most of it."""
    recurring: tuple[RecurringJob, ...] = ()
    """The jobs that could ask for less, first those that would save most core-hours."""
    energy_kwh: float | None = None
    """Of all jobs whose energy was measured."""
