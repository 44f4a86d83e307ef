"""Writing a table of the ledger to a file.

An export of allocations holds all that an import needs, so that another ledger counts them alike.
So no alias is applied to its rows, or to the names in its filters.
"""

import json
from collections.abc import Generator, Sequence
from contextlib import closing
from datetime import date
from decimal import Decimal
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from accounting.fileio import output_file, table_output
from accounting.fileio.table_output import Columns, ColumnType
from accounting.model.allocation import LOST, OPEN, UNTIMED, Phase
from accounting.model.amounts import UNIT, as_decimal
from accounting.model.counting import clip
from accounting.model.days import day_of, span_of
from accounting.model.life import Heartbeats
from accounting.model.owner import Owner
from accounting.model.times import (
    FIRST_REAL,
    SECOND,
    Window,
    earliest,
    maybe_datetime,
    to_datetime,
)
from accounting.queries.aliased import notes_on_other_spellings
from accounting.queries.attribution import Attribution
from accounting.queries.calendar import Calendar
from accounting.queries.names import check_names
from accounting.queries.scope import Scope
from accounting.results import ExportSummary
from accounting.store import sums
from accounting.store.engine.database import Transaction
from accounting.store.records import capacity, lookup
from accounting.store.records.lookup import StoredRecord
from accounting.wording import argument, call

DAILY = ("resource_aggregates", "usage_daily", "queue_daily")
TABLES = ("allocations", "capacity", *DAILY)

_ExportRows = Generator[Sequence[object], None, None]

_ALLOCATION_COLUMNS: Columns = {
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
}
_CAPACITY_COLUMNS: Columns = {
    "source": "text",
    "resource_pool": "text",
    "capacity_since": "time",
    "slots": "decimal",
    "resources": "json",
}
# The filters that each table takes. `allocations` takes them all, and labels too.
_FILTERS = {
    "capacity": {"source", "resource_pool"},
    "resource_aggregates": set(),
    "usage_daily": {*Owner._fields, "unit"},
    "queue_daily": {*Owner._fields, "unit"},
}


class _Content(NamedTuple):
    """A table's columns, and its rows, which are read from the database as they are written."""

    columns: Columns
    rows: _ExportRows


def export(
    table: str, out: str, format: str | None, scope: Scope, now: int, tx: Transaction
) -> ExportSummary:
    """Write a table's rows in the scope to `out`, which is replaced only if all goes well.

    The format defaults to the file's suffix, or with none to CSV.
    """
    format = format or Path(out).suffix.removeprefix(".").lower() or "csv"
    if table not in TABLES:
        raise ValueError(f"cannot export {table!r}. Choose from: {', '.join(TABLES)}.")
    if format not in table_output.FORMATS:
        raise ValueError(
            f"cannot write {format!r}. Give a format: {', '.join(table_output.FORMATS)}."
        )
    calendar = Calendar(tx, scope, now)
    content = _content(table, calendar)
    with closing(content.rows), output_file.open_output(out) as file:
        row_count = table_output.write(format, content.columns, content.rows, file)
        check_names(tx, scope, [], not row_count)

    notes: list[str] = []
    if not row_count:
        notes += calendar.notes(True, f"rows of {table}")
    if table in DAILY and calendar.not_rolled_up:
        notes.append(
            f"{calendar.not_rolled_up:,} of the days are missing or stale. "
            f"Run {call('aggregate_day')} first."
        )
    notes += notes_on_other_spellings(scope.filters, calendar.policy.aliases)
    return ExportSummary(rows=row_count, notes=tuple(notes))


def _content(table: str, calendar: Calendar) -> _Content:
    tx, scope = calendar.tx, calendar.scope
    # A side that the caller left open stays open, where the calendar would end it with the data.
    first = calendar.first if scope.lookback else scope.first
    last = scope.last
    if table == "allocations":
        during = span_of(first, last, calendar.zone) if first or last else None
        return _Content(_ALLOCATION_COLUMNS, _allocation_rows(calendar, during))
    _check_filters(table, scope)
    if table == "capacity":
        return _Content(_CAPACITY_COLUMNS, _capacity_rows(tx, scope))
    names, rows = sums.each_row(tx, table, first or date.min, last or date.max, scope.filters)
    if scope.units:
        rows = _daily_rows_in_units(rows, Attribution(scope.only_units(), calendar.policy))
    return _Content({name: _kind_of_daily_column(name) for name in names}, rows)


def _check_filters(table: str, scope: Scope) -> None:
    given = set(scope.filters)
    if scope.labels:
        given.add("label")
    if scope.units:
        given.add("unit")
    if unsupported := given - _FILTERS[table]:
        raise ValueError(f"{table} cannot be filtered by {argument(min(unsupported))}")


