"""What a record says that a run used, and the time limit that it asked for."""

from accounting.fileio.quantities import GIB
from accounting.fileio.time_parser import duration
from accounting.importers.formats.logged_use import figure, figure_from, measurements
from accounting.importers.formats.pbs.amounts import size_in_bytes
from accounting.importers.formats.pbs.records import Fields
from accounting.importers.items import Note
from accounting.model.measurements import Measurements
from accounting.model.times import SECOND

_JOULES_IN_A_KILOWATT_HOUR = 3_600_000


def measurements_of(fields: Fields, notes: list[Note]) -> Measurements | None:
    """The measurements that a record gives. For each bad one it adds a warning to `notes`."""
    return measurements(
        notes,
        cpu_seconds=figure_from(_seconds, fields.get("resources_used.cput")),
        peak_memory=figure_from(_gib, fields.get("resources_used.mem")),
        energy_joules=_joules(fields),
        time_limit_seconds=figure_from(_seconds, fields.get("Resource_List.walltime")),
    )


def _seconds(text: str | None) -> float | None:
    micros = None if text is None else duration(text, "it")
    return None if micros is None else micros / SECOND


def _gib(text: str | None) -> float | None:
    return None if text is None else size_in_bytes(text) / GIB


def _joules(fields: Fields) -> float:
    """Torque's figure is in joules, and that of PBS Pro in kWh. It is 0 if there is neither."""
    joules = figure(fields.get("resources_used.energy_used", "0"))
    return joules or figure(fields.get("resources_used.energy", "0")) * _JOULES_IN_A_KILOWATT_HOUR
