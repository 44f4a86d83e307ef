"""Members: which of the processes that record into one source answers for an open allocation.

A submitter queues a task, and a worker runs it. If the worker dies, the submitter's heartbeats must
not keep the task's hold alive. So an allocation has one keeper, the member that last advanced it.
Only the keeper's events and heartbeats are its signs of life, and only the keeper's `recover()`
closes it.

Events arrive in any order, so any member may yet turn out to be the keeper. The facts therefore
keep each member's signs of life apart, and show the keeper's as the allocation's own.
"""

from collections.abc import Callable

from msgspec.structs import replace

from accounting.model.events import DeclaredOver, Facts, Involvement
from accounting.model.times import latest

NO_MEMBER = ""  # Stands for the recorders that were made without a member.


def keeper_of(facts: Facts) -> str:
    """The member that answers for an allocation."""
    if not facts.members:
        return NO_MEMBER
    *_others, keeper = facts.members
    return keeper.member


def with_members_event(
    facts: Facts, event: Facts, member: str, add_event: Callable[[Facts], Facts]
) -> Facts:
    """Add a member's event, which is not a release, and hand the allocation over if it advances it.

    `add_event` adds the event to facts that show this member's signs of life alone.
    """
    involved = _involvements(facts)
    own = involved.get(member) or Involvement(member)
    declared_over = facts.declared_over
    if member != keeper_of(facts):
        declared_over = _unless_a_recovery(declared_over)  # That judged another member's life.
    merged = add_event(
        replace(facts, seen=own.seen, watchers=own.watchers, declared_over=declared_over)
    )
    involved[member] = Involvement(
        member,
        granted=own.granted or event.granted,
        advanced=latest(own.advanced, _time_of_advance(event, member)),
        seen=merged.seen,
        watchers=merged.watchers,
    )

    *others, keeper = sorted(involved.values(), key=_precedence)
    return replace(
        merged,
        seen=keeper.seen,
        watchers=keeper.watchers,
        declared_over=merged.declared_over if keeper.member == member else facts.declared_over,
        members=(*others, Involvement(keeper.member, keeper.granted, keeper.advanced)),
    )


def before_release(facts: Facts, release: Facts) -> Facts:
    """The facts, less what a release ends of the members that are not the keeper.

    Their heartbeats stop counting. After a reported end, their events count as the keeper's do.
    """
    if release.end is not None:
        return replace(facts, seen=latest(facts.seen, *(own.seen for own in facts.members)))
    return replace(facts, members=tuple(own._replace(watchers=()) for own in facts.members))


def _involvements(facts: Facts) -> dict[str, Involvement]:
    """Each member's involvement by its name, with the keeper's signs of life put back in."""
    involved = {own.member: own for own in facts.members}
    keeper = keeper_of(facts)
    if keeper in involved:
        involved[keeper] = involved[keeper]._replace(seen=facts.seen, watchers=facts.watchers)
    elif facts.seen or facts.watchers or facts.granted:
        # Until now only recorders without a member have spoken, and those keep no list.
        advanced = _time_of_advance(facts, NO_MEMBER)
        involved[keeper] = Involvement(keeper, facts.granted, advanced, facts.seen, facts.watchers)
    return involved


def _time_of_advance(facts: Facts, member: str) -> int | None:
    """When a member last requested, granted or restored an allocation, by these facts of its own.

    Without a member the grant is left out, since merged facts keep only the earliest of those.
    """
    grant = facts.grant.at if facts.grant and member != NO_MEMBER else None
    return latest(facts.last_request, facts.last_restore, grant)


def _precedence(own: Involvement) -> tuple[bool, int, str]:
    """The greatest is the keeper: a grant beats a request, and then the later event wins."""
    return own.granted, own.advanced or 0, own.member


def _unless_a_recovery(declared: DeclaredOver | None) -> DeclaredOver | None:
    return declared if declared is None or declared.recovered_by is None else None
