"""What recorders say of an allocation beside its wait and its hold: its use, and its eligibility.

Observations are kept apart from `Facts`. They are no sign of life, and no rule for a wait or a hold
reads them, so they cannot change a total. `merge_observations` takes only minimums and maximums, so
their order and their repeats cannot matter either.
"""

from typing import Final, final

from msgspec import Struct
from msgspec.structs import replace

from accounting.model.allocation import Allocation
from accounting.model.eligibility import named_blocker
from accounting.model.measurements import NO_MEASUREMENTS, Measurements
from accounting.model.times import earliest


@final
class Observations(Struct, frozen=True, gc=False):
    """The sum of any number of observations of one allocation. See `Allocation` for the fields."""

    used: Measurements | None = None
    # When the GPUs' utilisation was measured. END_OF_TIME if it came with the release.
    gpus_measured: int = 0
    eligible: int | None = None
    blocked_by: str | None = None


NO_OBSERVATIONS: Final = Observations()


def measured(at: int | None, values: dict[str, int]) -> Observations:
    """It had used this much by `at`. The values are by the fields of `Measurements`."""
    used = Measurements(**values)
    if used.gpu_utilisation is None:
        return Observations(used=used)
    return Observations(used=used, gpus_measured=at or 0)


def blocked(blocker: str, until: int | None) -> Observations:
    """It could not be started until `until`, or with `None`, until further notice."""
    return Observations(eligible=until, blocked_by=blocker)


def eligible(at: int | None) -> Observations:
    """Nothing but the cluster has kept it waiting since `at`."""
    return Observations(eligible=at)


def merge_observations(a: Observations, b: Observations) -> Observations:
    """The sum of two sets of observations.

    Counters, peaks and limits take the greater value. A mean can fall, so it takes the later one.
    """
    with_later_mean = max(a, b, key=_age_of_mean)
    used = a.used or b.used
    if a.used and b.used:
        used = Measurements(
            cpu_time=_greater(a.used.cpu_time, b.used.cpu_time),
            peak_memory=_greater(a.used.peak_memory, b.used.peak_memory),
            gpu_utilisation=(with_later_mean.used or NO_MEASUREMENTS).gpu_utilisation,
            energy=_greater(a.used.energy, b.used.energy),
            time_limit=_greater(a.used.time_limit, b.used.time_limit),
        )
    return Observations(
        used=used,
        gpus_measured=with_later_mean.gpus_measured,
        eligible=earliest(a.eligible, b.eligible),
        blocked_by=named_blocker(a.blocked_by, b.blocked_by),
    )


def observed_in(allocation: Allocation) -> Observations:
    """What a file's allocation says, as observations that were made at no known time."""
    return Observations(
        used=allocation.used, eligible=allocation.eligible, blocked_by=allocation.blocked_by
    )


def with_observed(allocation: Allocation, observed: Observations) -> Allocation:
    """The allocation with these observations in place of its own."""
    return replace(
        allocation, used=observed.used, eligible=observed.eligible, blocked_by=observed.blocked_by
    )


def _age_of_mean(observed: Observations) -> tuple[int, int]:
    """The sort key by which the greater has the utilisation that stands."""
    if observed.used is None or observed.used.gpu_utilisation is None:
        return -1, 0
    return observed.gpus_measured, observed.used.gpu_utilisation


def _greater(one: int | None, other: int | None) -> int | None:
    return max((value for value in (one, other) if value is not None), default=None)
