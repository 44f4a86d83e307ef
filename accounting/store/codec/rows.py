"""A record as a row of `accounting_records`, and its phases as rows of `accounting_phases`."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from accounting.model.allocation import Allocation, Phase
from accounting.model.description import Description
from accounting.model.measurements import NO_MEASUREMENTS, Measurements
from accounting.model.record import Record
from accounting.model.statements import Imported
from accounting.model.times import HOUR, latest
from accounting.store.codec import abridged
from accounting.store.codec.facts import encode_facts
from accounting.store.codec.observed import decode_observed, encode_observed
from accounting.store.codec.stated import decode_stated, encode_stated

# A hold of class n lasts at most CLASS_LIMITS[n], so a day's holds of that class start within a
# known range. The last limit exceeds the span of all real times. These numbers are stored.
CLASS_LIMITS = tuple(HOUR * 4**n for n in range(12))
LIVE = -1  # The class of a recorded hold that is still open.


class RecordRow(Struct, frozen=True, gc=False):
    """A row of `accounting_records`.

    `RecordRow(*row)` names the values of a row that a query gave. That takes a thirtieth of the
    time of reading them by name from SQLAlchemy's own row.
    """

    allocation_id: str
    source: str
    # The description.
    username: str
    resource_pool: str
    project: str | None
    slots_nano: int | None
    resources: str | None
    labels: str | None
    task_id: str | None
    parent_id: str | None
    name: str | None
    nodes: str | None
    # The rest of the allocation.
    request_us: int | None
    grant_us: int | None
    start_us: int | None
    end_us: int | None
    seen_us: int | None
    granted: bool
    ending: int
    outcome: str | None
    suspended_us: int
    slots_are_cpus: bool
    # Null unless a file has stated the allocation.
    detail: int | None
    as_of_us: int | None
    # Derived for the queries and their indexes. Decoding does not read these.
    wait_end_us: int | None
    held_until_us: int | None
    hold_class: int | None
    watchers: str | None
    # JSON, which a query that needs only the allocation may select as null.
    stated: str | None  # A `StoredImported`, unless the columns above say it all.
    facts: str | None  # A `StoredFacts` or an `AbridgedFacts`, if a recorder has reported it.
    # Its use and its eligibility.
    cpu_used_us: int | None = None
    peak_memory_nano: int | None = None
    gpu_utilisation_nano: int | None = None
    energy_milli: int | None = None
    time_limit_us: int | None = None
    eligible_us: int | None = None
    blocked_by: str | None = None
    observed: str | None = None  # A `StoredObservations`, if a recorder has given any of those.

    @property
    def last_time(self) -> int | None:
        """The latest of its times, which decides when it is archived and when it expires."""
        return latest(self.request_us, self.grant_us, self.start_us, self.end_us, self.seen_us)

    def values(self) -> tuple[object, ...]:
        """The values in the order of the table's columns, as a driver takes them."""
        return msgspec.structs.astuple(self)


class PhaseRow(NamedTuple):
    """A row of `accounting_phases`. These are for SQL to read: records decode from their JSON."""

    allocation_id: str
    source: str
    event_type: str
    start_us: int  # 0 if unknown, since it is part of the key.
    end_us: int | None


def to_row(source: str, allocation_id: str, record: Record) -> RecordRow:
    """A record as it is stored."""
    allocation, imported, recorded = record.allocation, record.imported, record.recorded
    description = allocation.description

    detail = as_of = stated = None
    if imported is not None:
        detail, as_of = imported.detail, imported.as_of
        # A plain statement is all in the columns, unless recorders have changed them.
        if recorded or record.observed or imported.extra or imported.parts:
            stated = encode_stated(imported)

    facts = watchers = None
    if recorded is not None:
        # Only a reported end is final. Until then writers compare the text, and search it.
        if recorded.end is None:
            facts = encode_facts(recorded)
        else:
            facts = abridged.encode(recorded, allocation)
        watchers = join_watchers(record.watchers)

    held_until = allocation.held_until
    if held_until is None or allocation.start is None:
        hold_class = None
    elif watchers is not None:
        hold_class = LIVE
    else:
        hold_class = bisect_left(CLASS_LIMITS, held_until - allocation.start)

    used = allocation.used or NO_MEASUREMENTS
    # In the order of the columns. As keywords, so many arguments take three times as long.
    return RecordRow(
        allocation_id,
        source,
        description.username,
        description.resource_pool,
        description.project,
        description.slots,
        description.resources,
        description.labels,
        description.task_id,
        description.parent_id,
        description.name,
        description.nodes,
        allocation.request,
        allocation.grant,
        allocation.start,
        allocation.end,
        allocation.seen,
        allocation.granted,
        allocation.ending,
        allocation.outcome,
        allocation.suspended,
        allocation.slots_are_cpus,
        detail,
        as_of,
        allocation.wait_end,
        held_until,
        hold_class,
        watchers,
        stated,
        facts,
        used.cpu_time,
        used.peak_memory,
        used.gpu_utilisation,
        used.energy,
        used.time_limit,
        allocation.eligible,
        allocation.blocked_by,
        None if record.observed is None else encode_observed(record.observed),
    )


def from_row(values: Sequence[Any]) -> Record:
    """The record in a whole row of `accounting_records`."""
    row = RecordRow(*values)
    allocation = allocation_of(row)
    imported = None
    if row.stated is not None:
        imported = decode_stated(row.stated)
    elif row.detail is not None and row.as_of_us is not None:
        imported = Imported(allocation=allocation, detail=row.detail, as_of=row.as_of_us)
    recorded = None if row.facts is None else abridged.decode(row.facts, allocation)
    observed = None if row.observed is None else decode_observed(row.observed)
    return Record(allocation=allocation, recorded=recorded, imported=imported, observed=observed)


def allocation_of(row: RecordRow) -> Allocation:
    """The allocation that a row's plain columns hold."""
    description = Description(
        username=row.username,
        resource_pool=row.resource_pool,
        project=row.project,
        slots=row.slots_nano,
        resources=row.resources,
        labels=row.labels,
        task_id=row.task_id,
        parent_id=row.parent_id,
        name=row.name,
        nodes=row.nodes,
    )
    used = Measurements(
        cpu_time=row.cpu_used_us,
        peak_memory=row.peak_memory_nano,
        gpu_utilisation=row.gpu_utilisation_nano,
        energy=row.energy_milli,
        time_limit=row.time_limit_us,
    )
    return Allocation(
        description=description,
        request=row.request_us,
        grant=row.grant_us,
        start=row.start_us,
        end=row.end_us,
        seen=row.seen_us,
        granted=row.granted,
        ending=row.ending,
        outcome=row.outcome,
        suspended=row.suspended_us,
        slots_are_cpus=row.slots_are_cpus,
        used=None if used == NO_MEASUREMENTS else used,
        eligible=row.eligible_us,
        blocked_by=row.blocked_by,
    )


def to_phase_rows(source: str, allocation_id: str, phases: Sequence[Phase]) -> list[PhaseRow]:
    """An allocation's phases as they are stored for SQL."""
    return [
        PhaseRow(allocation_id, source, phase.event_type, phase.start or 0, phase.end)
        for phase in phases
    ]


def join_watchers(watchers: tuple[str, ...] | None) -> str | None:
    """Recorders' ids as one column holds them. No watchers is "", which is not null."""
    return None if watchers is None else " ".join(watchers)


def split_watchers(text: str | None) -> tuple[str, ...] | None:
    """The inverse of `join_watchers`."""
    return None if text is None else tuple(text.split())
