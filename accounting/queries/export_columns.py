"""The allocations of an export as Arrow tables. It needs the extra `parquet`.

They have what `export_rows.py` gives, but few records are decoded. The cells of the others follow
from their plain columns, many at a time.
"""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from accounting.fileio import parquet_output
from accounting.fileio.parquet_output import DECIMAL, TIME
from accounting.model.allocation import OPEN
from accounting.model.life import Heartbeats
from accounting.model.owner import Owner
from accounting.queries.calendar import Calendar
from accounting.queries.export_rows import (
    COLUMNS,
    INFERRED_ENDINGS,
    ExportFilter,
    Lifetime,
    evidence_of,
)
from accounting.queries.scope import Scope
from accounting.store.exporting import in_columns

_SCHEMA = parquet_output.schema_of(COLUMNS)
_ORDER = ("request_time", "start_time", "source", "allocation_id")
_LIFETIME_COLUMNS = ("request_us", "start_us", "end_us", "seen_us", "ending")
_DIGITS_IN_64_BITS = 19


def write_parquet(calendar: Calendar, wanted: ExportFilter, file: IO[bytes]) -> int:
    """Write the allocations that pass the filter, and return their number."""
    with closing(_tables(calendar, wanted)) as tables:
        return parquet_output.write_tables(_SCHEMA, tables, file, sorted_by=_ORDER)


def _tables(calendar: Calendar, wanted: ExportFilter) -> Generator[pa.Table, None, None]:
    heartbeats = calendar.heartbeats  # They cannot be read once the records are streaming.
    with closing(in_columns.tables(calendar.tx, wanted.selection)) as tables:
        for records in tables:
            if calendar.scope.labels:
                records = _with_labels(records, calendar.scope)
            if calendar.scope.units:
                records = _in_units(records, wanted)
            if len(records):
                yield _exported(records, heartbeats, calendar.now)


def _with_labels(records: pa.Table, scope: Scope) -> pa.Table:
    labels = records["labels"]
    admitted = list(filter(scope.admits_labels, labels.unique().to_pylist()))
    return records.filter(pc.is_in(labels, pa.array(admitted, pa.string())))


def _in_units(records: pa.Table, wanted: ExportFilter) -> pa.Table:
    def values_of(columns: tuple[str, ...]) -> Iterator[tuple[Any, ...]]:
        return zip(*(records[name].to_pylist() for name in columns), strict=True)

    owners = map(Owner._make, values_of(Owner._fields))
    lives = map(Lifetime._make, values_of(_LIFETIME_COLUMNS))
    return records.filter(pa.array(map(wanted.was_in_units, owners, lives), pa.bool_()))


def _exported(records: pa.Table, heartbeats: Heartbeats, now: int) -> pa.Table:
    """The export's rows for some records, of which there is at least one."""
    has_more = in_columns.has_more(records)
    decoded = in_columns.decoded(records.filter(has_more))
    evidence = [evidence_of(stored, heartbeats, now) for stored in decoded]

    def spread(values: list[Any], kind: pa.DataType) -> pa.Array:
        """The values of the decoded records in their rows, and null in the others."""
        return pc.replace_with_mask(pa.nulls(len(records), kind), has_more, pa.array(values, kind))

    ending = records["ending"]
    derived = {
        "task_id": pc.coalesce(records["task_id"], records["allocation_id"]),
        "slots": _as_decimal(records["slots_nano"], places=9),
        "request_time": records["request_us"].cast(TIME),
        "grant_time": records["grant_us"].cast(TIME),
        "start_time": records["start_us"].cast(TIME),
        "end_time": records["end_us"].cast(TIME),
        "phases": spread([found.phases for found in evidence], pa.string()),
        "ended": pc.not_equal(ending, OPEN),
        "end_inferred": pc.is_in(ending, pa.array(INFERRED_ENDINGS)),
        "last_seen": spread([found.last_seen for found in evidence], TIME),
        "suspended": _as_decimal(records["suspended_us"], places=6),
        "recorded": spread([found.recorded for found in evidence], pa.bool_()).fill_null(False),
        "cpu_seconds_used": _as_decimal(records["cpu_used_us"], places=6),
        "peak_memory": _as_decimal(records["peak_memory_nano"], places=9),
        "gpu_utilisation": _as_decimal(records["gpu_utilisation_nano"], places=9),
        "energy_joules": _as_decimal(records["energy_milli"], places=3),
        "time_limit_seconds": _as_decimal(records["time_limit_us"], places=6),
        "eligible_time": records["eligible_us"].cast(TIME),
    }
    columns = [derived[name] if name in derived else records[name] for name in COLUMNS]
    return pa.table(columns, schema=_SCHEMA)


def _as_decimal(whole: pa.ChunkedArray, places: int) -> pa.Array:
    """Whole numbers, with the point moved so many places to the left."""
    if whole.null_count == len(whole):  # As are the measurements of most sources.
        return pa.nulls(len(whole), DECIMAL)
    digits = whole.cast(pa.decimal128(_DIGITS_IN_64_BITS, 0)).combine_chunks()
    return digits.view(pa.decimal128(_DIGITS_IN_64_BITS, places)).cast(DECIMAL)
