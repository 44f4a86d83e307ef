"""Any table with a row for each allocation, as CSV or JSON Lines."""

import csv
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
from accounting.importers.reading.table import Header, plain
from accounting.importers.reading.textfile import MAX_LINE

Found = Iterator[Fields | Item]

_MAX_LINES_OF_A_ROW = 100
_TIMES = {"request_time", "start_time"}


def _fields_of(names: Iterable[str], mapping: Mapping[str, str]) -> list[str | None]:
    """The field that each column gives. A field that is mapped is not also found by its name."""
    mapped = {plain(column): field_named(field) for field, column in mapping.items()}
    own = (mapped.get(plain(name)) or field_named(name) for name in names)
    taken = set(mapped.values())
    return [
        it if plain(n) in mapped or it not in taken else None
        for n, it in zip(names, own, strict=True)
    ]


def _score(mapping: Mapping[str, str], names: list[str]) -> int:
    found = set(filter(None, _fields_of(names, mapping)))
    return len(found) if len(found) > 1 else 0


def _check(names: list[str], mapping: Mapping[str, str]) -> list[str | None]:
    have = f"Its columns are: {', '.join(names)[:1000]}"
    for field, column in mapping.items():
        if field_named(field) is None:
            raise Unreadable(f"--map names {field!r}. The fields are: {', '.join(FIELDS)}")
        if plain(column) not in map(plain, names):
            raise Unreadable(f"--map names the column {column!r}, which it lacks. {have}")
    fields = _fields_of(names, mapping)
    needs = ("allocation_id",), tuple(sorted(_TIMES, reverse=True)), ("end_time", "elapsed")
    if missing := [any_of[0] for any_of in needs if not set(any_of) & set(fields)]:
        options = " ".join(f"--map {field}=COLUMN" for field in missing)
        raise Unreadable(f"no column gives {', '.join(missing)}. Use {options}. {have}")
    if twice := [field for field in filter(None, fields) if fields.count(field) > 1]:
        raise Unreadable(f"two columns give {twice[0]}. Rename one, or choose with --map")
    return fields


def _csv_rows(lines: Iterable[str], choices: Choices) -> Found:
    score = partial(_score, choices.mapping)
    header = table.given_header(lines, choices.columns) if choices.columns else None
    header = header or table.find_header(lines, score) or table.find_header(lines, len)
    if header is None or len(header.delimiter) > 1:
        raise Unreadable("it has no header with commas, semicolons, tabs or bars between its names")
    fields = _check(header.names, choices.mapping)
    for line, cells, text in _cells(lines, header):
        if cells is None:
            yield Rejected(line, "it has a quote that is not closed", text)
        elif (
            "allocation_id" in _fields_of(cells[: len(fields) + 9], choices.mapping)
            and score(cells) > 2
        ):
            fields = _check(cells, choices.mapping)
        elif len(cells) < len(fields) - (not header.names[-1]) or any(
            map(str.strip, cells[len(fields) :])
        ):
            yield Rejected(
                line, f"it has {len(cells)} fields, and there are {len(fields)} columns", text
            )
        else:
            values = {
                field: _unguarded(cell) for field, cell in zip(fields, cells, strict=False) if field
            }
            yield Fields(line, text, values, header.delimiter)


def _cells(lines: Iterable[str], header: Header) -> Iterator[tuple[int, list[str] | None, str]]:
    """A quoted cell may span lines. If its quote never closes, only its first line is lost."""
    numbered = (each for each in enumerate(lines, 1) if each[0] > header.line)
    waiting: list[tuple[int, str]] = []

    def take() -> tuple[int, str] | None:
        return waiting.pop() if waiting else next(numbered, None)

    def more(taken: list[tuple[int, str]]) -> Iterator[str]:
        yield taken[0][1]
        while len(taken) < _MAX_LINES_OF_A_ROW and (each := take()):
            taken.append(each)
            yield each[1]

    split = partial(csv.reader, delimiter=header.delimiter, skipinitialspace=True)
    while first := take():
        taken = [first]
        if first[1].startswith("#") and header.delimiter not in first[1]:
            continue
        try:
            cells = next(split(more(taken), strict=True))
        except csv.Error:
            spaced = (
                len(taken) == 1 and first[1].count('"') % 2 == 0 and len(first[1]) < MAX_LINE // 10
            )
            waiting += reversed(taken[1:])
            yield first[0], next(split([first[1]])) if spaced else None, first[1]
            continue
        if any(map(str.strip, cells)):
            yield first[0], cells, "".join(line for _, line in taken)


def _unguarded(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it."""
    return cell[1:] if re.match(r"'\s*[-=+@']|'[\t\r\n]", cell) else cell.strip()


def _json_rows(lines: Iterable[str], choices: Choices) -> Found:
    def flat(value: Node) -> str:
        nested = isinstance(value.value, dict | list)
        try:
            return json.dumps(value.value, default=str) if nested else value.text()
        except RecursionError:
            raise ValueError(f"{value.path} is nested too deeply") from None

    def one(line: int, row: Node) -> list[Fields]:
        cells = {name: flat(value) for name, value in row.items()}
        fields = _fields_of(list(cells), choices.mapping)
        values = {field: cell for field, cell in zip(fields, cells.values(), strict=True) if field}
        return [Fields(line, json.dumps(cells, ensure_ascii=False), values, "")]

    if unknown := [field for field in choices.mapping if field_named(field) is None]:
        raise Unreadable(f"--map names {unknown[0]!r}. The fields are: {', '.join(FIELDS)}")
    return each_object(lines, one)


def _read(
    rows: Callable[[Iterable[str], Choices], Found], lines: Iterable[str], context: Context
) -> Iterator[Item]:
    def last_event() -> int | None:
        ahead, last = RowReader(lines, context.choices), 0
        with suppress(Unreadable):
            for row in rows(lines, context.choices):
                with suppress(ValueError):
                    at = (
                        max(filter(None, ahead.times(row)), default=0) if type(row) is Fields else 0
                    )
                    last = max(last, at) if context.is_plausible(at) else last
        return last or None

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


def _is_csv(lines: list[str], choices: Choices) -> bool:
    return bool(choices.columns or table.find_header(lines, partial(_score, choices.mapping)))


CSV = Format("csv", _is_csv, partial(_read, _csv_rows), frozenset({"columns", "map"}))
JSONL = Format(
    "jsonl", lambda lines, _: is_json(lines), partial(_read, _json_rows), frozenset({"map"})
)
