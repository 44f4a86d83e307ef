"""Checking the text that callers give, and counting things in messages."""

import re
from collections.abc import Sequence

MAX_TEXT = 255  # Characters. With this limit, every key fits a PostgreSQL index entry.

# PostgreSQL cannot store NUL, and neither database can store a lone surrogate.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def checked_text(value: object, field: str, limit: int = MAX_TEXT, *, empty: bool = False) -> str:
    """Check that a caller's text can be stored, and return it as a plain `str`.

    Errors call it `field`. Blank text is refused, unless `empty` is set.
    """
    if not isinstance(value, str):
        raise TypeError(f"{field} must be a str, not {type(value).__name__}")
    if not empty and not value.strip():
        raise ValueError(f"{field} must not be empty")
    if len(value) > limit:
        raise ValueError(f"{field} has {len(value):,} characters; the limit is {limit:,}")
    if unstorable := _UNSTORABLE.search(value):
        raise ValueError(f"{field} holds {unstorable.group()!r}, which a database cannot store")
    return str.__str__(value)  # The plain text of a subclass, such as an enum member.


def optional_text(value: object, field: str, limit: int = MAX_TEXT) -> str | None:
    """As `checked_text`, for text that may be left out. Empty text becomes `None`."""
    if value is None:
        return None
    return checked_text(value, field, limit, empty=True) or None


def counted(number: int, noun: str) -> str:
    """A number with its noun, such as "1 day" or "1,200 days"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(texts: Sequence[str], limit: int) -> str:
    """Up to `limit` texts with commas between them, and how many more there are."""
    listed = ", ".join(texts[:limit])
    if len(texts) > limit:
        listed += f" and {len(texts) - limit:,} more"
    return listed
