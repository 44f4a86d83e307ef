"""Signs of life: which heartbeats cover an allocation, and how an end is inferred and gives way.

A master does not report on each allocation to say that it still lives. Its recorder sends one
heartbeat, which covers every open allocation that the recorder has spoken of. Those recorders are
the allocation's watchers.

After a crash, the next master restores the allocations that survived, and calls `recover()`. That
declares the others lost, each at its last sign of life.
"""

import secrets
from collections.abc import Iterable, Mapping
from hashlib import blake2b
from typing import NamedTuple, Self
from urllib.parse import quote, unquote

from msgspec.structs import replace

from accounting.model import members
from accounting.model.allocation import LOST, OPEN, UNTIMED
from accounting.model.events import NO_FACTS, DeclaredOver, Facts
from accounting.model.merge import ending_of, merge
from accounting.model.times import latest

# Each restart adds a watcher to an allocation that survives it. Past this many, those that have
# been silent longest are dropped, or a record would grow with every restart.
MAX_WATCHERS = 8
MAX_MEMBER = 200  # Characters. Quoted, the longest name still fits an index of PostgreSQL.
ID_DIGITS = 16  # A recorder's id begins with so many, which tell it from all others.
# A derived id can be worked out by anyone. It begins with this in place of a digit, so that an
# event which names its recorder's digits cannot pass for the master of another source.
_DERIVED = "x"


