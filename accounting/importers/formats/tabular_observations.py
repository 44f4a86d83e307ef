"""Reading the cells in which a table gives measured use, or what blocked a wait."""

import re
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

from accounting.fileio.quantities import amount_in_cell
from accounting.fileio.time_parser import duration
from accounting.importers.items import Note
from accounting.model.eligibility import checked_blocker
from accounting.model.measurements import QUANTITIES
from accounting.model.times import SECOND

# The field `cpu_seconds_used` is the one whose quantity has another name.
_QUANTITIES = {**QUANTITIES, "cpu_seconds_used": QUANTITIES["cpu_seconds"]}
_UNKNOWN = ("-1", "-1.0")
_NO_TIME_LIMIT = ("unlimited", "infinite", "infinity", "inf", "partition_limit")
_PLAIN_NUMBER = re.compile(r"[0-9.,]+(?:[eE][-+]?[0-9]+)?")
_JOULES_IN_A_WATT_HOUR = 3600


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


def blocker_in(text: str) -> str:
    """The word for what blocked a wait. Any other text raises `ValueError`."""
    return checked_blocker(text[:40].lower(), "blocked_by")


def measurement_in(field: str, text: str, delimiter: str, mark: str | None) -> dict[str, int]:
    """A cell's value, by its field of `Measurements`. It is empty if the cell stands for unknown.

    A fault raises `ValueError`, and an unclear decimal mark `UnreadableError`.
    """
    if text in _UNKNOWN or (field == "time_limit_seconds" and text.lower() in _NO_TIME_LIMIT):
        return {}
    try:
        amount = _amount(field, text, delimiter, mark)
    except ValueError:
        raise ValueError(f"{text[:40]!r} is no value for it") from None
    quantity = _QUANTITIES[field]
    if amount > quantity.limit:
        hint = ". A percentage needs its %" if field == "gpu_utilisation" else ""
        raise ValueError(f"{text[:40]!r} is over the limit of {quantity.limit:,}{hint}")
    return {quantity.field: round(amount * quantity.scale)}


def _amount(field: str, text: str, delimiter: str, mark: str | None) -> Fraction:
    """The amount in the field's own unit."""
    if _PLAIN_NUMBER.fullmatch(text):
        return amount_in_cell(text, field, delimiter, mark)
    if field == "peak_memory":
        return amount_in_cell(text, "memory", delimiter, mark)
    if field == "gpu_utilisation":
        if not text.endswith("%"):
            raise ValueError
        return amount_in_cell(text.removesuffix("%"), field, delimiter, mark) / 100
    if field == "energy_joules":
        if text.endswith("Wh"):
            watt_hours = amount_in_cell(text.removesuffix("Wh"), field, delimiter, mark)
            return watt_hours * _JOULES_IN_A_WATT_HOUR
        return amount_in_cell(text.removesuffix("J"), field, delimiter, mark)
    micros = duration(text, field)
    if micros is None:
        raise ValueError
    return Fraction(micros, SECOND)
