"""A model of a source with members. It follows the manual, and shares no code with the ledger.

It works out each job from the set of calls that have arrived. It cannot see their order, so a
ledger that agrees with it is blind to order too.
"""

from collections import defaultdict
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
    for id, own in _events_by_id(calls).items():
        description = next((event.description for event in own if event.description), None)
        if description is None:
            continue
        request, end = _earliest(own, "request"), _earliest(own, "end")
        grant = _earliest(own, "true_start") or _earliest(own, "grant")
        if end is None:
            end = _inferred_end(own, calls)
        yield Job(id, request=request, grant=grant, start=grant, end=end, **description)


def lost_ids(calls):
    """The allocations that a recovery has closed, once these calls have arrived."""
    return {
        id
        for id, own in _events_by_id(calls).items()
        if _earliest(own, "end") is None and _is_lost(own, calls)
    }


def _events_by_id(calls):
    events = defaultdict(list)
    for call in calls:
        if isinstance(call, Event):
            events[call.id].append(call)
    return events


def _earliest(events, field):
    return min(filter(None, (getattr(event, field) for event in events)), default=None)


def _inferred_end(events, calls):
    """Where an allocation with no reported end stops counting. `None` if it is still waiting."""
    if _is_lost(events, calls) or _earliest(events, "grant"):
        return _last_sign_of_life(events, calls)
    return None


def _is_lost(events, calls):
    last_sign = _last_sign_of_life(events, calls)
    return any(
        isinstance(call, Recovery)
        and call.by.member in (_keeper(events), None)
        and call.by.started >= last_sign
        for call in calls
    )


def _last_sign_of_life(events, calls):
    own = [event for event in events if event.by.member == _keeper(events)]
    watchers = {event.by for event in own}
    heartbeats = [call for call in calls if isinstance(call, Heartbeat) and call.by in watchers]
    return max(call.at for call in own + heartbeats)


def _keeper(events):
    """Of the members that granted it, or else of all, the one that spoke of it last."""
    granting = {event.by.member for event in events if event.grant}
    candidates = [event for event in events if not granting or event.by.member in granting]
    return max(candidates, key=lambda event: event.at).by.member
