"""Printing rows: as a table for people, or as CSV or JSON for programs."""

import argparse
import csv
import json
import sys
from collections.abc import Iterable, Iterator, Sequence

from accounting.cli import terminal
from accounting.fileio import text_table
from accounting.fileio.json_output import as_json_value
from accounting.fileio.table_output import csv_cell
from accounting.forms import Table, field_names, table_of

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
    yield from json.JSONEncoder(indent=2, default=as_json_value).iterencode(value)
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


def print_as(format: str, table: Table) -> None:
    """Print a table in the format `csv` or `json`."""
    if format == "csv":
        print_csv(table.header, table.rows)
    else:
        print_json(table.as_objects())


def print_fields(format: str, result_class: type, results: Iterable[object]) -> None:
    """Print all the fields of each result, in the format `csv` or `json`."""
    print_as(format, table_of(field_names(result_class), results))


def unit(resource: str) -> str:
    """What a resource such as `gpu:a100` is counted in. Empty for one that users have named."""
    parent, _, _model = resource.partition(":")
    return _UNITS.get(parent, "")


def number(value: float, decimals: int = 3) -> str:
    """A number with commas between thousands, and up to so many decimals."""
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text
