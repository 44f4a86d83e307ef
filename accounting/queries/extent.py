"""The days on which a ledger has records."""

from datetime import date
from typing import NamedTuple

from accounting.model.days import day_of
from accounting.queries.calendar import Calendar
from accounting.queries.scope import EVERYTHING
from accounting.store.engine.database import Transaction


class Extent(NamedTuple):
    """A ledger's zone, its present day, and the first and the last day with records."""

    timezone: str
    today: date
    first_day: date | None  # These two are `None` while it has no records.
    last_day: date | None


def extent(now: int, tx: Transaction) -> Extent:
    calendar = Calendar(tx, EVERYTHING, now)
    if calendar.began is None:
        return Extent(calendar.zone.key, calendar.today, first_day=None, last_day=None)
    first_day = day_of(calendar.began, calendar.zone)
    return Extent(calendar.zone.key, calendar.today, first_day, calendar.last_with_data)
