"""What loading the policy returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from accounting.results.charges import JournalEntry


@dataclass(frozen=True)
class PolicyChange:
    """One row of the policy that a load adds, removes or changes."""

    part: Literal["rates", "org", "aliases", "budgets"]
    action: Literal["added", "removed", "changed"]
    text: str
    """The row in plain words, and if it has changed, what it was."""


@dataclass(frozen=True)
class LoadSummary:
    """What a load changed, or in a dry run would change."""

    changes: tuple[PolicyChange, ...]
    restated: Mapping[str, Decimal]
    """Each closed month whose lines it changes, and by how much in all. That may be 0."""
    currency: str | None
    """That of the rates, if there are any."""
    entry: JournalEntry | None
    """Its entry in the journal. A dry run has none, and nor has a load that changes nothing."""
    warnings: tuple[str, ...]
    """What in the whole policy is allowed, but probably not meant."""
