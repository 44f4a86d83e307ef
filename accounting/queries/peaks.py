"""The most that was held, and waited for, at any one instant of each step of time.

A hold or a wait includes its start and not its end, so a release and a start at the same instant
do not overlap. A suspended job counts as holding all that it has, since no record says when it was
suspended. Aliases and units are those of the instant's day, as in `now`.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from itertools import accumulate, pairwise
from operator import mul, neg
from typing import NamedTuple

from accounting.model.counting import time_inside
from accounting.model.days import day_of
from accounting.model.owner import Owner
from accounting.model.times import Window
from accounting.queries.aliased import renamed_amounts
from accounting.queries.breakdown import ReportRange
from accounting.queries.offered import amounts_of
from accounting.store.chronology import Chronology, Interval

# A batch takes about so many new intervals. Memory grows only with how many are active at once.
_BATCH_SIZE = 10_000

_ShownOwner = Callable[[Owner], Owner | None]


class Share(NamedTuple):
    """What one user had of a peak."""

    username: str
    amount: int
    allocations: int


@dataclass
class Level:
    """How much of one resource was held, or waited for, in one step. Amounts are in billionths."""

    peak: int = 0
    peak_at: int | None = None  # The first instant of the peak. `None` if that is zero.
    largest: Sequence[Share] = ()  # Of the peak, the largest first.
    total: int = 0  # Billionths times microseconds. It is given only for waits.


Levels = dict[str, Level]  # Of one step, by resource.


class _Peak(NamedTuple):
    amount: int
    at: int


class _Batch:
    """A part of one step, and all the intervals that have time in it.

    Its methods take each interval's amount of one resource. They leave their loops to built-in
    functions, which are several times quicker.
    """

    def __init__(self, window: Window, intervals: list[Interval]) -> None:
        self.window, self.intervals = window, intervals
        # The sort is stable, so at one instant the ends come before the starts.
        self._times = [interval.end for interval in intervals]
        self._times += [interval.start for interval in intervals]
        self._in_order = sorted(range(len(self._times)), key=self._times.__getitem__)

    def peak(self, amounts: Sequence[int]) -> _Peak:
        """The highest sum of the amounts, and its first instant."""
        changes = [*map(neg, amounts), *amounts]
        after_each = list(accumulate(map(changes.__getitem__, self._in_order)))
        highest = max(after_each)
        reached_at = self._times[self._in_order[after_each.index(highest)]]
        # All of the intervals last into the window, so what began earlier still stands.
        return _Peak(highest, max(reached_at, self.window.start))

    def total(self, amounts: Sequence[int]) -> int:
        """The sum of each amount times its interval's time inside the window."""
        return sum(map(mul, amounts, self._lengths))

    @cached_property
    def _lengths(self) -> list[int]:
        start, end = window = self.window
        return [
            interval.end - interval.start
            if start <= interval.start and interval.end <= end
            else time_inside(interval.start, interval.end, window)
            for interval in self.intervals
        ]


