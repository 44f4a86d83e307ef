"""An allocation as it is counted, once everything that is known about it has been merged."""

from typing import Final, NamedTuple, final

from msgspec import Struct

from accounting.model.description import Description
from accounting.model.measurements import Measurements

# The values of `Allocation.ending`. These numbers are stored.
OPEN: Final = 0  # It still waits, or still holds its resources.
LOST: Final = 1  # `recover()` closed it, or it vanished from a snapshot. Its end is inferred.
UNTIMED: Final = 2  # It is known to have ended, but not when. Its end is inferred.
REPORTED: Final = 3  # Its source gave the time of its end.


@final
class Allocation(Struct, frozen=True, gc=False):
    """One request for resources, with at most one wait and at most one hold.

    The wait runs from `request` to `grant`, or to `end` if nothing was ever granted. The hold runs
    from `start` to `end`. A time that is unknown, or has not come yet, is `None`.

    Only `merge.resolve` (from events) and `statements.imported` (from a file) make one afresh.
    """

    description: Description
    request: int | None
    grant: int | None  # `None` on a granted allocation means that its wait is unknown.
    start: int | None
    end: int | None  # Reported or inferred, as `ending` says. An inferred end may still move.
    seen: int | None  # The last sign of life, leaving aside heartbeats that still cover it.
    granted: bool  # Whether it got its resources, even if nobody knows when.
    ending: int  # OPEN, LOST, UNTIMED or REPORTED.
    outcome: str | None  # The source's word for how it ended, such as "completed", or "lost".
    suspended: int = 0  # How long the hold was suspended in all. Only files say this.
    slots_are_cpus: bool = False  # If so, time in suspension comes off its slots too.
    # The rest is only shown. No wait, hold or bill depends on it.
    used: Measurements | None = None
    eligible: int | None = None  # When nothing but the cluster kept it waiting. It may lie ahead.
    # One of `eligibility.BLOCKERS`. With no `eligible`, it is blocked until further notice.
    blocked_by: str | None = None

    @property
    def wait_end(self) -> int | None:
        """When the wait was granted or abandoned. `None` if it goes on, or is unknown."""
        if self.request is None:
            return None
        return self.grant if self.granted else self.end

    @property
    def held_until(self) -> int | None:
        """Where the hold ends, as far as the record alone can tell.

        Heartbeats may take an open hold further: see `counting.open_end`. This is `None` if
        nothing is billed: there is no hold, it runs backward, or nothing describes it.
        """
        if self.start is None or self.description.slots is None:
            return None
        until = self.seen if self.end is None else self.end
        return until if until is not None and until >= self.start else None


class Phase(NamedTuple):
    """Another timed step of an allocation, such as IMAGEPULL. It is shown, and never billed."""

    event_type: str
    start: int | None
    end: int | None


class Capacity(NamedTuple):
    """What a pool offers, from a given time until its next offer."""

    resource_pool: str | None  # `None` is the whole source, shared by its pools.
    since: int | None  # `None` if it has always applied.
    slots: int  # In billionths.
    resources: str | None  # As `amounts.encode_resources` writes them.
