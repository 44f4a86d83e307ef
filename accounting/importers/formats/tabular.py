"""Any table with a row for each allocation, as CSV, JSON Lines or Parquet."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from functools import partial

from accounting.fileio import table
from accounting.fileio.json_node import Node, each_object
from accounting.fileio.jsonstream import is_json
from accounting.fileio.parquet import ParquetLines
from accounting.fileio.table import normal_name
from accounting.fileio.table_output import from_csv_cell
from accounting.fileio.textfile import TextFile
from accounting.importers.formats.tabular_ids import ROW, JoinedIds, id_parts
from accounting.importers.formats.tabular_rows import FIELDS, Fields, RowReader, field_named
from accounting.importers.items import (
    Context,
    Format,
    ImportOptions,
    Item,
    Rejected,
    SourceInfo,
    UnreadableError,
)
from accounting.store.scratch import KeyCounts

Found = Iterator[Fields | Item]

_FIGURE = re.compile(r"\d+|.*\d[-/.:]\d.*")
_NEEDED = ("allocation_id",), ("start_time", "request_time"), ("end_time", "elapsed")
_NEEDED_IN_PART = ("allocation_id",), ("start_time", "request_time", "grant_time", "end_time")


def _places(names: Iterable[str], mapping: Mapping[str, str]) -> list[tuple[str, int]]:
    """Each field, and its column. Neither side of a mapping is also matched by name."""
    mapped = [(field_named(field), normal_name(column)) for field, column in mapping.items()]
    taken, found = {field for field, _ in mapped}, []
    for place, name in enumerate(names):
        fields = [field for field, column in mapped if column == normal_name(name)]
        if not fields and field_named(name) not in taken:
            fields = [field_named(name)]
        found += [(field, place) for field in fields if field]
    return found


def _id_column(mapping: Mapping[str, str]) -> str | None:
    columns = (column for field, column in mapping.items() if field_named(field) == "allocation_id")
    return next(columns, None)


def _score(mapping: Mapping[str, str], names: list[str]) -> int:
    found = {place for _, place in _places(names, mapping)}
    if parts := set(map(normal_name, id_parts(_id_column(mapping)))):
        found.update(place for place, name in enumerate(names) if normal_name(name) in parts)
    return len(found) if len(found) > 1 else 0


def _check(names: list[str], mapping: Mapping[str, str]) -> list[tuple[str, int]]:
    have = f"Its columns are: {', '.join(names)[:1000]}"
    parts = id_parts(_id_column(mapping), names)
    whole = (column for field, column in mapping.items() if field_named(field) != "allocation_id")
    for column in (*whole, *parts) if parts else mapping.values():
        if normal_name(column) not in map(normal_name, names) and column != ROW:
            raise UnreadableError(f"--map names the column {column!r}, which it lacks. {have}")
    places = _places(names, mapping)
    fields = [field for field, _ in places] + ["allocation_id"] * bool(parts)
    # With no column left that --map could name, it is a table of only the starts, or the ends.
    is_all_known = len({place for _, place in places}) == len(names)
    needed: Iterable[tuple[str, ...]] = _NEEDED_IN_PART if is_all_known else _NEEDED
    if "capacity_since" in fields:
        needed = ()
    if missing := [any_of[0] for any_of in needed if not set(any_of) & set(fields)]:
        advice = " ".join(f"--map {field}=COLUMN" for field in missing)
        raise UnreadableError(f"no column gives {', '.join(missing)}. Use {advice}. {have}")
    if twice := [field for field in fields if fields.count(field) > 1]:
        raise UnreadableError(f"two columns give {twice[0]}. Rename one, or choose with --map")
    return places


def _is_header(cells: list[str], score: Callable[[list[str]], int]) -> bool:
    """A job may be named like a column, but its row has a time or an amount too."""
    return score(cells) > 2 and not any(map(_FIGURE.fullmatch, cells))


def _csv_rows(lines: Iterable[str], options: ImportOptions) -> Found:
    score = partial(_score, options.mapping)
    header = table.given_header(lines, options.columns) if options.columns else None
    header = header or table.find_header(lines, score) or table.find_header(lines, len)
    if header is None or len(header.delimiter) > 1:
        raise UnreadableError(
            "it has no header with commas, semicolons, tabs or bars between its names"
        )
    names, places = header.names, _check(header.names, options.mapping)
    known = normal_name(names[places[0][1]])  # Only a row that has this name can be another header.
    joins_ids = bool(id_parts(_id_column(options.mapping)))
    for line, cells, text in table.rows(lines, header):
        if cells is None:
            yield Rejected(line, "it has a quote that is not closed", text)
        elif known in map(normal_name, first := cells[: len(names) + 9]) and _is_header(
            first, score
        ):
            names, places = cells, _check(cells, options.mapping)
        elif len(cells) < len(names) - (not names[-1]) or any(map(str.strip, cells[len(names) :])):
            reason = f"it has {len(cells)} fields, and there are {len(names)} columns"
            yield Rejected(line, reason, text)
        else:
            values = {field: from_csv_cell(cells[place]) for field, place in places}
            by_name = dict(zip(names, map(from_csv_cell, cells), strict=False)) if joins_ids else {}
            yield Fields(line, text, values, header.delimiter, by_name)


def _json_rows(lines: Iterable[str], options: ImportOptions) -> Found:
    def flat(value: Node) -> str:
        nested = isinstance(value.value, dict | list)
        try:
            return json.dumps(value.value, default=str) if nested else value.text()
        except RecursionError:
            raise ValueError(f"{value.path} is nested too deeply") from None

    def one(line: int, row: Node) -> list[Fields]:
        cells = {name: flat(value) for name, value in row.items()}
        texts, places = list(cells.values()), _places(cells, options.mapping)
        values = {field: texts[place] for field, place in places}
        return [Fields(line, json.dumps(cells, ensure_ascii=False), values, "", cells)]

    return each_object(lines, one)


def _read(
    rows: Callable[[Iterable[str], ImportOptions], Found], lines: Iterable[str], context: Context
) -> Iterator[Item]:
    def last_event() -> int | None:
        ahead, last = RowReader(lines, context.options), 0
        with suppress(UnreadableError):
            for row in rows(lines, context.options):
                with suppress(ValueError):
                    at = ahead.last_event(row) if type(row) is Fields else 0
                    last = max(last, at) if context.is_plausible(at) else last
        return last or None

    for field in context.options.mapping:
        if field_named(field) is None:
            raise UnreadableError(f"--map names {field!r}. The fields are: {', '.join(FIELDS)}")
    reader, source = RowReader(lines, context.options), None
    as_of = context.options.as_of or last_event()
    yield SourceInfo(source, as_of)
    for row in _with_joined_ids(rows(lines, context.options), context.options):
        if not isinstance(row, Fields):
            yield row
            continue
        context.begin_row(row.line, row.text)
        try:
            item = reader.row(row)
        except ValueError as error:
            yield Rejected(row.line, str(error), row.text)
            continue
        except UnreadableError as error:
            raise UnreadableError(f"line {row.line:,}: {error}") from None
        if (own := row.values.get("source") or None) != source:
            source = own
            yield SourceInfo(source, as_of)
        yield item
    yield from reader.notes()


def _with_joined_ids(rows: Found, options: ImportOptions) -> Found:
    """The rows, each with an id made of its cells if the mapping asks for that."""
    parts = id_parts(_id_column(options.mapping))
    if not parts:
        yield from rows
        return
    with closing(KeyCounts()) as alike:
        ids, joined_any = JoinedIds(parts, alike), False
        for row in rows:
            # It has an id already if a column's own name holds the plus sign.
            if isinstance(row, Fields) and "allocation_id" not in row.values:
                row.values["allocation_id"], joined_any = ids.id_of(row.cells), True
            yield row
        yield from ids.notes() if joined_any else ()


def _read_parquet(file: Iterable[str], context: Context) -> Iterator[Item]:
    assert isinstance(file, TextFile)
    return _read(_json_rows, ParquetLines(file), context)


def _is_csv(lines: list[str], options: ImportOptions) -> bool:
    score = len if options.mapping else partial(_score, {})
    return bool(options.columns or table.find_header(lines, score))


_OPTIONS = frozenset({"mapping", "origin"})
CSV = Format("csv", _is_csv, partial(_read, _csv_rows), _OPTIONS | {"columns"})
JSONL = Format("jsonl", lambda lines, _: is_json(lines), partial(_read, _json_rows), _OPTIONS)
PARQUET = Format("parquet", lambda *_: False, _read_parquet, _OPTIONS)  # It has no lines.
