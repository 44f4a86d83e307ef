"""Capacity beside usage, for the groups whose whole capacity is known."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from accounting.model.days import days_between
from accounting.queries.calendar import Calendar
from accounting.queries.offered import Place, supplies
from accounting.queries.parts import Part, parts
from accounting.queries.scope import Key, Scope
from accounting.rollup.counting import in_seconds


class Utilisation:
    """Give it parts that are grouped by source and pool at least, of the resources in `needs`."""

    def __init__(self, calendar: Calendar, resources: list[str] | None) -> None:
        scope = calendar.scope
        self._calendar, self._resources = calendar, resources
        of_some_users = scope.labels or scope.filters.keys() & {"username", "project"}
        self.supplies = {
            place: supply
            for place, supply in ({} if of_some_users else supplies(calendar.tx)).items()
            if scope.admits((place[0], None, place[1], None), None)
        }
        has_models = self.supplies and any(":" in name for name in resources or ())
        self.needs = None if has_models else resources
        self._in_gaps: dict[tuple[Place, tuple[int, int]], list[Part]] = {}

    def by_group(
        self, scope: Scope, used: Sequence[Part]
    ) -> dict[tuple[Key, str], tuple[float, float]]:
        """For each group and resource: the seconds offered, and those used while that is known."""
        if not self.supplies or scope.by & {"username", "project", "label"}:
            return {}

        def group(key: Key) -> Key:
            return scope.grouped((key[0] if scope.period else None, *key[1:5], None))

        offered: defaultdict[tuple[Key, str], float] = defaultdict(float)
        taken: defaultdict[tuple[Key, str], float] = defaultdict(float)
        known = set()
        for place in self.places("resource_pool" in scope.by):
            for key, name, seconds in self._offered(place):
                offered[group(key), name] += seconds
                known.add((place, name))
        for place, name in known:
            for _, key, _, seconds in self._while_unknown(place, name):
                taken[group(key), name] -= seconds
        unknown = set()
        for _, key, name, seconds in used:
            taken[group(key), name] += seconds
            if not {((key[1], key[3]), name), ((key[1], None), name)} & known:
                unknown.add((group(key), name))
        vague = _of_no_model([part._replace(key=group(part.key)) for part in used])
        return {
            (key, name): (seconds, max(taken[key, name], 0))
            for (key, name), seconds in offered.items()
            if (key, name) not in unknown
            and not (":" in name and (key, name.partition(":")[0]) in vague)
        }

    def places(self, by_pool: bool) -> list[Place]:
        """A source's own capacity takes in that of its pools."""
        if by_pool:
            return [place for place in self.supplies if place[1] is not None]
        return [it for it in self.supplies if it[1] is None or (it[0], None) not in self.supplies]

    def _offered(self, place: Place) -> Iterator[tuple[Key, str, float]]:
        calendar = self._calendar
        wanted = days_between(calendar.first, min(calendar.last, calendar.today))
        for period, own in groupby(wanted, calendar.scope.period_of):
            run = list(own)
            start, end = calendar.span(run[0], run[-1])
            for name, exact in self.supplies[place].over(start, min(end, calendar.now)).items():
                if exact and (self._resources is None or name in self._resources):
                    yield (period, place[0], None, place[1], None, None), name, in_seconds(exact)

    def _while_unknown(self, place: Place, name: str) -> Iterator[Part]:
        calendar = self._calendar
        start, end = calendar.span(calendar.first, calendar.last)
        there = {"source": [place[0]]} | ({"resource_pool": [place[1]]} if place[1] else {})
        scope = calendar.scope._replace(by=frozenset(there), filters=there)
        for gap in self.supplies[place].gaps(name, max(start, calendar.began or 0), end):
            if (place, gap) not in self._in_gaps:
                self._in_gaps[place, gap] = list(parts(calendar, scope, self.needs, during=gap))
            yield from (it for it in self._in_gaps[place, gap] if it.resource == name)


def _of_no_model(used: Sequence[Part]) -> set[tuple[Key, str]]:
    """Where some use of a resource names no model. Then any of its models may have been busy."""
    whole: defaultdict[tuple[Key, str], float] = defaultdict(float)
    named: defaultdict[tuple[Key, str], float] = defaultdict(float)
    for _, key, name, seconds in used:
        parent, is_model, _ = name.partition(":")
        (named if is_model else whole)[key, parent] += seconds
    return {it for it, seconds in whole.items() if seconds > named[it] * (1 + 1e-12)}
