"""What each recorder call says about an allocation, as `Facts`."""

from collections.abc import Mapping
from typing import Final, NamedTuple, final

from accounting.model.allocation import Phase, build
from accounting.model.times import END_OF_TIME, latest
from accounting.model.tuple_like import TupleLike

# Who describes an allocation, strongest first. These numbers are stored.
GRANT: Final = 0
REQUEST: Final = 1
RESTORE: Final = 2

Fields = Mapping[str, str | int]


class Claim(NamedTuple):
    """One field of a description. Claims sort best first, and the value breaks ties."""

    field: str
    kind: int
    at: int  # 0 if unknown.
    value: str | int


class ReportedTime(NamedTuple):
    """A time, and when its recorder was made. Of two equal times, the older recorder's is first."""

    at: int
    recorder_made: int


class DeclaredOver(NamedTuple):
    """A decision, taken at `at`, that an allocation is over although its end is unknown."""

    at: int
    recovered_by: int | None  # When the recovering recorder was made. `None` for a release.
    last_event: int | None = None  # Of the whole source, where that stands in for heartbeats.


@final
class Facts(TupleLike, frozen=True):
    """The sum of any number of events, with enough kept to add more in any order."""

    request: int | None = None
    grant: ReportedTime | None = None
    start: int | None = None  # A start that was stated apart from the grant.
    started_at_grant: int | None = None
    found_running: ReportedTime | None = None
    granted: bool = False
    end: int | None = None
    outcome: tuple[int, str] | None = None
    declared_over: DeclaredOver | None = None
    seen: int | None = None
    last_request: int | None = None
    last_restore: int | None = None
    claims: tuple[Claim, ...] = ()
    disputed: bool = False  # Two events of one kind gave a field different values.
    phases: tuple[Phase, ...] = ()
    watchers: tuple[str, ...] = ()  # The recorders whose heartbeats cover it.


NO_FACTS: Final = Facts()


def queued(at: int | None, fields: Fields) -> Facts:
    return Facts(request=at, last_request=at, seen=at, claims=claims(REQUEST, at, fields))


def allocated(at: int | None, start: int | None, fields: Fields, recorder_made: int) -> Facts:
    grant = start if at is None else at
    return Facts(
        grant=None if grant is None else ReportedTime(grant, recorder_made),
        start=None if start == at else start,
        started_at_grant=at if start == at else None,
        granted=True,
        seen=latest(at, start),
        claims=claims(GRANT, grant, fields),
    )


def released(at: int | None, outcome: str | None, now: int) -> Facts:
    return Facts(
        end=at,
        outcome=None if outcome is None else (at or END_OF_TIME, outcome),
        declared_over=DeclaredOver(now, None) if at is None else None,
    )


def restored(
    at: int | None,
    request: int | None,
    start: int | None,
    running: bool,
    fields: Fields,
    recorder_made: int,
) -> Facts:
    return Facts(
        request=request,
        grant=None if start is None else ReportedTime(start, recorder_made),
        start=start,
        found_running=ReportedTime(at, recorder_made) if running and at and start is None else None,
        granted=running or start is not None,
        seen=latest(at, request, start),
        last_restore=at,
        claims=claims(RESTORE, at, fields),
    )


def phase(event_type: str, start: int | None, end: int | None) -> Facts:
    return Facts(phases=(Phase(event_type, start, end),), seen=latest(start, end))


def time_of(event: Facts) -> int | None:
    """When a single event happened. A start that it states ahead of time does not count."""
    return event.last_restore or (event.grant and event.grant.at) or event.end or event.seen


def claims(kind: int, at: int | None, fields: Fields) -> tuple[Claim, ...]:
    return tuple([build(Claim, (name, kind, at or 0, fields[name])) for name in sorted(fields)])
