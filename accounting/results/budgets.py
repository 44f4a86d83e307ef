"""What asking about budgets returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BudgetStatus:
    """x"""
