"""What a record says that a run used, and the time limit that it asked for."""

import re
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from accounting.fileio.quantities import GIB
from accounting.fileio.time_parser import duration
from accounting.importers.formats.pbs.amounts import size_in_bytes
from accounting.importers.formats.pbs.records import Fields
from accounting.importers.items import Note
from accounting.model.amounts import UNIT
from accounting.model.measurements import JOULE, QUANTITIES, Measurements, Quantity

_NUMBER = re.compile(r"[0-9]{1,20}(?:\.[0-9]{0,20})?(?:[eE][-+]?[0-9]{1,2})?")
_JOULES_IN_A_KILOWATT_HOUR = 3_600_000


def measurements_of(fields: Fields, notes: list[Note]) -> Measurements | None:
    """The measurements that a record gives. For each bad one it adds a warning to `notes`."""
    values = {}
    for name, source in _SOURCES.items():
        if name not in fields:
            continue
        quantity = source.quantity
        try:
            value = source.read(fields[name])
        except ValueError:
            notes.append(_left_out(name))
            continue
        if value is None:
            continue
        if value > quantity.limit * quantity.scale:
            notes.append(_left_out(name))
        else:
            values[quantity.field] = value
    return Measurements(**values) if values else None


def _left_out(name: str) -> Note:
    return Note(f"Records whose {name} is unreadable or absurd, and was left out: {{}}.")


def _time(text: str) -> int | None:
    return duration(text, "it")


def _limit(text: str) -> int | None:
    return _time(text) or None


def _memory(text: str) -> int:
    return (size_in_bytes(text) * UNIT + GIB // 2) // GIB


def _kilowatt_hours(text: str) -> int | None:
    return _energy(text, _JOULES_IN_A_KILOWATT_HOUR)


def _energy(text: str, joules_in_the_unit: int = 1) -> int | None:
    """An energy of 0 is unknown: Torque writes that wherever it has no meter."""
    if not _NUMBER.fullmatch(text):
        raise ValueError("it is not a number")
    return round(Fraction(text) * joules_in_the_unit * JOULE) or None


class _Source(NamedTuple):
    """What a field measures, and how to read it in the unit in which that is kept."""

    quantity: Quantity
    read: Callable[[str], int | None]


_SOURCES = {
    "resources_used.cput": _Source(QUANTITIES["cpu_seconds"], _time),
    "resources_used.mem": _Source(QUANTITIES["peak_memory"], _memory),
    "resources_used.energy": _Source(QUANTITIES["energy_joules"], _kilowatt_hours),  # PBS Pro.
    "resources_used.energy_used": _Source(QUANTITIES["energy_joules"], _energy),  # Torque.
    "Resource_List.walltime": _Source(QUANTITIES["time_limit_seconds"], _limit),
}
