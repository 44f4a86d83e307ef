"""The measured use that a scheduler's log gives. A bad figure is left out, and its job is kept.

A reader gives each figure as a number, as `None` if the log has none, or as NaN if it has one that
cannot be read.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import ParamSpec

from accounting.importers.items import Item, Note
from accounting.model.measurements import QUANTITIES, Measurements

KIB_IN_A_GIB = 2**20

Figure = float | Fraction | None

_Arguments = ParamSpec("_Arguments")

# A job may leave its CPUs or its GPUs idle. Any other 0 means that nothing was measured.
_MAY_BE_ZERO = ("cpu_seconds", "gpu_utilisation")


def figure(text: str) -> float:
    """The number in a text, or NaN if there is none."""
    try:
        return float(text)
    except ValueError:
        return math.nan


def figure_from(
    read: Callable[_Arguments, Figure], *arguments: _Arguments.args, **keywords: _Arguments.kwargs
) -> Figure:
    """What `read` gives for these arguments, or NaN if it raises `ValueError`."""
    try:
        return read(*arguments, **keywords)
    except ValueError:
        return math.nan


def measurements(notes: list[Item] | list[Note], **figures: Figure) -> Measurements | None:
    """Figures by their names in `QUANTITIES`, checked. Adds a warning to `notes` for a bad one."""
    values = {}
    for name, amount in figures.items():
        if amount is None or (amount == 0 and name not in _MAY_BE_ZERO):
            continue
        quantity = QUANTITIES[name]
        if 0 <= amount <= quantity.limit:
            values[quantity.field] = round(amount * quantity.scale)
        else:
            fault = f"Rows whose {name} is no number or is out of range, and is left unknown"
            notes.append(Note(fault + ": {}."))
    return Measurements(**values) if values else None
