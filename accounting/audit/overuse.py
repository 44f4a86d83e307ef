"""Checks that watch the holds go by in the order of time: capacity, and the billed unit."""

import heapq
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from accounting.audit.recount import amounts_in
from accounting.model.allocation import Capacity
from accounting.store.records import capacity
from accounting.store.scans import Hold

Place = tuple[str, str | None]  # A source, and one of its pools or all of them.


class Excess(NamedTuple):
    """The moment at which a resource was furthest over capacity. Amounts are in billionths."""

    over: int
    at: int
    offered: int


class CapacityWatch:
    """Looks at each place whenever a hold starts there, or its capacity changes."""

    def __init__(
        self, offers: Mapping[capacity.Place, Sequence[Capacity]], start: int, end: int
    ) -> None:
        self._places: dict[Place, _Place] = {
            place: _Place(own, start) for place, own in offers.items()
        }
        self._end = end

    def see(self, hold: Hold, end: int) -> None:
        for pool in (None, hold.resource_pool):
            if place := self._places.get((hold.source, pool)):
                place.start(hold, end)

    def excesses(self) -> Iterator[tuple[Place, str, Excess]]:
        for key, place in self._places.items():
            place.advance(self._end - 1)
            for worst in sorted(set(place.worst.values())):
                names = (name for name, own in place.worst.items() if own == worst)
                yield key, " and ".join(names), worst


class _Place:
    def __init__(self, offers: Sequence[Capacity], start: int) -> None:
        self.worst: dict[str, Excess] = {}
        self._times = [offer.since or 0 for offer in offers]
        self._limits = [{"slots": it.slots, **amounts_in(it.resources)} for it in offers]
        self._offer = bisect_right(self._times, start) - 1
        self._from = start
        self._used: Counter[str] = Counter()
        self._ends: list[tuple[int, int, int, dict[str, int]]] = []
        self._order = count()

    def start(self, hold: Hold, end: int) -> None:
        at = max(hold.start, self._from)
        if end > at:
            self.advance(at)
            amounts = amounts_in(hold.resources)
            self._used["slots"] += hold.slots
            for name, amount in amounts.items():
                self._used[name] += amount
            heapq.heappush(self._ends, (end, next(self._order), hold.slots, amounts))
            self._look(at)

    def advance(self, at: int) -> None:
        while self._offer + 1 < len(self._times) and self._times[self._offer + 1] <= at:
            self._offer += 1
            self._release(self._times[self._offer])
            self._look(self._times[self._offer])
        self._release(at)

    def _release(self, at: int) -> None:
        while self._ends and self._ends[0][0] <= at:
            _, _, slots, amounts = heapq.heappop(self._ends)
            self._used["slots"] -= slots
            for name, amount in amounts.items():
                self._used[name] -= amount

    def _look(self, at: int) -> None:
        for name, offered in self._limits[self._offer].items() if self._offer >= 0 else ():
            over = self._used[name] - offered
            if over > 0 and (name not in self.worst or over > self.worst[name].over):
                self.worst[name] = Excess(over, at, offered)


class UnitWatch:
    """A source bills in the resource whose amount equals the slots on all of its holds."""

    def __init__(self) -> None:
        self._units: dict[str, set[str]] = {}

    def see(self, hold: Hold) -> None:
        if hold.slots and (amounts := amounts_in(hold.resources)):
            known = self._units.get(hold.source, amounts)
            self._units[hold.source] = {name for name in known if amounts.get(name) == hold.slots}

    def clash(self) -> dict[str, str]:
        """Each source's unit, if they are known to differ."""
        units = list(self._units.values())
        if not any(units) or set.intersection(*units):
            return {}
        return {
            source: " or ".join(sorted(names)) or "a unit of its own"
            for source, names in sorted(self._units.items())
        }
