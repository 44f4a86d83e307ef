"""Reading a time that a person has typed, after a flag or in an address."""

import re
from collections.abc import Callable
from datetime import datetime

from accounting.model.days import zone_named


def typed_time(text: str, what: str, zone: Callable[[], str]) -> datetime:
    """An ISO 8601 date, with or without a time, as an aware datetime. Errors call it `what`.

    `zone` is asked for the name of a zone only if the text has no offset.
    """
    typed = _parse_iso(text)
    if typed is None:
        raise ValueError(f"{what} {text!r} is not a time. Write it as 2026-03-01T12:00:00Z.")
    if typed.tzinfo is not None:
        return typed
    return datetime.combine(typed.date(), typed.time(), zone_named(zone()))


def _parse_iso(text: str) -> datetime | None:
    """An ISO 8601 date, with or without a time and an offset. `None` for any other text."""
    import pendulum

    # Pendulum alone would complete a bare time of day from the clock.
    if not re.match(r"\d{4}-\d\d-\d\d", text):
        return None
    try:
        parsed = pendulum.parse(text, tz=None)
    except (ValueError, OverflowError):
        return None
    return parsed if isinstance(parsed, datetime) else None
