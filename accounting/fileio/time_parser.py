"""Times and durations in their many spellings, as microseconds."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property, lru_cache, partial
from itertools import pairwise, product
from typing import Literal
from zoneinfo import ZoneInfo

from accounting.fileio.problems import Note, UnreadableError
from accounting.fileio.quantities import ungrouped
from accounting.model.times import (
    END_OF_TIME,
    FIRST_REAL,
    HOUR,
    SECOND,
    known,
    to_datetime,
    to_micros,
)

MISSING_VALUES = frozenset(("", "-", "unknown", "none", "null", "n/a", "na", "nan", "nat", "\\n"))
ORIGIN_HINT = "If times count seconds from the start of a trace, give that with --origin"

MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_NUMBER = re.compile(r"-?[0-9]{1,20}(?:[.,][0-9]{0,20})?")
_CLOCK = re.compile(
    r"(?:^|[\sT,_-])\s*(\d\d?):(\d\d)(?::(\d\d)([.,]\d+)?)?\s*(?:([ap])\.?m\.?)?"
    r"\s*(?:(?:utc|gmt)?([+-]\d\d(?::?\d\d)?)(?: [a-z]{3,5})?|(z|utc|gmt))?(?=$|\s+\d{4}$)",
    re.IGNORECASE,
)
_DAY_OR_MONTH = re.compile(r"(?<![\d/-])(\d\d?)([/-])(\d\d?)\2(?:\d{4}|\d\d)(?![\d/-])")
_SPAN = re.compile(r"(?:(\d{1,9})(?:-| days?,? ))?(?:(\d{1,9}):)?(\d{1,9}):(\d\d?(?:[.,]\d{1,9})?)")
_UNITS = re.compile(r"(\d{1,12}(?:[.,]\d{1,9})?)\s*(ms|d|h|m|s)[a-z]*\s*")
_COMPACT = re.compile(r"((?:19|20)\d{6})(\d{4}|\d{6})")  # As Unix times, all lie before 1977.
_HOUR = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d")
_PAST_THE_HOUR = {f":{n // 60:02}:{n % 60:02}": n * SECOND for n in range(3600)}
_TWO_DAYS = 48 * HOUR
_SECONDS_IN: dict[str, int | Decimal] = {
    "d": 86400,
    "h": 3600,
    "m": 60,
    "s": 1,
    "ms": Decimal("0.001"),
}


class TimeParser:
    """Reads one file's times, and keeps what it noticed about their zone."""

    def __init__(
        self,
        lines: Iterable[str],
        zone: ZoneInfo,
        date_order: Literal["dmy", "mdy"] | None = None,
        *,
        takes_origin: bool = False,
    ) -> None:
        self._lines, self._zone, self._date_order = lines, zone, date_order
        self._takes_origin = takes_origin
        self._local = self._misfits = 0
        self._hour = lru_cache(maxsize=4096)(self._start_of_hour)

    @property
    def zone_used(self) -> str:
        """Empty while every time has carried its own."""
        return self._zone.key if self._local else ""

    def time(self, text: str, field: str) -> int | None:
        """Of a time that the clocks showed twice, the first."""
        return self.readings(text, field)[0]

    def readings(self, text: str, field: str) -> tuple[int | None, ...]:
        """The instants that `text` can mean: two in the hour that repeats, and otherwise one."""
        if len(text) == 10 and text.isdigit() and text.isascii():
            return (known(int(text) * SECOND),)
        if (past := _PAST_THE_HOUR.get(text[13:])) is not None and (hour := self._hour(text[:13])):
            self._local += 1
            return (hour + past,)
        try:
            if len(text) > 15 and text[4] == "-":
                try:
                    return self._instants(datetime.fromisoformat(text))
                except ValueError:
                    pass
            text = text.strip()
            if text.lower() in MISSING_VALUES or text.startswith("0000-00-00"):
                return (None,)
            if compact := _COMPACT.fullmatch(text):
                return self._instants(datetime.fromisoformat("T".join(compact.groups())))
            if _NUMBER.fullmatch(text):
                return (_from_epoch(Decimal(text.replace(",", "."))),)
            return self._instants(self._spelled(text))
        except (ValueError, OverflowError):
            hint = ""
            if self._takes_origin and _NUMBER.fullmatch(text):
                hint += f". {ORIGIN_HINT}"
            if re.fullmatch(r"\d{5}([.,]\d+)?", text):
                hint += ". If it is a spreadsheet's day number, format it as a date"
            raise ValueError(f"{field} is {text[:40]!r}, which is not a time{hint}") from None

    def in_order(
        self, readings: list[tuple[int | None, ...]], elapsed: int | None
    ) -> list[int | None]:
        """Choose among the readings of times that follow each other, and end with a start and end.

        `elapsed` is how far apart those two are known to be.
        """
        chosen = [time for each in readings for time in each]
        if len(chosen) > len(readings):
            chosen = list(min(product(*readings), key=partial(_faults, elapsed)))
        start, end = chosen[-2], chosen[-1]
        if self._local and start and end and elapsed is not None and end - start != elapsed:
            self._misfits += abs(end - start - elapsed) in (HOUR, HOUR // 2)
        return chosen

    def notes(self) -> Iterator[Note]:
        zone = self._zone.key
        if self._local:
            yield Note(f"Times that carry no zone were read in {zone}.", warning=False)
        if self._misfits:
            yield Note(
                f"The zone {zone} is probably wrong: times that it skips, or that are a clock "
                "change away from their elapsed time: {}. Import again with --timezone and "
                "--replace.",
                self._misfits,
            )

    def _instants(self, moment: datetime) -> tuple[int | None, ...]:
        if moment.tzinfo is not None:
            return (known(to_micros(moment)),)
        wall = to_micros(moment.replace(tzinfo=UTC))
        if known(wall) is None:
            return (None,)
        self._local += 1
        first, second = (wall - self._offset_at(wall, fold) for fold in (0, 1))
        self._misfits += first > second
        return (known(first), known(second)) if first < second else (known(first),)

    def _start_of_hour(self, text: str) -> int | None:
        """Of an hour such as `2026-03-10T23`, if it is real and the clocks do not change in it."""
        if not _HOUR.fullmatch(text):
            return None
        try:
            wall = to_micros(datetime.fromisoformat(text + ":00Z"))
        except ValueError:
            return None
        if not FIRST_REAL + _TWO_DAYS < wall < END_OF_TIME - _TWO_DAYS:
            return None
        offsets = {self._offset_at(at, fold) for at in (wall, wall + HOUR - 1) for fold in (0, 1)}
        return wall - offsets.pop() if len(offsets) == 1 else None

    def _offset_at(self, wall: int, fold: int) -> int:
        return wall - to_micros(to_datetime(wall).replace(tzinfo=self._zone, fold=fold))

    def _spelled(self, text: str) -> datetime:
        if len(text) > 60:
            raise ValueError
        clock = _CLOCK.search(text)
        if clock is None:
            if re.fullmatch(r"\d{8}T\d{6}\S*", text):
                return datetime.fromisoformat(text)
            return datetime(*self._date(text))
        hour, minute, second, fraction, half, offset, utc = clock.groups()
        if half and not 1 <= int(hour) <= 12:
            raise ValueError
        hour = int(hour) % 12 + 12 * (half.lower() == "p") if half else int(hour)
        day = datetime(*self._date(text[: clock.start()] + text[clock.end() :])).date()
        zone = offset or ("Z" if utc else "")
        return datetime.fromisoformat(
            f"{day}T{hour:02}:{minute}:{second or '00'}{fraction or ''}{zone}"
        )

    def _date(self, text: str) -> tuple[int, int, int]:
        text = re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|\bat\b", "", text.lower().strip())
        parts = re.findall(r"[a-z]+|[0-9]+", re.sub(r"(?<=\d)(st|nd|rd|th)", "", text))
        if len(parts) != 3 or re.search(r"[^a-z0-9\s,./-]", text):
            raise ValueError
        named = [n for n, part in enumerate(parts) if not part.isdigit()]
        a, b, c = (int(it) if it.isdigit() else MONTHS.index(it[:3]) + 1 for it in parts)
        if a > 31:
            return a, b, c
        day_first = named != [0] if named else "." in text or a == b or self._day_comes_first(text)
        year = c if c > 99 else 2000 + c - 100 * (c > 69)
        return (year, b, a) if day_first else (year, a, b)

    def _day_comes_first(self, text: str) -> bool:
        if (order := self._date_order or self._evident_order) is None:
            raise UnreadableError(
                f"the date {text} could be day/month or month/day, and the file's other dates do "
                "not settle it. Say which with --date-order dmy or --date-order mdy"
            )
        return order == "dmy"

    @cached_property
    def _evident_order(self) -> str | None:
        orders = {
            "dmy" if int(first) > 12 else "mdy"
            for line in self._lines
            for first, _, second in _DAY_OR_MONTH.findall(line)
            if min(int(first), int(second)) <= 12 < max(int(first), int(second)) <= 31
        }
        return orders.pop() if len(orders) == 1 else None


def _faults(elapsed: int | None, times: tuple[int | None, ...]) -> tuple[bool, bool, int]:
    present = [time for time in times if time is not None]
    *_, start, end = times
    wrong = bool(elapsed is not None and start and end and abs(end - start - elapsed) > SECOND)
    # Where nothing else tells, the shorter wait and hold are the likelier.
    return present != sorted(present), wrong, sum(b - a for a, b in pairwise(present))


def _from_epoch(number: Decimal) -> int | None:
    """Seconds, milliseconds, microseconds or nanoseconds. No real time fits two of them."""
    if number in (0, -1):
        return None
    if number * SECOND < FIRST_REAL:  # Perhaps a spreadsheet's day number, but no time.
        raise ValueError
    while number >= 10**11:
        number /= 1000
    return known(round(number * SECOND))


def duration(text: str, field: str) -> int | None:
    """Seconds, `[D-][HH:]MM:SS`, `1h 30m` or `PT1H30M`."""
    if text.isdigit() and text.isascii() and len(text) < 13:
        return int(text) * SECOND
    if text == "00:00:00":
        return 0
    plain = ungrouped(text.strip().lower())
    if plain in MISSING_VALUES or plain == "invalid":
        return None
    if span := _SPAN.fullmatch(plain):
        days, hours, minutes, seconds = (
            Decimal((it or "0").replace(",", ".")) for it in span.groups()
        )
        if span[1] and not span[2]:  # D-HH:MM
            hours, minutes, seconds = minutes, seconds, Decimal(0)
        return round((((days * 24 + hours) * 60 + minutes) * 60 + seconds) * SECOND)
    units = f"{plain}s" if _NUMBER.fullmatch(plain) else re.sub(r"^pt?|(?<=d)t", "", plain[:60])
    if units and not _UNITS.sub("", units):
        parts = (
            Decimal(n.replace(",", ".")) * _SECONDS_IN[unit] for n, unit in _UNITS.findall(units)
        )
        return round(sum(parts, Decimal(0)) * SECOND)
    raise ValueError(f"{field} is {text[:40]!r}, which is not a duration")
