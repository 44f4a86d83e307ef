"""The most that was held, and waited for, at any one instant of each step of time.

A hold or a wait includes its start and not its end, so a release and a start at the same instant
do not overlap. A suspended job counts as holding all that it has, since no record says when it was
suspended. Aliases and units are those of the instant's day, as in `now`.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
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


class _Batch(NamedTuple):
    """A part of one step, and all the intervals that have time in it."""

    window: Window
    intervals: list[Interval]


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
        """Raise a step's levels by one batch. Built-in functions do the work for each resource."""
        window, intervals = batch
        starts = [interval.start for interval in intervals]
        ends = [interval.end for interval in intervals]
        # The sort is stable, so at one instant the ends come before the starts.
        times = ends + starts
        in_order = sorted(range(len(times)), key=times.__getitem__)
        lengths = []
        if with_totals:
            lengths = list(map(partial(time_inside, window=window), starts, ends))

        requests = [self._amounts(interval.slots, interval.resources) for interval in intervals]
        for level, amounts in zip(levels.values(), zip(*requests, strict=True), strict=True):
            if not any(amounts):
                continue
            level.total += sum(map(mul, amounts, lengths))
            changes = [*map(neg, amounts), *amounts]
            after_each = list(accumulate(map(changes.__getitem__, in_order)))
            highest = max(after_each)
            if highest > level.peak:
                # All of the intervals last into the window, so what began earlier still stands.
                at = max(times[in_order[after_each.index(highest)]], window.start)
                level.peak, level.peak_at = highest, at
                level.largest = self._largest(intervals, amounts, at, shown_owner)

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

    def of(self, window: Window) -> Iterator[_Batch]:
        """The next window, in as many parts as it takes to keep each batch small."""
        start = window.start
        while start < window.end:
            self._begun = [interval for interval in self._begun if interval.end > start]
            end = self._read_on(Window(start, window.end))
            yield _Batch(Window(start, end), self._begun)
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
