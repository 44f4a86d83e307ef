"""The ledger's own budgets, or those of some unit, project or user, with their statuses."""

from datetime import date
from typing import NamedTuple

from accounting.billing.books import Books
from accounting.billing.budgets.payers import ANY, Payer, payer_on
from accounting.billing.budgets.status import statuses
from accounting.model.organisation import UnitPath
from accounting.model.policy import Budget, Policy
from accounting.queries.visibility import Visibility, visibility_of
from accounting.results.budgets import BudgetStatus
from accounting.store.engine.database import Transaction


class _Placed(NamedTuple):
    """Whose a budget is on one of its days, and the units that it then lies under."""

    day: date
    payer: Payer
    units: UnitPath


def listed(
    wanted: Payer,
    through: date | None,
    only_current: bool,
    now: int,
    tx: Transaction,
    viewer: str | None = None,
) -> tuple[BudgetStatus, ...]:
    """The budgets that have all the names in `wanted`, in the order of their file.

    A unit also has the budgets of the units and projects under it. A `viewer` gets only those that
    name them, or lie under a unit that they manage.
    """
    books = Books(tx, now)
    day = through or books.today
    budgets = current(books.policy, day) if only_current else books.policy.budgets
    matching = [budget for budget in budgets if _matches(budget, wanted, books.policy, day)]
    if viewer is not None:
        visibility = visibility_of(viewer, books.policy)
        matching = [
            budget
            for budget in matching
            if _is_visible(budget, visibility, books.policy, books.today)
        ]
    return tuple(statuses(books, matching, through))


def current(policy: Policy, day: date) -> list[Budget]:
    """The budgets that have this day."""
    return [budget for budget in policy.budgets if budget.first <= day <= budget.last]


def _matches(budget: Budget, wanted: Payer, policy: Policy, day: date) -> bool:
    placed = _placed(budget, policy, day)
    day, payer = placed.day, placed.payer
    return (
        wanted.unit in (ANY, *placed.units)
        and policy.aliases.name("project", wanted.project, "", day) in (ANY, payer.project)
        and policy.aliases.name("username", wanted.username, "", day) in (ANY, payer.username)
    )


def _is_visible(budget: Budget, visibility: Visibility, policy: Policy, today: date) -> bool:
    """Whether it lies under a viewer's unit today, or is theirs on each of its days.

    A login that passes to another person has both people's usage in its budget.
    """
    days = {budget.first, *policy.aliases.cuts}
    usernames = {_placed(budget, policy, day).payer.username for day in days}
    owner = usernames.pop() if len(usernames) == 1 else None
    return visibility.covers(owner, _placed(budget, policy, today).units)


def _placed(budget: Budget, policy: Policy, day: date) -> _Placed:
    """A budget's place on the nearest of its days to this one."""
    day = min(max(day, budget.first), budget.last)
    payer = payer_on(budget, policy.aliases, day)
    if payer.unit:
        return _Placed(day, payer, policy.organisation.path_of_unit(payer.unit, day))
    return _Placed(day, payer, policy.organisation.path_of(payer.project, day))
