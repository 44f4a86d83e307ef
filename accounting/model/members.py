"""Members: which of the processes that record into one source answers for an open allocation.

A submitter queues a task, and a worker runs it. If the worker dies, the submitter's heartbeats must
not keep the task's hold alive. So an allocation has one keeper, the member that last advanced it.
Only the keeper's events and heartbeats are its signs of life, and only the keeper's `recover()`
closes it.

Events arrive in any order, so any member may yet turn out to be the keeper. The facts therefore
keep each member's signs of life apart, and show the keeper's as the allocation's own.
"""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from accounting.model.events import Facts, Involvement
from accounting.model.times import latest

NO_MEMBER = ""  # Stands for the recorders that were made without a member.


def keeper_of(facts: Facts) -> str:
    """The member that answers for an allocation."""
    if not facts.members:
        return NO_MEMBER
    return max(facts.members, key=_precedence).member


def as_seen_by(facts: Facts, member: str) -> Facts:
    """The facts with this member's signs of life in place of the keeper's, to add its event to."""
    own = _involvements(facts).get(member) or Involvement(member)
    return _showing(facts, own)


def after_event(before: Facts, merged: Facts, event: Facts, member: str) -> Facts:
    """The facts once a member has reported an event, which may have made it the keeper.

    `merged` is what `as_seen_by` gave for that member, with the event added.
    """
    involved = _involvements(before)
    own = involved.get(member) or Involvement(member)
    involved[member] = Involvement(
        member,
        granted=own.granted or event.granted,
        advanced=latest(own.advanced, _time_of_advance(event, member)),
        restored=latest(own.restored, event.last_restore),
        seen=merged.seen,
        watchers=merged.watchers,
    )
    keeper = max(involved.values(), key=_precedence)
    return replace(
        merged,
        seen=keeper.seen,
        watchers=keeper.watchers,
        declared_over=merged.declared_over if keeper.member == member else before.declared_over,
        members=_as_stored(involved.values(), keeper),
    )


def revised(facts: Facts, revise: Callable[[Involvement], Involvement]) -> Facts:
    """The facts with each member's involvement revised, and the keeper chosen again."""
    if not facts.members:
        return facts
    involved = list(map(revise, _involvements(facts).values()))
    keeper = max(involved, key=_precedence)
    return replace(_showing(facts, keeper), members=_as_stored(involved, keeper))


def before_release(facts: Facts, release: Facts) -> Facts:
    """The facts, prepared for a release that is about to be added.

    A reported end makes the keeper unimportant, so all members' signs of life are joined. A release
    with no time keeps them apart, and stops the heartbeats of the other members from counting.
    """
    if release.end is not None:
        return replace(facts, seen=latest(facts.seen, *(own.seen for own in facts.members)))
    return replace(facts, members=tuple(own._replace(watchers=()) for own in facts.members))


def _showing(facts: Facts, own: Involvement) -> Facts:
    """The facts with one member's signs of life. A recovery that judged another's is left out."""
    declared_over = facts.declared_over
    is_recovery = declared_over is not None and declared_over.recovered_by is not None
    if is_recovery and own.member != keeper_of(facts):
        declared_over = None
    return replace(facts, seen=own.seen, watchers=own.watchers, declared_over=declared_over)


def _as_stored(involved: Iterable[Involvement], keeper: Involvement) -> tuple[Involvement, ...]:
    """The value of `Facts.members`, less the keeper's signs of life, which the facts have."""
    others = [own for own in involved if own.member != keeper.member]
    return (*sorted(others, key=_precedence), keeper._replace(seen=None, watchers=()))


def _involvements(facts: Facts) -> dict[str, Involvement]:
    """Each member's involvement by its name, with the keeper's signs of life put back in."""
    involved = {own.member: own for own in facts.members}
    keeper = keeper_of(facts)
    if keeper in involved:
        involved[keeper] = involved[keeper]._replace(seen=facts.seen, watchers=facts.watchers)
    elif facts.seen or facts.watchers or facts.granted:
        # Until now only recorders without a member have spoken, and those keep no list.
        involved[NO_MEMBER] = Involvement(
            NO_MEMBER,
            granted=facts.granted,
            advanced=_time_of_advance(facts, NO_MEMBER),
            restored=facts.last_restore,
            seen=facts.seen,
            watchers=facts.watchers,
        )
    return involved


def _time_of_advance(facts: Facts, member: str) -> int | None:
    """When a member last requested, granted or restored an allocation, by these facts of its own.

    The time of a grant counts only for a named member. The others' events may have been merged
    before any member spoke, and merging keeps the earliest grant. Counting that one here, and the
    latest one otherwise, would make the keeper depend on the order of arrival.
    """
    grant = facts.grant.at if facts.grant and member != NO_MEMBER else None
    return latest(facts.last_request, facts.last_restore, grant)


def _precedence(own: Involvement) -> tuple[bool, int, int, str]:
    """The greatest is the keeper: a grant beats a request, and then the later event wins.

    Within one tick of the clock a restore wins, since it takes over from the event before it.
    """
    return own.granted, own.advanced or 0, own.restored or 0, own.member
