"""The checks that need to see every hold: usage above capacity, and sources' differing units.

They watch the holds go by on their way to the recount, so that the records are scanned only once.
"""

import heapq
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import count
from typing import NamedTuple

from accounting.audit.checks import Audit
from accounting.audit.findings import Found, place_named
from accounting.model import counting
from accounting.model.allocation import Capacity
from accounting.model.amounts import UNIT, decode_resources
from accounting.model.checks import Kind
from accounting.model.counting import SLOTS
from accounting.model.life import Heartbeats
from accounting.model.times import END_OF_TIME, Window, written
from accounting.store.records.capacity import Place
from accounting.store.scans import ScannedHold

OVER_CAPACITY = Kind(
    "over-capacity",
    "warning",
    "Check the capacity, and look for jobs loaded twice. Oversubscription does this too.",
)
MIXED_UNITS = Kind(
    "mixed-units", "warning", "resource_aggregates adds them up, so bill from usage_daily."
)


class HoldChecks:
    """Pass all the holds of a window through `watched`, and then ask for the `findings`.

    `offers` has the capacity of the places that are to be checked.
    """

    def __init__(
        self,
        audit: Audit,
        window: Window,
        heartbeats: Heartbeats,
        offers: Mapping[Place, Sequence[Capacity]],
    ) -> None:
        self._audit = audit
        self._window = window
        self._heartbeats = heartbeats
        # By source and pool. The pool `None` stands for a capacity of the whole source. Plain
        # tuples find a `Place` too, and are quicker to make for every hold.
        self._places: dict[tuple[str, str | None], _CapacityWatch] = {
            place: _CapacityWatch(its_offers, window.start) for place, its_offers in offers.items()
        }
        self._units = _UnitWatch()

    def watched(self, holds: Iterable[ScannedHold]) -> Iterator[ScannedHold]:
        """Check each hold, and pass it on. They must be in the order of their starts."""
        for hold in holds:
            source, end = hold.owner.source, hold.end
            if end is None:
                now = self._audit.now
                end = counting.open_end(source, hold.seen, hold.watchers, self._heartbeats, now)
            if end > hold.start:
                self._units.see(hold)
                for pool in (None, hold.owner.resource_pool):
                    if place := self._places.get((source, pool)):
                        place.see(hold, end)
            yield hold

    def findings(self) -> Iterator[Found]:
        yield from self._over_capacity()
        yield from self._mixed_units()

    def _over_capacity(self) -> Iterator[Found]:
        """The worst moment of each resource. Those with the same figures share one finding."""
        last_instant = min(self._window.end, self._audit.now) - 1
        for (source, pool), place in self._places.items():
            place.advance(last_instant)
            for excess in sorted(set(place.worst.values())):
                names = " and ".join(name for name, worst in place.worst.items() if worst == excess)
                held, offered = (excess.offered + excess.over) / UNIT, excess.offered / UNIT
                message = (
                    f"{place_named(pool)} held {held:,.12g} of its {offered:,.12g} {names} "
                    f"at {written(excess.at)}, its worst moment."
                )
                yield Found(OVER_CAPACITY, self._audit.day_of(excess.at), message, source)

    def _mixed_units(self) -> Iterator[Found]:
        units = self._units.differing_units()
        if units:
            listed = "; ".join(f"{source} in {unit}" for source, unit in units.items())
            yield Found(MIXED_UNITS, None, f"The sources count slots differently: {listed}.")


class _Excess(NamedTuple):
    """A moment at which more of a resource was held than offered. Amounts are in billionths."""

    over: int
    at: int
    offered: int


class _Running(NamedTuple):
    """A hold that has started. These sort by their ends."""

    end: int
    number: int  # Unique, so that a tie never goes on to compare the holds.
    hold: ScannedHold


class _CapacityWatch:
    """Follows what one pool, or one whole source, holds and offers as time goes on.

    An excess can begin or grow only when a hold starts or the capacity changes, so it looks then.
    """

    def __init__(self, offers: Sequence[Capacity], start: int) -> None:
        self.worst: dict[str, _Excess] = {}  # For each resource that was ever over capacity.
        self._window = Window(start, END_OF_TIME)
        self._offer_times = [offer.since or 0 for offer in offers]
        self._offered = [{SLOTS: offer.slots, **_amounts(offer.resources)} for offer in offers]
        self._offers_begun = bisect_right(self._offer_times, start)  # The last of these applies.
        self._held: defaultdict[str, int] = defaultdict(int)
        self._running: list[_Running] = []  # A heap.
        self._numbers = count()

    def see(self, hold: ScannedHold, end: int) -> None:
        """Add a hold, which must not start before any that was seen earlier."""
        since, until = counting.clip(hold.start, end, self._window)
        if until <= since:
            return
        self.advance(since)
        self._held[SLOTS] += hold.slots
        for name, amount in _amounts(hold.resources).items():
            self._held[name] += amount
        heapq.heappush(self._running, _Running(until, next(self._numbers), hold))
        self._note_excesses(since)

    def advance(self, at: int) -> None:
        """Move on to the time `at`, and look at each change of capacity on the way."""
        while self._offers_begun < len(self._offer_times):
            changed_at = self._offer_times[self._offers_begun]
            if changed_at > at:
                break
            self._offers_begun += 1
            self._release_until(changed_at)
            self._note_excesses(changed_at)
        self._release_until(at)

    def _release_until(self, at: int) -> None:
        while self._running and self._running[0].end <= at:
            hold = heapq.heappop(self._running).hold
            self._held[SLOTS] -= hold.slots
            for name, amount in _amounts(hold.resources).items():
                self._held[name] -= amount

    def _note_excesses(self, at: int) -> None:
        if not self._offers_begun:
            return  # No capacity is known yet.
        for name, offered in self._offered[self._offers_begun - 1].items():
            over = self._held[name] - offered
            if over > 0 and (name not in self.worst or over > self.worst[name].over):
                self.worst[name] = _Excess(over, at, offered)


class _UnitWatch:
    """Works out what each source's slots are: the resource that equals them on all of its holds."""

    def __init__(self) -> None:
        self._candidates: dict[str, set[str]] = {}  # By source: the resources that still fit.

    def see(self, hold: ScannedHold) -> None:
        source, amounts = hold.owner.source, _amounts(hold.resources)
        candidates = self._candidates.get(source, amounts)
        if not (hold.slots and amounts and candidates):
            return
        self._candidates[source] = {name for name in candidates if amounts.get(name) == hold.slots}

    def differing_units(self) -> dict[str, str]:
        """Each source's unit, in words, if no one resource fits all of them. Otherwise empty."""
        candidates = list(self._candidates.values())
        if not any(candidates) or set.intersection(*candidates):
            return {}
        return {
            source: " or ".join(sorted(names)) or "a unit of its own"
            for source, names in sorted(self._candidates.items())
        }


@lru_cache(maxsize=4096)
def _amounts(resources: str | None) -> dict[str, int]:
    """Resources by name, in billionths. The result is shared, so it must not be changed."""
    return dict(decode_resources(resources or "{}"))
