"""Checking a plugin's arguments at once, where the recorder would refuse them only much later."""

from accounting.contrib.text import MAX_TEXT

_MAX_SECONDS = 86_400  # The recorder's limit.


def checked_name(name: str, argument: str) -> str:
    """The name of a source or a pool."""
    if not isinstance(name, str):
        raise TypeError(f"{argument} must be a str, not {type(name).__name__}")
    if not (name.strip() and name.isprintable() and len(name) <= MAX_TEXT):
        raise ValueError(f"{argument} must have from 1 to {MAX_TEXT} printable characters")
    return name


def checked_heartbeat_every(seconds: float) -> float:
    """The seconds between heartbeats."""
    if not (isinstance(seconds, int | float) and 0 < seconds <= _MAX_SECONDS):
        raise ValueError(f"heartbeat_every must be over 0 and up to {_MAX_SECONDS:,} seconds")
    return seconds
