"""What the answers with a row for each group have in common."""

import datetime as dt
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


class Rows(list[T], Generic[T]):
    """A list of rows, with what is known about them as a whole."""

    def __init__(
        self,
        rows: Iterable[T],
        totals: Iterable[T],
        first_day: dt.date,
        last_day: dt.date,
        timezone: str,
        notes: Iterable[str],
    ) -> None:
        super().__init__(rows)
        self.totals = tuple(totals)
        """The totals over all groups, including those that `top` left out."""
        self.first_day = first_day
        self.last_day = last_day
        self.timezone = timezone
        self.notes = tuple(notes)
        """What to know of the rows, such as why they are provisional, or which feed has stopped."""


@dataclass(frozen=True)
class _Group:
    """The fields that name a row's group. Each is `None` unless the rows are grouped by it."""

    period: dt.date | None
    """The first day of the day, week, month, quarter or year."""
    weekday: int | None
    """From 1 for Monday to 7 for Sunday."""
    hour: int | None
    """The hour of the day in the ledger's time zone, from 0 to 23."""
    source: str | None
    unit: str | None
    """The path of the project's unit, such as `Science/Physics`. Also `None` if it is in none."""
    username: str | None
    resource_pool: str | None
    project: str | None
    label: str | None
    outcome: str | None
    """How the allocations ended, or else `abandoned`, `running` or `silent`."""
