"""What the import state keeps of each job: the events of its course, under one topic.

An entry's value is the event's time, and its name is the rest of the event, as JSON. A name holds
no time that depends on a zone, so importing again with `replace` corrects a wrong one.
"""

from collections.abc import Mapping
from enum import Enum

import msgspec
from msgspec.structs import replace

from accounting.importers.items import StateEntry


class Kind(Enum):
    """What happened. The letters are stored, and an erasure takes no single letter for a name."""

    QUEUED = "Q"
    DEPENDS = "d"  # It was submitted to run after other jobs.
    STARTED = "S"
    RESTARTED = "T"  # From a checkpoint. Nothing describes that run until it ends.
    RESIZED = "c"
    SUSPENDED = "z"
    RESUMED = "r"
    REQUEUED = "R"  # The record describes the run that ends.
    STOPPED = "C"  # Requeued or checkpointed, by a record that gives only the time.
    ENDED = "E"
    DELETED = "D"
    ABORTED = "A"
    MOVED = "M"  # To another server.
    HAS_SUBJOBS = "a"
    ARRAY_OVER = "x"  # Its array has ended or was deleted, so it waits no more.


class Event(msgspec.Struct, frozen=True, gc=False, array_like=True, omit_defaults=True):
    """One thing that happened to a job. A field that its record does not give has its default."""

    kind: Kind
    time: int
    created: int = 0  # The job's `ctime`, which tells it from others that had its number.
    start: int = 0  # Of the run that it is about.
    resources: str | None = None  # What the run holds from here on.
    stamp: int = 0  # That of its record, where nothing else tells it from others of its kind.
    is_assumed: bool = False  # As in `clock.Reading`.


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Event).decode


def topic(job: str) -> str:
    return f"job {job}"


def entry(job: str, event: Event) -> StateEntry:
    """The entry that keeps an event."""
    return StateEntry(topic(job), _encode(replace(event, time=0)).decode(), event.time)


def events_in(entries: Mapping[str, int]) -> list[Event]:
    """The events in a job's topic. Of two readings of one record, the assumed one is dropped."""
    times = {_decode(name): time for name, time in entries.items()}
    return [
        replace(event, time=time)
        for event, time in times.items()
        if not (event.is_assumed and replace(event, is_assumed=False) in times)
    ]
