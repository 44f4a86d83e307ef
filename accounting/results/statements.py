"""What asking for a statement returns."""

from dataclasses import dataclass
from decimal import Decimal

from accounting.results.charges import Charge, JournalEntry


@dataclass(frozen=True)
class Statement:
    """A month's bill for one unit and all that is under it, or for the whole ledger."""

    period: str
    """The month, as `YYYY-MM`."""
    number: str | None
    """Such as `S-2026-03-002`. A draft has none, and nor has a unit with no lines in the month."""
    unit: str | None
    """`None` for the whole ledger."""
    unit_path: str | None
    """The unit and those above it, from the top down, as in `Science/Physics`."""
    is_draft: bool
    """Whether the month is still open, so that any line may change."""
    is_part: bool
    """Whether the unit has moved, and has other lines at another place in the month's tree."""
    currency: str
    total: Decimal
    """The sum of `charges`, and of the totals of `units`."""
    own_total: Decimal
    """The sum of `charges` alone. Each line is in the own total of just one statement."""
    charges: tuple[Charge, ...]
    """The lines directly in this unit. For the whole ledger, those that are in no unit."""
    units: tuple["Statement", ...]
    """The statements of the units directly under this one that have any lines."""
    timezone: str
    """The zone in which the month begins and ends."""
    close: JournalEntry | None
    """Who closed the month and when. Its reason is the one that was given to force the close."""
    overridden: tuple[str, ...]
    """What would have refused the close, had it not been forced."""
    notes: tuple[str, ...]
