"""What `install` was given."""

from pathlib import Path
from typing import NamedTuple, Self

from accounting import Ledger
from accounting.contrib import spools


class Settings(NamedTuple):
    """Where an app's events go."""

    ledger: Ledger
    source: str
    spool: str | None
    heartbeat_every: float

    def is_like(self, other: Self) -> bool:
        """Whether the two say the same, though each may have a `Ledger` object of its own."""
        same_ledger = repr(self.ledger) == repr(other.ledger)
        return same_ledger and self == other._replace(ledger=self.ledger)

    def spool_folder(self) -> Path:
        return spools.spool_folder(self.ledger, self.source, self.spool)
