"""Which closed months a new policy would change."""

from decimal import Decimal

from accounting.billing.books import Books, policy_during
from accounting.billing.pricing import Pricer, differences
from accounting.model.money import in_major_units
from accounting.model.months import Month
from accounting.model.policy import Policy


def restated_months(books: Books, proposed: Policy) -> dict[Month, Decimal]:
    """Each closed month whose lines differ under the proposed policy, and by how much in all.

    That may be 0, as when a project has only moved to another unit.
    """
    if books.last_close is None:
        return {}
    pricer = Pricer(proposed)
    last = books.last_close.period
    months = {*books.billable_months(last), *books.billable_months(last, pricer)}
    restated = {}
    for month in sorted(months):
        if policy_during(proposed, month) == policy_during(books.policy, month):
            continue
        before = books.cost_now(month).lines(books.currency)
        after = books.cost_now(month, pricer).lines(books.currency)
        if changes := differences(after, before):
            total = sum(figures.amount for figures in changes.values())
            restated[month] = in_major_units(total, books.currency)
    return restated
