"""The allocations of an export, a row at a time. `export_columns.py` gives the same in bulk.

A row holds all that an import needs, so that another ledger counts it alike. So no alias is applied
to it, or to the names in the filters.
"""

import json
from collections.abc import Generator, Sequence
from contextlib import closing
from decimal import Decimal
from operator import itemgetter
from typing import NamedTuple

from accounting.fileio.table_output import Columns
from accounting.model.allocation import LOST, OPEN, UNTIMED, Phase
from accounting.model.amounts import UNIT, as_decimal
from accounting.model.counting import clip
from accounting.model.days import day_of
from accounting.model.life import Heartbeats
from accounting.model.measurements import JOULE, NO_MEASUREMENTS
from accounting.model.owner import Owner
from accounting.model.times import SECOND, Window, earliest, maybe_datetime, to_datetime
from accounting.queries.attribution import Attribution
from accounting.queries.calendar import Calendar
from accounting.store.exporting.one_by_one import each_record
from accounting.store.exporting.selection import RecordSelection
from accounting.store.records.lookup import StoredRecord

COLUMNS: Columns = {
    "source": "text",
    "allocation_id": "text",
    "task_id": "text",
    "parent_id": "text",
    "name": "text",
    "username": "text",
    "resource_pool": "text",
    "project": "text",
    "slots": "decimal",
    "request_time": "time",
    "grant_time": "time",
    "start_time": "time",
    "end_time": "time",
    "outcome": "text",
    "resources": "json",
    "labels": "json",
    "nodes": "json",
    "phases": "json",
    "granted": "flag",
    "ended": "flag",
    "end_inferred": "flag",
    "last_seen": "time",
    "suspended": "decimal",
    "slots_are_cpus": "flag",
    "recorded": "flag",
    "cpu_seconds_used": "decimal",
    "peak_memory": "decimal",
    "gpu_utilisation": "decimal",
    "energy_joules": "decimal",
    "time_limit_seconds": "decimal",
    "eligible_time": "time",
    "blocked_by": "text",
}
INFERRED_ENDINGS = (LOST, UNTIMED)


class Lifetime(NamedTuple):
    """The fields of an allocation that tell when it waited or held."""

    request: int | None
    start: int | None
    end: int | None
    seen: int | None
    ending: int


class Evidence(NamedTuple):
    """The cells that come from a record's events and statements. They matter to few records."""

    phases: str | None
    last_seen: int | None
    recorded: bool  # In the ledger that imports this, a master's `recover()` may close it.


class ExportFilter:
    """Which allocations an export takes. The store applies `selection`, but not labels or units."""

    def __init__(self, calendar: Calendar, during: Window | None) -> None:
        self._calendar = calendar
        self._units = Attribution(calendar.scope.only_units(), calendar.policy)
        filters = self._units.recorded_filters | calendar.scope.filters
        self.selection = RecordSelection(filters, during)

    def was_in_units(self, owner: Owner, life: Lifetime) -> bool:
        """Whether an allocation's project was under one of the units while it waited or held."""
        now, zone = self._calendar.now, self._calendar.zone
        start = earliest(life.request, life.start, life.end, life.seen) or now
        end = now if life.ending == OPEN else life.end or start
        if self.selection.during:
            start, end = clip(start, end, self.selection.during)
        first, last = day_of(start, zone), day_of(end - 1, zone)
        days = [first, *(cut for cut in self._units.cuts if first < cut <= last)]
        return any(self._units.owner_on(day, owner) for day in days)


def rows(calendar: Calendar, wanted: ExportFilter) -> Generator[Sequence[object], None, None]:
    """The row of each allocation that passes the filter."""
    scope = calendar.scope
    in_column_order = itemgetter(*COLUMNS)
    with closing(each_record(calendar.tx, wanted.selection)) as records:
        for stored in records:
            allocation = stored.record.allocation
            if not scope.admits_labels(allocation.description.labels):
                continue
            if scope.units:
                life = Lifetime._make(getattr(allocation, field) for field in Lifetime._fields)
                if not wanted.was_in_units(allocation.description.owner(stored.source), life):
                    continue
            yield in_column_order(_cells(stored, calendar.heartbeats, calendar.now))


def evidence_of(stored: StoredRecord, heartbeats: Heartbeats, now: int) -> Evidence:
    record = stored.record
    is_open = record.allocation.ending == OPEN
    return Evidence(
        phases=_phases_as_json(record.phases),
        last_seen=record.alive_until(stored.source, heartbeats, now) if is_open else None,
        recorded=is_open and record.masters_facts is not None,
    )


def _cells(stored: StoredRecord, heartbeats: Heartbeats, now: int) -> dict[str, object]:
    """One allocation's row of an export, by column name, in a form that can be imported again."""
    allocation = stored.record.allocation
    description = allocation.description
    used = allocation.used or NO_MEASUREMENTS
    evidence = evidence_of(stored, heartbeats, now)
    return {
        "source": stored.source,
        "allocation_id": stored.id,
        "task_id": description.task_id or stored.id,
        "parent_id": description.parent_id,
        "name": description.name,
        "username": description.username,
        "resource_pool": description.resource_pool,
        "project": description.project,
        "slots": _in_units_of(UNIT, description.slots),
        "request_time": maybe_datetime(allocation.request),
        "grant_time": maybe_datetime(allocation.grant),
        "start_time": maybe_datetime(allocation.start),
        "end_time": maybe_datetime(allocation.end),
        "outcome": allocation.outcome,
        "resources": description.resources,
        "labels": description.labels,
        "nodes": description.nodes,
        "phases": evidence.phases,
        "granted": allocation.granted,
        "ended": allocation.ending != OPEN,
        "end_inferred": allocation.ending in INFERRED_ENDINGS,
        "last_seen": maybe_datetime(evidence.last_seen),
        "suspended": _in_units_of(SECOND, allocation.suspended),
        "slots_are_cpus": allocation.slots_are_cpus,
        "recorded": evidence.recorded,
        "cpu_seconds_used": _in_units_of(SECOND, used.cpu_time),
        "peak_memory": _in_units_of(UNIT, used.peak_memory),
        "gpu_utilisation": _in_units_of(UNIT, used.gpu_utilisation),
        "energy_joules": _in_units_of(JOULE, used.energy),
        "time_limit_seconds": _in_units_of(SECOND, used.time_limit),
        "eligible_time": maybe_datetime(allocation.eligible),
        "blocked_by": allocation.blocked_by,
    }


def _in_units_of(unit: int, value: int | None) -> Decimal | None:
    """A stored whole number, of which `unit` make one, as an export writes it."""
    return None if value is None else exact(value * UNIT // unit)


def _phases_as_json(phases: Sequence[Phase]) -> str | None:
    if not phases:
        return None
    return json.dumps([[phase.event_type, _iso(phase.start), _iso(phase.end)] for phase in phases])


def _iso(time: int | None) -> str | None:
    return None if time is None else to_datetime(time).isoformat()


def exact(billionths: int) -> Decimal:
    """An amount as an export writes it."""
    return Decimal(as_decimal(billionths))
