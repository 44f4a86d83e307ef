"""The syntax of `lsb.acct`: where a record begins and ends, and how its fields are written.

Fields are parted by spaces. Text is in quotes, with each of its own quotes doubled, and may have
line breaks. Numbers are bare. A list follows its length.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from accounting.fileio.textfile import MAX_LINE
from accounting.model.times import SECOND, known

# No text can hold this, since its quotes would be doubled.
_OPENING = re.compile(r'"(?P<kind>[A-Z][A-Z_0-9]{3,40}+)"\s++"[0-9.]{1,12}+"\s++[0-9]{9,10}+\s')
_FIELD = re.compile(r'"(?:[^"]++|"")*+"|[^\s"]++')
_WHOLE = re.compile(r"-?[0-9]{1,18}")
_REPEATED_HOST = re.compile(r"(?P<times>[0-9]{1,9})\*(?P<host>.+)")


class Record(NamedTuple):
    """One record, or one line that belongs to none."""

    line: int  # On which it begins.
    kind: str | None  # Such as "JOB_FINISH". `None` if it is no record.
    text: str


class HostSlots(NamedTuple):
    """Neighbouring entries of a list of hosts, which names a host once for each slot."""

    host: str
    slots: int


class RecordEndedError(ValueError):
    """A record has no further field. Each release of LSF has added some at the end."""


def split(lines: Iterable[str]) -> Iterator[Record]:
    """The file's records and its stray lines, without blank lines and comments.

    An opening always begins a record, so one that a crash cut short takes no other with it.
    """
    unfinished: Record | None = None  # Its last text goes on past the end of a line.
    continuation: list[str] = []
    length = 0
    for number, line in enumerate(lines, 1):
        if unfinished is None and line.lstrip()[:1] in ("", "#"):
            continue
        for piece in _pieces(number, line):
            has_odd_quotes = piece.text.count('"') % 2 == 1
            if unfinished is not None:
                if piece.kind is None:
                    continuation.append(piece.text)
                    length += len(piece.text)
                    if not has_odd_quotes and length <= MAX_LINE:
                        continue
                yield _joined(unfinished, continuation)
                unfinished = None
                if piece.kind is None:
                    continue
            if piece.kind is not None and has_odd_quotes:
                unfinished, continuation, length = piece, [], len(piece.text)
            else:
                yield piece
    if unfinished is not None:
        yield _joined(unfinished, continuation)


def _pieces(number: int, line: str) -> Iterator[Record]:
    """A line, cut before each opening. Nearly always that leaves it whole."""
    kind, start = None, 0
    for opening in _OPENING.finditer(line):
        before = line[start : opening.start()]
        if before.strip():
            yield Record(number, kind, before)
        kind, start = opening["kind"], opening.start()
    yield Record(number, kind, line[start:])


def _joined(record: Record, continuation: list[str]) -> Record:
    return record._replace(text=record.text + "".join(continuation))


def _is_text(field: str) -> bool:
    return field.startswith('"')


class Fields:
    """Reads a record's fields in turn, from its time on. An error calls a field by its `name`."""

    def __init__(self, text: str) -> None:
        if text.count('"') % 2:
            raise ValueError("one of its texts has no closing quote, so it seems to be cut short")
        self._fields: list[str] = _FIELD.findall(text)
        self._position = 2  # Past its kind and its version.

    def __len__(self) -> int:
        return len(self._fields)

    def next_is_text(self) -> bool:
        return self._position < len(self._fields) and _is_text(self._fields[self._position])

    def next_is_number(self) -> bool:
        return self._position < len(self._fields) and not _is_text(self._fields[self._position])

    def skip(self, count: int) -> None:
        self._position += count

    def as_written(self, name: str) -> str:
        if self._position >= len(self._fields):
            raise RecordEndedError(f"it ends before its {name}, so it seems to be cut short")
        self._position += 1
        return self._fields[self._position - 1]

    def text(self, name: str) -> str:
        field = self.as_written(name)
        if not _is_text(field):
            raise ValueError(f"its {name} is {field[:40]!r}, which is not in quotes")
        return field[1:-1].replace('""', '"')

    def whole(self, name: str) -> int:
        field = self.as_written(name)
        if not _WHOLE.fullmatch(field):
            raise ValueError(f"its {name} is {field[:40]!r}, which is not a whole number")
        return int(field)

    def count(self, name: str) -> int:
        number = self.whole(name)
        if number < 0:
            raise ValueError(f"its {name} is negative")
        return number

    def time(self, name: str) -> int | None:
        """An instant, or `None` for a time that is not set."""
        seconds = self.whole(name)
        time = known(seconds * SECOND)
        if time is None and seconds > 0:
            raise ValueError(f"its {name} is {seconds}, which is not in the years 1971 to 2099")
        return time

    def required_time(self, name: str) -> int:
        time = self.time(name)
        if time is None:
            raise ValueError(f"its {name} is not set")
        return time

    def hosts(self, length: int, name: str) -> list[HostSlots]:
        """A list of hosts, in which `4*a` stands for four entries."""
        hosts: list[HostSlots] = []
        for _ in range(length):
            host, slots = self.text(name), 1
            if "*" in host and (repeated := _REPEATED_HOST.fullmatch(host)):
                host, slots = repeated["host"], int(repeated["times"])
            if hosts and hosts[-1].host == host:
                slots += hosts.pop().slots
            hosts.append(HostSlots(host, slots))
        return hosts

    def skip_to(self, shape: str) -> None:
        """Go on to the first fields of a shape, which has `t` for a text and `n` for a number."""
        ahead = ["t" if _is_text(field) else "n" for field in self._fields[self._position :]]
        distance = "".join(ahead).find(shape)
        self._position += distance if distance >= 0 else len(ahead)

    def rest(self) -> list[str]:
        """The fields that have not been read, as they are written."""
        return self._fields[self._position :]


def slots_in(hosts: list[HostSlots]) -> int:
    return sum(entry.slots for entry in hosts)


def names_in(hosts: list[HostSlots]) -> set[str]:
    return {entry.host for entry in hosts}
