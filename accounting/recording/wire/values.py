"""Reading the value of one key of an event: its JSON type, and for a time its meaning.

Each reader takes the value and its key, and raises `ValueError` in the words of JSON. Limits on
lengths and amounts are left to the recorder, which has them for Python's calls too.
"""

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TypeGuard

Reader = Callable[[object, str], object]

UNKNOWN_SLOTS = "unknown"

_RECORDER_DIGITS = re.compile(r"[0-9a-f]{16}")
_ZERO_TIME = datetime.min.replace(tzinfo=UTC)
_RFC_3339 = re.compile(
    r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d(?:\.\d+)?(?P<offset>[Zz]|[+-]\d\d:[0-5]\d)?", re.ASCII
)
_SHOWN_CHARACTERS = 60
_NUMBERS = (float, int, Decimal)


def text(value: object, key: str) -> str:
    """A JSON string."""
    if not isinstance(value, str):
        raise _wrong_type(value, key, "a string")
    return value


def number(value: object, key: str) -> object:
    """A JSON number."""
    if not _is_number(value):
        raise _wrong_type(value, key, "a number")
    return value


def requested_slots(value: object, key: str) -> object:
    """A JSON number, or `None` for the word that keeps a request from its default of one slot."""
    if value == UNKNOWN_SLOTS:
        return None
    return number(value, key)


def recorder_digits(value: object, key: str) -> str:
    """The digits that tell a recorder from all others."""
    digits = text(value, key)
    if not _RECORDER_DIGITS.fullmatch(digits):
        raise ValueError(f"{key} must be 16 hexadecimal digits in lower case")
    return digits


def flag(value: object, key: str) -> object:
    """A JSON `true` or `false`."""
    if not isinstance(value, bool):
        raise _wrong_type(value, key, "true or false")
    return value


def amounts(value: object, key: str) -> object:
    """An object of numbers, such as an allocation's resources."""
    if not isinstance(value, dict):
        raise _wrong_type(value, key, "an object")
    for name, amount in value.items():
        if not _is_number(amount):
            raise _wrong_type(amount, f"{quoted(name)} in {key}", "a number")
    return value


def measurements(value: object, key: str) -> object:
    """An object of numbers, in which null says that one is unknown."""
    if isinstance(value, dict):
        amounts({name: amount for name, amount in value.items() if amount is not None}, key)
        return value
    raise _wrong_type(value, key, "an object")


def labels(value: object, key: str) -> object:
    """An object of strings and numbers."""
    if not isinstance(value, dict):
        raise _wrong_type(value, key, "an object")
    for name, label in value.items():
        if not (isinstance(label, str) or _is_number(label)):
            raise _wrong_type(label, f"{quoted(name)} in {key}", "a string or a number")
    return value


def names(value: object, key: str) -> object:
    """An array of strings."""
    if not isinstance(value, list):
        raise _wrong_type(value, key, "an array")
    for name in value:
        text(name, f"each of {key}")
    return value


def time(value: object, key: str) -> datetime | float:
    """An RFC 3339 time, cut to the microsecond, or Unix seconds. It may be a zero time."""
    if isinstance(value, str):
        return _from_rfc_3339(value, key)
    if _is_number(value):
        return value
    raise _wrong_type(value, key, "an RFC 3339 time or Unix seconds")


def kind_of(value: object) -> str:
    """What JSON calls a value, such as "an array"."""
    match value:
        case None | bool():
            return json.dumps(value)
        case str():
            return "a string"
        case list():
            return "an array"
        case dict():
            return "an object"
    return "a number"


def quoted(given: str) -> str:
    """A master's text for a message: in quotes, and cut off if it is long."""
    if len(given) > _SHOWN_CHARACTERS:
        given = f"{given[:_SHOWN_CHARACTERS]}..."
    return json.dumps(given, ensure_ascii=False)


@lru_cache(maxsize=64)  # A master sends the same `started` in every event.
def _from_rfc_3339(written: str, key: str) -> datetime:
    match = _RFC_3339.fullmatch(written)
    if match is None:
        raise ValueError(
            f'{key} is {quoted(written)}. Write an RFC 3339 time, such as "2026-03-01T10:00:00Z", '
            "or Unix seconds with no quotes."
        )
    if match["offset"] is None:
        raise ValueError(
            f"{key} has no time zone: {quoted(written)}. Add Z, or an offset such as +01:00."
        )
    if written.startswith("0000-12-31"):  # Go's zero time, in a zone west of Greenwich.
        return _ZERO_TIME
    try:
        return datetime.fromisoformat(written.upper())
    except ValueError:
        raise ValueError(f"{key} is {quoted(written)}, and there is no such time") from None


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, _NUMBERS) and not isinstance(value, bool)


def _wrong_type(value: object, key: str, wanted: str) -> ValueError:
    return ValueError(f"{key} must be {wanted}, not {kind_of(value)}")