class RecorderIdentity(NamedTuple):
    """One recorder object, which stands for one run of a source's master, or of a member.

    A member's name is part of the id, so every row and line that names a recorder says whose it is.
    """

    id: str  # Hexadecimal digits, and then `member`.
    source: str
    made: int  # When it was made, by its own clock. This puts a source's recorders in order.

    @classmethod
    def new(cls, source: str, member: str | None, made: int) -> Self:
        """The identity of a recorder that is like no other."""
        return cls.with_digits(secrets.token_hex(ID_DIGITS // 2), source, member, made)

    @classmethod
    def with_digits(cls, digits: str, source: str, member: str | None, made: int) -> Self:
        """The identity of the recorder whose id begins with these digits."""
        return cls(digits + _member_suffix(member), source, made)

    @classmethod
    def of(cls, source: str, member: str | None, made: int) -> Self:
        """The identity that follows from these three alone, and so is the same in any process."""
        digest = blake2b(ascii((source, member, made)).encode(), digest_size=ID_DIGITS // 2)
        return cls.with_digits(_DERIVED + digest.hexdigest()[1:], source, member, made)

    @property
    def random_digits(self) -> str | None:
        """The digits that `new` drew. `None` for an identity that `of` has derived."""
        if self.id.startswith(_DERIVED):
            return None
        return self.id[:ID_DIGITS]

    @property
    def member(self) -> str:
        """Its member, as "@" and the quoted name, or else `members.NO_MEMBER`."""
        return self.id[ID_DIGITS:]


def _member_suffix(name: str | None) -> str:
    # Quoting leaves no space, which parts the ids of watchers, and nothing that JSON would escape.
    return members.NO_MEMBER if name is None else f"@{quote(name, safe='@:/')}"


def member_named(member: str) -> str:
    """The name that the caller gave, from a `RecorderIdentity.member`."""
    return unquote(member.removeprefix("@"))


class Recovery(NamedTuple):
    """A call of `recover()`: which recorder made it, and when."""

    by: RecorderIdentity
    at: int


class Heartbeats(NamedTuple):
    """The heartbeats that are on record."""

    latest: Mapping[str, int]  # The last one of each recorder, by its id.
    sources: frozenset[str]  # The sources that have ever sent one.

    def last_sign(self, seen: int | None, watchers: Iterable[str]) -> int | None:
        """The latest of an allocation's own last sign of life, and its watchers' heartbeats."""
        return latest(seen, *map(self.latest.get, watchers))


def with_event(facts: Facts, event: Facts, recorder: RecorderIdentity) -> Facts:
    """Add one of a recorder's events. If the allocation lives, the recorder becomes a watcher."""
    has_members = bool(facts.members or recorder.member)
    if not has_members or facts.end is not None:
        return _with_sign_of_life(facts, event, recorder)

    is_release = event.end is not None or event.declared_over is not None
    if is_release:  # Any member may release an allocation, and that makes none of them its keeper.
        return _with_sign_of_life(members.before_release(facts, event), event, recorder)

    merged = _with_sign_of_life(members.as_seen_by(facts, recorder.member), event, recorder)
    return members.after_event(facts, merged, event, recorder.member)


def _with_sign_of_life(facts: Facts, event: Facts, recorder: RecorderIdentity) -> Facts:
    """Add an event to the signs of life that these facts show, without regard to members."""
    declared = facts.declared_over
    if declared and event.last_restore == declared.at and ending_of(facts) == LOST:
        # It was restored in the very clock tick in which it was lost, and the restore wins.
        facts = replace(facts, declared_over=None)

    if event.declared_over is not None:
        # Whatever the clocks say, a release with no time comes after all that is on record.
        at = max(event.declared_over.at, facts.seen or 0, event.seen or 0)
        release = event.declared_over._replace(at=at)
        return merge(facts, replace(event, declared_over=release))

    merged = event if facts is NO_FACTS else merge(facts, event)
    ending = ending_of(merged)
    # A recorder that speaks of a lost allocation may prove it alive with its next heartbeat. But
    # an event that is older than its recorder is replayed history, and says no such thing.
    may_still_live = ending == LOST and (event.seen or 0) >= recorder.made
    if (ending == OPEN or may_still_live) and recorder.id not in merged.watchers:
        return replace(merged, watchers=tuple(sorted((*merged.watchers, recorder.id))))
    return merged


def has_outgrown(before: Facts, after: Facts) -> bool:
    """Whether an event has added a watcher to an allocation that had `MAX_WATCHERS` already."""
    return len(after.watchers) > max(MAX_WATCHERS, len(before.watchers))


def without_old_watchers(
    facts: Facts, made: Mapping[str, int], heartbeats: Mapping[str, int]
) -> Facts:
    """Drop the watchers that have been silent longest. Their heartbeats so far still count.

    `made` and `heartbeats` give, by a recorder's id, when it was made and its last heartbeat. Only
    recorders in `made` may be dropped. Any other may be a new master whose first heartbeat is
    still on its way.
    """

    def last_heard(watcher: str) -> tuple[int, str]:
        return heartbeats.get(watcher, made[watcher]), watcher

    latest_first = sorted(made, key=last_heard, reverse=True)
    dropped = latest_first[MAX_WATCHERS - 1 :]
    return replace(
        facts,
        seen=latest(facts.seen, *map(heartbeats.get, dropped)),
        watchers=tuple(watcher for watcher in facts.watchers if watcher not in dropped),
    )


def settled(facts: Facts, heartbeats: Heartbeats) -> Facts:
    """Move an inferred end up to the last heartbeat of the allocation's watchers.

    A lost allocation reopens if that heartbeat is later than the recovery. A released one stays
    ended.
    """
    ending = ending_of(facts)
    if facts.declared_over is None or ending not in (LOST, UNTIMED):
        return facts
    seen = heartbeats.last_sign(facts.seen, facts.watchers)
    if ending == LOST:
        return replace(facts, seen=seen)
    # It was released, so its recorders' later heartbeats are not about it.
    release = DeclaredOver(at=max(facts.declared_over.at, seen or 0), recovered_by=None)
    return replace(facts, seen=seen, declared_over=release, watchers=())


def recovered(
    facts: Facts, recovery: Recovery, heartbeats: Heartbeats, last_event: int | None
) -> Facts:
    """Declare an allocation lost, if it has shown no life since the recovering recorder was made.

    `last_event` is the source's last event before that recorder was made. It is given only where
    no earlier recorder has sent a heartbeat, and then stands in for one. A member's recovery
    leaves alone what another member keeps.
    """
    if recovery.by.member not in (members.NO_MEMBER, members.keeper_of(facts)):
        return facts
    made = recovery.by.made
    ending = ending_of(facts)
    if ending == LOST and facts.declared_over is not None:
        lost_by = facts.declared_over.recovered_by or 0
        if lost_by == made:
            # This same recovery closed it. Events that arrived since may have moved `last_event`.
            updated = facts.declared_over._replace(last_event=last_event)
            return replace(facts, declared_over=updated)
        if lost_by < made:
            return facts
        # A later recovery arrived first. It gives way, if the allocation was dead before this one.
    elif ending != OPEN:
        return facts

    seen = heartbeats.last_sign(facts.seen, facts.watchers)
    if recovery.by.id in facts.watchers or (seen or 0) > made:
        return facts
    lost = DeclaredOver(at=max(recovery.at, made), recovered_by=made, last_event=last_event)
    return replace(facts, seen=seen, declared_over=lost)
