"""What a reader can say about its file: a bad row, a remark, or that it cannot go on."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple


class Rejected(NamedTuple):
    """A row that is at fault. It is reported to the user, and the other rows still load."""

    line: int
    reason: str
    text: str = ""  # The row itself.


class Note(NamedTuple):
    """A remark or a warning for the import's summary.

    Equal messages appear once. Their numbers are added up, and the sum replaces any `{}`.
    """

    message: str
    number: int = 1
    warning: bool = True


class UnreadCells:
    """Counts the cells that were left out of each field, and words a warning about them."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first_faults: dict[str, str] = {}

    def add(self, field: str, line: int, fault: str) -> None:
        self._counts[field] += 1
        self._first_faults.setdefault(field, f"line {line:,}: {fault}")

    def notes(self) -> Iterator[Note]:
        for field, count in self._counts.items():
            # Braces in the cell would be taken for the place of the note's number.
            first = self._first_faults[field].replace("{}", "{ }").removesuffix(".")
            message = f"Rows whose {field} cannot be read, and is left unknown: {{}}."
            yield Note(f"{message} The first is on {first}.", count)


class UnreadableError(Exception):
    """The rest of the file cannot be understood. The message names the line, if one is at fault.

    It is no `ValueError`, which would only reject a row. Whoever opened the file turns it into an
    `InputError` that names the file, and keeps what was read before it.

    The message is the `reason`, and then any `advice` on which option of an import would help.
    """

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(f"{reason}. {advice}" if advice else reason)
        self.reason = reason
