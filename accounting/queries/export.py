"""The rows of an export. Those of allocations hold all that an import needs to count them alike."""

import json
from collections.abc import Generator, Sequence
from contextlib import closing
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

from accounting.fileio import output_file, table_output
from accounting.fileio.table_output import Columns
from accounting.model.allocation import LOST, OPEN, UNTIMED
from accounting.model.amounts import as_decimal
from accounting.model.days import span_of
from accounting.model.times import FIRST_REAL, maybe_datetime, to_datetime
from accounting.queries.calendar import Calendar
from accounting.queries.names import check_names
from accounting.queries.scope import Scope
from accounting.results import ExportSummary
from accounting.store import sums
from accounting.store.engine.database import Transaction
from accounting.store.records import capacity, clocks, lookup

Stream = Generator[Sequence[Any], None, None]

DAILY = ("resource_aggregates", "usage_daily", "queue_daily")
TABLES = ("allocations", "capacity", *DAILY)

_TEXT = "source allocation_id task_id parent_id name username resource_pool project"
_ALLOCATIONS: Columns = {
    **dict.fromkeys(_TEXT.split(), "text"),
    "slots": "decimal",
    **dict.fromkeys(("request_time", "grant_time", "start_time", "end_time"), "time"),
    "outcome": "text",
    **dict.fromkeys(("resources", "labels", "nodes", "phases"), "json"),
    **dict.fromkeys(("granted", "ended", "end_inferred"), "flag"),
    "last_seen": "time",
    "suspended": "decimal",
    **dict.fromkeys(("slots_are_cpus", "recorded"), "flag"),
}
_CAPACITY: Columns = {
    "source": "text",
    "resource_pool": "text",
    "capacity_since": "time",
    "slots": "decimal",
    "resources": "json",
}


def export(
    table: str, out: str, format: str | None, scope: Scope, now: int, tx: Transaction
) -> ExportSummary:
    format = format or Path(out).suffix[1:].lower() or "csv"
    if table not in TABLES:
        raise ValueError(f"cannot export {table!r}. Choose from: {', '.join(TABLES)}.")
    if format not in table_output.FORMATS:
        raise ValueError(
            f"cannot write {format!r}. Give a format: {', '.join(table_output.FORMATS)}."
        )
    calendar = Calendar(tx, scope, now)
    columns, rows = _rows_of(table, calendar)
    with closing(rows), output_file.open_output(out) as file:
        number = table_output.write(format, columns, rows, file)
        check_names(tx, scope, [], not number)
    notes = [] if number else list(calendar.notes(True, f"rows of {table}"))
    if table in DAILY and (late := calendar.not_rolled_up):
        notes.append(f"{late:,} of the days are missing or stale. Run `aggregate-day` first.")
    return ExportSummary(number, tuple(notes))


def _rows_of(table: str, calendar: Calendar) -> tuple[Columns, Stream]:
    tx, scope = calendar.tx, calendar.scope
    first = calendar.first if scope.recent else scope.first
    if table == "allocations":
        during = span_of(first, scope.last, calendar.zone) if first or scope.last else None
        return _ALLOCATIONS, _allocations(tx, scope, during, calendar.now)
    taken = {"capacity": {"source", "resource_pool"}, "resource_aggregates": set()}.get(
        table, set(sums.OWNER)
    )
    if odd := [*scope.filters.keys() - taken, *["label"] * bool(scope.labels)]:
        raise ValueError(f"{table} cannot be filtered by {min(odd)}")
    if table == "capacity":
        return _CAPACITY, _capacity(tx, scope)
    names, rows = sums.each_row(tx, table, first or date.min, scope.last or date.max, scope.filters)
    kinds: Columns = {"date": "day", "waits": "whole", "abandoned": "whole"}
    columns = {it: kinds.get(it, "number" if it.endswith("seconds") else "text") for it in names}
    return columns, rows


def _capacity(tx: Transaction, scope: Scope) -> Stream:
    for (source, pool), own in capacity.offers(tx).items():
        for it in own if scope.admits((source, None, pool, None), None) else ():
            since = to_datetime(it.since or FIRST_REAL)
            yield source, pool, since, Decimal(as_decimal(it.slots)), it.resources


def _allocations(tx: Transaction, scope: Scope, during: tuple[int, int] | None, now: int) -> Stream:
    heartbeats = clocks.true_heartbeats(tx, now)
    for source, id, record in lookup.each_record(tx, during, scope.filters):
        it, said = record.allocation, record.allocation.description
        if not scope.admits((source, *said[:3]), said.labels):
            continue
        phases = [
            (kind, *(at and to_datetime(at).isoformat() for at in times))
            for kind, *times in record.phases
        ]
        yield (
            *(source, id, said.task_id or id, said.parent_id, said.name, *said[:3]),
            None if said.slots is None else Decimal(as_decimal(said.slots)),
            *map(maybe_datetime, it[1:5]),
            *(it.outcome, said.resources, said.labels, said.nodes),
            json.dumps(phases) if phases else None,
            *(it.granted, it.ending != OPEN, it.ending in (LOST, UNTIMED)),
            maybe_datetime(record.alive_until(source, heartbeats, now))
            if it.ending == OPEN
            else None,
            Decimal(as_decimal(it.suspended * 1000)),
            it.slots_are_cpus,
            record.masters_facts is not None and it.ending == OPEN,
        )
