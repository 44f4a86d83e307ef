"""Budgets: how much of each is used, for people, for Prometheus, and for a master's admissions."""

from accounting.billing.budgets.status import statuses

__all__ = ["statuses"]
