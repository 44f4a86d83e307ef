"""Finds the columns of a row that splits into more pieces than the header has names.

sacct does not escape its delimiter, so a job's name or a list may hold it. The pieces are joined
again in such a way that each column gets a value of the shape that it can have. One such way is a
*reading* of the row. Names here are in their normal form: lower case, with no punctuation.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache

# The columns in which users may write anything.
_FREE_TEXT = frozenset(
    {
        "admincomment",
        "comment",
        "constraints",
        "container",
        "extra",
        "jobname",
        "stderr",
        "stdin",
        "stdout",
        "submitline",
        "systemcomment",
        "wckey",
        "workdir",
    }
)
# The columns that hold commas.
_LISTS = frozenset({"alloctres", "reqtres", "nodelist", "jobid", "flags"})
_LISTS_AND_PARTITION = _LISTS | {"partition"}
_TRES_LISTS = ("alloctres", "reqtres", "tresusageintot")
_MEASURED = ("totalcpu", "usercpu", "systemcpu", "maxrss", "consumedenergy", "consumedenergyraw")

_MAX_SURPLUS = 200
_MAX_CHECKED_LENGTH = 5000

_TIME = r"\d[-\d:T ./]*|[\w ,]+ \d+:\d\d[\w :]*|Unknown|None|"
_TRES = r"(?:[^=,]+=[^=,]*(?:,(?!$)|$))*"
# What each column can hold. One that is not named here can hold anything.
_SHAPES = {
    **dict.fromkeys(("submit", "eligible", "start", "end"), _TIME),
    **dict.fromkeys(("elapsed", "elapsedraw", "suspended", "cputime"), r"[-\d:.]*|INVALID"),
    **dict.fromkeys(("alloccpus", "ncpus", "nnodes", "uid", "gid", "priority"), r"[\d.]*K?"),
    **dict.fromkeys(_TRES_LISTS, _TRES),
    "": "",  # What follows a delimiter that closes the line.
    "jobid": r"\d[^\[\]]*(?:\[[^\]]*\])?",
    "jobidraw": r"\d[\w.]*",
    "state": r"[A-Z_]+(?: by \d+)?",
    "exitcode": r"\d+:\d+|",
    "nodelist": r"None assigned|(?:[\w.,-]|\[[\d,-]+\])*",
}
# What columns nearly always hold. These shapes only decide between readings of a row.
_USUAL_SHAPES = {
    **_SHAPES,
    **dict.fromkeys(("user", "group", "account", "partition", "qos", "cluster"), r"[^\s/]*"),
    **dict.fromkeys(("reqcpus", "allocnodes", "reqnodes", "reqmem"), r"(?:\d\S*)?"),
    **dict.fromkeys(("timelimit", "timelimitraw"), r"[-\d:]*|UNLIMITED|Partition_Limit|INVALID"),
    **dict.fromkeys(_MEASURED, r"(?:\d\S*|INVALID)?"),
    # A bar after an empty comment, or after a summary of Jobstats, ends the column.
    "admincomment": r"(?!\||JS1:[^|]*\|)(?s:.*)",
    "workdir": r"(?s:/.*)?",
}


def is_free_text(name: str) -> bool:
    return name in _FREE_TEXT


def may_be_ambiguous(names: Sequence[str]) -> bool:
    """Whether a row can have several readings, which takes two columns of free text."""
    return len(_FREE_TEXT.intersection(names)) > 1


def fits(name: str, value: str, shapes: Mapping[str, str] = _SHAPES) -> bool:
    """Whether the column can hold this value."""
    value = value[:_MAX_CHECKED_LENGTH]
    if name in _TRES_LISTS:
        resources = re.findall(r"([^=,]+)=", value)
        if len(set(resources)) < len(resources):
            return False  # A list names each resource once, so this is two lists.
    return name not in shapes or re.fullmatch(shapes[name], value) is not None


def all_fit(pieces: list[str], names: Sequence[str]) -> bool:
    """Whether each piece fits its column, with no joining. Surplus pieces are not looked at."""
    return all(map(fits, names, map(str.strip, pieces)))


def readings(pieces: list[str], names: Sequence[str], delimiter: str) -> list[list[str]]:
    """The ways to join a row's pieces into one value for each column. Empty if there is none.

    Where several columns hold free text, two readings are given: one keeps the first such column
    as short as it can be, and one as long. Any other reading lies between them.
    """
    if len(pieces) - len(names) > _MAX_SURPLUS:
        return []
    is_ambiguous = may_be_ambiguous(names)
    shapes_to_try = [_USUAL_SHAPES, _SHAPES] if is_ambiguous else [_SHAPES]
    # Only a job that has not started names several partitions, and nothing else shows where.
    is_waiting = "PENDING" in pieces or "None assigned" in pieces
    lists_to_try = [_LISTS_AND_PARTITION] if is_waiting else [_LISTS, _LISTS_AND_PARTITION]

    for shapes in shapes_to_try:
        for lists in lists_to_try:
            shortest = _reading(pieces, names, delimiter, lists, shapes, long_text=False)
            if not shortest:
                continue
            if not is_ambiguous:
                return [shortest]
            return [shortest, _reading(pieces, names, delimiter, lists, shapes, long_text=True)]
    return []


def _reading(
    pieces: list[str],
    names: Sequence[str],
    delimiter: str,
    lists: frozenset[str],
    shapes: Mapping[str, str],
    *,
    long_text: bool,
) -> list[str]:
    """The first reading that a search from left to right finds, or an empty list.

    With `long_text`, a column of free text takes as many pieces as it can, and otherwise as few.
    """

    def can_hold_delimiter(name: str) -> bool:
        if name in _FREE_TEXT:
            return True
        return delimiter == "," and (name in lists or name.startswith("tresusage"))

    @cache
    def values_from(column: int, first_piece: int) -> tuple[str, ...] | None:
        """Values for this column and the later ones, which use up the pieces from this one on."""
        if column == len(names):
            return () if first_piece == len(pieces) else None
        name = names[column]
        most_pieces = 1
        if can_hold_delimiter(name):
            most_pieces += (len(pieces) - first_piece) - (len(names) - column)
        sizes = range(1, most_pieces + 1)
        is_greedy = name in _TRES_LISTS or (long_text and name in _FREE_TEXT)
        for size in reversed(sizes) if is_greedy else sizes:
            value = delimiter.join(pieces[first_piece : first_piece + size])
            if fits(name, value.strip(), shapes):
                later_values = values_from(column + 1, first_piece + size)
                if later_values is not None:
                    return value, *later_values
        return None

    return list(values_from(0, 0) or ())
