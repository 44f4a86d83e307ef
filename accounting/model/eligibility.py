"""Blocked waits: the first part of a wait, in which the scheduler may not start the allocation.

An allocation is *eligible* once nothing but the cluster keeps it waiting. Its wait still runs from
its request.
"""

from typing import Final, Literal, get_args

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
