"""An allocation as it counts: the outcome of the merge rules."""

from typing import Final, NamedTuple, final

from accounting.model.description import Description
from accounting.model.tuple_like import TupleLike

# How an allocation ended. These numbers are stored.
OPEN: Final = 0
LOST: Final = 1  # `recover()` closed it, at its last sign of life.
UNTIMED: Final = 2  # It is known to have ended, but not when.
REPORTED: Final = 3

# Makes a named tuple from all of its fields in half the time, which counts in bulk.
build = tuple.__new__


@final
class Allocation(TupleLike, frozen=True):
    description: Description
    request: int | None
    grant: int | None  # `None` on a granted allocation means that its wait is unknown.
    start: int | None
    end: int | None
    seen: int | None  # The last sign of life, leaving aside heartbeats that still cover it.
    granted: bool
    ending: int
    outcome: str | None
    suspended: int = 0
    slots_are_cpus: bool = False

    @property
    def wait_end(self) -> int | None:
        if self.request is None:
            return None
        return self.grant if self.granted else self.end

    @property
    def held_until(self) -> int | None:
        """Where the hold ends as far as the record alone can tell. `None` if nothing is billed."""
        if self.start is None or self.description.slots is None:
            return None
        until = self.seen if self.end is None else self.end
        return until if until is not None and until >= self.start else None


class Phase(NamedTuple):
    event_type: str
    start: int | None
    end: int | None


class Capacity(NamedTuple):
    resource_pool: str | None  # `None` is the whole source, shared by its pools.
    since: int | None
    slots: int
    resources: str | None
