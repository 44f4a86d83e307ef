"""Reading the cells in which a table gives measured use, or what blocked a wait."""

import re
from fractions import Fraction

from accounting.fileio.quantities import amount_in_cell
from accounting.fileio.time_parser import duration
from accounting.model.eligibility import checked_blocker
from accounting.model.measurements import QUANTITIES_BY_ANY_NAME
from accounting.model.times import SECOND

_UNKNOWN = ("-1", "-1.0")
_NO_TIME_LIMIT = ("unlimited", "infinite", "infinity", "inf", "partition_limit")
_PLAIN_NUMBER = re.compile(r"[0-9.,]+(?:[eE][-+]?[0-9]+)?")
_JOULES_IN_A_WATT_HOUR = 3600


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
    quantity = QUANTITIES_BY_ANY_NAME[field]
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
