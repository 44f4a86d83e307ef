"""What each of a recorder's events says about an allocation, as `Facts`.

The functions here only write an event down. `merge.merge` adds events together, and
`merge.resolve` decides what they come to.
"""

from collections.abc import Mapping
from typing import Final, NamedTuple, final

from msgspec import Struct

from accounting.model.allocation import Phase
from accounting.model.times import END_OF_TIME, latest

# The kinds of event that describe an allocation, strongest first. These numbers are stored.
GRANT: Final = 0
REQUEST: Final = 1
RESTORE: Final = 2

# Some fields of a `Description`, by name, as `description.checked_fields` gives them.
Fields = Mapping[str, str | int]


class Claim(NamedTuple):
    """The value that one event gave to one field of the description.

    The claims on a field sort best first: by the kind of event, then the earlier, and then the
    smaller value, so that a tie does not depend on the order of arrival.
    """

    field: str
    kind: int  # GRANT, REQUEST or RESTORE.
    at: int  # The time of the event, or 0 if that is unknown.
    value: str | int


class ReportedTime(NamedTuple):
    """A time, and when the recorder that reported it was made.

    Of two equal times, the one from the older recorder sorts first.
    """

    at: int
    recorder_made: int


class ReportedOutcome(NamedTuple):
    """The outcome that a release gave. That of the earliest release sorts first, and stands."""

    at: int  # END_OF_TIME for a release with no time, so that any timed one goes before it.
    text: str


class StartAtRelease(NamedTuple):
    """The start that a release gave. That of the earliest release sorts first, and stands."""

    released: int  # END_OF_TIME for a release with no time.
    start: int


class Involvement(NamedTuple):
    """What one member of a source has had to do with an open allocation. See `members.py`."""

    member: str  # As `RecorderIdentity.member` gives it.
    granted: bool = False  # Whether it said that the allocation got its resources.
    advanced: int | None = None  # The time of its latest request, grant or restore.
    restored: int | None = None  # The time of its latest restore.
    # As in `Facts`, from this member's events alone. The keeper's are in the facts instead.
    seen: int | None = None
    watchers: tuple[str, ...] = ()


class DeclaredOver(NamedTuple):
    """A decision that an allocation is over, although the time of its end is unknown.

    It comes from `recover()`, or from a release with no time. A sign of life that is timed after
    the decision reopens the allocation.
    """

    at: int  # When it was decided.
    recovered_by: int | None  # When the recovering recorder was made. `None` for a release.
    last_event: int | None = None  # Of the whole source, where that stands in for heartbeats.


@final
class Facts(Struct, frozen=True, gc=False):
    """The sum of any number of events about one allocation.

    It keeps more than the allocation shows, so that further events can be added in any order.
    Each field has a rule of its own in `merge.merge`.
    """

    # The earliest time that any event gave for the request, and for the grant.
    request: int | None = None
    grant: ReportedTime | None = None
    # The earliest start that was stated in its own right, and not just implied by a grant.
    start: int | None = None
    # The earliest grant that said that the hold began at that same moment.
    started_at_grant: int | None = None
    # A start that was reported with the end, which beats the two above.
    start_at_release: StartAtRelease | None = None
    # The first restore that found it running, and could not say since when.
    found_running: ReportedTime | None = None
    # Whether any event said that it got its resources, with or without a time.
    granted: bool = False
    # The earliest reported end. An inferred end is never kept here.
    end: int | None = None
    outcome: ReportedOutcome | None = None
    # The latest decision that it is over. It is dropped once an end has been reported.
    declared_over: DeclaredOver | None = None
    # Its last sign of life: its latest event but a release, or a heartbeat that was copied here.
    seen: int | None = None
    # The latest request and restore. After the end, they show a reused id or a stale master.
    last_request: int | None = None
    last_restore: int | None = None
    # The best claim of each kind of event on each field of the description, sorted.
    claims: tuple[Claim, ...] = ()
    # Whether two events of one kind gave a field different values.
    disputed: bool = False
    phases: tuple[Phase, ...] = ()
    # The ids of the recorders whose heartbeats count as its signs of life, sorted.
    watchers: tuple[str, ...] = ()
    # The members that have spoken of it while it is open. If there are any, `seen` and `watchers`
    # are those of its keeper alone.
    members: tuple[Involvement, ...] = ()


NO_FACTS: Final = Facts()


def queued(at: int | None, fields: Fields) -> Facts:
    """The allocation was requested at `at`."""
    return Facts(request=at, last_request=at, seen=at, claims=_claims(REQUEST, at, fields))


def allocated(at: int | None, start: int | None, fields: Fields, recorder_made: int) -> Facts:
    """It was granted at `at`, and its hold began at `start`.

    If one of the two times is unknown, the other stands in for it.
    """
    grant = start if at is None else at
    starts_at_grant = start == at
    return Facts(
        grant=None if grant is None else ReportedTime(grant, recorder_made),
        start=None if starts_at_grant else start,
        started_at_grant=at if starts_at_grant else None,
        granted=True,
        seen=latest(at, start),
        claims=_claims(GRANT, grant, fields),
    )


def released(at: int | None, outcome: str | None, now: int, start: int | None = None) -> Facts:
    """Its hold ended at `at`, or its wait was abandoned then. With `start`, it held since that.

    If `at` is unknown, it is declared over as of `now`, and ends at its last sign of life.
    """
    return Facts(
        start_at_release=None if start is None else StartAtRelease(at or END_OF_TIME, start),
        seen=start,
        end=at,
        outcome=None if outcome is None else ReportedOutcome(at or END_OF_TIME, outcome),
        declared_over=DeclaredOver(at=now, recovered_by=None) if at is None else None,
    )


def restored(
    at: int | None,
    request: int | None,
    start: int | None,
    running: bool,
    fields: Fields,
    recorder_made: int,
) -> Facts:
    """A master that had restarted found the allocation again at `at`.

    With a `start`, it was granted no later than that. If it is only known to be `running`, its
    hold counts from `at`, unless an earlier grant is on record.
    """
    grant = found_running = None
    if start is not None:
        grant = ReportedTime(start, recorder_made)
    elif running and at:
        found_running = ReportedTime(at, recorder_made)
    return Facts(
        request=request,
        grant=grant,
        start=start,
        found_running=found_running,
        granted=running or start is not None,
        seen=latest(at, request, start),
        last_restore=at,
        claims=_claims(RESTORE, at, fields),
    )


def phase(event_type: str, start: int | None, end: int | None) -> Facts:
    """It went through another timed step, which is also a sign of life."""
    return Facts(phases=(Phase(event_type, start, end),), seen=latest(start, end))


def time_of(event: Facts) -> int | None:
    """When a single event happened. A start that it states ahead of time does not count."""
    if event.last_restore:
        return event.last_restore
    if event.grant is not None:
        return event.grant.at
    return event.end or event.seen


def _claims(kind: int, at: int | None, fields: Fields) -> tuple[Claim, ...]:
    """One event's claim on each field that it gives, sorted."""
    return tuple([Claim(name, kind, at or 0, fields[name]) for name in sorted(fields)])
