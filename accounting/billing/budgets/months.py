"""What one month has cost each payer: as it is booked, or as pricing its usage gives."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from accounting.billing.budgets.payers import ANY, Payer, payers_for
from accounting.billing.budgets.terms import Term
from accounting.billing.pricing import Cost, Item, Tally, Use
from accounting.model.counting import Exact
from accounting.model.days import ONE_DAY
from accounting.model.organisation import UnitPath, parsed_path
from accounting.model.policy import Currency
from accounting.store.billing.spent import BookedTotal


class BookedMonth:
    """A closed month that costs now just what is booked for it. It is only asked about whole."""

    def __init__(self, totals: Iterable[BookedTotal]) -> None:
        self._amounts: Counter[Payer] = Counter()
        for total in totals:
            for payer in payers_for(parsed_path(total.unit_path), total.project, total.username):
                self._amounts[payer] += total.amount_minor

    def amount(self, term: Term) -> int:
        """What the month cost a term's payer, in minor units."""
        return self._amounts[term.payer]


class _Account(NamedTuple):
    """A user in a project. No line of a bill is shared between two of these."""

    project: str | None
    username: str


class PricedMonth:
    """A month's priced usage from its first day on, in runs of days.

    Some days cost the rounded lines up to their end, less the rounded lines up to their beginning.
    So a whole month costs what its bill says, and budgets that meet inside it add up to that.
    """

    def __init__(self, currency: Currency) -> None:
        self._currency = currency
        self._runs: defaultdict[_Account, dict[date, dict[Item, Exact]]] = defaultdict(dict)
        self._accounts_of: defaultdict[Payer, set[_Account]] = defaultdict(set)
        self._known: dict[tuple[_Account, date], Counter[UnitPath]] = {}

    def add(self, day: date, use: Use, *, is_refunded: bool) -> None:
        """Add some usage of the run that begins on `day`. Runs must come in order."""
        account = _Account(use.owner.project, use.owner.username)
        runs = self._runs[account]
        if day not in runs:
            runs[day] = {}
            for payer in payers_for(use.units, account.project, account.username):
                self._accounts_of[payer].add(account)
        for item, exact in use.priced.items():
            # A refunded hold costs nothing, yet counts for the order of a project's units.
            kept: Exact = 0 if is_refunded else exact
            runs[day][item] = runs[day].get(item, 0) + kept

    def amount(self, term: Term) -> int:
        """What the month's days of a term cost its payer, in minor units."""
        until_its_end = self._amount_before(term.payer, term.last + ONE_DAY)
        return until_its_end - self._amount_before(term.payer, term.first)

    def _amount_before(self, payer: Payer, day: date) -> int:
        return sum(
            amount
            for account in self._accounts_of.get(payer, ())
            for units, amount in self._lines_before(account, day).items()
            if payer.unit in (ANY, *units)
        )

    def _lines_before(self, account: _Account, day: date) -> Counter[UnitPath]:
        """The total of an account's rounded lines in each unit, for its usage before a day."""
        runs = self._runs[account]
        days = [first for first in runs if first < day]
        if not days:
            return Counter()
        key = account, days[-1]
        if key not in self._known:
            cost = Cost()
            for first in days:
                for item, exact in runs[first].items():
                    cost.tallies.setdefault(item, Tally(first)).used += exact
            self._known[key] = Counter()
            for line, figures in cost.lines(self._currency).items():
                self._known[key][line.item.units] += figures.amount
        return self._known[key]
