"""The instants that the stamps of a log's lines mean.

A stamp is the server's local time, and names no zone. But some records also give their own time in
Unix seconds, and so show the server's offset from UTC. The records around them are read by that.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple
from zoneinfo import ZoneInfo

from accounting.importers.formats.pbs.records import Record, record_of
from accounting.importers.items import Note
from accounting.model.times import HOUR, SECOND, to_datetime, to_micros
from accounting.wording import option

DAY = 24 * HOUR

# By a record's type, the field that gives the time at which it was written.
_OWN_TIMES = {
    type: re.compile(rf" {field}=(?P<seconds>[0-9]{{9,10}})(?!\S)")
    for type, field in {"Q": "qtime", "S": "start", "R": "end", "E": "end"}.items()
}
_OFFSET_STEP = HOUR // 4  # Every zone's offset is a multiple of this.
_MAX_OFFSET = 14 * HOUR
_MAX_DELAY = 2 * SECOND  # From an event until its record is written.


class Reading(NamedTuple):
    """The instant that a stamp means."""

    time: int
    is_assumed: bool  # It rests on the user's zone, since the log shows no offset nearby.


class _Place(NamedTuple):
    """Where a record stands."""

    line: int
    stamp: int


@dataclass
class _Stretch:
    """A part of the log with one offset, from a record that shows it to another that does."""

    first: _Place
    last: _Place
    offset: int


class _Neighbour(NamedTuple):
    """The nearest record on one side that shows an offset. The better of two sorts first."""

    is_out_of_order: bool  # The clocks went back between the two, or files were joined there.
    distance: int
    stamp: int
    offset: int


class LogClock:
    """Reads the stamps of one file. It goes through the file once when it is made."""

    def __init__(self, lines: Iterable[str], zone: ZoneInfo) -> None:
        self._zone = zone
        self._stretches: list[_Stretch] = []
        self._last_of_day: dict[int, _Place] = {}
        self._has_assumed = False
        for number, line in enumerate(lines, 1):
            try:
                self._survey(record_of(number, line))
            except ValueError:
                continue  # The second pass reports it.

    def read(self, record: Record) -> Reading:
        """When a record was written."""
        reading = self._reading(_Place(record.line, record.stamp))
        self._has_assumed |= reading.is_assumed
        return reading

    def day_ends(self) -> dict[int, int]:
        """The time of the last record of each local day, by the day's number since the epoch."""
        return {day: self._reading(last).time for day, last in self._last_of_day.items()}

    def notes(self) -> Iterator[Note]:
        """What the summary should say about the zone, once the whole file has been read."""
        zone = self._zone.key
        if self._has_assumed:
            message = f"Records that have only a local time were read in {zone}."
            yield Note(message, warning=False)
        if not all(self._fits_zone(part.first.stamp, part.offset) for part in self._stretches):
            yield Note(
                f"The server's zone is not {zone}, so this file was read by its own Unix times. "
                f"The file of a day on which no job starts or ends needs {option('timezone')}.",
                warning=False,
            )

    def _survey(self, record: Record) -> None:
        place = _Place(record.line, record.stamp)
        day = place.stamp // DAY
        if place.stamp >= self._last_of_day.get(day, place).stamp:
            self._last_of_day[day] = place

        offset = _offset_shown(record)
        if offset is None:
            return
        current = self._stretches[-1] if self._stretches else None
        if current and current.offset == offset and abs(place.stamp - current.last.stamp) <= DAY:
            current.last = place
        else:
            self._stretches.append(_Stretch(place, place, offset))

    def _reading(self, place: _Place) -> Reading:
        following = bisect_right(self._stretches, place.line, key=attrgetter("first.line"))
        neighbours = []
        if following > 0:
            before = self._stretches[following - 1]
            if place.line <= before.last.line:
                return Reading(place.stamp - before.offset, is_assumed=False)
            gap = place.stamp - before.last.stamp
            neighbours.append(_Neighbour(gap < 0, abs(gap), before.last.stamp, before.offset))
        if following < len(self._stretches):
            after = self._stretches[following]
            gap = after.first.stamp - place.stamp
            neighbours.append(_Neighbour(gap < 0, abs(gap), after.first.stamp, after.offset))

        nearest = min((near for near in neighbours if near.distance <= DAY), default=None)
        if nearest is None:
            return Reading(place.stamp - self._zones_offset(place.stamp, fold=0), is_assumed=True)
        return Reading(place.stamp - self._offset_beside(nearest, place.stamp), is_assumed=False)

    def _offset_beside(self, neighbour: _Neighbour, stamp: int) -> int:
        """The neighbour's offset, unless the user's zone shows a clock change between the two."""
        if not self._fits_zone(neighbour.stamp, neighbour.offset):
            return neighbour.offset
        offsets = self._zones_offsets(stamp)
        if neighbour.offset in offsets and not neighbour.is_out_of_order:
            return neighbour.offset
        return min(offsets - {neighbour.offset}, default=neighbour.offset)

    def _fits_zone(self, stamp: int, offset: int) -> bool:
        return offset in self._zones_offsets(stamp)

    def _zones_offsets(self, stamp: int) -> set[int]:
        """The offsets that the user's zone has at a local time: two in a repeated hour."""
        return {self._zones_offset(stamp, fold) for fold in (0, 1)}

    def _zones_offset(self, stamp: int, fold: int) -> int:
        return stamp - to_micros(to_datetime(stamp).replace(tzinfo=self._zone, fold=fold))


def _offset_shown(record: Record) -> int | None:
    """The server's offset from UTC, if the record shows it."""
    pattern = _OWN_TIMES.get(record.type)
    own_time = pattern.search(record.message) if pattern else None
    if own_time is None:
        return None
    difference = record.stamp - int(own_time["seconds"]) * SECOND
    offset = difference - difference % _OFFSET_STEP
    if abs(offset) > _MAX_OFFSET or difference - offset > _MAX_DELAY:
        return None
    return offset
