"""Any table with a row for each allocation, as CSV, JSON Lines or Parquet.

This module finds the rows in each kind of file. `tabular_columns` says which column gives which
field, and `tabular_rows` what a row's fields state. `tabular_observations` reads its measured use,
and `tabular_ids` makes ids of several columns.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial

from accounting.fileio import table
from accounting.fileio.json_node import Node, each_object
from accounting.fileio.jsonstream import is_json
from accounting.fileio.parquet import ParquetLines
from accounting.fileio.table import normal_name
from accounting.fileio.table_output import from_csv_cell
from accounting.fileio.textfile import TextFile
from accounting.importers.formats.tabular_columns import ColumnMatcher
from accounting.importers.formats.tabular_ids import JoinedIds
from accounting.importers.formats.tabular_rows import MappedRow, RowReader
from accounting.importers.items import (
    Context,
    Format,
    ImportOptions,
    Item,
    Note,
    Rejected,
    SourceInfo,
    UnreadableError,
)
from accounting.store.scratch import KeyCounts
from accounting.wording import option

_MappedRows = Iterator[MappedRow | Rejected]
_FindRows = Callable[[Iterable[str], ImportOptions, ColumnMatcher], _MappedRows]

_TIME_OR_AMOUNT = re.compile(r"\d+|.*\d[-/.:]\d.*")
_MAX_ADDED_COLUMNS = 9  # How much wider than the header before it another one is looked for.


def _read(find_rows: _FindRows, lines: Iterable[str], context: Context) -> Iterator[Item]:
    """The items of a table. It does not say when it was written, so it is as of its last event."""
    options = context.options
    matcher = ColumnMatcher(options.mapping)
    as_of = options.as_of or _last_event(find_rows(lines, options, matcher), lines, context)
    source = None
    yield SourceInfo(source, as_of)
    reader = RowReader(lines, options)
    for row in _with_joined_ids(find_rows(lines, options, matcher), matcher.id_parts):
        if not isinstance(row, MappedRow):
            yield row
            continue
        context.begin_row(row.line, row.text)
        try:
            item = reader.read(row)
        except ValueError as error:
            yield Rejected(row.line, str(error), row.text)
            continue
        except UnreadableError as error:
            raise UnreadableError(f"line {row.line:,}: {error}") from None
        source_of_row = row.values.get("source") or None
        if source_of_row != source:
            source = source_of_row
            yield SourceInfo(source, as_of)
        yield item
    yield from reader.notes()
    for field in sorted(matcher.named_twice):
        yield Note(f"Two columns give {field}, so neither was read. Use {option('mapping')}.")


def _last_event(rows: _MappedRows, lines: Iterable[str], context: Context) -> int | None:
    """The table's latest likely time. Faults are left for the second reading to report."""
    reader = RowReader(lines, context.options)
    last = 0
    with suppress(UnreadableError):
        for row in rows:
            if isinstance(row, Rejected):
                continue
            try:
                time = reader.last_event(row)
            except ValueError:
                continue
            if time > last and context.is_plausible(time):
                last = time
    return last or None


def _with_joined_ids(
    rows: _MappedRows, id_parts: list[str]
) -> Iterator[MappedRow | Rejected | Note]:
    """The rows, each with an id made of its cells if the mapping asks for that."""
    if not id_parts:
        yield from rows
        return
    with closing(KeyCounts()) as digests_seen:
        ids = JoinedIds(id_parts, digests_seen)
        joined_any = False
        for row in rows:
            # It has an id already if a column's own name holds the plus sign.
            if isinstance(row, MappedRow) and "allocation_id" not in row.values:
                row.values["allocation_id"] = ids.id_of(row.cells)
                joined_any = True
            yield row
        if joined_any:
            yield from ids.notes()


def _recognises_csv(lines: list[str], options: ImportOptions) -> bool:
    if options.columns:
        return True
    # With a mapping, the names may be any.
    score = len if options.mapping else ColumnMatcher({}).score
    return table.find_header(lines, score) is not None


