"""Civil days in the ledger's time zone.

A day is not always 24 hours long, and does not always begin at 00:00. `bounds` is the one place
that says where it begins and ends.
"""

from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from difflib import get_close_matches
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from accounting.model.times import END_OF_TIME, Window, to_datetime, to_micros

ONE_DAY = timedelta(days=1)
FIRST_DAY = date(1970, 12, 31)  # West of Greenwich, the first real instant falls on this day.


def zone_named(name: str) -> ZoneInfo:
    """The time zone with this IANA name. The error for an unknown one suggests a close name."""
    if not isinstance(name, str):
        raise TypeError(f"a time zone must be a name such as 'Europe/Oslo', not {name!r}")
    try:
        # `localtime` is a file beside the zones, and means something else on every host.
        if name != "localtime":
            return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        pass
    names = {zone.lower(): zone for zone in available_timezones() - {"localtime"}}
    near = get_close_matches(name[:100].lower(), names, n=1)
    advice = f"Did you mean {names[near[0]]}?" if near else "Use a name such as Europe/Oslo."
    raise ValueError(f"unknown time zone {name[:100]!r}. {advice}")


def day_start(day: date, zone: ZoneInfo) -> int:
    """The first instant of a day, also where the clocks skip or repeat midnight."""
    return to_micros(datetime.combine(day, time(), zone))


def bounds(day: date, zone: ZoneInfo) -> Window:
    """The window of time that is `day`. It is empty for a day that the zone skipped."""
    return Window(day_start(day, zone), day_start(day + ONE_DAY, zone))


def span_of(first: date | None, last: date | None, zone: ZoneInfo) -> Window:
    """The window of time from the day `first` through the day `last`. `None` is no limit."""
    check_order(first, last)
    start = 0 if first is None else day_start(first, zone)
    end = END_OF_TIME if last is None else bounds(last, zone).end
    return Window(start, end)


def check_order(first: date | None, last: date | None) -> None:
    """Refuse a range of days that ends before it begins."""
    if first and last and first > last:
        raise ValueError(f"the range begins on {first}, after its end on {last}")


def day_of(instant: int, zone: ZoneInfo) -> date:
    """The day whose bounds hold `instant`, even where clocks jump across midnight."""
    day = to_datetime(instant).astimezone(zone).date()
    window = bounds(day, zone)
    if instant < window.start:
        return day - ONE_DAY
    if instant >= window.end:
        return day + ONE_DAY
    return day


def days_between(first: date, last: date) -> Iterator[date]:
    """Each day from `first` through `last`."""
    return map(date.fromordinal, range(first.toordinal(), last.toordinal() + 1))


def runs(days: Iterable[date], longest_step: timedelta = ONE_DAY) -> Iterator[list[date]]:
    """The days in order, as lists of consecutive days, or of days that are nearly so."""
    run: list[date] = []
    for day in sorted(days):
        if run and day - run[-1] > longest_step:
            yield run
            run = []
        run.append(day)
    if run:
        yield run


def month_of(day: date) -> tuple[date, date]:
    """The first and the last day of the month that `day` is in."""
    in_next_month = day.replace(day=28) + 4 * ONE_DAY
    return day.replace(day=1), in_next_month.replace(day=1) - ONE_DAY


def checked_day(day: object) -> date:
    """Check a caller's day: a date, or text of the form YYYY-MM-DD."""
    if isinstance(day, str):
        try:
            day = date.fromisoformat(day)
        except ValueError:
            raise ValueError(f"{day!r} is not a date. Write it as YYYY-MM-DD.") from None
    if isinstance(day, datetime) or not isinstance(day, date):
        raise TypeError(f"a day must be a date, not {type(day).__name__}")
    if day < FIRST_DAY:
        raise ValueError(f"{day} is too early: a ledger's records begin in 1971")
    if day.year > 9000:
        raise ValueError(f"{day} is too far in the future")
    return date(day.year, day.month, day.day)
