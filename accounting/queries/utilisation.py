"""Capacity beside usage, for the groups whose whole capacity is known."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from msgspec import structs

from accounting.model.counting import in_seconds
from accounting.model.days import days_between
from accounting.model.hours import cut_at_hours
from accounting.model.times import Window
from accounting.queries.calendar import Calendar
from accounting.queries.offered import Supply, supplies, under_aliases
from accounting.queries.parts import Part, parts
from accounting.queries.scope import CYCLES, PERIODS, GroupKey, Scope
from accounting.store.records.capacity import Place

# Capacity is stated for places, over time. No other group, such as a user, has any.
_GROUPINGS_WITH_CAPACITY = {*Place._fields, *PERIODS, *CYCLES}
_ROUNDING = 1e-12


class Line(NamedTuple):
    """What one row of a usage answer is about: a group, and a resource."""

    group: GroupKey
    resource: str


class Load(NamedTuple):
    """The resource-seconds on offer, and those that were used while the offer was known."""

    offered: float
    taken: float


class Utilisation:
    """The capacity of the places that a question takes in whole.

    The parts given to it must be grouped by source and pool at least, and be of the resources in
    `needs`.
    """

    def __init__(self, calendar: Calendar, resources: list[str] | None) -> None:
        self._calendar, self._resources = calendar, resources
        self.supplies = _supplies_in_scope(calendar)
        # A model's utilisation is known only if no use of its parent is of an unnamed model.
        asks_for_models = any(":" in name for name in resources or ())
        self.needs = None if self.supplies and asks_for_models else resources
        self._used_in_gaps: dict[tuple[Place, Window], list[Part]] = {}

    def by_group(self, scope: Scope, used: Sequence[Part]) -> dict[Line, Load]:
        """The load on each group and resource whose whole capacity is known."""
        if not self.supplies or scope.by - _GROUPINGS_WITH_CAPACITY:
            return {}

        def line_of(part: Part) -> Line:
            return Line(scope.regrouped(part.key), part.resource)

        offered: defaultdict[Line, float] = defaultdict(float)
        known: set[tuple[Place, str]] = set()
        for place in self.places(by_pool="resource_pool" in scope.by):
            for part in self._offered(place):
                offered[line_of(part)] += part.seconds
                known.add((place, part.resource))

        taken: defaultdict[Line, float] = defaultdict(float)
        for place, resource in known:
            for part in self._used_while_unknown(place, resource):
                taken[line_of(part)] -= part.seconds
        partly_unknown = set()
        by_line: defaultdict[Line, float] = defaultdict(float)
        for part in used:
            line = line_of(part)
            taken[line] += part.seconds
            by_line[line] += part.seconds
            if not any((place, part.resource) in known for place in _places_of(part.key)):
                partly_unknown.add(line)

        of_unnamed_models = _of_unnamed_models(by_line)
        return {
            line: Load(seconds, max(taken[line], 0))
            for line, seconds in offered.items()
            if line not in partly_unknown and _parent_of(line) not in of_unnamed_models
        }

    def places(self, by_pool: bool) -> list[Place]:
        """The places whose capacity adds up. A source's own takes in that of its pools."""
        if by_pool:
            return [place for place in self.supplies if place.resource_pool is not None]
        return [
            place
            for place in self.supplies
            if place.resource_pool is None or Place(place.source, None) not in self.supplies
        ]

    def _offered(self, place: Place) -> Iterator[Part]:
        """What a place offered in each of the answer's times, up to now."""
        offered: defaultdict[GroupKey, Counter[str]] = defaultdict(Counter)
        for time, windows in self._times.items():
            key = structs.replace(time, source=place.source, resource_pool=place.resource_pool)
            for window in windows:
                offered[key].update(self.supplies[place].over(window.start, window.end))
        for key, amounts in offered.items():
            for resource, exact in amounts.items():
                if exact and (self._resources is None or resource in self._resources):
                    yield Part(key.period, key, resource, in_seconds(exact))

    @cached_property
    def _times(self) -> dict[GroupKey, list[Window]]:
        """The range up to now, by period, weekday and hour as far as the answer is so grouped."""
        calendar = self._calendar
        times: defaultdict[GroupKey, list[Window]] = defaultdict(list)
        all_days = days_between(calendar.first, min(calendar.last, calendar.today))
        for group, days in groupby(all_days, calendar.scope.day_group):
            run = list(days)
            span = calendar.span(run[0], run[-1])
            window = Window(span.start, min(span.end, calendar.now))
            key = GroupKey(period=group.period, weekday=group.weekday)
            if "hour" in calendar.scope.by:
                for hour, piece in cut_at_hours(window, calendar.zone):
                    times[structs.replace(key, hour=hour)].append(piece)
            else:
                times[key].append(window)
        return times

    def _used_while_unknown(self, place: Place, resource: str) -> Iterator[Part]:
        """What was used of a resource in a place, at times when its capacity was not stated."""
        calendar = self._calendar
        window = calendar.span(calendar.first, calendar.last)
        filters = {"source": [place.source]}
        if place.resource_pool:
            filters["resource_pool"] = [place.resource_pool]
        by = calendar.scope.by.intersection(CYCLES).union(filters)
        there = calendar.scope._replace(by=by, filters=filters)
        start = max(window.start, calendar.began or 0)
        for gap in self.supplies[place].gaps(resource, start, window.end):
            if (place, gap) not in self._used_in_gaps:
                self._used_in_gaps[place, gap] = list(
                    parts(calendar, there, self.needs, during=gap)
                )
            yield from (
                part for part in self._used_in_gaps[place, gap] if part.resource == resource
            )


def _supplies_in_scope(calendar: Calendar) -> dict[Place, Supply]:
    scope = calendar.attribution.scope
    if scope.selects_owners:
        return {}
    return {
        place: supply
        for place, supply in under_aliases(supplies(calendar.tx), calendar.policy.aliases).items()
        if scope.admits_place(place.source, place.resource_pool)
    }


def _places_of(key: GroupKey) -> tuple[Place, Place]:
    """The pool of a group, and its whole source."""
    source = key.source or ""
    return Place(source, key.resource_pool), Place(source, None)


def _parent_of(line: Line) -> Line | None:
    """For a model such as `gpu:a100`, the same group's line for `gpu`."""
    parent, is_model, _ = line.resource.partition(":")
    return Line(line.group, parent) if is_model else None


def _of_unnamed_models(used: dict[Line, float]) -> set[Line]:
    """The parents of which some use names no model. Any of their models may have been busy."""
    of_named_models: defaultdict[Line | None, float] = defaultdict(float)
    for line, seconds in used.items():
        of_named_models[_parent_of(line)] += seconds
    return {
        line
        for line, seconds in used.items()
        if _parent_of(line) is None and seconds > of_named_models[line] * (1 + _ROUNDING)
    }
