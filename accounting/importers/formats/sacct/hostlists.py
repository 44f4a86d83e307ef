"""Slurm's node lists, such as `n[08-10],gpu1`, and the ranges of numbers in them."""

import re
from functools import lru_cache
from typing import NamedTuple

from accounting.model.description import MAX_NODES, encode_checked_nodes
from accounting.model.text import checked_text

_RANGE = re.compile(r"(?P<first>\d{1,10})(?:-(?P<last>\d{1,10})(?::(?P<stride>[1-9]\d{0,9}))?)?")
_PATTERN = re.compile(r"(?:[^,\[\]]++|\[[^\[\]]*+\])++")
_ONE_NAME = re.compile(r"[\w.-]++")
_BRACKETS = re.compile(r"(\[[^\]]*+\])")
# Only lists within both limits are cached, so the cache stays small however wide jobs are.
_LONGEST_CACHED_TEXT = 200
_LONGEST_CACHED_NAMES = 8000  # In characters, of all its names together.


class _Numbering(NamedTuple):
    """One range in brackets, such as `08-10`."""

    numbers: range
    digits: int  # Shorter numbers get leading zeros.


# A stretch of a pattern: plain text, or the ranges in one pair of brackets.
_NamePiece = str | list[_Numbering]


class _Pattern(NamedTuple):
    """One entry of a list, such as `n[08-10]`."""

    parts: list[_NamePiece]
    node_count: int


def numbers_in(text: str) -> range:
    """The numbers of a range such as `7`, `0-4` or `0-8:2`."""
    match = _RANGE.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text[:40]!r} is not a range of numbers")
    last = int(match["last"] or match["first"])
    return range(int(match["first"]), last + 1, int(match["stride"] or 1))


def nodes_in(text: str) -> str | None:
    """The list's names, spelled out and encoded as a description keeps them.

    `None` for a list that was cut short, or that has too many nodes to keep.
    """
    if not text or text.endswith("+") or text.count("[") != text.count("]"):
        return None
    if len(text) <= _LONGEST_CACHED_TEXT and (encoded := _encoded_if_short(text)):
        return encoded
    patterns = _patterns_in(text)
    return None if patterns is None else _encoded(patterns)


@lru_cache(maxsize=1024)
def _encoded_if_short(text: str) -> str | None:
    """The encoded names, or `None` if they are too long to be cached."""
    if _ONE_NAME.fullmatch(text):
        return encode_checked_nodes([text])
    patterns = _patterns_in(text)
    if patterns is None:
        return None
    size = sum(pattern.node_count * len(_longest_name(pattern)) for pattern in patterns)
    return None if size > _LONGEST_CACHED_NAMES else _encoded(patterns)


def _patterns_in(text: str) -> list[_Pattern] | None:
    """The list's patterns, or `None` if they have too many nodes.

    They are counted and checked before any is spelled out, as a line can stand for gigabytes.
    """
    patterns = []
    room = MAX_NODES
    for entry in _PATTERN.findall(text):
        parts = [_part(piece) for piece in _BRACKETS.split(entry) if piece]
        node_count = 1
        for part in parts:
            node_count *= _count_spellings(part)
            if node_count > room:
                return None
        room -= node_count
        if node_count:
            patterns.append(_Pattern(parts, node_count))
    for pattern in patterns:
        # This checks all of its names, since the others differ only in their digits.
        checked_text(_longest_name(pattern), "a node's name")
    return patterns


def _part(piece: str) -> _NamePiece:
    if not piece.startswith("["):
        return piece
    ranges = piece[1:-1].split(",")
    return [_Numbering(numbers_in(text), digits=len(text.partition("-")[0])) for text in ranges]


def _encoded(patterns: list[_Pattern]) -> str:
    return encode_checked_nodes(name for pattern in patterns for name in _names(pattern))


def _names(pattern: _Pattern) -> list[str]:
    names = [""]
    for part in pattern.parts:
        endings = _spellings(part)
        names = [name + ending for name in names for ending in endings]
    return names


def _longest_name(pattern: _Pattern) -> str:
    return "".join(map(_longest_spelling, pattern.parts))


def _spellings(part: _NamePiece) -> list[str]:
    if isinstance(part, str):
        return [part]
    return [
        str(number).zfill(numbering.digits) for numbering in part for number in numbering.numbers
    ]


def _count_spellings(part: _NamePiece) -> int:
    if isinstance(part, str):
        return 1
    return sum(len(numbering.numbers) for numbering in part)


def _longest_spelling(part: _NamePiece) -> str:
    if isinstance(part, str):
        return part
    last_of_each_range = (
        str(numbering.numbers[-1]).zfill(numbering.digits)
        for numbering in part
        if numbering.numbers
    )
    return max(last_of_each_range, key=len)
