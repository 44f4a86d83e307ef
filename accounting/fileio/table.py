"""A table's header, delimiter and rows, among the lines of a file."""

import importlib.util
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import islice
from types import ModuleType
from typing import NamedTuple

from accounting.fileio.textfile import MAX_LINE

LINES_TO_SEARCH = 50
MAX_COLUMNS = 1000

_MAX_LINES_OF_A_ROW = 100
_DELIMITERS = ("|", "\t", ";", ",")
_PUNCTUATION = re.compile(r'<\w+>|[^\w \t\n"]+')
_RARE_IN_VALUES = re.compile(r'<\w+>|[^\w \t\n".+\[\]%,:-]+')
_DELIMITERS_TO_TRY = 20
_LONGEST_CACHED_NAME = 200


def _private_csv() -> ModuleType:
    """An instance of the standard CSV parser that takes cells as long as our lines.

    The limit on a cell belongs to the module, so setting it on `csv` would set it for the host.
    Each instance of the extension module has a limit of its own.
    """
    spec = importlib.util.find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(MAX_LINE)
    return parser


_CSV = _private_csv()


class Header(NamedTuple):
    line: int  # 0 where the names were given apart from the file.
    delimiter: str
    names: list[str]


def normal_name(name: str) -> str:
    """A column's name without its letter case, spaces and underscores."""
    return _plain(name) if len(name) > _LONGEST_CACHED_NAME else _cached_plain(name)


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.strip().lstrip("#").lower())


_cached_plain = lru_cache(maxsize=1024)(_plain)


def split(line: str, delimiter: str) -> list[str]:
    line = line.rstrip("\n")
    if len(delimiter) == 1 and '"' in line and (line[0] == '"' or f'{delimiter}"' in line):
        try:
            return list(next(_CSV.reader([line], delimiter=delimiter, strict=True)))
        except _CSV.Error:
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
    """A header for a file that has none. Its delimiter gives most lines this many fields."""
    names, sample = list(names), list(islice(filter(str.strip, lines), LINES_TO_SEARCH))
    candidates = list(_DELIMITERS)
    for pattern in (_RARE_IN_VALUES, _PUNCTUATION):
        runs = Counter(run for line in sample for run in pattern.findall(line))
        candidates += (run for run, _ in runs.most_common(_DELIMITERS_TO_TRY))

    def fit(delimiter: str) -> int:
        return sum(len(split(line, delimiter)) - len(names) in (0, 1) for line in sample)

    fits = {delimiter: fit(delimiter) for delimiter in dict.fromkeys(candidates)}
    best = max(fits, key=fits.__getitem__)
    if fits[best] and len(names) > 2:
        # A part of a long delimiter, such as the bar in `^|^`, gives as many fields as the whole.
        best = max(
            (whole for whole in fits if best in whole and fits[whole] == fits[best]), key=len
        )
    return Header(0, best, names)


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

    parse = partial(_CSV.reader, delimiter=header.delimiter, skipinitialspace=True)
    while first := take():
        taken = [first]
        if first[1].startswith("#") and header.delimiter not in first[1]:
            continue
        try:
            cells = next(parse(more(taken), strict=True))
        except _CSV.Error:
            spaced = (
                len(taken) == 1 and first[1].count('"') % 2 == 0 and len(first[1]) < MAX_LINE // 10
            )
            waiting += reversed(taken[1:])
            yield first[0], next(parse([first[1]])) if spaced else None, first[1]
            continue
        if any(map(str.strip, cells)):
            yield first[0], cells, "".join(line for _, line in taken)
