"""What the page needs to know before it asks anything: who is looking, and at what ledger."""

from dataclasses import dataclass
from datetime import date, datetime

from accounting.billing.books import Books
from accounting.model.months import Month
from accounting.model.times import to_datetime
from accounting.queries.extent import extent
from accounting.queries.visibility import visibility_of
from accounting.store.engine.database import Transaction


@dataclass(frozen=True)
class BilledMonth:
    """A month that has a statement, or the draft of one."""

    period: str
    is_closed: bool


@dataclass(frozen=True)
class Profile:
    """One person's starting point. It names nothing that they may not see."""

    username: str | None  # `None` for an administrator.
    managed_units: tuple[str, ...]
    units: tuple[str, ...]  # Those by which they may filter.
    has_organisation: bool
    now: datetime
    timezone: str
    today: date
    first_day: date | None  # These two are `None` while the ledger has no records.
    last_day: date | None
    currency: str | None  # `None` while the ledger has no rates.
    months: tuple[BilledMonth, ...]  # The latest is first.


def profile(viewer: str | None, now: int, tx: Transaction) -> Profile:
    books, days = Books(tx, now), extent(now, tx)
    organisation, rates = books.policy.organisation, books.policy.rates
    username, units = None, organisation.units
    managed_units: tuple[str, ...] = ()
    if viewer is not None:
        visibility = visibility_of(viewer, books.policy)
        username, managed_units = visibility.username, visibility.units
        units = organisation.units_ever_under(managed_units)
    return Profile(
        username=username,
        managed_units=managed_units,
        units=tuple(sorted(units)),
        has_organisation=bool(organisation.units),
        now=to_datetime(now),
        timezone=days.timezone,
        today=days.today,
        first_day=days.first_day,
        last_day=days.last_day,
        currency=None if rates is None else rates.currency.code,
        months=_months(books),
    )


def _months(books: Books) -> tuple[BilledMonth, ...]:
    """The closed months, and the open ones after them that may have charges."""
    months = set(books.closes)
    if books.last_close:
        months.update(books.last_close.period.next.through(Month.of(books.today)))
    else:
        months.update(books.billable_months(Month.of(books.today)))
    latest_first = sorted(months, reverse=True)
    return tuple(BilledMonth(str(month), month in books.closes) for month in latest_first)
