"""Dates and times as people and spreadsheets write them, such as `3rd Mar 2025, 4:05 pm`.

These are parsed here because the libraries for it guess. A date such as `03/04/2025` must be
settled by the user or by the file's other dates, or else refused.
"""

import re
from collections.abc import Iterable
from datetime import date, datetime, time
from functools import cached_property
from typing import Literal

from accounting.fileio.problems import UnreadableError
from accounting.wording import option

DateOrder = Literal["dmy", "mdy"]

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MAX_LENGTH = 60
_TIME_OF_DAY = re.compile(
    r"(?:^|[\sT,_-])\s*(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?P<fraction>[.,]\d+)?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?"
    r"\s*(?:(?:utc|gmt)?(?P<offset>[+-]\d\d(?::?\d\d)?)(?: [a-z]{3,5})?|(?P<utc>z|utc|gmt))?"
    r"(?=$|\s+\d{4}$)",  # The year may follow, as in the output of `date`.
    re.IGNORECASE,
)
_BASIC_ISO = re.compile(r"\d{8}T\d{6}\S*")
_WEEKDAY_OR_AT = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|\bat\b")
_ORDINAL_ENDING = re.compile(r"(?<=\d)(st|nd|rd|th)")
_DAY_AND_MONTH = re.compile(
    r"(?<![\d/-])(?P<first>\d\d?)(?P<mark>[/-])(?P<second>\d\d?)(?P=mark)(?:\d{4}|\d\d)(?![\d/-])"
)


def month_number(name: str) -> int:
    """1 for a name that begins with `jan`, and so on. Anything else raises `ValueError`."""
    return _MONTHS.index(name[:3].lower()) + 1


class SpelledDates:
    """Parses the dates of one file, whose `lines` may have to show whether days come first."""

    def __init__(self, lines: Iterable[str], date_order: DateOrder | None) -> None:
        self._lines = lines
        self._given_order = date_order

    def parse(self, text: str) -> datetime:
        """The moment, which is naive unless the text has a zone. `ValueError` if it is none."""
        if len(text) > _MAX_LENGTH:
            raise ValueError
        time_of_day = _TIME_OF_DAY.search(text)
        if time_of_day is None:
            if _BASIC_ISO.fullmatch(text):
                return datetime.fromisoformat(text)
            return datetime.combine(self._date(text), time())
        iso_time = _iso_time(time_of_day)
        day = self._date(text[: time_of_day.start()] + text[time_of_day.end() :])
        return datetime.fromisoformat(f"{day}T{iso_time}")

    def _date(self, text: str) -> date:
        """The day that three numbers or words name. `ValueError` if they name none.

        A month's name, a leading year or dots show the order. Otherwise the file's order decides.
        """
        text = _WEEKDAY_OR_AT.sub("", text.lower().strip())
        words = re.findall(r"[a-z]+|[0-9]+", _ORDINAL_ENDING.sub("", text))
        if len(words) != 3 or re.search(r"[^a-z0-9\s,./-]", text):
            raise ValueError
        first, second, third = (
            int(word) if word.isdigit() else month_number(word) for word in words
        )
        if first > 31:
            return date(year=first, month=second, day=third)
        names_at = [place for place, word in enumerate(words) if not word.isdigit()]
        if names_at:
            day_is_first = names_at != [0]
        else:
            day_is_first = "." in text or first == second or self._order(text) == "dmy"
        if day_is_first:
            return date(_full_year(third), month=second, day=first)
        return date(_full_year(third), month=first, day=second)

    def _order(self, text: str) -> DateOrder:
        order = self._given_order or self._evident_order
        if order is None:
            raise UnreadableError(
                f"the date {text} could be day/month or month/day, and the file's other dates do "
                "not settle it",
                advice=f"Say which with {option('date_order', 'dmy')} or "
                f"{option('date_order', 'mdy')}",
            )
        return order

    @cached_property
    def _evident_order(self) -> DateOrder | None:
        """The order that the file's dates with a day over 12 show, if they all show the same."""
        orders: set[DateOrder] = set()
        for line in self._lines:
            for match in _DAY_AND_MONTH.finditer(line):
                first, second = int(match["first"]), int(match["second"])
                if second <= 12 < first <= 31:
                    orders.add("dmy")
                elif first <= 12 < second <= 31:
                    orders.add("mdy")
        return orders.pop() if len(orders) == 1 else None


def _iso_time(match: re.Match[str]) -> str:
    """A match of `_TIME_OF_DAY` in ISO 8601."""
    hour = int(match["hour"])
    if match["half"]:
        if not 1 <= hour <= 12:
            raise ValueError
        hour %= 12
        if match["half"].lower() == "p":
            hour += 12
    seconds = (match["second"] or "00") + (match["fraction"] or "")
    zone = "Z" if match["utc"] else match["offset"] or ""
    return f"{hour:02}:{match['minute']}:{seconds}{zone}"


def _full_year(year: int) -> int:
    """Two digits are a year from 1970 to 2069."""
    if year > 99:
        return year
    return 1900 + year if year >= 70 else 2000 + year
