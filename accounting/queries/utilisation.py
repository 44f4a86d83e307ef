"""Capacity beside usage, for the groups whose whole capacity is known."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from accounting.model.allocation import Capacity
from accounting.model.days import days_between
from accounting.queries.calendar import Calendar
from accounting.queries.offered import Place, offered_over
from accounting.queries.parts import Part, parts
from accounting.queries.scope import Key, Scope
from accounting.rollup.counting import in_seconds
from accounting.store import capacity


class Utilisation:
    """Give it parts that are grouped by source and pool at least."""

    def __init__(self, calendar: Calendar, resources: list[str] | None) -> None:
        scope = calendar.scope
        self._calendar, self._resources = calendar, resources
        of_some_users = scope.labels or scope.filters.keys() & {"username", "project"}
        self.offers: Mapping[Place, Sequence[Capacity]] = {
            place: own
            for place, own in ({} if of_some_users else capacity.offers(calendar.tx)).items()
            if scope.admits((place[0], None, place[1], None), None)
        }
        self._early: dict[Place, list[Part]] = {}

    def by_group(
        self, scope: Scope, used: Iterable[Part]
    ) -> dict[tuple[Key, str], tuple[float, float]]:
        """For each group and resource: the seconds offered, and those used since that is known."""
        if not self.offers or scope.by & {"username", "project", "label"}:
            return {}

        def group(key: Key) -> Key:
            return scope.grouped((key[0] if scope.period else None, *key[1:5], None))

        places = self._places("resource_pool" in scope.by)
        figures: defaultdict[tuple[Key, str], list[float]] = defaultdict(lambda: [0.0, 0.0])
        known = set()
        for place in places:
            for key, name, seconds in self._offered(place):
                figures[group(key), name][0] += seconds
                known.add((place, name))
            for _, key, name, seconds in self._before_it_was_known(place):
                figures[group(key), name][1] -= seconds
        unknown = set()
        for _, key, name, seconds in used:
            figures[group(key), name][1] += seconds
            if not {((key[1], key[3]), name), ((key[1], None), name)} & known:
                unknown.add((group(key), name))
        return {
            it: (own[0], max(own[1], 0))
            for it, own in figures.items()
            if own[0] and it not in unknown
        }

    def _places(self, by_pool: bool) -> list[Place]:
        """A source's own capacity takes in that of its pools."""
        if by_pool:
            return [place for place in self.offers if place[1] is not None]
        return [it for it in self.offers if it[1] is None or (it[0], None) not in self.offers]

    def _offered(self, place: Place) -> Iterator[tuple[Key, str, float]]:
        calendar = self._calendar
        wanted = days_between(calendar.first, min(calendar.last, calendar.today))
        for period, own in groupby(wanted, calendar.scope.period_of):
            run = list(own)
            start, end = calendar.span(run[0], run[-1])
            for name, exact in offered_over(
                self.offers[place], start, min(end, calendar.now)
            ).items():
                if exact and (self._resources is None or name in self._resources):
                    yield (period, place[0], None, place[1], None, None), name, in_seconds(exact)

    def _before_it_was_known(self, place: Place) -> list[Part]:
        calendar, since = self._calendar, self.offers[place][0].since or 0
        if since <= max(calendar.began or 0, calendar.span(calendar.first, calendar.first)[0]):
            return []
        if place not in self._early:
            there = {"source": [place[0]]} | ({"resource_pool": [place[1]]} if place[1] else {})
            scope = calendar.scope._replace(by=frozenset(there), filters=there)
            self._early[place] = list(parts(calendar, scope, self._resources, before=since))
        return self._early[place]
