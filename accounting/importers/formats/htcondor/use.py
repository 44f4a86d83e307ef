"""What a job was measured to use. A value that is at fault is left out, with a warning."""

from fractions import Fraction

from accounting.importers.formats.htcondor.classad import ClassAd
from accounting.importers.formats.htcondor.slots import MIB_IN_A_GIB, Slots
from accounting.importers.formats.logged_use import KIB_IN_A_GIB, figure_from, measurements
from accounting.importers.items import Item
from accounting.model.measurements import Measurements

GRID_UNIVERSE = 9

_Number = int | Fraction
_TIME_LIMITS = ("AllowedJobDuration", "AllowedExecuteDuration", "BatchRuntime")


def of_last_run(
    ad: ClassAd, slots: Slots, notes: list[Item], *, is_epoch: bool
) -> Measurements | None:
    """The use of the run at whose end the ad was written."""
    peak_memory = gpu_utilisation = None
    if slots.number == 1:  # Of a parallel job's slots, only the CPU time is added up.
        peak_memory = figure_from(_peak_memory, ad, is_epoch=is_epoch)
        gpu_utilisation = figure_from(_gpu_utilisation, ad, slots)
    return measurements(
        notes,
        cpu_seconds=figure_from(_cpu_seconds, ad, "Remote"),
        peak_memory=peak_memory,
        gpu_utilisation=gpu_utilisation,
        time_limit_seconds=figure_from(_time_limit, ad),
    )


def of_earlier_runs(ad: ClassAd, slots: Slots, notes: list[Item]) -> Measurements | None:
    """The use of all runs before the last."""
    return measurements(notes, cpu_seconds=figure_from(_earlier_cpu_seconds, ad, slots))


def _earlier_cpu_seconds(ad: ClassAd, slots: Slots) -> _Number | None:
    in_all, in_last = _cpu_seconds(ad, "CumulativeRemote"), _cpu_seconds(ad, "Remote")
    if in_all is None or in_last is None or in_all < in_last or slots.number > 1:
        return None
    return in_all - in_last


def _cpu_seconds(ad: ClassAd, prefix: str) -> _Number | None:
    user = ad.amount(f"{prefix}UserCpu")
    if user is None:
        return None
    seconds = user + (ad.amount(f"{prefix}SysCpu") or 0)
    # Each job is submitted with 0 here, and another batch system need not report more.
    if seconds == 0 and ad.number("JobUniverse") == GRID_UNIVERSE:
        return None
    return seconds


def _peak_memory(ad: ClassAd, *, is_epoch: bool) -> _Number:
    """In GiB. A run that ended before its first sample has 0, which is unknown."""
    # The schedd rounds the size up, and keeps the exact one apart. It has yet to see an epoch's.
    exact = None if is_epoch else ad.amount("ResidentSetSize_RAW")
    resident = exact or ad.amount("ResidentSetSize")
    if resident is not None:  # `MemoryUsage` is then an expression that rounds this to MiB.
        return Fraction(resident, KIB_IN_A_GIB)
    return Fraction(ad.amount("MemoryUsage") or 0, MIB_IN_A_GIB)


def _gpu_utilisation(ad: ClassAd, slots: Slots) -> _Number | None:
    gpus = slots.resources.get("gpu")
    if not gpus:
        return None
    busy_gpus = ad.amount("GPUsAverageUsage")  # It is 2 for two GPUs that were never idle.
    return None if busy_gpus is None else Fraction(busy_gpus, gpus)


def _time_limit(ad: ClassAd) -> _Number | None:
    return min(filter(None, map(ad.amount, _TIME_LIMITS)), default=None)
