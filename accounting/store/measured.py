"""What a record's measurements say of its hold, in SQL. `model/efficiency.py` has the rules.

All of it is in doubles, since amounts times microseconds overflow 64-bit integers.
"""

import json
from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any, Final

from sqlalchemy import JSON, ColumnElement, Double, and_, case, cast, func

from accounting.model.allocation import REPORTED
from accounting.model.amounts import UNIT
from accounting.model.efficiency import CPU, GPU, MEMORY
from accounting.store.engine.dialects import Condition
from accounting.store.intervals import fixed
from accounting.store.schema import records

Number = ColumnElement[Any]

_c = records.c
_ZERO = fixed(0)

LENGTH: Final = _c.held_until_us - _c.start_us
RUNNING_TIME: Final = LENGTH - func.coalesce(_c.suspended_us, _ZERO)
HAS_KNOWN_LENGTH: Final = _c.ending == fixed(REPORTED)

# For each of `MEASURABLE`, the holds whose use of it is known.
IS_MEASURED: Final[dict[str, Condition]] = {
    CPU: and_(_c.cpu_used_us.is_not(None), HAS_KNOWN_LENGTH, RUNNING_TIME > _ZERO),
    MEMORY: and_(_c.peak_memory_nano.is_not(None), HAS_KNOWN_LENGTH),
    GPU: and_(_c.gpu_utilisation_nano.is_not(None), HAS_KNOWN_LENGTH),
}


def double(number: Number) -> Number:
    return cast(number, Double)


def ratio(part: Number, whole: Number) -> Number:
    """Null where the whole is 0."""
    return double(part).op("/", return_type=Double)(func.nullif(whole, _ZERO).self_group())


def if_measured(kind: str, value: Number) -> Number:
    """Null for a hold whose use of this one of `MEASURABLE` is not known."""
    return case((IS_MEASURED[kind], value))


# How much of a resource a hold needed: its mean number of busy CPUs, or its peak in GiB.
NEEDED: Final[dict[str, Number]] = {
    CPU: ratio(_c.cpu_used_us, RUNNING_TIME),
    MEMORY: ratio(_c.peak_memory_nano, fixed(UNIT)),
}


class Amounts:
    """The amounts in a record's resources. `spellings` gives the recorded names of a resource."""

    def __init__(self, spellings: Callable[[str], list[str]], *, postgresql: bool) -> None:
        self._spellings, self._postgresql = spellings, postgresql

    def held(self, resource: str) -> Number:
        """It is 0 for a record that has none."""
        amounts = (func.coalesce(self._of(name), _ZERO) for name in self._spellings(resource))
        return double(reduce(add, amounts))

    def share_used(self, kind: str) -> Number:
        """For one of `MEASURABLE`. It may exceed 1, and is null where no CPU or memory is held."""
        if kind == GPU:
            return ratio(_c.gpu_utilisation_nano, fixed(UNIT))
        return ratio(NEEDED[kind], self.held(kind))

    def _of(self, name: str) -> Number:
        if self._postgresql:
            return double(cast(_c.resources, JSON)[name].as_string())
        return func.json_extract(_c.resources, f"$.{json.dumps(name)}", type_=Double)