def _daily_rows_in_units(rows: Generator[Any, None, None], units: Attribution) -> _ExportRows:
    """The rows whose project was under one of the units on their day."""
    with closing(rows):
        for row in rows:
            owner = Owner(row.source, row.username, row.resource_pool, row.project)
            if units.owner_on(row.date, owner):
                yield row


def _kind_of_daily_column(name: str) -> ColumnType:
    if name == "date":
        return "day"
    if name in ("waits", "abandoned"):
        return "whole"
    return "number" if name.endswith("seconds") else "text"


def _capacity_rows(tx: Transaction, scope: Scope) -> _ExportRows:
    """A row for each stated capacity of the sources and pools that the scope admits."""
    wanted_sources = scope.filters.get("source")
    wanted_pools = scope.filters.get("resource_pool")
    in_column_order = itemgetter(*_CAPACITY_COLUMNS)
    for (source, pool), offers in capacity.offers(tx).items():
        if wanted_sources and source not in wanted_sources:
            continue
        if wanted_pools and pool not in wanted_pools:
            continue
        for offer in offers:
            cells = {
                "source": source,
                "resource_pool": pool,
                "capacity_since": to_datetime(offer.since or FIRST_REAL),
                "slots": _exact(offer.slots),
                "resources": offer.resources,
            }
            yield in_column_order(cells)


def _allocation_rows(calendar: Calendar, during: Window | None) -> _ExportRows:
    scope = calendar.scope
    units = Attribution(scope.only_units(), calendar.policy)
    in_column_order = itemgetter(*_ALLOCATION_COLUMNS)
    for stored in lookup.each_record(calendar.tx, during, units.recorded_filters | scope.filters):
        # The store has applied the filters on owners already.
        if not scope.admits_labels(stored.record.allocation.description.labels):
            continue
        if scope.units and not _was_in_units(stored, units, calendar, during):
            continue
        yield in_column_order(_allocation_cells(stored, calendar.heartbeats, calendar.now))


def _was_in_units(
    stored: StoredRecord, units: Attribution, calendar: Calendar, during: Window | None
) -> bool:
    """Whether an allocation's project was under one of the units while it waited or held."""
    allocation = stored.record.allocation
    times = allocation.request, allocation.start, allocation.end, allocation.seen
    start = earliest(*times) or calendar.now
    end = calendar.now if allocation.ending == OPEN else allocation.end or start
    if during:
        start, end = clip(start, end, during)
    first, last = day_of(start, calendar.zone), day_of(end - 1, calendar.zone)
    days = [first, *(cut for cut in units.cuts if first < cut <= last)]
    return any(units.owner_on(day, allocation.description.owner(stored.source)) for day in days)


def _allocation_cells(stored: StoredRecord, heartbeats: Heartbeats, now: int) -> dict[str, object]:
    """One allocation's row of an export, by column name, in a form that can be imported again."""
    record = stored.record
    allocation = record.allocation
    description = allocation.description
    is_open = allocation.ending == OPEN
    last_seen = record.alive_until(stored.source, heartbeats, now) if is_open else None
    return {
        "source": stored.source,
        "allocation_id": stored.id,
        "task_id": description.task_id or stored.id,
        "parent_id": description.parent_id,
        "name": description.name,
        "username": description.username,
        "resource_pool": description.resource_pool,
        "project": description.project,
        "slots": None if description.slots is None else _exact(description.slots),
        "request_time": maybe_datetime(allocation.request),
        "grant_time": maybe_datetime(allocation.grant),
        "start_time": maybe_datetime(allocation.start),
        "end_time": maybe_datetime(allocation.end),
        "outcome": allocation.outcome,
        "resources": description.resources,
        "labels": description.labels,
        "nodes": description.nodes,
        "phases": _phases_as_json(record.phases),
        "granted": allocation.granted,
        "ended": not is_open,
        "end_inferred": allocation.ending in (LOST, UNTIMED),
        "last_seen": maybe_datetime(last_seen),
        "suspended": _exact(allocation.suspended * UNIT // SECOND),  # In seconds.
        "slots_are_cpus": allocation.slots_are_cpus,
        # In the ledger that imports this, a master's `recover()` may close it.
        "recorded": is_open and record.masters_facts is not None,
    }


def _phases_as_json(phases: Sequence[Phase]) -> str | None:
    if not phases:
        return None
    return json.dumps([[phase.event_type, _iso(phase.start), _iso(phase.end)] for phase in phases])


def _iso(time: int | None) -> str | None:
    return None if time is None else to_datetime(time).isoformat()


def _exact(billionths: int) -> Decimal:
    return Decimal(as_decimal(billionths))
