"""Rows as CSV, JSON Lines or Parquet, in which users' text stays text."""

import codecs
import csv
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from itertools import islice
from typing import IO, Any, Literal

import msgspec

from accounting.errors import LedgerError

Kind = Literal["text", "json", "day", "time", "flag", "whole", "number", "decimal"]
Columns = dict[str, Kind]

FORMATS = ("csv", "jsonl", "parquet")

# A spreadsheet runs a cell that begins with one of these. An apostrophe before it makes it text.
_FORMULA = ("=", "+", "-", "@", "'")
_to_json = msgspec.json.Encoder(decimal_format="number").encode


def csv_cell(value: object) -> str:
    if isinstance(value, str):
        if not value.isprintable() or value != value.strip():
            return f"'{json.dumps(value)}"
        return f"'{value}" if value.startswith(_FORMULA) else value
    if isinstance(value, bool | Mapping | tuple):
        return json.dumps(value)
    if isinstance(value, Decimal):
        return f"{value:f}"
    return "" if value is None else value.isoformat() if isinstance(value, date) else str(value)


def from_csv_cell(cell: str) -> str:
    """Text as it was before `csv_cell`. Other cells lose the spaces around them."""
    cell = cell.strip()
    if cell.startswith("'\""):
        try:
            return str(json.loads(cell[1:]))
        except ValueError:
            return cell
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA) else cell


def write(format: str, columns: Columns, rows: Iterable[Sequence[Any]], file: IO[bytes]) -> int:
    """Return the number of rows. A column of JSON is given as its text."""
    number, rest = 0, iter(rows)

    def batches(size: int) -> Iterator[list[Sequence[Any]]]:
        nonlocal number
        while batch := list(islice(rest, size)):
            number += len(batch)
            yield batch

    if format == "parquet":
        _parquet(columns, batches(20_000), file)
    elif format == "jsonl":
        for batch in batches(2000):
            file.write("".join(_json_line(columns, row) for row in batch).encode())
    else:
        writer = csv.writer(codecs.getwriter("utf-8")(file))
        writer.writerow(columns)
        for batch in batches(2000):
            writer.writerows(map(csv_cell, row) for row in batch)
    return number


def _json_line(columns: Columns, row: Sequence[Any]) -> str:
    values = (
        msgspec.Raw(it) if it and kind == "json" else it
        for kind, it in zip(columns.values(), row, strict=True)
    )
    line = _to_json(dict(zip(columns, values, strict=True))).decode()
    if not line.isprintable():  # JSON lets some control characters stand, which a terminal obeys.
        line = "".join(
            c if c.isprintable() else json.dumps(c)[1:-1].replace("\x7f", r"\u007f") for c in line
        )
    return line + "\n"


def _parquet(columns: Columns, batches: Iterable[list[Sequence[Any]]], file: IO[bytes]) -> None:
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise LedgerError("Parquet needs pyarrow. Install the extra `parquet`.") from None
    types = {
        **dict.fromkeys(("text", "json"), pa.string()),
        "day": pa.date32(),
        "time": pa.timestamp("us", tz="UTC"),
        "flag": pa.bool_(),
        "whole": pa.int64(),
        "number": pa.float64(),
        "decimal": pa.decimal128(28, 9),
    }
    schema = pa.schema([(name, types[kind]) for name, kind in columns.items()])
    with pq.ParquetWriter(file, schema) as writer:
        for batch in batches:
            writer.write_batch(pa.record_batch(list(zip(*batch, strict=True)), schema=schema))
