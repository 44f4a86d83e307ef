"""Slurm's node lists, such as `n[08-10],gpu1`, and the ranges of numbers in them."""

import re
from functools import lru_cache
from typing import NamedTuple

from accounting.model.description import MAX_NODES, encode_checked_nodes
from accounting.model.text import checked_text

_RANGE = re.compile(r"(\d{1,10})(?:-(\d{1,10})(?::([1-9]\d{0,9}))?)?")
_HOST = re.compile(r"(?:[^,\[\]]++|\[[^\[\]]*+\])++")
_ONE_NAME = re.compile(r"[\w.-]++")
_BRACKETS = re.compile(r"(\[[^\]]*+\])")
# Only lists within both limits are cached, so the cache stays small however wide jobs are.
_LONGEST_CACHED_TEXT = 200
_LONGEST_CACHED_NAMES = 8000  # In characters, of all its names together.


class _Numbering(NamedTuple):
    numbers: range
    digits: int  # Shorter numbers get leading zeros.


# A stretch of a host's pattern: plain text, or the ranges in one pair of brackets.
_Part = str | list[_Numbering]


class _Host(NamedTuple):
    """One pattern of a list, such as `n[08-10]`."""

    parts: list[_Part]
    nodes: int
    longest: int  # The length of its longest name.


def numbers_in(text: str) -> range:
    """The numbers of a range such as `7`, `0-4` or `0-8:2`."""
    if not (match := _RANGE.fullmatch(text.strip())):
        raise ValueError(f"{text[:40]!r} is not a range of numbers")
    first, last, stride = match.groups()
    return range(int(first), int(last or first) + 1, int(stride or 1))


def nodes_in(text: str) -> str | None:
    """The list's names as a description keeps them.

    `None` for a list that was cut short, or that has too many nodes to keep.
    """
    if not text or text.endswith("+") or text.count("[") != text.count("]"):
        return None
    if len(text) <= _LONGEST_CACHED_TEXT and (short := _if_short(text)):
        return short
    hosts = _hosts(text)
    return None if hosts is None else _encoded(hosts)


@lru_cache(maxsize=1024)
def _if_short(text: str) -> str | None:
    if _ONE_NAME.fullmatch(text):
        return encode_checked_nodes([text])
    hosts = _hosts(text)
    if hosts is None or sum(host.nodes * host.longest for host in hosts) > _LONGEST_CACHED_NAMES:
        return None
    return _encoded(hosts)


def _hosts(text: str) -> list[_Host] | None:
    """The list's patterns, or `None` if they have too many nodes.

    They are counted and measured before any is spelled out, as a line can stand for gigabytes.
    """
    counted, room = [], MAX_NODES
    for pattern in _HOST.findall(text):
        parts = [_part(piece) for piece in _BRACKETS.split(pattern) if piece]
        nodes = 1
        for part in parts:
            if (nodes := nodes * _options(part)) > room:
                return None
        room -= nodes
        if nodes:
            counted.append((parts, nodes))
    return [_Host(parts, nodes, len(_longest_name(parts))) for parts, nodes in counted]


def _encoded(hosts: list[_Host]) -> str:
    return encode_checked_nodes(name for host in hosts for name in _names(host))


def _part(piece: str) -> _Part:
    if not piece.startswith("["):
        return piece
    ranges = piece[1:-1].split(",")
    return [_Numbering(numbers_in(text), digits=len(text.partition("-")[0])) for text in ranges]


def _options(part: _Part) -> int:
    return 1 if isinstance(part, str) else sum(len(numbering.numbers) for numbering in part)


def _longest_name(parts: list[_Part]) -> str:
    """Checking it checks them all, since the others differ from it only in their digits."""
    return checked_text("".join(map(_longest, parts)), "a node's name")


def _longest(part: _Part) -> str:
    if isinstance(part, str):
        return part
    lasts = (str(numbers[-1]).zfill(digits) for numbers, digits in part if numbers)
    return max(lasts, key=len)


def _names(host: _Host) -> list[str]:
    names = [""]
    for part in host.parts:
        if isinstance(part, str):
            endings = [part]
        else:
            endings = [str(number).zfill(digits) for numbers, digits in part for number in numbers]
        names = [name + ending for name in names for ending in endings]
    return names