class Sweep:
    """One pass through a report's holds or waits, in the order of time.

    `edges` are where each step starts, and then where the last one ends. Each peak gets the shares
    of up to `most_users` users.
    """

    def __init__(
        self, subject: ReportRange, edges: list[int], resources: list[str], most_users: int
    ) -> None:
        calendar = subject.calendar
        self._subject, self._resources, self._most_users = subject, resources, most_users
        self._steps = [Window(start, end) for start, end in pairwise(edges)]
        whole = Window(edges[0], edges[-1])
        self._chronology = Chronology(
            subject.record_filter, whole, calendar.heartbeats, calendar.now
        )
        # Jobs come in few shapes.
        self._amounts = lru_cache(maxsize=4096)(self._amounts_in_order)

    def held(self) -> list[Levels]:
        """The peaks of the holds in each step. What they add up to is for `usage` to say."""
        with closing(self._chronology.holds()) as holds:
            return self._levels(holds, with_totals=False)

    def pending(self) -> list[Levels]:
        """The peaks and the totals of the waits in each step."""
        with closing(self._chronology.waits()) as waits:
            return self._levels(waits, with_totals=True)

    def _levels(self, intervals: Iterator[Interval], *, with_totals: bool) -> list[Levels]:
        batches = _Batches(intervals)
        attribution, zone = self._subject.attribution, self._subject.calendar.zone
        by_step = []
        for step in self._steps:
            levels = {resource: Level() for resource in self._resources}
            for piece in self._subject.breakdown.pieces(step):
                owner_on_the_day = partial(attribution.owner_on, day_of(piece.start, zone))
                shown_owner = lru_cache(maxsize=4096)(owner_on_the_day)
                for window, active in batches.of(piece):
                    if not attribution.is_as_recorded:
                        active = [interval for interval in active if shown_owner(interval.owner)]
                    if active:
                        self._add(levels, _Batch(window, active), shown_owner, with_totals)
            by_step.append(levels)
        return by_step

    def _add(
        self, levels: Levels, batch: _Batch, shown_owner: _ShownOwner, with_totals: bool
    ) -> None:
        """Raise a step's levels by one batch."""
        intervals = batch.intervals
        requests = [self._amounts(interval.slots, interval.resources) for interval in intervals]
        peak_of = cache(batch.peak)  # The slots often equal another resource.
        for level, amounts in zip(levels.values(), zip(*requests, strict=True), strict=True):
            if not any(amounts):
                continue
            if with_totals:
                level.total += batch.total(amounts)
            peak = peak_of(amounts)
            if peak.amount > level.peak:
                level.peak, level.peak_at = peak.amount, peak.at
                level.largest = self._largest(intervals, amounts, peak.at, shown_owner)

    def _largest(
        self, intervals: list[Interval], amounts: Sequence[int], at: int, shown_owner: _ShownOwner
    ) -> list[Share]:
        """The users who have the most of these amounts at an instant."""
        if not self._most_users:
            return []
        totals: Counter[str] = Counter()
        numbers: Counter[str] = Counter()
        for interval, amount in zip(intervals, amounts, strict=True):
            is_counted = interval.start <= at < interval.end and amount
            if is_counted and (owner := shown_owner(interval.owner)):
                totals[owner.username] += amount
                numbers[owner.username] += 1
        ranked = sorted(totals, key=lambda username: (-totals[username], username))
        return [Share(name, totals[name], numbers[name]) for name in ranked[: self._most_users]]

    def _amounts_in_order(self, slots: int, resources: str | None) -> tuple[int, ...]:
        """A request's amount of each of the sweep's resources."""
        aliases = self._subject.attribution.aliases
        amounts = renamed_amounts(amounts_of(slots, resources).items(), aliases)
        return tuple(amounts.get(resource, 0) for resource in self._resources)


class _Batches:
    """Divides intervals, which come in the order of their starts, among consecutive windows."""

    def __init__(self, intervals: Iterator[Interval]) -> None:
        self._intervals = intervals
        self._upcoming = next(intervals, None)
        self._begun: list[Interval] = []

    def of(self, window: Window) -> Iterator[tuple[Window, list[Interval]]]:
        """The next window in parts, each with its intervals. No part has very many new ones."""
        start = window.start
        while start < window.end:
            self._begun = [interval for interval in self._begun if interval.end > start]
            end = self._read_on(Window(start, window.end))
            yield Window(start, end), self._begun
            start = end

    def _read_on(self, window: Window) -> int:
        """Take the intervals that start before a window ends. Returns how far it got."""
        begun, upcoming = self._begun, self._upcoming
        # Those that are carried over are worked on again, so at least as many new ones are taken.
        enough = 2 * len(begun) + _BATCH_SIZE
        end = window.end
        while upcoming is not None and upcoming.start < end:
            if len(begun) >= enough and upcoming.start > max(begun[-1].start, window.start):
                end = upcoming.start
                break
            begun.append(upcoming)
            upcoming = next(self._intervals, None)
        self._upcoming = upcoming
        return end
