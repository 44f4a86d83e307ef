"""How far the source's logs reach, and so how long a job with no end is known to have gone on.

A log has no line for a job that merely goes on. So an open job counts to the last record of the
unbroken series of days that its own last record is in. The import state has two kinds of topic:

    export       By the number of each local day that has a record, the time of its last one.
    alive DAY    The jobs that were left open where the logs ended, on that day.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from accounting.importers.formats.pbs.clock import DAY
from accounting.importers.items import Context, StateEntry
from accounting.model.times import CLOCK_SKEW

# A job whose end was never logged must not count for ever.
MAX_UNSEEN = 30 * DAY

_DAYS = "export"


class Horizon(NamedTuple):
    """How far an open job counts."""

    time: int
    day: int | None  # The last day of the logs, or `None` if further logs would not move the time.


class _Series(NamedTuple):
    """Consecutive days that all have records."""

    first_day: int
    last_day: int
    end: int


class Coverage:
    """The days of all the source's logs. Make it after the file's `entries` have been yielded."""

    def __init__(self, context: Context) -> None:
        stored = context.recall([_DAYS]).get(_DAYS, {})
        self._series: list[_Series] = []
        for day, end in sorted((int(day), end) for day, end in stored.items()):
            if self._series and self._series[-1].last_day == day - 1:
                earlier = self._series.pop()
                self._series.append(_Series(earlier.first_day, day, max(earlier.end, end)))
            else:
                self._series.append(_Series(day, day, end))

    def horizon(self, last_record: int) -> Horizon:
        """The horizon of an open job whose last record has this time."""
        for series in self._series:
            # A local day begins less than a day before the same day in UTC.
            if (series.first_day - 1) * DAY < last_record <= series.end + CLOCK_SKEW:
                if series.end >= last_record + MAX_UNSEEN:
                    return Horizon(last_record + MAX_UNSEEN, day=None)
                return Horizon(max(series.end, last_record), series.last_day)
        return Horizon(last_record, day=None)


def entries(day_ends: Mapping[int, int], as_of: int | None) -> Iterator[StateEntry]:
    """Record a file's days. The user's `as_of` says that nothing more happened until then."""
    for day, end in day_ends.items():
        yield StateEntry(_DAYS, str(day), end)
    if as_of and day_ends:
        yield StateEntry(_DAYS, str(max(day_ends)), as_of)


def open_on(day: int, job: str) -> StateEntry:
    """Record that a job is open where the logs end."""
    return StateEntry(_topic_of_open_jobs(day), job)


def left_open(context: Context, days: Iterable[int]) -> set[str]:
    """The jobs whose horizons a file with these days may move."""
    topics = {_topic_of_open_jobs(day - before) for day in days for before in (0, 1)}
    return {job for jobs in context.recall(topics).values() for job in jobs}


def _topic_of_open_jobs(day: int) -> str:
    return f"alive {day}"
