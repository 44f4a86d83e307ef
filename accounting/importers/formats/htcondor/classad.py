"""A ClassAd, and reading its values. Names ignore case, and a value may be any expression."""

import re
from decimal import Decimal
from fractions import Fraction

from accounting.importers.formats.htcondor.arithmetic import whole_value
from accounting.model.times import END_OF_TIME, SECOND, known

_NUMBER = re.compile(r"[-+]?[0-9]{1,20}(?:\.[0-9]{0,30})?(?:[eE][-+]?[0-9]{1,3})?")
# An ad shows the end of its job. An expression has the value that it had when the job was matched
# only if it is made of attributes that do not change, unlike `MemoryUsage` or `NumJobStarts`.
_CONSTANTS = ("requestcpus", "requestgpus", "requestmemory", "qdate", "clusterid", "procid")
_MAX_REFERENCES_IN_A_CHAIN = 2
_TEXT_TO_SHOW = 20_000


def quoted(text: str) -> str:
    """Text as an ad has it. Only a quote is escaped, and a backslash stands for itself."""
    escaped = text.replace('"', '\\"')
    return f'"{escaped}"'


class ClassAd:
    """One ad. An attribute that is absent or `undefined` is `None`, or empty text.

    A value of another kind than is asked for raises a `ValueError` that names its attribute.
    """

    __slots__ = ("_values", "line")

    def __init__(self, line: int, values: dict[str, str]) -> None:
        self.line = line  # Its first.
        self._values = values  # As they are written, by their names in lower case.

    def has(self, name: str) -> bool:
        return self._written(name) is not None

    def is_true(self, name: str) -> bool:
        return (self._written(name) or "").lower() in ("true", "1")

    def text(self, name: str) -> str:
        """A string. Anything else, such as an expression, is empty."""
        written = self._written(name) or ""
        if not (written.startswith('"') and written.endswith('"')):
            return ""
        return written[1:-1].replace('\\"', '"')

    def number(self, name: str) -> int | Fraction | None:
        """A number, or the value of an expression that can be worked out exactly."""
        written = self._written(name)
        if written is None:
            return None
        if _NUMBER.fullmatch(written):
            whole = written.removesuffix(".0")
            return int(whole) if whole.isdigit() else Fraction(Decimal(written))
        try:
            return self._evaluated(written, _MAX_REFERENCES_IN_A_CHAIN)
        except ValueError:
            raise ValueError(f"{name} is {written[:40]!r}, which is not a number") from None

    def amount(self, name: str) -> int | Fraction | None:
        """A number that may not be negative."""
        number = self.number(name)
        if number is not None and number < 0:
            raise ValueError(f"{name} is negative")
        return number

    def duration(self, name: str) -> int | None:
        """A number of seconds, in microseconds."""
        seconds = self.amount(name)
        if seconds is None:
            return None
        if seconds * SECOND >= END_OF_TIME:
            raise ValueError(f"{name} is longer than any job can be")
        return round(seconds * SECOND)

    def time(self, name: str) -> int | None:
        """A Unix time, in microseconds. HTCondor writes 0 or -1 for one that has not come."""
        seconds = self.number(name)
        if seconds is None or seconds <= 0:
            return None
        time = known(round(seconds * SECOND))
        if time is None:
            raise ValueError(f"{name} is no Unix time in the years 1971 to 2099")
        return time

    def as_text(self) -> str:
        """The beginning of the ad, to show with its rejection."""
        lines = (f"{name} = {written}" for name, written in self._values.items())
        return "\n".join(lines)[:_TEXT_TO_SHOW]

    def _written(self, name: str) -> str | None:
        written = self._values.get(name.lower())
        return None if written is None or written.lower() == "undefined" else written

    def _evaluated(self, expression: str, references_left: int) -> int:
        def value_of(reference: str) -> int:
            name = reference.lower().removeprefix("my.")
            if name not in _CONSTANTS or not references_left:
                raise ValueError
            return self._evaluated(self._values.get(name, ""), references_left - 1)

        return whole_value(expression, value_of)
