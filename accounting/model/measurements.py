"""What an allocation was measured to use, as opposed to what it held. None of it is billed."""

from collections.abc import Mapping
from typing import NamedTuple, final

from msgspec import Struct

from accounting.model.amounts import UNIT, billionths
from accounting.model.times import SECOND

JOULE = 1000  # In millijoules.


@final
class Measurements(Struct, frozen=True, gc=False):
    """The measured use of a whole hold, over all of its nodes. `None` is unknown, and not zero."""

    cpu_time: int | None = None  # User and system time of all its processes, in microseconds.
    peak_memory: int | None = None  # In billionths of a GiB.
    gpu_utilisation: int | None = None  # The mean over its GPUs and its time, in billionths of 1.
    energy: int | None = None  # In millijoules.
    time_limit: int | None = None  # The longest that it asked to run, in microseconds.


NO_MEASUREMENTS = Measurements()


class Quantity(NamedTuple):
    """One thing that can be measured, as callers give it and as it is kept."""

    field: str  # Of `Measurements`.
    scale: int  # How many of the field's units make one of the caller's.
    limit: int  # In the caller's unit. Scaled, it fits a 64-bit column.


# By the name that callers use.
QUANTITIES: Mapping[str, Quantity] = {
    "cpu_seconds": Quantity("cpu_time", SECOND, limit=9 * 10**12),
    "peak_memory": Quantity("peak_memory", UNIT, limit=10**9),
    "gpu_utilisation": Quantity("gpu_utilisation", UNIT, limit=1),
    "energy_joules": Quantity("energy", JOULE, limit=10**15),
    "time_limit_seconds": Quantity("time_limit", SECOND, limit=10**10),
}
# With the one column of the view `allocations` whose name is another.
QUANTITIES_BY_ANY_NAME = {**QUANTITIES, "cpu_seconds_used": QUANTITIES["cpu_seconds"]}


def checked_measurements(given: object) -> Measurements | None:
    """Check a mapping such as `{"cpu_seconds": 12.5}`. It gives `None` if nothing is known.

    A value of `None` says nothing. A bad one raises `ValueError` or `TypeError`.
    """
    if not isinstance(given, Mapping):
        raise TypeError(f"used must map names to amounts, not be {type(given).__name__}")
    values = {}
    for name, amount in given.items():
        quantity = QUANTITIES_BY_ANY_NAME.get(name)
        if quantity is None:
            raise ValueError(
                f"there is no measurement {name!r}. There are: {', '.join(QUANTITIES)}."
            )
        if amount is None:
            continue
        if quantity.field in values:
            raise ValueError("cpu_seconds and cpu_seconds_used are the same. Give only one.")
        exact = billionths(amount, name, quantity.limit)
        values[quantity.field] = (exact * quantity.scale + UNIT // 2) // UNIT
    return Measurements(**values) if values else None


def in_billionths(used: Measurements) -> dict[str, int]:
    """The known values by the names that callers use, each in billionths of the caller's unit."""
    return {
        name: value * (UNIT // quantity.scale)
        for name, quantity in QUANTITIES.items()
        if (value := getattr(used, quantity.field)) is not None
    }
