"""Decoding one event: from JSON text to a value, and from that value to an `Event`.

The form is published as `event.schema.json`, and masters depend on it. It may gain calls and
optional keys within a version. Anything else needs a new version, beside this one.
"""

import json
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from importlib import resources
from typing import Any, NamedTuple, NoReturn

from accounting.recording.wire import values
from accounting.recording.wire.values import Reader, kind_of, quoted

VERSION = 1
CLOCK_SET_BACK_EVENT = "clock_set_back"  # The one event that is no method of a recorder.

_SHORT_NUMBER = 16  # Characters. A float holds all the digits of a number that has no more.
_LONG_NUMBER = 40  # No amount has more, and exact arithmetic on endless digits is slow.


class Event(NamedTuple):
    """One call of a recorder's method, with the recorder that makes it."""

    call: str  # The method's name, and a key of `FORMS`.
    source: str
    member: str | None
    started: datetime | float
    at: datetime | float
    arguments: dict[str, Any]  # The method's keywords that were given, apart from `at`.
    recorder: str | None = None  # The digits of its id, unless that follows from the keys above.
    clock: datetime | float | None = None  # What the master's clock read when it made the call.


class Form(NamedTuple):
    """The keys of one call, apart from those that every event has, each with its reader."""

    required: Mapping[str, Reader]
    optional: Mapping[str, Reader]


COMMON_KEYS = ("version", "event", "source", "member", "started", "at", "recorder", "clock")
_COMMON_KEY_SET = frozenset(COMMON_KEYS)

_ID: Mapping[str, Reader] = {"id": values.text}
_DESCRIPTION: Mapping[str, Reader] = {
    "username": values.text,
    "resource_pool": values.text,
    "slots": values.number,
    "resources": values.amounts,
    "project": values.text,
    "labels": values.labels,
    "task_id": values.text,
    "parent_id": values.text,
    "name": values.text,
    "nodes": values.names,
}
FORMS: Mapping[str, Form] = {
    "queued": Form(required=_ID, optional={**_DESCRIPTION, "slots": values.requested_slots}),
    "allocated": Form(required=_ID, optional={"start_time": values.time, **_DESCRIPTION}),
    "released": Form(
        required=_ID,
        optional={"outcome": values.text, "start_time": values.time, "used": values.measurements},
    ),
    "measured": Form(
        required={**_ID, "used": values.measurements}, optional={"final": values.flag}
    ),
    "blocked": Form(required=_ID, optional={"reason": values.text, "until": values.time}),
    "eligible": Form(required=_ID, optional={}),
    "restored": Form(
        required=_ID,
        optional={
            "request_time": values.time,
            "start_time": values.time,
            "running": values.flag,
            **_DESCRIPTION,
        },
    ),
    "phase": Form(
        required={**_ID, "event_type": values.text, "start_time": values.time},
        optional={"end_time": values.time},
    ),
    "heartbeat": Form(required={}, optional={}),
    "recover": Form(required={}, optional={}),
    "capacity": Form(
        required={"resource_pool": values.text, "slots": values.number},
        optional={"resources": values.amounts},
    ),
    CLOCK_SET_BACK_EVENT: Form(required={}, optional={}),
}


def json_schema() -> str:
    """The text of the JSON Schema of one event."""
    return resources.files(__package__).joinpath("event.schema.json").read_text("utf-8")


def parse_json(text: str) -> object:
    """The value of a JSON text. A `ValueError` says why it has none, or more than one."""
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON: {syntax_fault(error)}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply to be an event") from None
    except _RefusedJson:
        raise
    except ValueError:  # Python reads only so many digits.
        raise ValueError("it has a number with too many digits") from None


def syntax_fault(error: json.JSONDecodeError) -> str:
    """What the parser has found wrong with a text, and where."""
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    return f"{cause} at character {error.pos + 1:,}"


def decode_event(value: object) -> Event:
    """The event that a JSON value describes. A `ValueError` names the key at fault."""
    if not isinstance(value, dict):
        raise ValueError(f"an event must be a JSON object, not {kind_of(value)}")
    # Go writes null for a nil map, slice or pointer, so null is the same as leaving a key out.
    given = value
    if None in value.values():
        given = {key: item for key, item in value.items() if item is not None}
    if "version" in given:
        _check_version(given["version"])
    call = values.text(_required(given, "event", "every event"), "event")
    if call not in FORMS:
        raise ValueError(f"there is no event {quoted(call)}. The events are: {', '.join(FORMS)}.")
    arguments = _arguments(call, given)
    recorder = clock = None
    if "recorder" in given:
        recorder = values.recorder_digits(given["recorder"], "recorder")
    if "clock" in given:
        clock = values.time(given["clock"], "clock")
    return Event(
        call=call,
        source=values.text(_required(given, "source", "every event"), "source"),
        member=values.text(given.get("member", ""), "member") or None,
        started=values.time(_required(given, "started", "every event"), "started"),
        at=values.time(_required(given, "at", "every event"), "at"),
        arguments=arguments,
        recorder=recorder,
        clock=clock,
    )


def _check_version(version: object) -> None:
    values.number(version, "version")
    if version != VERSION:
        raise ValueError(
            f"version is {version}, and this release reads only version {VERSION} of events"
        )


def _arguments(call: str, given: Mapping[str, object]) -> dict[str, object]:
    """The call's own keys, read. A key that it does not have is refused, as it may be misspelt."""
    form = FORMS[call]
    arguments = {}
    for key, value in given.items():
        if key in _COMMON_KEY_SET:
            continue
        read = form.required.get(key) or form.optional.get(key)
        if read is None:
            keys = ", ".join([*COMMON_KEYS, *form.required, *form.optional])
            raise ValueError(f"{call} has no key {quoted(key)}. Its keys are: {keys}.")
        arguments[key] = read(value, key)
    for key in form.required:
        _required(given, key, call)
    return arguments


def _required(given: Mapping[str, object], key: str, needed_by: str) -> object:
    if key not in given:
        raise ValueError(f"{key} is missing or null, and {needed_by} needs it")
    return given[key]


class _RefusedJson(ValueError):
    """Text that Python's parser would take, although it is not JSON or is ambiguous."""


def _object_without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    by_key = dict(pairs)
    if len(by_key) < len(pairs):
        [(repeated, _count)] = Counter(key for key, _value in pairs).most_common(1)
        raise _RefusedJson(f"the key {quoted(repeated)} is given more than once")
    return by_key


def _exact_number(written: str) -> float | Decimal:
    """A number with a fraction. It is a float, unless that would drop digits of an amount."""
    number = float(written)
    if _SHORT_NUMBER < len(written) <= _LONG_NUMBER and written != repr(number):
        has_exponent = "e" in written.lower()
        if not has_exponent:
            return Decimal(written)
    return number


def _refuse_constant(name: str) -> NoReturn:
    raise _RefusedJson(f"it is not JSON, which has no {name}")


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object_without_repeats,
    parse_float=_exact_number,
    parse_constant=_refuse_constant,
)
