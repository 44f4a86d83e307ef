"""Times and durations in their many spellings, as microseconds."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache, partial
from itertools import pairwise, product
from typing import NamedTuple
from zoneinfo import ZoneInfo

from accounting.fileio.problems import Note
from accounting.fileio.quantities import ungrouped
from accounting.fileio.spelled_dates import DateOrder, SpelledDates
from accounting.model.times import (
    END_OF_TIME,
    FIRST_REAL,
    HOUR,
    SECOND,
    known,
    to_datetime,
    to_micros,
)
from accounting.wording import option

# What exports write in a cell that has no value, in lower case.
MISSING_VALUES = frozenset(("", "-", "unknown", "none", "null", "n/a", "na", "nan", "nat", "\\n"))

# The instants that one text can mean: two in the hour that the clocks repeat, with the earlier
# first, and otherwise one. That is `None` if the text stands for no time.
Readings = tuple[int | None, ...]

_NUMBER = re.compile(r"-?[0-9]{1,20}(?:[.,][0-9]{0,20})?")
_SPREADSHEET_DAY = re.compile(r"\d{5}([.,]\d+)?")
# Such as 202403011000. Read as Unix times, all of these would lie before 1977.
_COMPACT = re.compile(r"(?P<date>(?:19|20)\d{6})(?P<time>\d{4}|\d{6})")
_SHORTEST_ISO_TIME = len("2026-03-10T23:04")
_YEAR_DIGITS = 4
_ISO_HOUR = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d")
_PAST_THE_HOUR = {
    f":{minute:02}:{second:02}": (minute * 60 + second) * SECOND
    for minute in range(60)
    for second in range(60)
}
_TWO_DAYS = 48 * HOUR
_CLOCK_CHANGES = (HOUR, HOUR // 2)

_DURATION_WITH_COLONS = re.compile(
    r"(?:(?P<days>\d{1,9})(?:-| days?,? ))?(?:(?P<hours>\d{1,9}):)?"
    r"(?P<minutes>\d{1,9}):(?P<seconds>\d\d?(?:[.,]\d{1,9})?)"
)
_NUMBER_AND_UNIT = re.compile(r"(\d{1,12}(?:[.,]\d{1,9})?)\s*(ms|d|h|m|s)[a-z]*\s*")
_ISO_DURATION_MARKS = re.compile(r"^pt?|(?<=d)t")
_SECONDS_IN: dict[str, int | Decimal] = {
    "d": 86400,
    "h": 3600,
    "m": 60,
    "s": 1,
    "ms": Decimal("0.001"),
}


class TimeParser:
    """Reads one file's times, and keeps what it noticed about their zone for `notes`.

    `zone` is that of times that carry none. `lines` are the file's, and are read only if a date
    such as `03/04/2025` comes up and no `date_order` is given. With `takes_origin`, the message
    for a number that is no time suggests that option.
    """

    def __init__(
        self,
        lines: Iterable[str],
        zone: ZoneInfo,
        date_order: DateOrder | None = None,
        *,
        takes_origin: bool = False,
    ) -> None:
        self._zone = zone
        self._spelled_dates = SpelledDates(lines, date_order)
        self._takes_origin = takes_origin
        self._has_local_times = False
        self._signs_of_wrong_zone = 0
        self._cached_start_of_hour = lru_cache(maxsize=4096)(self._start_of_hour)

    @property
    def zone_used(self) -> str:
        """The name of the zone in which times were read. Empty while each has carried its own."""
        return self._zone.key if self._has_local_times else ""

    def time(self, text: str, field: str) -> int | None:
        """The instant that `text` means. Of a time that the clocks showed twice, the first.

        It is `None` if the text stands for no time. A `ValueError` names the `field`.
        """
        return self.readings(text, field)[0]

    def readings(self, text: str, field: str) -> Readings:
        """All the instants that `text` can mean, for `in_order` to choose among."""
        # Nearly all times in large files have one of these two forms, so they get fast paths:
        # Unix seconds, and `2026-03-10T23:04:05`, in which the hour is looked up whole.
        if len(text) == 10 and text.isdigit() and text.isascii():
            return (known(int(text) * SECOND),)
        past_the_hour = _PAST_THE_HOUR.get(text[13:])
        if past_the_hour is not None:
            hour = self._cached_start_of_hour(text[:13])
            if hour:
                self._has_local_times = True
                return (hour + past_the_hour,)
        try:
            return self._parse(text)
        except (ValueError, OverflowError):
            raise self._not_a_time(text.strip(), field) from None

    def in_order(self, readings: list[Readings], elapsed: int | None) -> list[int | None]:
        """Pick the likeliest instant for each of a job's times.

        They must be listed in the order in which they happen, and the last two must be its start
        and its end. `elapsed` is how far apart those two are known to be.
        """
        times = [time for alternatives in readings for time in alternatives]
        if len(times) > len(readings):
            times = list(min(product(*readings), key=partial(_unlikeliness, elapsed)))
        if self._has_local_times and elapsed is not None:
            start, end = times[-2:]
            if start and end and abs(end - start - elapsed) in _CLOCK_CHANGES:
                self._signs_of_wrong_zone += 1
        return times

    def notes(self) -> Iterator[Note]:
        """What the summary should say about the zone, once the whole file has been read."""
        zone = self._zone.key
        if self._has_local_times:
            yield Note(f"Times that carry no zone were read in {zone}.", warning=False)
        if self._signs_of_wrong_zone:
            yield Note(
                f"The zone {zone} is probably wrong: times that it skips, or that are a clock "
                "change away from their elapsed time: {}. Import again with "
                f"{option('timezone')} and {option('replace', True)}.",
                self._signs_of_wrong_zone,
            )

    def _parse(self, text: str) -> Readings:
        may_be_iso = len(text) >= _SHORTEST_ISO_TIME and text[_YEAR_DIGITS] == "-"
        if may_be_iso:
            try:
                return self._instants(datetime.fromisoformat(text))
            except ValueError:
                pass
        text = text.strip()
        if text.lower() in MISSING_VALUES or text.startswith("0000-00-00"):
            return (None,)
        if compact := _COMPACT.fullmatch(text):
            return self._instants(datetime.fromisoformat(f"{compact['date']}T{compact['time']}"))
        if _NUMBER.fullmatch(text):
            return (_from_unix_time(_decimal(text)),)
        return self._instants(self._spelled_dates.parse(text))

    def _not_a_time(self, text: str, field: str) -> ValueError:
        message = f"{field} is {text[:40]!r}, which is not a time"
        if self._takes_origin and _NUMBER.fullmatch(text):
            message += f". {origin_hint()}"
        if _SPREADSHEET_DAY.fullmatch(text):
            message += ". If it is a spreadsheet's day number, format it as a date"
        return ValueError(message)

    def _instants(self, moment: datetime) -> Readings:
        if moment.tzinfo is not None:
            return (known(to_micros(moment)),)
        wall_time = to_micros(moment.replace(tzinfo=UTC))
        if known(wall_time) is None:
            return (None,)
        self._has_local_times = True
        first = wall_time - self._offset_at(wall_time, fold=0)
        second = wall_time - self._offset_at(wall_time, fold=1)
        if first < second:  # The clocks showed this time twice.
            return (known(first), known(second))
        if first > second:  # The clocks skipped it.
            self._signs_of_wrong_zone += 1
        return (known(first),)

    def _start_of_hour(self, text: str) -> int | None:
        """When an hour such as `2026-03-10T23` begins, if the clocks do not change in it."""
        if not _ISO_HOUR.fullmatch(text):
            return None
        try:
            wall_time = to_micros(datetime.fromisoformat(text + ":00Z"))
        except ValueError:
            return None
        if not FIRST_REAL + _TWO_DAYS < wall_time < END_OF_TIME - _TWO_DAYS:
            return None
        edges = (wall_time, wall_time + HOUR - 1)
        offsets = {self._offset_at(edge, fold) for edge in edges for fold in (0, 1)}
        return wall_time - offsets.pop() if len(offsets) == 1 else None

    def _offset_at(self, wall_time: int, fold: int) -> int:
        """The zone's offset at a local time, which is given as if it were in UTC."""
        return wall_time - to_micros(to_datetime(wall_time).replace(tzinfo=self._zone, fold=fold))


