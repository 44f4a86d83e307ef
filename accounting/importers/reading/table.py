"""A table's header, delimiter and rows, among the lines of a file."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import islice
from typing import NamedTuple

from accounting.importers.reading.textfile import MAX_LINE

LINES_TO_SEARCH = 50
MAX_COLUMNS = 1000

_MAX_LINES_OF_A_ROW = 100
_DELIMITERS = ("|", "\t", ";", ",")


class Header(NamedTuple):
    line: int  # 0 where the names were given apart from the file.
    delimiter: str
    names: list[str]


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    """A column's name without its letter case, spaces and underscores."""
    return re.sub(r"[\s_-]+", "", name.strip().lstrip("#").lower())


def split(line: str, delimiter: str) -> list[str]:
    line = line.rstrip("\n")
    if len(delimiter) == 1 and '"' in line and (line[0] == '"' or f'{delimiter}"' in line):
        try:
            return next(csv.reader([line], delimiter=delimiter, strict=True))
        except csv.Error:
            pass  # The quotes are part of the text.
    return line.split(delimiter)


def as_header(number: int, line: str, score: Callable[[list[str]], int]) -> Header | None:
    """The line as a header, with the delimiter that gives the most names that are known."""
    if len(line) > 20_000:
        return None
    other = re.search(r"(?<=\w)(?:<\w+>|[^\w \t\n\"]+)", line)
    options = [
        Header(number, it, [name.strip() for name in split(line, it)])
        for it in (*_DELIMITERS, *([other[0]] if other else ()))
        if 0 < line.count(it) < MAX_COLUMNS
    ]
    best = max(options, key=lambda it: score(it.names), default=None)
    return best if best and score(best.names) else None


def find_header(lines: Iterable[str], score: Callable[[list[str]], int]) -> Header | None:
    """`score` is 0 for names that are no header. Titles and notes above one are passed over."""
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    headers = (as_header(*each, score) for each in islice(filled, LINES_TO_SEARCH))
    return next(filter(None, headers), None)


def given_header(lines: Iterable[str], names: Iterable[str]) -> Header:
    """The delimiter is the one that gives most lines this many fields."""
    names, sample = list(names), list(islice(filter(str.strip, lines), LINES_TO_SEARCH))
    others = [
        match[0] for line in sample if (match := re.search(r"<\w+>|[^\w \t\n\".+\[\]%,:-]+", line))
    ]

    def fit(delimiter: str) -> int:
        return sum(len(split(line, delimiter)) - len(names) in (0, 1) for line in sample)

    return Header(0, max((*_DELIMITERS, *others), key=fit), names)


def rows(lines: Iterable[str], header: Header) -> Iterator[tuple[int, list[str] | None, str]]:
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

    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    parse = partial(csv.reader, delimiter=header.delimiter, skipinitialspace=True)
    while first := take():
        taken = [first]
        if first[1].startswith("#") and header.delimiter not in first[1]:
            continue
        try:
            cells = next(parse(more(taken), strict=True))
        except csv.Error:
            spaced = (
                len(taken) == 1 and first[1].count('"') % 2 == 0 and len(first[1]) < MAX_LINE // 10
            )
            waiting += reversed(taken[1:])
            yield first[0], next(parse([first[1]])) if spaced else None, first[1]
            continue
        if any(map(str.strip, cells)):
            yield first[0], cells, "".join(line for _, line in taken)
