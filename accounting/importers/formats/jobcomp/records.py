"""Finding the records in the completion log. Nearly always, each is one line.

Slurm escapes nothing, so a line break in a job's name or folder is written as it is. And up to
Slurm 23.02 a long record is cut off, with its line break, so the next follows on the same line.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from accounting.fileio.problems import Rejected

BEGINNING = re.compile(r"JobId=[0-9]{1,12} UserId=")

_LAST_FIELD = re.compile(r" ExitCode=[0-9]+:[0-9]+\s*\Z")
_CUT_AFTER = 1023  # Bytes.
_MAX_LINES = 50  # Of one record.
_NO_RECORD = "it does not begin with JobId= and UserId=, as a job's line does"
_UNFINISHED = "the file ends in the middle of it. Import the file again once the line is complete"


class Record(NamedTuple):
    """The text about one job, with the number of its first line."""

    line: int
    text: str
    is_cut: bool = False  # Slurm wrote only the beginning of it.


def records(lines: Iterable[str]) -> Iterator[Record | Rejected]:
    """Yield the log's records, and reject the lines that belong to none."""
    is_long_form = False  # Whether the records have the fields that Slurm 17.11 added.
    for head, following in _with_following_lines(_split_at_cuts(lines)):
        if not BEGINNING.match(head.text):
            yield from _strays([head, *following])
            continue
        record = head
        if following:
            count = _count_continuations(head, following)
            text = head.text + "".join(piece.text for piece in following[:count])
            record, following = Record(head.line, text, head.is_cut), following[count:]
        is_long_form = is_long_form or " ReservationName=" in record.text
        is_whole = record.is_cut or record.text.endswith("\n") or _LAST_FIELD.search(record.text)
        if is_long_form and not is_whole:
            yield Rejected(record.line, _UNFINISHED, record.text)
        else:
            yield record
        yield from _strays(following)


def _split_at_cuts(lines: Iterable[str]) -> Iterator[Record]:
    """Each line, or its pieces where one record follows on another that was cut off."""
    for number, line in enumerate(lines, 1):
        position = len(line) - len(line.lstrip()) if line.lstrip().startswith("JobId=") else 0
        while length := _length_if_cut(line, position):
            yield Record(number, line[position : position + length], is_cut=True)
            position += length
        if position < len(line):
            yield Record(number, line[position:])


def _length_if_cut(line: str, position: int) -> int | None:
    """How many characters the record at this position has, if Slurm cut it off."""
    if len(line) - position < _CUT_AFTER // 4 or not BEGINNING.match(line, position):
        return None
    most = line[position : position + _CUT_AFTER]
    encoded = most.encode(errors="replace")
    if len(encoded) < _CUT_AFTER:
        return None
    in_utf_8 = len(encoded[:_CUT_AFTER].decode(errors="replace"))
    for length in (in_utf_8, len(most)):  # The second holds where each byte is a character.
        ends_the_file = position + length == len(line) and not line.endswith("\n")
        if ends_the_file or BEGINNING.match(line, position + length):
            return length
    return None


def _with_following_lines(pieces: Iterable[Record]) -> Iterator[tuple[Record, list[Record]]]:
    """Each piece that begins a record, with those up to the next."""
    head = None
    following: list[Record] = []
    for piece in pieces:
        if head is None:
            head = piece
        elif BEGINNING.match(piece.text) or len(following) == _MAX_LINES:
            yield head, following
            head, following = piece, []
        else:
            following.append(piece)
    if head is not None:
        yield head, following


def _count_continuations(head: Record, following: list[Record]) -> int:
    """How many of the following lines belong to the record: those up to its last field."""
    texts = [piece.text for piece in (head, *following)]
    for count, text in enumerate(texts):
        if _LAST_FIELD.search(text):
            return count
    return next((count for count, text in enumerate(texts) if " ProcCnt=" in text), 0)


def _strays(pieces: list[Record]) -> Iterator[Rejected]:
    for piece in pieces:
        if piece.text.strip() and not piece.text.startswith("#"):
            yield Rejected(piece.line, _NO_RECORD, piece.text)
