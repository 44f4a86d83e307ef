"""What asking about budgets returns."""

import datetime as dt
from dataclasses import dataclass
from decimal import Decimal


@dataclass(frozen=True)
class BudgetStatus:
    """One budget, and how much of it is used. Its amounts are money, or else resource-hours."""

    unit: str | None
    project: str | None
    username: str | None
    resource: str | None
    """The resource, model or service unit whose hours are granted. `None` for money."""
    currency: str | None
    """`None` for hours, and for money while the ledger has no rates."""
    first_day: dt.date
    last_day: dt.date
    granted: Decimal
    used: Decimal
    """With running jobs and adjustments, and without what is refunded."""
    left: Decimal
    """It is negative if more was used than granted."""
    is_current: bool
    """Whether the day that was asked about, by default today, is one of its days."""
    is_used_up: bool
    """Whether nothing is left."""
    runs_out_on: dt.date | None
    """The day on which nothing will be left, at the rate of the last 30 days.

    It is `None` if the budget lasts to its end. For one that is used up, it is the last day that
    was counted.
    """
    notes: tuple[str, ...]
    """What `used` leaves out, such as usage that has no rate."""


@dataclass(frozen=True)
class BudgetCheck:
    """Whether the budgets leave room for a job of some project and user."""

    allowed: bool
    """False if one of the budgets is used up."""
    reason: str | None
    """If it is not allowed, a sentence for the user that says which budget is used up."""
    budgets: tuple[BudgetStatus, ...]
    """The current budgets that the job would count against."""
    counted_at: dt.datetime
    """When their usage was counted, by the ledger's clock."""
