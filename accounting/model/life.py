"""Signs of life: where an open hold ends, and how an end is inferred and gives way."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from accounting.model.allocation import LOST, OPEN, UNTIMED
from accounting.model.events import NO_FACTS, DeclaredOver, Facts
from accounting.model.merge import ending_of, merge
from accounting.model.times import latest

# Each restart adds a recorder to those whose heartbeats cover a surviving allocation. Past this
# many, the longest silent are let go, or a record would grow with every restart.
MAX_WATCHERS = 8


class RecorderIdentity(NamedTuple):
    """One recorder object."""

    id: str
    source: str
    made: int


class Recovery(NamedTuple):
    """A call of `recover()`."""

    by: RecorderIdentity
    at: int


class Heartbeats(NamedTuple):
    """The latest heartbeat of each recorder, and the sources that have ever sent one."""

    latest: Mapping[str, int]
    sources: frozenset[str]

    def last_sign(self, seen: int | None, watchers: Iterable[str]) -> int | None:
        return latest(seen, *map(self.latest.get, watchers))

    def open_until(self, source: str, seen: int, watchers: Iterable[str], now: int) -> int:
        """Where a recorded hold that is still open ends."""
        if source not in self.sources:
            return max(seen, now)
        return self.last_sign(seen, watchers) or seen


def with_event(facts: Facts, event: Facts, witness: RecorderIdentity) -> Facts:
    """Add an event. From now on the witness's heartbeats cover the allocation, if it lives."""
    if (
        facts.declared_over
        and event.last_restore == facts.declared_over.at
        and ending_of(facts) == LOST
    ):
        facts = facts._replace(
            declared_over=None
        )  # Restored in the clock tick in which it was lost.
    if event.declared_over is not None:
        # Whatever the clocks say, a release comes after all that is on record.
        declared_over = event.declared_over._replace(
            at=max(event.declared_over.at, facts.seen or 0)
        )
        return merge(facts, event._replace(declared_over=declared_over))
    merged = event if facts is NO_FACTS else merge(facts, event)
    # An event older than its recorder is replayed history, and no word that the dead still live.
    ending = ending_of(merged)
    late_news = ending == LOST and (event.seen or 0) >= witness.made
    if (ending == OPEN or late_news) and witness.id not in merged.watchers:
        return merged._replace(watchers=tuple(sorted((*merged.watchers, witness.id))))
    return merged


def has_outgrown(before: Facts, after: Facts) -> bool:
    """Whether an event has added a watcher to an allocation that had enough."""
    return len(after.watchers) > max(MAX_WATCHERS, len(before.watchers))


def without_old_watchers(
    facts: Facts, made: Mapping[str, int], heartbeats: Mapping[str, int]
) -> Facts:
    """Let go of the watchers that have been silent longest. Their heartbeats so far still count.

    Only recorders in `made`, which says when each was made, may go. Any other may be a new master
    whose first heartbeat is still on its way.
    """
    latest_first = sorted(made, key=lambda id: (heartbeats.get(id, made[id]), id), reverse=True)
    gone = latest_first[MAX_WATCHERS - 1 :]
    return facts._replace(
        seen=latest(facts.seen, *map(heartbeats.get, gone)),
        watchers=tuple(id for id in facts.watchers if id not in gone),
    )


def settled(facts: Facts, heartbeats: Heartbeats) -> Facts:
    """Move an inferred end up to the last heartbeat. One that follows `recover()` reopens it."""
    ending = ending_of(facts)
    if facts.declared_over is None or ending not in (LOST, UNTIMED):
        return facts
    seen = heartbeats.last_sign(facts.seen, facts.watchers)
    if ending == LOST:
        return facts._replace(seen=seen)
    # It was released, so its recorders' later heartbeats are not about it.
    declared_over = DeclaredOver(max(facts.declared_over.at, seen or 0), None)
    return facts._replace(seen=seen, declared_over=declared_over, watchers=())


def recovered(
    facts: Facts, recovery: Recovery, heartbeats: Heartbeats, last_event: int | None
) -> Facts:
    """Close an allocation that `recovery` finds dead.

    `last_event` is the source's last event before the recovering recorder was made, and is given
    only where no recorder before that one has sent a heartbeat.
    """
    made, ending = recovery.by.made, ending_of(facts)
    lost_by = facts.declared_over.recovered_by if facts.declared_over and ending == LOST else None
    if facts.declared_over and lost_by == made:
        return facts._replace(declared_over=facts.declared_over._replace(last_event=last_event))
    # A later recovery that arrived first gives way: by then the allocation was dead already.
    unclaimed = ending == OPEN or (lost_by or 0) > made
    seen = heartbeats.last_sign(facts.seen, facts.watchers)
    if not unclaimed or recovery.by.id in facts.watchers or (seen or 0) > made:
        return facts
    return facts._replace(
        seen=seen, declared_over=DeclaredOver(max(recovery.at, made), made, last_event)
    )
