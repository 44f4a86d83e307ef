"""The archive's stored format: where a file lies, and what its columns are.

docs/archive.md promises it to other readers. So never rename, retype or remove a column. A new one
goes last, and is read as null from the files that lack it.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from sqlalchemy import Table

from accounting.errors import ArchiveError
from accounting.fileio import parquet_output
from accounting.store import schema
from accounting.store.archive.catalogue import ALLOCATIONS, BILLED_HOLDS
from accounting.store.engine import columnar

FORMAT = 1
METADATA = {"task-accounting.format": str(FORMAT)}  # Of every Parquet file.
INCOMING = "_incoming"  # Files lie here until they count. Readers pass over names with a "_" first.

TEXT = pa.string()
FLAG = pa.bool_()
WHOLE = pa.int64()
TIME = parquet_output.TIME
AMOUNT = pa.decimal128(19, 9)  # The ledger's billionths, as the amount that they stand for.

_WHOLE_DECIMAL = pa.decimal128(19, 0)
_UNSAFE_IN_A_PATH = re.compile(r"[^A-Za-z0-9_.\-\x80-\U0010ffff]")
_LONGEST_FOLDER_NAME = 255  # Bytes, on most file systems.


class FileColumn(NamedTuple):
    """A column of a file, and the name that it has in the database, if that is another."""

    name: str
    type: pa.DataType
    stored_as: str | None = None


class Layout(NamedTuple):
    """How the rows of one table are kept in files. A file's source is in its path alone."""

    table: Table
    columns: Sequence[FileColumn]
    times: Sequence[str]  # The table's columns that give a file's first and last time.


LAYOUTS = {
    ALLOCATIONS: Layout(
        table=schema.records,
        columns=(
            FileColumn("allocation_id", TEXT),
            FileColumn("task_id", TEXT),
            FileColumn("parent_id", TEXT),
            FileColumn("name", TEXT),
            FileColumn("username", TEXT),
            FileColumn("resource_pool", TEXT),
            FileColumn("project", TEXT),
            FileColumn("slots", AMOUNT, "slots_nano"),
            FileColumn("resources", TEXT),
            FileColumn("labels", TEXT),
            FileColumn("nodes", TEXT),
            FileColumn("request_time", TIME, "request_us"),
            FileColumn("grant_time", TIME, "grant_us"),
            FileColumn("start_time", TIME, "start_us"),
            FileColumn("end_time", TIME, "end_us"),
            FileColumn("last_seen", TIME, "seen_us"),
            FileColumn("waited_until", TIME, "wait_end_us"),
            FileColumn("held_until", TIME, "held_until_us"),
            FileColumn("granted", FLAG),
            FileColumn("ending", WHOLE),
            FileColumn("outcome", TEXT),
            FileColumn("suspended_us", WHOLE),
            FileColumn("slots_are_cpus", FLAG),
            FileColumn("cpu_used_us", WHOLE),
            FileColumn("peak_memory", AMOUNT, "peak_memory_nano"),
            FileColumn("gpu_utilisation", AMOUNT, "gpu_utilisation_nano"),
            FileColumn("energy_millijoules", WHOLE, "energy_milli"),
            FileColumn("time_limit_us", WHOLE),
            FileColumn("eligible_time", TIME, "eligible_us"),
            FileColumn("blocked_by", TEXT),
            # Only the ledger reads these. It needs them to merge in a correction.
            FileColumn("ledger_detail", WHOLE, "detail"),
            FileColumn("ledger_as_of", TIME, "as_of_us"),
            FileColumn("ledger_hold_class", WHOLE, "hold_class"),
            FileColumn("ledger_stated", TEXT, "stated"),
            FileColumn("ledger_facts", TEXT, "facts"),
            FileColumn("ledger_observed", TEXT, "observed"),
        ),
        times=("request_us", "grant_us", "start_us", "end_us", "seen_us"),
    ),
    BILLED_HOLDS: Layout(
        table=schema.billed_holds,
        columns=(
            FileColumn("period", TEXT),
            FileColumn("usage_month", TEXT),
            FileColumn("sign", WHOLE),
            FileColumn("allocation_id", TEXT),
            FileColumn("username", TEXT),
            FileColumn("resource_pool", TEXT),
            FileColumn("project", TEXT),
            FileColumn("slots", AMOUNT, "slots_nano"),
            FileColumn("resources", TEXT),
            FileColumn("labels", TEXT),
            FileColumn("outcome", TEXT),
            FileColumn("refund", WHOLE),
            FileColumn("start_time", TIME, "start_us"),
            FileColumn("end_time", TIME, "end_us"),
            FileColumn("suspended_us", WHOLE),
            FileColumn("length_us", WHOLE),
            FileColumn("slots_are_cpus", FLAG),
        ),
        times=("start_us", "end_us"),
    ),
}


def partition(content: str, source: str, month: str) -> str:
    """The folder for one source's files of one month, named as Hive, Spark and DuckDB expect."""
    # Letters outside ASCII stay as they are, since Spark would not decode them as UTF-8.
    of_source = "source=" + _UNSAFE_IN_A_PATH.sub(lambda unsafe: f"%{ord(unsafe[0]):02X}", source)
    if len(of_source.encode()) > _LONGEST_FOLDER_NAME:
        raise ArchiveError(f"cannot archive the source {source!r}: no folder's name is that long.")
    return f"{content}/{of_source}/month={month}"


def encode(content: str, rows: pa.Table) -> bytes:
    """The file for some rows, which are as the database stores them."""
    return parquet_bytes(with_file_columns(content, rows))


def with_file_columns(content: str, rows: pa.Table) -> pa.Table:
    """Some rows of the database, with the columns and the types that a file has."""
    columns = LAYOUTS[content].columns
    in_file = {
        column.name: _to_file_type(rows[column.stored_as or column.name], column.type)
        for column in columns
    }
    return pa.table(in_file)


def decode(content: str, source: str, file: bytes) -> pa.Table:
    """The rows in a file, as the database stores them."""
    layout = LAYOUTS[content]
    in_file = pq.ParquetFile(pa.py_buffer(file)).read(use_threads=False)
    stored = {
        column.stored_as or column.name: _from_file_type(in_file[column.name])
        for column in layout.columns
        if column.name in in_file.column_names
    }
    stored["source"] = pa.repeat(source, len(in_file))
    wanted = columnar.schema_of(layout.table)
    columns = [
        stored[field.name] if field.name in stored else pa.nulls(len(in_file), field.type)
        for field in wanted
    ]
    return pa.table(columns, schema=wanted)


def parquet_bytes(table: pa.Table) -> bytes:
    """A table as a compressed Parquet file."""
    file = pa.BufferOutputStream()
    with parquet_output.new_writer(file, table.schema.with_metadata(METADATA)) as writer:
        writer.write_table(table)
    content: bytes = file.getvalue().to_pybytes()
    return content


def _to_file_type(stored: pa.ChunkedArray, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    if kind == AMOUNT:  # The digits stay, and the point moves.
        return pc.cast(stored, _WHOLE_DECIMAL).combine_chunks().view(AMOUNT)
    return pc.cast(stored, kind)


def _from_file_type(in_file: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if in_file.type == AMOUNT:
        return pc.cast(in_file.combine_chunks().view(_WHOLE_DECIMAL), WHOLE)
    return pc.cast(in_file, WHOLE) if in_file.type == TIME else in_file
