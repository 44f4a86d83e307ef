"""Blocked waits: the first part of a wait, in which the scheduler may not start the allocation.

An allocation is *eligible* once nothing but the cluster keeps it waiting. Its wait still runs from
its request.

`store/waits.py` and the view `open_allocations` give the same rules to SQL, and tests hold them
together.
"""

from typing import Final, Literal, get_args

from accounting.model.allocation import Allocation
from accounting.model.times import END_OF_TIME

# What can block a wait. Where several have, the first of them is named. These words are stored.
Blocker = Literal[
    "dependency",  # Another job had to start or end first.
    "hold",  # Its owner or an administrator held it back.
    "delay",  # It asked not to start before some time.
    "gate",  # An outside controller had to let it in.
    "limit",  # Its own array or workflow allows only so many at once.
    "other",  # The source does not say what it was.
]
BLOCKERS: Final[tuple[str, ...]] = get_args(Blocker)


def checked_blocker(blocker: object, field: str) -> str:
    """Check a caller's word for what blocks a wait. Errors call it `field`."""
    if not isinstance(blocker, str) or blocker not in BLOCKERS:
        raise ValueError(f"{field} must be one of {', '.join(BLOCKERS)}, not {blocker!r}")
    return blocker


def named_blocker(one: str | None, other: str | None) -> str | None:
    """The blocker to name, of those that are given."""
    return min(filter(None, (one, other)), key=BLOCKERS.index, default=None)


def blocked_until(allocation: Allocation) -> int | None:
    """Where the blocked part of a wait ends, which is never after the wait does.

    That is END_OF_TIME while it is blocked until further notice. It is `None` if no part of the
    wait is known to have been blocked.
    """
    if block_has_no_known_end(allocation):
        return None
    if allocation.eligible is None and allocation.blocked_by is None:
        return None
    wait_end = (allocation.grant or allocation.start) if allocation.granted else allocation.end
    until = min(allocation.eligible or END_OF_TIME, wait_end or END_OF_TIME)
    return until if until > (allocation.request or 0) else None


def block_has_no_known_end(allocation: Allocation) -> bool:
    """Whether it was blocked and then granted, and nobody has said when it became eligible.

    All of such a wait counts as eligible, and an answer that depends on it must say so.
    """
    return allocation.granted and allocation.blocked_by is not None and allocation.eligible is None


def eligible_since(allocation: Allocation) -> int | None:
    """Where the cluster's part of a wait begins. `None` if that is unknown."""
    return blocked_until(allocation) or allocation.request


def blocker_at(allocation: Allocation, at: int) -> str | None:
    """What blocked a wait at one of its instants, or `None` if nothing did."""
    if at < (blocked_until(allocation) or 0):
        return allocation.blocked_by or "other"
    return None
