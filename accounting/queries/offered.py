"""What capacity offers: at an instant, and over a stretch of time."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from accounting.model.amounts import decode_resources
from accounting.model.times import END_OF_TIME
from accounting.store.engine.database import Transaction
from accounting.store.records import capacity, import_state, recorders

Place = tuple[str, str | None]  # A source, and one of its pools or all of them.


class Supply(NamedTuple):
    """The offer of one place. A resource that an offer leaves out is unknown while that stands."""

    times: Sequence[int]  # When each offer begins, and then when the last one ends.
    offers: Sequence[dict[str, int]]  # In billionths.

    def at(self, time: int) -> dict[str, int]:
        number = bisect_right(self.times, time)
        return self.offers[number - 1] if 0 < number < len(self.times) else {}

    def over(self, start: int, end: int) -> Counter[str]:
        """In billionths times microseconds."""
        total: Counter[str] = Counter()
        for since, until, offer in self._pieces(start, end):
            for name, amount in offer.items():
                total[name] += amount * (until - since)
        return total

    def gaps(self, name: str, start: int, end: int) -> Iterator[tuple[int, int]]:
        """The stretches in which this resource's capacity is unknown."""
        for since, until, offer in self._pieces(start, end):
            if name in offer:
                if start < since:
                    yield start, since
                start = until
        if start < end:
            yield start, end

    def _pieces(self, start: int, end: int) -> Iterator[tuple[int, int, dict[str, int]]]:
        times = self.times
        stop = min(bisect_right(times, end), len(self.offers))
        for number in range(max(bisect_right(times, start) - 1, 0), stop):
            since, until = max(times[number], start), min(times[number + 1], end)
            if since < until:
                yield since, until, self.offers[number]


def supplies(tx: Transaction, grace: int = 0) -> dict[Place, Supply]:
    """Those of a source with no master end `grace` after its imported records do."""
    offers = capacity.offers(tx)
    ends = import_state.of_each_source(tx, import_state.LAST_TIME) if offers else {}
    live = recorders.sources(tx) if ends else set()
    found = {}
    for place, own in offers.items():
        end = END_OF_TIME if place[0] in live else ends.get(place[0], END_OF_TIME) + grace
        times = [min(it.since or 0, end) for it in own]
        found[place] = Supply([*times, end], [amounts_of(*it[2:]) for it in own])
    return found


def amounts_of(slots: int | None, resources: str | None) -> dict[str, int]:
    return {"slots": slots or 0, **dict(decode_resources(resources or "{}"))}
