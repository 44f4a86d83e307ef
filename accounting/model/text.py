"""Text: its limits, chosen so that every key fits a PostgreSQL index entry, and its plurals."""

import re

MAX_TEXT = 255

# PostgreSQL cannot store NUL, and neither database can store a lone surrogate.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def checked_text(value: object, field: str, limit: int = MAX_TEXT, *, empty: bool = False) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{field} must be a str, not {type(value).__name__}")
    if not empty and not value.strip():
        raise ValueError(f"{field} must not be empty")
    if len(value) > limit:
        raise ValueError(f"{field} has {len(value):,} characters; the limit is {limit:,}")
    if bad := _UNSTORABLE.search(value):
        raise ValueError(f"{field} holds {bad[0]!r}, which a database cannot store")
    return str.__str__(value)  # The plain text of a subclass, such as an enum member.


def optional_text(value: object, field: str, limit: int = MAX_TEXT) -> str | None:
    """Empty text, like `None`, says nothing."""
    return None if value is None else checked_text(value, field, limit, empty=True) or None


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
