"""Which allocations were running, pending, blocked or silent at an instant."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from accounting.model import eligibility, silence
from accounting.model.allocation import OPEN, Allocation
from accounting.model.life import Heartbeats
from accounting.store import present
from accounting.store.engine.database import Transaction
from accounting.store.records import clocks

OpenState = Literal["running", "pending", "blocked", "silent"]
STATES: tuple[OpenState, ...] = ("running", "pending", "blocked", "silent")


class Active(NamedTuple):
    """An allocation that had begun, and had not ended, at the instant in question."""

    source: str
    id: str
    allocation: Allocation
    state: OpenState
    since: int | None  # The start of its hold if it had been granted by then, else its request.


def active_at(tx: Transaction, at: int, now: int) -> Iterator[Active]:
    """The active allocations of the whole ledger, in no order."""
    heartbeats = clocks.true_heartbeats(tx, now)
    for candidate in present.candidates(tx, at):
        if active := _as_active(candidate, heartbeats, at, now):
            yield active


def silent_from(candidate: present.Candidate, heartbeats: Heartbeats, now: int) -> int:
    """When an open allocation stops counting as waiting or running, unless it shows more life."""
    seen = candidate.allocation.seen
    return silence.silent_from(candidate.source, seen, candidate.watchers, heartbeats, now)


def _as_active(
    candidate: present.Candidate, heartbeats: Heartbeats, at: int, now: int
) -> Active | None:
    """The candidate with its state at `at`, or `None` if it was not active then."""
    allocation = candidate.allocation
    state: OpenState
    if allocation.granted and (allocation.start or allocation.request or 0) <= at:
        state, since, until = "running", allocation.start, allocation.end
    else:
        # It is pending until its hold starts, even if it was granted earlier.
        state, since, until = "pending", allocation.request, allocation.start or allocation.wait_end
        if eligibility.blocker_at(allocation, at):
            state = "blocked"

    if allocation.ending != OPEN:
        if not (since and until and since <= at < until):
            return None
    elif not _had_begun(allocation, since, at, now):
        return None
    elif at >= silent_from(candidate, heartbeats, now):
        state = "silent"
    return Active(candidate.source, candidate.id, allocation, state, since)


def _had_begun(allocation: Allocation, since: int | None, at: int, now: int) -> bool:
    """Whether an open allocation existed at `at`."""
    if since:
        return since <= at
    # Its beginning is unknown. It exists at present, and has done so since its sign of life.
    return at >= now or (allocation.seen or 0) <= at
