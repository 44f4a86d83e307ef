"""How much of each budget is used, and when it will run out."""

from collections.abc import Iterable, Iterator
from datetime import date
from decimal import Decimal
from fractions import Fraction
from math import ceil
from typing import NamedTuple

from accounting.billing.books import Books
from accounting.billing.budgets.adjusted import Adjusted
from accounting.billing.budgets.payers import Term, terms_of
from accounting.billing.budgets.spending import Spending
from accounting.model.days import ONE_DAY, bounds, day_of
from accounting.model.money import (
    added,
    exact_decimal,
    half_up,
    in_hours,
    in_major_units,
)
from accounting.model.policy import Budget
from accounting.model.times import Window
from accounting.results.budgets import BudgetStatus
from accounting.rollup.stale import standing

RECENT_DAYS = 30  # The recent rate is that of so many days, up to and with the last one counted.
_HOUR_DIGITS = 6
_LAST_FORECAST = date(9000, 12, 31)


class _Question(NamedTuple):
    """The days that must be counted for one budget."""

    budget: Budget
    whole: list[Term]
    recent: list[Term]  # Empty unless the budget goes on after the last day counted.


def statuses(
    books: Books, budgets: Iterable[Budget], through: date | None = None
) -> list[BudgetStatus]:
    """The status of each budget, in the same order, by the usage up to now or `through` a day."""
    budgets = list(budgets)
    if not budgets:
        return []
    count = _Count(books, budgets, through or books.today)
    return [count.status(question) for question in count.questions]


class _Count:
    """One count of some budgets' usage."""

    def __init__(self, books: Books, budgets: list[Budget], through: date) -> None:
        self._books, self._through = books, through
        self._last = min(through, books.today)
        self._until = min(bounds(self._last, books.zone).end, books.now)
        first_time = standing(books.tx, books.now).first_time
        self._first_with_records = day_of(first_time or books.now, books.zone)
        books_begin = books.last_close and books.last_close.books_begin
        self._first_billed = books_begin.first if books_begin else date.min

        self.questions = [self._question(budget) for budget in budgets]
        terms = {term for asked in self.questions for term in (*asked.whole, *asked.recent)}
        self._spending = Spending(books, terms)
        self._adjusted = Adjusted(books, self._last)

    def status(self, question: _Question) -> BudgetStatus:
        budget, rates = question.budget, self._books.policy.rates
        if budget.resource:
            used = self._hours(question.whole)
        else:
            every_day = self._terms(budget, budget.first)
            adjusted = sum(self._adjusted.amount(term) for term in every_day)
            used = self._money(question.whole, adjusted)
        left = added([budget.granted, used.copy_negate()])
        return BudgetStatus(
            unit=budget.unit or None,
            project=budget.project or None,
            username=budget.username or None,
            resource=budget.resource or None,
            currency=rates.currency.code if rates and not budget.resource else None,
            first_day=budget.first,
            last_day=budget.last,
            granted=budget.granted,
            used=used,
            left=left,
            is_current=budget.first <= self._through <= budget.last,
            is_used_up=left <= 0,
            runs_out_on=self._runs_out_on(question, left),
            notes=tuple(self._notes(question)),
        )

    def _question(self, budget: Budget) -> _Question:
        first = max(budget.first, self._first_with_records.replace(day=1))
        if not budget.resource:
            first = max(first, self._first_billed)
        recent = []
        if self._until < bounds(min(budget.last, _LAST_FORECAST), self._books.zone).end:
            days_ago = self._last - (RECENT_DAYS - 1) * ONE_DAY
            recent = self._terms(budget, max(first, days_ago, self._first_with_records))
        return _Question(budget, self._terms(budget, first), recent)

    def _terms(self, budget: Budget, first: date) -> list[Term]:
        return terms_of(budget, self._books.policy.aliases, first, min(budget.last, self._last))

    def _hours(self, terms: list[Term]) -> Decimal:
        hours = in_hours(sum(self._spending.used(term) for term in terms))
        return exact_decimal(Fraction(half_up(hours, _HOUR_DIGITS), 10**_HOUR_DIGITS))

    def _money(self, terms: list[Term], adjusted: int = 0) -> Decimal:
        if self._books.policy.rates is None:
            return Decimal(0)
        minor = sum(self._spending.amount(term) for term in terms)
        return in_major_units(minor + adjusted, self._books.currency)

    def _runs_out_on(self, question: _Question, left: Decimal) -> date | None:
        budget, zone = question.budget, self._books.zone
        if left <= 0:
            return max(min(budget.last, self._last), budget.first)
        if not question.recent:
            return None
        used = self._hours(question.recent) if budget.resource else self._money(question.recent)
        if used <= 0:
            return None
        recent = Window(bounds(question.recent[0].first, zone).start, self._until)
        end = self._until + ceil(Fraction(left) / Fraction(used) * (recent.end - recent.start))
        if end > bounds(min(budget.last, _LAST_FORECAST), zone).end:
            return None
        return day_of(end - 1, zone)

    def _notes(self, question: _Question) -> Iterator[str]:
        budget = question.budget
        if budget.resource:
            return
        if self._books.policy.rates is None:
            yield "The ledger has no rates, so no usage costs anything."
            return
        if max(budget.first, self._first_with_records) < self._first_billed:
            yield f"Usage before {self._first_billed}, when the books begin, is not counted."
        unpriced = {name for term in question.whole for name in self._spending.unpriced(term)}
        if unpriced:
            names = ", ".join(sorted(unpriced))
            yield f"Some usage of these has no rate, and is not counted: {names}."
