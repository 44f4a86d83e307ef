"""The figures in the diagnosis of one wait.

The fields' names and order are public: they are the keys of `Diagnosis.facts`. Amounts are in
whole units.
"""

from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from accounting.model.counting import WaitOutcome

# docs/why.md says what each means.
Verdict = Literal[
    "blocked",
    "too-large",
    "pool-full",
    "overtaken",
    "behind-others",
    "room",
    "unknown-capacity",
    "not-waiting",
    "unknown-wait",
]


class Request(Struct, frozen=True):
    """Whose wait it is, and what became of it. This is all that every diagnosis has."""

    source: str
    allocation_id: str
    username: str
    resource_pool: str
    timezone: str
    request_time: datetime | None
    wait_end: datetime | None
    outcome: WaitOutcome | None
    scheduler_reason: str | None
    silent: bool
    known_until: datetime | None  # Given if the wait may have ended without the ledger's hearing.
    blocked_by: str | None  # Given if the wait began blocked.
    blocked_until: datetime | None  # `None` for a block whose end is unknown, or yet to be said.


class ResourceBalance(Struct, frozen=True):
    """One requested resource at one moment. `None` is for want of a known capacity."""

    asked: float
    capacity: float | None
    held: float
    free: float | None
    short: float | None


class ListedRival(Struct, frozen=True):
    """Another allocation, as one of the diagnosis's lists shows it."""

    allocation_id: str | None  # These two are `None` for a viewer who may not see it.
    username: str | None
    time: datetime | None  # Its request, grant or release, whichever the list is about.
    amounts: dict[str, float]  # Of the resources that the waiting allocation asks for.


class PoolAtMoment(Struct, frozen=True):
    """The pool at the moment for which the verdict is given."""

    capacity_is_shared: bool
    resources: dict[str, ResourceBalance]
    resource: str  # The scarcest.
    holders: list[ListedRival]  # Of that resource, the largest first.
    ahead: list[ListedRival]  # Earlier requests that were still waiting.
    # These are known only for a pod, and only if the sizes of its cluster's nodes are.
    fits_a_node: bool | None  # Whether any one node, if it were empty, would have had room.
    most_on_a_node: dict[str, float]  # Of each requested resource.


class UsualWait(Struct, frozen=True, omit_defaults=True):
    """How long requests of the same pool and size class waited, in the days up to the moment."""

    size: int
    days: int
    waits: int
    median_seconds: float | None
    p90_seconds: float | None
    expired_until: datetime | None = None  # Given if the earlier of those days have expired.


class WholeWait(Struct, frozen=True):
    """What happened from the request to the wait's end, or so far."""

    waited_seconds: float
    blocked_seconds: float  # All that follows is about the rest, in which it was eligible.
    full_seconds: float
    room_seconds: float
    unknown_seconds: float
    overtakers: list[ListedRival]  # Later requests that were granted first.
    releases: list[ListedRival]  # The last few before its grant.
    usual: UsualWait


class Evidence(Struct, frozen=True):
    """What a verdict on a wait rests on."""

    asked: dict[str, float]
    pool: PoolAtMoment | None  # `None` if it was blocked then, since the pool did not matter.
    wait: WholeWait


class WaitFacts(Struct, frozen=True):
    """All that a diagnosis says."""

    verdict: Verdict
    request: Request
    at: datetime | None  # The moment for which the verdict is given.
    evidence: Evidence | None  # `None` if the wait is unknown, or it was not waiting then.

    def as_plain_values(self) -> dict[str, Any]:
        """The public form, in which the fields of all the parts stand side by side."""
        parts: list[Struct | None] = [self.request]
        if self.evidence is not None:
            parts += [self.evidence.pool, self.evidence.wait]
        plain: dict[str, Any] = {}
        for part in filter(None, parts):
            plain |= msgspec.to_builtins(part, builtin_types=(datetime,))
        return plain | {"at": self.at}
