"""Printing rows: as a table for people, or as CSV or JSON for programs."""

import argparse
import csv
import dataclasses
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal

from accounting.cli import terminal
from accounting.fileio import text_table
from accounting.fileio.table_output import csv_cell

_UNITS = {"cpu": "core", "memory": "GiB", "gpu": "device", "tpu": "device", "slots": "slot"}


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format", choices=("table", "csv", "json"), default="table", help="default: table"
    )


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], indent: str = "") -> None:
    """Print a table. A heading that begins with ">" has its column aligned to the right."""
    # Escaping changes a cell's width, so it comes before the columns are measured.
    safe_rows = [[terminal.safe(cell) for cell in row] for row in rows]
    for line in text_table.plain_lines(headings, safe_rows):
        print(indent + line)


def print_json(value: object) -> None:
    sys.stdout.writelines(json_pieces(value))


def json_pieces(value: object) -> Iterator[str]:
    """A value as indented JSON, piece by piece. It may hold results, dates and decimals."""
    yield from json.JSONEncoder(indent=2, default=_as_json_value).iterencode(value)
    yield "\n"


def print_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Print CSV: escaped for a terminal, and for a file or a pipe as it is, in UTF-8."""
    on_terminal = sys.stdout.isatty()
    if not on_terminal and hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    writer = csv.writer(sys.stdout)
    writer.writerow(header)
    for row in rows:
        cells = [csv_cell(value) for value in row]
        if on_terminal:
            cells = [terminal.safe(cell) for cell in cells]
        writer.writerow(cells)


def print_fields(format: str, fields: Sequence[str], results: Iterable[object]) -> None:
    """Print these fields of each result, in the format `csv` or `json`."""
    if format == "csv":
        print_csv(fields, ([getattr(result, name) for name in fields] for result in results))
    else:
        print_json([{name: getattr(result, name) for name in fields} for result in results])


def field_names(result_class: type) -> list[str]:
    return [field.name for field in dataclasses.fields(result_class)]


def unit(resource: str) -> str:
    """What a resource such as `gpu:a100` is counted in. Empty for one that users have named."""
    parent, _, _model = resource.partition(":")
    return _UNITS.get(parent, "")


def number(value: float, decimals: int = 3) -> str:
    """A number with commas between thousands, and up to so many decimals."""
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def _as_json_value(value: object) -> object:
    """What stands in JSON for a value that the encoder does not know."""
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, date):
        return value.isoformat()
    return vars(value)
