"""Any table with a row for each allocation, as CSV, JSON Lines or Parquet."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial

from accounting.importers.formats.tabular_rows import FIELDS, Fields, RowReader, field_named
from accounting.importers.items import Choices, Context, Format, Item, Origin, Rejected, Unreadable
from accounting.importers.reading import table
from accounting.importers.reading.jsonstream import is_json
from accounting.importers.reading.node import Node, each_object
from accounting.importers.reading.parquet import ParquetLines
from accounting.importers.reading.table import plain
from accounting.importers.reading.textfile import TextFile
from accounting.tabular import from_csv_cell

Found = Iterator[Fields | Item]

_FIGURE = re.compile(r"\d+|.*\d[-/.:]\d.*")
_NEEDED = ("allocation_id",), ("start_time", "request_time"), ("end_time", "elapsed")


def _places(names: Iterable[str], mapping: Mapping[str, str]) -> list[tuple[str, int]]:
    """Each field, and its column. Neither side of a mapping is also matched by name."""
    mapped = [(field_named(field), plain(column)) for field, column in mapping.items()]
    taken, found = {field for field, _ in mapped}, []
    for place, name in enumerate(names):
        fields = [field for field, column in mapped if column == plain(name)]
        if not fields and field_named(name) not in taken:
            fields = [field_named(name)]
        found += [(field, place) for field in fields if field]
    return found


def _score(mapping: Mapping[str, str], names: list[str]) -> int:
    found = {place for _, place in _places(names, mapping)}
    return len(found) if len(found) > 1 else 0


def _check(names: list[str], mapping: Mapping[str, str]) -> list[tuple[str, int]]:
    have = f"Its columns are: {', '.join(names)[:1000]}"
    for column in mapping.values():
        if plain(column) not in map(plain, names):
            raise Unreadable(f"--map names the column {column!r}, which it lacks. {have}")
    places = _places(names, mapping)
    fields = [field for field, _ in places]
    needed = () if "capacity_since" in fields else _NEEDED
    if missing := [any_of[0] for any_of in needed if not set(any_of) & set(fields)]:
        options = " ".join(f"--map {field}=COLUMN" for field in missing)
        raise Unreadable(f"no column gives {', '.join(missing)}. Use {options}. {have}")
    if twice := [field for field in fields if fields.count(field) > 1]:
        raise Unreadable(f"two columns give {twice[0]}. Rename one, or choose with --map")
    return places


def _is_header(cells: list[str], score: Callable[[list[str]], int]) -> bool:
    """A job may be named like a column, but its row has a time or an amount too."""
    return score(cells) > 2 and not any(map(_FIGURE.fullmatch, cells))


def _csv_rows(lines: Iterable[str], choices: Choices) -> Found:
    score = partial(_score, choices.mapping)
    header = table.given_header(lines, choices.columns) if choices.columns else None
    header = header or table.find_header(lines, score) or table.find_header(lines, len)
    if header is None or len(header.delimiter) > 1:
        raise Unreadable("it has no header with commas, semicolons, tabs or bars between its names")
    names, places = header.names, _check(header.names, choices.mapping)
    known = plain(names[places[0][1]])  # Only a row that has this name can be another header.
    for line, cells, text in table.rows(lines, header):
        if cells is None:
            yield Rejected(line, "it has a quote that is not closed", text)
        elif known in map(plain, first := cells[: len(names) + 9]) and _is_header(first, score):
            names, places = cells, _check(cells, choices.mapping)
        elif len(cells) < len(names) - (not names[-1]) or any(map(str.strip, cells[len(names) :])):
            reason = f"it has {len(cells)} fields, and there are {len(names)} columns"
            yield Rejected(line, reason, text)
        else:
            values = {field: from_csv_cell(cells[place]) for field, place in places}
            yield Fields(line, text, values, header.delimiter)


def _json_rows(lines: Iterable[str], choices: Choices) -> Found:
    def flat(value: Node) -> str:
        nested = isinstance(value.value, dict | list)
        try:
            return json.dumps(value.value, default=str) if nested else value.text()
        except RecursionError:
            raise ValueError(f"{value.path} is nested too deeply") from None

    def one(line: int, row: Node) -> list[Fields]:
        cells = {name: flat(value) for name, value in row.items()}
        texts, places = list(cells.values()), _places(cells, choices.mapping)
        values = {field: texts[place] for field, place in places}
        return [Fields(line, json.dumps(cells, ensure_ascii=False), values, "")]

    return each_object(lines, one)


def _read(
    rows: Callable[[Iterable[str], Choices], Found], lines: Iterable[str], context: Context
) -> Iterator[Item]:
    def last_event() -> int | None:
        ahead, last = RowReader(lines, context.choices), 0
        with suppress(Unreadable):
            for row in rows(lines, context.choices):
                with suppress(ValueError):
                    at = ahead.last_event(row) if type(row) is Fields else 0
                    last = max(last, at) if context.is_plausible(at) else last
        return last or None

    for field in context.choices.mapping:
        if field_named(field) is None:
            raise Unreadable(f"--map names {field!r}. The fields are: {', '.join(FIELDS)}")
    reader, source = RowReader(lines, context.choices), None
    as_of = context.choices.as_of or last_event()
    yield Origin(source, as_of)
    for row in rows(lines, context.choices):
        if not isinstance(row, Fields):
            yield row
            continue
        try:
            item = reader.row(row)
        except ValueError as error:
            yield Rejected(row.line, str(error), row.text)
            continue
        except Unreadable as error:
            raise Unreadable(f"line {row.line:,}: {error}") from None
        if (own := row.values.get("source") or None) != source:
            source = own
            yield Origin(source, as_of)
        yield item
    yield from reader.notes()


def _read_parquet(file: Iterable[str], context: Context) -> Iterator[Item]:
    assert isinstance(file, TextFile)
    return _read(_json_rows, ParquetLines(file), context)


def _is_csv(lines: list[str], choices: Choices) -> bool:
    score = len if choices.mapping else partial(_score, {})
    return bool(choices.columns or table.find_header(lines, score))


CSV = Format("csv", _is_csv, partial(_read, _csv_rows), frozenset({"columns", "map"}))
JSONL = Format(
    "jsonl", lambda lines, _: is_json(lines), partial(_read, _json_rows), frozenset({"map"})
)
PARQUET = Format("parquet", lambda *_: False, _read_parquet, frozenset({"map"}))  # It has no lines.