def _csv_rows(lines: Iterable[str], options: ImportOptions, matcher: ColumnMatcher) -> _MappedRows:
    """The rows of a CSV file. It may have another header further down, as joined files do."""
    header = _csv_header(lines, options, matcher)
    names = header.names
    columns = matcher.checked_columns(names)
    # Only a row that has this name can be another header, which spares most rows the full test.
    lasting = min(columns, key=matcher.is_incidental)
    telltale = normal_name(names[lasting.place])
    for row in table.rows(lines, header):
        cells = row.cells
        if cells is None:
            yield Rejected(row.line, "it has a quote that is not closed", row.text)
            continue
        first_cells = cells[: len(names) + _MAX_ADDED_COLUMNS]
        may_be_header = telltale in normal_name(",".join(first_cells))
        has_telltale = may_be_header and telltale in map(normal_name, first_cells)
        if has_telltale and _is_header(first_cells, matcher):
            names = cells
            columns = matcher.checked_columns(names)
        elif len(cells) != len(names) and not _differ_only_by_blanks(cells, names):
            reason = f"it has {len(cells)} fields, and there are {len(names)} columns"
            yield Rejected(row.line, reason, row.text)
        else:
            values = {column.field: from_csv_cell(cells[column.place]) for column in columns}
            by_name = {}
            if matcher.id_parts:
                by_name = dict(zip(names, map(from_csv_cell, cells), strict=False))
            yield MappedRow(row.line, row.text, values, header.delimiter, by_name)


def _csv_header(
    lines: Iterable[str], options: ImportOptions, matcher: ColumnMatcher
) -> table.Header:
    header: table.Header | None
    if options.columns:
        header = table.given_header(lines, options.columns)
    else:
        # Failing names that are known, any line will do, so that the error can list its names.
        header = table.find_header(lines, matcher.score) or table.find_header(lines, len)
    if header is None or len(header.delimiter) > 1:
        raise UnreadableError(
            "it has no header with commas, semicolons, tabs or bars between its names"
        )
    return header


def _is_header(cells: list[str], matcher: ColumnMatcher) -> bool:
    """Whether a row is a header. A job may be named like a column, but has a time or an amount."""
    return matcher.score(cells) > 2 and not any(map(_TIME_OR_AMOUNT.fullmatch, cells))


def _differ_only_by_blanks(cells: list[str], names: list[str]) -> bool:
    """Whether a row only has empty cells to spare, or only lacks a last column with no name."""
    if len(cells) < len(names):
        return len(cells) == len(names) - 1 and not names[-1]
    return not any(map(str.strip, cells[len(names) :]))


def _recognises_json(lines: list[str], options: ImportOptions) -> bool:
    return is_json(lines)


def _json_rows(lines: Iterable[str], options: ImportOptions, matcher: ColumnMatcher) -> _MappedRows:
    """The objects of a JSON file as rows. Each has its own columns."""

    def as_row(line: int, row: Node) -> list[MappedRow]:
        cells = {name: _as_cell(value) for name, value in row.items()}
        texts = list(cells.values())
        values = {column.field: texts[column.place] for column in matcher.columns(cells)}
        text = json.dumps(cells, ensure_ascii=False)
        return [MappedRow(line, text, values, delimiter="", cells=cells)]

    return each_object(lines, as_row)


def _as_cell(value: Node) -> str:
    """A JSON value as a CSV file would hold it."""
    if not isinstance(value.value, dict | list):
        return value.text()
    try:
        return json.dumps(value.value, default=str)
    except RecursionError:
        raise ValueError(f"{value.path} is nested too deeply") from None


def _recognises_parquet(lines: list[str], options: ImportOptions) -> bool:
    return False  # It has no lines. `format_of` tells it by its first bytes.


def _read_parquet(file: Iterable[str], context: Context) -> Iterator[Item]:
    assert isinstance(file, TextFile)
    return _read(_json_rows, ParquetLines(file), context)


_OPTIONS = frozenset({"mapping", "origin"})
CSV = Format("csv", _recognises_csv, partial(_read, _csv_rows), _OPTIONS | {"columns"})
JSONL = Format("jsonl", _recognises_json, partial(_read, _json_rows), _OPTIONS)
PARQUET = Format("parquet", _recognises_parquet, _read_parquet, _OPTIONS)
