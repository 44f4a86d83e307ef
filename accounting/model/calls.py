"""A recorder's call after checking, as plain values that can wait in a spool."""

from collections.abc import Callable, Sequence
from typing import Any, Final, NamedTuple

from accounting.model import events
from accounting.model.events import Facts
from accounting.model.life import RecorderIdentity

HEARTBEAT: Final = "heartbeat"
RECOVER: Final = "recover"
CAPACITY: Final = "capacity"
CLOCK_SET_BACK: Final = "clock set back"

# Spools store these names, and the arguments that follow the allocation's id.
EVENTS: dict[str, Callable[..., Facts]] = {
    "queued": events.queued,
    "allocated": events.allocated,
    "released": events.released,
    "restored": events.restored,
    "phase": events.phase,
}


class Call(NamedTuple):
    by: RecorderIdentity
    made: int  # By the recorder's clock.
    kind: str
    arguments: Sequence[Any]


def event_of(call: Call) -> tuple[str, Facts]:
    """The allocation's id, and what the call says about it."""
    allocation_id, *arguments = call.arguments
    return allocation_id, EVENTS[call.kind](*arguments)


def ends_untimed(call: Call) -> bool:
    return call.kind == "released" and call.arguments[1] is None
