"""Hours of the day, as the clock on the wall shows them in the ledger's time zone.

An hour that the clocks repeat counts twice under one number, and one that they skip has no time.
"""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from accounting.model.times import HOUR, Window, to_datetime

HOURS_IN_A_DAY = 24

_DAY = HOURS_IN_A_DAY * HOUR
_MICROSECOND = timedelta(microseconds=1)


class Ends(NamedTuple):
    """Where on the wall clock some holds start, or where they end. All do so in the same hour."""

    hour: int
    micros_past: int  # How far past the full hour, of all of them together.


class HourTally:
    """The time that some holds spent in each hour of the day, while the zone's offset was one."""

    __slots__ = ("micros",)

    def __init__(self) -> None:
        self.micros = [0] * HOURS_IN_A_DAY

    def add(self, holds: int, starts: Ends, ends: Ends, micros: int) -> None:
        """Add so many holds, which lasted `micros` together. They may differ by whole days."""
        hours_apart = (ends.hour - starts.hour) % HOURS_IN_A_DAY
        self.micros[starts.hour] -= starts.micros_past
        for hour in range(starts.hour, starts.hour + hours_apart):
            self.micros[hour % HOURS_IN_A_DAY] += holds * HOUR
        self.micros[ends.hour] += ends.micros_past

        added = holds * hours_apart * HOUR - starts.micros_past + ends.micros_past
        if whole_days := (micros - added) // _DAY:
            self.micros = [so_far + whole_days * HOUR for so_far in self.micros]


def ends_of_equal_holds(holds: int, starts: Ends, micros: int) -> Ends:
    """Where some holds end that all start at one instant, and that share `micros` equally."""
    hours_later, micros_past = divmod((starts.micros_past + micros) // holds, HOUR)
    return Ends((starts.hour + hours_later) % HOURS_IN_A_DAY, holds * micros_past)


def offset_at(instant: int, zone: ZoneInfo) -> int:
    """How many microseconds the wall clock is ahead of UTC."""
    offset = to_datetime(instant).astimezone(zone).utcoffset() or timedelta()
    return offset // _MICROSECOND


def cut_at_clock_changes(window: Window, zone: ZoneInfo) -> Iterator[Window]:
    """The window in pieces, inside each of which the zone keeps one offset."""
    start = window.start
    while start < window.end:
        end = _next_change(Window(start, window.end), zone)
        yield Window(start, end)
        start = end


def cut_at_hours(window: Window, zone: ZoneInfo) -> Iterator[tuple[int, Window]]:
    """Each piece of a window that lies in one hour, after the number of that hour."""
    for piece in cut_at_clock_changes(window, zone):
        start, offset = piece.start, offset_at(piece.start, zone)
        while start < piece.end:
            hours, micros_past = divmod(start + offset, HOUR)
            end = min(start - micros_past + HOUR, piece.end)
            yield hours % HOURS_IN_A_DAY, Window(start, end)
            start = end


def _next_change(window: Window, zone: ZoneInfo) -> int:
    """The first instant at which the offset is not that of the window's start, or else its end."""
    offset = offset_at(window.start, zone)

    def has_changed(instant: int) -> bool:
        return offset_at(instant, zone) != offset

    # No zone changes its clocks and changes them back within a day.
    for start in range(window.start, window.end, _DAY):
        end = min(start + _DAY, window.end)
        if has_changed(end):
            return start + bisect_left(range(start, end), True, key=has_changed)
    return window.end
