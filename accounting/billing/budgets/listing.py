"""The ledger's own budgets, or those of some unit, project or user, with their statuses."""

from datetime import date

from accounting.billing.books import Books
from accounting.billing.budgets.payers import ANY, Payer, payer_on
from accounting.billing.budgets.status import statuses
from accounting.model.policy import Budget, Policy
from accounting.results.budgets import BudgetStatus
from accounting.store.engine.database import Transaction


def listed(
    wanted: Payer, through: date | None, only_current: bool, now: int, tx: Transaction
) -> tuple[BudgetStatus, ...]:
    """The budgets that have all the names in `wanted`, in the order of their file.

    A unit also has the budgets of the units and projects under it.
    """
    books = Books(tx, now)
    day = through or books.today
    budgets = current(books.policy, day) if only_current else books.policy.budgets
    matching = [budget for budget in budgets if _matches(budget, wanted, books.policy, day)]
    return tuple(statuses(books, matching, through))


def current(policy: Policy, day: date) -> list[Budget]:
    """The budgets that have this day."""
    return [budget for budget in policy.budgets if budget.first <= day <= budget.last]


def _matches(budget: Budget, wanted: Payer, policy: Policy, day: date) -> bool:
    day = min(max(day, budget.first), budget.last)
    payer = payer_on(budget, policy.aliases, day)
    if payer.unit:
        units = policy.organisation.path_of_unit(payer.unit, day)
    else:
        units = policy.organisation.path_of(payer.project, day)
    return (
        wanted.unit in (ANY, *units)
        and policy.aliases.name("project", wanted.project, "", day) in (ANY, payer.project)
        and policy.aliases.name("username", wanted.username, "", day) in (ANY, payer.username)
    )
