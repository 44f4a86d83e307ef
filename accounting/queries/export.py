"""The rows of an export. Those of allocations hold all that an import needs to count them alike."""

import json
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from accounting import files, tabular
from accounting.model.allocation import LOST, OPEN, UNTIMED
from accounting.model.amounts import as_decimal
from accounting.model.days import day_of, span_of, zone_named
from accounting.model.times import FIRST_REAL, to_datetime
from accounting.queries.scope import Scope, recent_start
from accounting.store import capacity, days, lookup, recorders, sums
from accounting.store.database import Transaction
from accounting.tabular import Columns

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
    "slots_are_cpus": "flag",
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
) -> int:
    suffix = out.rpartition(".")[2].lower()
    format = format or (suffix if suffix in tabular.FORMATS else "csv")
    for given, known in ((table, TABLES), (format, tabular.FORMATS)):
        if given not in known:
            raise ValueError(f"cannot export {given!r}. Choose from: {', '.join(known)}.")
    columns, rows = _rows_of(table, scope, now, tx)
    with files.written(out) as file:
        return tabular.write(format, columns, rows, file)


def _rows_of(
    table: str, scope: Scope, now: int, tx: Transaction
) -> tuple[Columns, Iterator[Sequence[Any]]]:
    zone = zone_named(days.settings(tx).timezone)
    first = recent_start(day_of(now, zone), *scope.recent) if scope.recent else scope.first
    if table == "allocations":
        during = span_of(first, scope.last, zone) if first or scope.last else None
        return _ALLOCATIONS, _allocations(tx, scope, during, now)
    taken = {"capacity": {"source", "resource_pool"}, "resource_aggregates": set()}.get(
        table, set(sums.OWNER)
    )
    if odd := [*scope.filters.keys() - taken, *["label"] * bool(scope.labels)]:
        raise ValueError(f"{table} cannot be filtered by {min(odd)}")
    if table == "capacity":
        return _CAPACITY, (
            (
                source,
                pool,
                to_datetime(it.since or FIRST_REAL),
                Decimal(as_decimal(it.slots)),
                it.resources,
            )
            for (source, pool), own in capacity.offers(tx).items()
            if scope.admits((source, None, pool, None), None)
            for it in own
        )
    names, rows = sums.each_row(tx, table, first or date.min, scope.last or date.max, scope.filters)
    kinds: Columns = {"date": "day", "waits": "whole", "abandoned": "whole"}
    return {it: kinds.get(it, "number" if it.endswith("seconds") else "text") for it in names}, rows


def _allocations(
    tx: Transaction, scope: Scope, during: tuple[int, int] | None, now: int
) -> Iterator[Sequence[Any]]:
    heartbeats = recorders.heartbeats(tx)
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
            *map(_time, it[1:5]),
            *(
                it.outcome,
                said.resources,
                said.labels,
                said.nodes,
                json.dumps(phases) if phases else None,
            ),
            *(it.granted, it.ending != OPEN, it.ending in (LOST, UNTIMED)),
            _time(record.alive_until(source, heartbeats, now)) if it.ending == OPEN else None,
            Decimal(as_decimal(it.suspended * 1000)),
            it.slots_are_cpus,
        )


def _time(at: int | None) -> datetime | None:
    return None if at is None else to_datetime(at)
