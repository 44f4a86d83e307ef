"""What erasing a user's name returns."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class EraseSummary:
    """What an erasure has changed, or in a dry run would change, and what still holds the name."""

    names: tuple[str, ...]
    """The name that was given, and then the user's aliases. Each gets a pseudonym of its own."""
    pseudonym: str | None
    """That of the first name. A dry run has none, unless the name was erased before."""
    changed: Mapping[str, int]
    """The number of changed rows, by table."""
    remaining: Mapping[str, int]
    """The number of rows that still have one of the names as a word, by `table.column`."""
    notes: tuple[str, ...]
    """Why those remain, what changes for other users, and what is left to do."""
