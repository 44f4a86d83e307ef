"""Encoding a recorder's call as the event from which `translating` makes that same call again."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import lru_cache

import msgspec

from accounting.model.amounts import as_decimal, canonical_text, decode_resources, parent_resource
from accounting.model.calls import CAPACITY, CLOCK_SET_BACK, HEARTBEAT, Call
from accounting.model.events import Fields
from accounting.model.life import RecorderIdentity, member_named
from accounting.model.measurements import Measurements, in_billionths
from accounting.model.times import END_OF_TIME, SECOND
from accounting.recording.wire.decoding import CLOCK_SET_BACK_EVENT
from accounting.recording.wire.values import UNKNOWN_SLOTS

Keys = dict[str, object]

_ZERO_TIME = 0

_to_json = msgspec.json.Encoder().encode


def encode_event(call: Call) -> bytes:
    """A call as one line of JSON.

    A kind of call from a newer release goes out under its own name, for the reader to reject.
    """
    made = _seconds(call.made)
    keys = {"event": call.kind, **_recorder_keys(call.by), "clock": made, "at": made}
    if own_keys := _OWN_KEYS.get(call.kind):
        keys.update(own_keys(*call.arguments))
    return _to_json(keys) + b"\n"


@lru_cache(maxsize=1024)
def _recorder_keys(recorder: RecorderIdentity) -> Keys:
    keys: Keys = {"source": recorder.source, "started": _seconds(recorder.made)}
    if recorder.member:
        keys["member"] = member_named(recorder.member)
    if recorder.random_digits:
        keys["recorder"] = recorder.random_digits
    return keys


# Each of these takes the `arguments` of one kind of call, and gives that event's own keys.


def _queued(id: str, at: int | None, fields: Fields) -> Keys:
    return {"id": id, "at": _seconds(at), "slots": UNKNOWN_SLOTS, **_description(fields)}


def _allocated(id: str, at: int | None, start: int | None, fields: Fields, _made: int) -> Keys:
    keys = {"id": id, "at": _seconds(at), **_description(fields)}
    if start != at:
        keys["start_time"] = _seconds(start)
    return keys


def _released(
    id: str, at: int | None, outcome: str | None, _now: int, start: int | None = None
) -> Keys:
    keys: Keys = {"id": id, "at": _seconds(at), "outcome": outcome}
    if start is not None:
        keys["start_time"] = _seconds(start)
    return keys


def _measured(id: str, at: int | None, values: dict[str, int]) -> Keys:
    amounts = in_billionths(Measurements(**values))
    keys: Keys = {"id": id, "used": {name: _amount(amount) for name, amount in amounts.items()}}
    if at == END_OF_TIME:
        return keys | {"final": True}
    return keys | {"at": _seconds(at)}


def _blocked(id: str, blocker: str, until: int | None) -> Keys:
    return {"id": id, "reason": blocker, "until": _seconds(until)}


def _eligible(id: str, at: int) -> Keys:
    return {"id": id, "at": _seconds(at)}


def _restored(
    id: str,
    at: int | None,
    request: int | None,
    start: int | None,
    running: bool,
    fields: Fields,
    _made: int,
) -> Keys:
    times = {"at": _seconds(at), "request_time": _seconds(request), "start_time": _seconds(start)}
    return {"id": id, **times, "running": running, **_description(fields)}


def _phase(id: str, event_type: str, start: int | None, end: int | None) -> Keys:
    times = {"start_time": _seconds(start), "end_time": _seconds(end)}
    return {"id": id, "event_type": event_type, **times}


def _heartbeat(at: int) -> Keys:
    return {"at": _seconds(at)}


def _capacity(resource_pool: str, since: int | None, slots: int, resources: str | None) -> Keys:
    keys = {"resource_pool": resource_pool, "at": _seconds(since), "slots": _amount(slots)}
    if resources is not None:
        keys["resources"] = _resources(resources)
    return keys


def _clock_set_back() -> Keys:
    return {"event": CLOCK_SET_BACK_EVENT}


_OWN_KEYS: Mapping[str, Callable[..., Keys]] = {
    "queued": _queued,
    "allocated": _allocated,
    "released": _released,
    "measured": _measured,
    "blocked": _blocked,
    "eligible": _eligible,
    "restored": _restored,
    "phase": _phase,
    HEARTBEAT: _heartbeat,
    CAPACITY: _capacity,
    CLOCK_SET_BACK: _clock_set_back,
}


def _description(fields: Fields) -> Keys:
    """The keys for the fields of a description, some of which are JSON already."""
    keys: Keys = {}
    for field, value in fields.items():
        if isinstance(value, int):
            keys[field] = _amount(value)
        elif field == "resources":
            keys[field] = _resources(value)
        elif field in ("labels", "nodes"):
            keys[field] = msgspec.Raw(value)
        else:
            keys[field] = value
    return keys


@lru_cache(maxsize=1024)
def _resources(canonical: str) -> msgspec.Raw:
    """Resources without the parents that their models imply, which may lie beyond the limits."""
    amounts = dict(decode_resources(canonical))
    implied: Counter[str] = Counter()
    for name, amount in amounts.items():
        if parent_resource(name) != name:
            implied[parent_resource(name)] += amount
    stated = {name: amount for name, amount in amounts.items() if implied.get(name) != amount}
    return msgspec.Raw(canonical_text(stated))


def _amount(billionths: int) -> msgspec.Raw:
    """An amount with all of its digits, which a float may not hold."""
    return msgspec.Raw(as_decimal(billionths))


def _seconds(time: int | None) -> float:
    """An instant in Unix seconds. Until the year 2106, a float holds every microsecond."""
    if time is None:
        return _ZERO_TIME
    return time / SECOND
