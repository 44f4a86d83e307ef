"""Calendar months, which bills are made for."""

import re
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple, Self

from accounting.model.days import ONE_DAY, checked_day, month_of


class Month(NamedTuple):
    """A calendar month. As text it is `YYYY-MM`, which sorts as the months do."""

    year: int
    number: int

    @classmethod
    def of(cls, day: date) -> Self:
        return cls(day.year, day.month)

    @classmethod
    def named(cls, text: object) -> Self:
        """The month that is written `YYYY-MM`. Anything else raises `ValueError`."""
        if not re.fullmatch(r"[0-9]{4}-(0[1-9]|1[0-2])", str(text)):
            raise ValueError(f"{str(text)[:40]!r} is not a month. Write it as YYYY-MM.")
        return cls.of(checked_day(f"{text}-01"))

    @property
    def first(self) -> date:
        return date(self.year, self.number, 1)

    @property
    def last(self) -> date:
        _first, last = month_of(self.first)
        return last

    @property
    def next(self) -> "Month":
        return Month.of(self.last + ONE_DAY)

    def through(self, last: "Month") -> Iterator["Month"]:
        """Each month from this one through `last`."""
        month = self
        while month <= last:
            yield month
            month = month.next

    def __str__(self) -> str:
        return f"{self.year:04}-{self.number:02}"
