"""The measured use that a scheduler's log gives. A bad figure is left out, and its job is kept."""

import math

from accounting.importers.items import Item, Note
from accounting.model.measurements import QUANTITIES, Measurements


def figure(text: str) -> float:
    """The number in a text. If there is none it is NaN, of which `measurements` warns."""
    try:
        return float(text)
    except ValueError:
        return math.nan


def measurements(notes: list[Item], **figures: float | None) -> Measurements | None:
    """Figures by their names in `QUANTITIES`, checked. Adds a warning to `notes` for a bad one."""
    values = {}
    for name, amount in figures.items():
        if amount is None:
            continue
        quantity = QUANTITIES[name]
        if 0 <= amount <= quantity.limit:
            values[quantity.field] = round(amount * quantity.scale)
        else:
            notes.append(Note(f"Rows whose {name} cannot be right, and is left unknown: {{}}."))
    return Measurements(**values) if values else None
