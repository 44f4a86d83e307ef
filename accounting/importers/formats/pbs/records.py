"""The syntax of a line: `03/02/2026 02:00:00;E;11.server;user=ada account="big lab" ...`."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from msgspec import Struct

from accounting.model.times import known, to_micros

_HEAD = re.compile(
    r"[\s\0]*+"  # A server that crashes can leave NULs.
    r"(?:[\w./-]{1,255}:){0,2}"  # grep puts the file's name and the line's number first.
    r"(?P<stamp>\d\d?/\d\d?/\d{4} \d\d?:\d\d:\d\d);(?P<type>[A-Za-z]);(?P<id>[^;]*+);",
    re.ASCII,
)
# PBS Pro quotes a value that has spaces. Torque does not, so words with no `=` continue a value.
_FIELD = re.compile(
    r"""(?<!\S)([^\s=]++)=(?:"([^"]*+)"(?!\S)|'([^']*+)'(?!\S)|(\S*(?: [^\s=]+(?!\S))*))"""
)
# A user can write text such as ` start=1` into a job's account, and must gain nothing by it.
_NEVER_REPEATED = ("user", "queue", "ctime", "start", "end", "exec_host", "exec_vnode")

Fields = dict[str, str]


class Record(Struct, frozen=True, gc=False):
    """One line of a log."""

    line: int
    text: str
    stamp: int  # The server's local time, counted as if it were UTC.
    type: str  # One letter, in which case matters.
    id: str  # Of a job or a reservation.
    message: str


def is_record(text: str) -> bool:
    """Whether a line begins as a record does."""
    return _HEAD.match(text) is not None


def record_of(line: int, text: str) -> Record:
    """Split a line into its parts. Raises `ValueError` if it is no record."""
    head = _HEAD.match(text)
    if head is None:
        raise ValueError("it does not begin as a record does: MM/DD/YYYY HH:MM:SS;TYPE;ID;")
    # A spreadsheet adds empty cells, and quotes a cell that has quotes.
    message = text[head.end() :].strip().rstrip(";")
    if message.startswith('"') and message.endswith('"'):
        message = message[1:-1].replace('""', '"')
    return Record(line, text, _stamp(head["stamp"]), head["type"], head["id"], message)


def fields_of(message: str) -> Fields:
    """A message's values by name, without their quotes."""
    pairs = [
        (name, bare or in_double_quotes or in_single_quotes)
        for name, in_double_quotes, in_single_quotes, bare in _FIELD.findall(message)
    ]
    fields = dict(pairs)
    if len(fields) < len(pairs):
        for name, value in pairs:
            if name in _NEVER_REPEATED and value != fields[name]:
                raise ValueError(f"it gives {name} twice, with different values")
    return fields


@lru_cache(maxsize=64)
def _stamp(text: str) -> int:
    month, day, year, hour, minute, second = map(int, re.split("[/ :]", text))
    try:
        stamp = known(to_micros(datetime(year, month, day, hour, minute, second, tzinfo=UTC)))
    except ValueError:
        stamp = None
    if stamp is None:
        raise ValueError(f"{text!r} is not a time of the form MM/DD/YYYY HH:MM:SS, in 1971 to 2099")
    return stamp
