"""A model of a source with members. It follows the manual, and shares no code with the ledger.

It works out each job from the set of calls that have arrived. It cannot see their order, so a
ledger that agrees with it is blind to order too.
"""

from datetime import datetime
from typing import NamedTuple

from support.oracle import Job


class Process(NamedTuple):
    """One life of a member, or of a recorder that has none."""

    member: str | None
    started: datetime


class Event(NamedTuple):
    """What a process said of an allocation at some time."""

    by: Process
    at: datetime
    id: str
    description: dict | None = None
    request: datetime | None = None
    grant: datetime | None = None
    end: datetime | None = None
    true_start: datetime | None = None  # Given with the end.


class Heartbeat(NamedTuple):
    """A process said that it was alive."""

    by: Process
    at: datetime


class Recovery(NamedTuple):
    """A process called `recover()`."""

    by: Process
    at: datetime


def jobs(calls):
    """The described allocations, as they must count once these calls have arrived."""
    events = [call for call in calls if isinstance(call, Event)]
    for id in {event.id for event in events if event.description}:
        own = [event for event in events if event.id == id]
        description = next(event.description for event in own if event.description)
        request, end = _earliest(own, "request"), _earliest(own, "end")
        grant = _earliest(own, "true_start") or _earliest(own, "grant")
        if end is None:
            end = _inferred_end(own, calls)
        yield Job(id, request=request, grant=grant, start=grant, end=end, **description)


def _earliest(events, field):
    return min(filter(None, (getattr(event, field) for event in events)), default=None)


def _inferred_end(events, calls):
    """Where an allocation with no reported end stops counting. `None` if it is still waiting."""
    keeper = _keeper(events)
    own = [event for event in events if event.by.member == keeper]
    watchers = {event.by for event in own}
    heartbeats = [call for call in calls if isinstance(call, Heartbeat) and call.by in watchers]
    last_sign = max(call.at for call in own + heartbeats)
    is_lost = any(
        isinstance(call, Recovery)
        and call.by.member in (keeper, None)
        and call.by.started >= last_sign
        for call in calls
    )
    return last_sign if is_lost or _earliest(events, "grant") else None


def _keeper(events):
    """Of the members that granted it, or else of all, the one that spoke of it last."""
    granting = {event.by.member for event in events if event.grant}
    candidates = [event for event in events if not granting or event.by.member in granting]
    return max(candidates, key=lambda event: event.at).by.member
