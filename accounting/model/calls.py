"""A recorder's call once it has been checked, as plain values that can wait in a spool."""

from collections.abc import Callable, Sequence
from typing import Any, Final, NamedTuple

from accounting.model import events, observations
from accounting.model.events import Facts
from accounting.model.life import RecorderIdentity
from accounting.model.observations import Observations

# The kinds of call that are not about one allocation. Spools store these names.
HEARTBEAT: Final = "heartbeat"  # Its one argument is the time of the heartbeat.
RECOVER: Final = "recover"  # It has no arguments.
CAPACITY: Final = "capacity"  # Its arguments are the fields of a `Capacity`.
CLOCK_SET_BACK: Final = "clock set back"  # The recorder saw its clock jump back. No arguments.

# The kinds of call that are events of one allocation. The arguments of such a call are the
# allocation's id, and then those of its function here. Spools store the names, and the arguments
# in that order, so neither may change.
EVENTS: dict[str, Callable[..., Facts]] = {
    "queued": events.queued,
    "allocated": events.allocated,
    "released": events.released,
    "restored": events.restored,
    "phase": events.phase,
}
# Those that are observations of one allocation. Their arguments are stored in the same way.
OBSERVATIONS: dict[str, Callable[..., Observations]] = {
    "measured": observations.measured,
    "blocked": observations.blocked,
    "eligible": observations.eligible,
}
ABOUT_AN_ALLOCATION: Final = EVENTS.keys() | OBSERVATIONS.keys()

_TIME_OF_RELEASE: Final = 1  # Its place among the arguments: right after the allocation's id.


class Call(NamedTuple):
    """One call of a recorder's method. A spool stores one of these on each line."""

    by: RecorderIdentity
    made: int  # When the call was made, by the recorder's clock.
    kind: str  # One of `ABOUT_AN_ALLOCATION`, or of the four names above.
    arguments: Sequence[Any]


def event_of(call: Call) -> tuple[str, Facts]:
    """The id of the allocation that an event is about, and what it says of that."""
    allocation_id, *arguments = call.arguments
    return allocation_id, EVENTS[call.kind](*arguments)


def observation_of(call: Call) -> tuple[str, Observations]:
    """As `event_of`, for an observation."""
    allocation_id, *arguments = call.arguments
    return allocation_id, OBSERVATIONS[call.kind](*arguments)


def ends_untimed(call: Call) -> bool:
    """Whether the call is a release whose time is unknown."""
    return call.kind == "released" and call.arguments[_TIME_OF_RELEASE] is None
