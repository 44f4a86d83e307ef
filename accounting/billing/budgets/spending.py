"""What was used in the terms of some budgets. Each stretch of days is read once for them all."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import date
from functools import cache

from accounting.billing.books import Books
from accounting.billing.budgets.months import BookedMonth, PricedMonth
from accounting.billing.budgets.payers import Payer, Term, payers_for, record_filters
from accounting.billing.pricing import Use
from accounting.model.counting import SLOTS, Exact
from accounting.model.days import ONE_DAY
from accounting.model.months import Month
from accounting.model.organisation import UnitPath
from accounting.store.billing import spent


class Spending:
    """The money and the hours of some terms, without what is refunded. Ask only about those."""

    def __init__(self, books: Books, terms: Collection[Term]) -> None:
        self._books = books
        self._months: dict[Month, BookedMonth | PricedMonth] = {}
        # These two go by the first day of each stretch.
        self._used: defaultdict[tuple[Payer, str], dict[date, Exact]] = defaultdict(dict)
        self._unpriced: defaultdict[Payer, dict[date, set[str]]] = defaultdict(dict)
        self._resources_of: defaultdict[Payer, set[str]] = defaultdict(set)
        by_month: defaultdict[Month, list[Term]] = defaultdict(list)
        for term in terms:
            self._resources_of[term.payer].add(term.resource)
            for month, part in _by_month(term):
                by_month[month].append(part)
        self._payers_for = cache(self._asked_payers)
        for month, parts in sorted(by_month.items()):
            self._read(month, parts)

    def amount(self, term: Term) -> int:
        """What a term's usage costs, in minor units."""
        parts = _by_month(term)
        return sum(
            self._months[month].amount(part) for month, part in parts if month in self._months
        )

    def used(self, term: Term) -> Exact:
        """How much of its resource was used in a term."""
        by_day = self._used.get((term.payer, term.resource), {})
        return sum(exact for day, exact in by_day.items() if term.first <= day <= term.last)

    def unpriced(self, term: Term) -> set[str]:
        """The resources of which some usage in a term has no rate."""
        by_day = self._unpriced.get(term.payer, {})
        return {name for day in by_day if term.first <= day <= term.last for name in by_day[day]}

    def _read(self, month: Month, terms: list[Term]) -> None:
        books = self._books
        of_money = [term for term in terms if not term.resource]
        to_count = [term for term in terms if term.resource]
        priced = None
        if of_money and self._is_booked(month, of_money):
            filters = record_filters({term.payer for term in of_money}, books.policy)
            self._months[month] = BookedMonth(spent.booked_totals(books.tx, month, filters))
        elif of_money:
            to_count += of_money
            if books.policy.rates:
                priced = self._months[month] = PricedMonth(books.currency)
        if not to_count:
            return
        read = books.holdings(
            books.pricer, record_filters({term.payer for term in to_count}, books.policy)
        )
        cuts = {month.first}
        for term in to_count:
            cuts |= {term.first, term.last + ONE_DAY}
        firsts = sorted(cuts)
        for first, following in zip(firsts, firsts[1:], strict=False):
            for stretch in books.pricer.stretches(first, following - ONE_DAY, books.zone):
                for holding in read(stretch.window):
                    use = books.pricer.use(holding, stretch.first)
                    if priced:
                        priced.add(stretch.first, use, is_refunded=holding.refund is not None)
                    if holding.refund is None:
                        self._add(stretch.first, use)

    def _is_booked(self, month: Month, terms: list[Term]) -> bool:
        """Whether the month's charges say all that these terms need to know."""
        if any((term.first, term.last) != (month.first, month.last) for term in terms):
            return False
        last_close = self._books.last_close
        mark = last_close and last_close.marks.get(month)
        # The charges do not say whose allocations a forced close left unbilled.
        return mark is not None and not mark.unrated_us and self._books.is_settled(month)

    def _add(self, day: date, use: Use) -> None:
        # Slots stand for one of the resources, so it is usual for them to have no rate.
        unpriced = set(use.unpriced) - {SLOTS} if use.priced else set(use.unpriced)
        for payer in self._payers_for(use.units, use.owner.project, use.owner.username):
            for resource in self._resources_of[payer]:
                if resource in use.used:
                    by_day = self._used[payer, resource]
                    by_day[day] = by_day.get(day, 0) + use.used[resource]
            if unpriced:
                self._unpriced[payer].setdefault(day, set()).update(unpriced)

    def _asked_payers(self, units: UnitPath, project: str | None, username: str) -> list[Payer]:
        payers = payers_for(units, project, username)
        return [payer for payer in payers if payer in self._resources_of]


def _by_month(term: Term) -> Iterator[tuple[Month, Term]]:
    """Each month that a term has days in, with that part of the term."""
    for month in Month.of(term.first).through(Month.of(term.last)):
        yield (
            month,
            term._replace(first=max(term.first, month.first), last=min(term.last, month.last)),
        )
