"""Adjustments as budgets count them: each for its payers, on one day."""

from collections import Counter, defaultdict
from datetime import date
from functools import cache

from accounting.billing.books import Books
from accounting.billing.budgets.payers import Payer, payers_for
from accounting.billing.budgets.terms import Term
from accounting.billing.draft import adjustment_line, bill_with
from accounting.model.days import day_of
from accounting.model.months import Month
from accounting.model.organisation import parsed_path
from accounting.store.billing import adjustments


class Adjusted:
    """The adjustments that are booked, and those that wait for the next close.

    Each counts on the day on which it was made, or else on the nearest day of its month of usage.
    """

    def __init__(self, books: Books, through: date) -> None:
        self._amounts: defaultdict[Payer, Counter[date]] = defaultdict(Counter)
        aliases = books.policy.aliases
        policy_of = cache(books.policy_of)
        for adjustment in adjustments.all_adjustments(books.tx):
            made = day_of(books.journal[adjustment.entry].made_us, books.zone)
            period = bill_with(books, adjustment, first_to_close=Month.of(min(made, through)))
            line = adjustment_line(books, policy_of(period), period, adjustment)
            month = Month.named(line.usage_month)
            # A booked line keeps its names when an alias is loaded later, but a budget follows.
            project = aliases.name("project", line.project or "", "", month.last)
            username = aliases.name("username", line.username or "", "", month.last)
            day = min(max(made, month.first), month.last)
            for payer in payers_for(parsed_path(line.unit_path), project, username):
                self._amounts[payer][day] += line.amount_minor

    def amount(self, term: Term) -> int:
        """The total for a term's payer and days, in minor units."""
        by_day = self._amounts.get(term.payer, Counter())
        return sum(amount for day, amount in by_day.items() if term.first <= day <= term.last)
