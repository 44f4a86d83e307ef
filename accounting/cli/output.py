"""Rows as a table for people, or as CSV or JSON for programs."""

import argparse
import csv
import dataclasses
import json
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal

from accounting.cli import terminal
from accounting.fileio.table_output import csv_cell

_UNITS = {"cpu": "core", "memory": "GiB", "gpu": "device", "tpu": "device", "slots": "slot"}


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format", choices=("table", "csv", "json"), default="table", help="default: table"
    )


def table(head: Sequence[str], rows: Iterable[Sequence[str]], indent: str = "") -> None:
    """A heading that begins with ">" has its column aligned to the right."""
    cells = [[terminal.safe(cell) for cell in row] for row in rows]
    cells.insert(0, [name.removeprefix(">") for name in head])
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            " " * (width - _width(cell)) + cell
            if name.startswith(">")
            else cell + " " * (width - _width(cell))
            for cell, width, name in zip(row, widths, head, strict=True)
        )
        print(indent + "  ".join(padded).rstrip())


def as_json(value: object) -> None:
    sys.stdout.writelines(json_pieces(value))


def json_pieces(value: object) -> Iterator[str]:
    yield from json.JSONEncoder(indent=2, default=_plain).iterencode(value)
    yield "\n"


def as_csv(head: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    on_terminal = sys.stdout.isatty()
    if not on_terminal and hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    writer = csv.writer(sys.stdout)
    writer.writerow(head)
    for row in rows:
        cells = map(csv_cell, row)
        writer.writerow((terminal.safe(cell) for cell in cells) if on_terminal else cells)


def as_data(format: str, head: Sequence[str], rows: Iterable[object]) -> None:
    """These fields of each row, as CSV or JSON."""
    values = ([getattr(row, name) for name in head] for row in rows)
    if format == "csv":
        as_csv(head, values)
    else:
        as_json([dict(zip(head, each, strict=True)) for each in values])


def field_names(kind: type) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


def unit(resource: str) -> str:
    """Empty for a resource that the ledger's users have named."""
    return _UNITS.get(resource.partition(":")[0], "")


def number(value: float, decimals: int = 3) -> str:
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def _plain(value: object) -> object:
    if isinstance(value, Decimal):
        return float(value)
    return value.isoformat() if isinstance(value, date) else vars(value)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.combining(c) > 0 for c in text)