def origin_hint() -> str:
    """The advice for a table whose times are numbers too small to be Unix times."""
    return f"If times count seconds from the start of a trace, give that with {option('origin')}"


def duration(text: str, field: str) -> int | None:
    """A duration given as seconds, `[D-][HH:]MM:SS`, `1h 30m` or `PT1H30M`.

    It is `None` if the text stands for no value. A `ValueError` names the `field`.
    """
    if text.isdigit() and text.isascii() and len(text) < 13:
        return int(text) * SECOND
    if text == "00:00:00":  # A fast path for the suspended time of nearly every Slurm job.
        return 0
    tidy = ungrouped(text.strip().lower())
    if tidy in MISSING_VALUES or tidy == "invalid":
        return None
    if match := _DURATION_WITH_COLONS.fullmatch(tidy):
        return round(_seconds_with_colons(match) * SECOND)
    with_units = f"{tidy}s" if _NUMBER.fullmatch(tidy) else _ISO_DURATION_MARKS.sub("", tidy[:60])
    if not with_units or _NUMBER_AND_UNIT.sub("", with_units):
        raise ValueError(f"{field} is {text[:40]!r}, which is not a duration")
    seconds = Decimal(0)
    for number, unit in _NUMBER_AND_UNIT.findall(with_units):
        seconds += _decimal(number) * _SECONDS_IN[unit]
    return round(seconds * SECOND)


def _seconds_with_colons(match: re.Match[str]) -> Decimal:
    days = int(match["days"] or 0)
    last = _decimal(match["seconds"])
    if match["days"] and not match["hours"]:  # After days, two numbers are hours and minutes.
        return ((days * 24 + int(match["minutes"])) * 60 + last) * 60
    hours = days * 24 + int(match["hours"] or 0)
    return (hours * 60 + int(match["minutes"])) * 60 + last


def _decimal(number: str) -> Decimal:
    return Decimal(number.replace(",", "."))


class _Unlikeliness(NamedTuple):
    """What speaks against one choice of a job's times, with the weightiest first."""

    is_out_of_order: bool
    contradicts_elapsed: bool
    length: int  # Where nothing else tells, the shorter wait and hold are the likelier.


def _unlikeliness(elapsed: int | None, times: tuple[int | None, ...]) -> _Unlikeliness:
    present = [time for time in times if time is not None]
    start, end = times[-2:]
    contradicts_elapsed = False
    if start and end and elapsed is not None:
        contradicts_elapsed = abs(end - start - elapsed) > SECOND
    return _Unlikeliness(
        is_out_of_order=present != sorted(present),
        contradicts_elapsed=contradicts_elapsed,
        length=sum(later - earlier for earlier, later in pairwise(present)),
    )


def _from_unix_time(number: Decimal) -> int | None:
    """A Unix time in seconds, milliseconds, microseconds or nanoseconds.

    Its size tells which, as no real time fits two of them.
    """
    if number in (0, -1):
        return None
    if number * SECOND < FIRST_REAL:  # Perhaps a spreadsheet's day number, but no time.
        raise ValueError
    while number >= 10**11:
        number /= 1000
    return known(round(number * SECOND))
