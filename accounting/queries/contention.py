"""What else held or wanted a pool's resources during one wait, and whether there was room."""

from collections import Counter
from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

from accounting.model.allocation import OPEN, Allocation
from accounting.model.silence import LIMIT_WITHOUT_HEARTBEATS
from accounting.model.times import END_OF_TIME, earliest
from accounting.queries.now import silent_from, with_sole_models
from accounting.queries.offered import Supply, amounts_of, supplies
from accounting.queries.waits import size_of
from accounting.store import intervals, present
from accounting.store.engine.database import Transaction
from accounting.store.records import clocks

Amounts = Mapping[str, int]


class Rival(NamedTuple):
    id: str
    allocation: Allocation
    amounts: Amounts
    until: int  # Its end, or while it is open, when it would fall silent.

    @property
    def since(self) -> int:
        """What is granted is no longer free, even if its hold begins later."""
        return earliest(self.allocation.grant, self.allocation.start) or END_OF_TIME

    def holds_at(self, at: int) -> bool:
        return self.since <= at < self.until

    def waits_at(self, at: int) -> bool:
        it = self.allocation
        return (it.request or END_OF_TIME) <= at < ((it.grant or 0) if it.granted else self.until)


class Stretch(NamedTuple):
    start: int
    end: int
    is_full: bool | None  # `None` where no capacity is known.


class Contention:
    """Where only the source has a capacity, all of its pools share that."""

    def __init__(
        self,
        tx: Transaction,
        source: str,
        id: str,
        own: Allocation,
        span: tuple[int, int],
        now: int,
    ) -> None:
        pool, offers = own.description.resource_pool, supplies(tx, LIMIT_WITHOUT_HEARTBEATS)
        self.is_shared = (source, pool) not in offers and (source, None) in offers
        self._supply = offers.get((source, None if self.is_shared else pool), Supply((), ()))
        self._span = span
        models = self._supply.at(span[1])
        self.asked = _amounts(own, models)
        place = {"source": [source]} | ({} if self.is_shared else {"resource_pool": [pool]})
        heartbeats = clocks.true_heartbeats(tx, now)
        self.rivals = []
        for each in present.during(tx, *span, place):
            if each.id != id:
                it = each.allocation
                until = silent_from(each, heartbeats, now) if it.ending == OPEN else it.end or 0
                self.rivals.append(Rival(each.id, it, _amounts(it, models), until))

    def offered(self, at: int) -> dict[str, int]:
        """Of each resource that is asked for, as far as capacity tells."""
        stated = self._supply.at(at)
        found = {name: stated[name] for name in self.asked if name in stated}
        for name in self.asked.keys() - found.keys():
            parent = name.partition(":")[0]
            # Where other models make up all of its parent, there is none of this one.
            if parent in stated and stated[parent] == sum(
                n for it, n in stated.items() if it.startswith(f"{parent}:")
            ):
                found[name] = 0
        return found

    def short_of(self, held: Amounts, at: int) -> dict[str, int]:
        """How much of each resource is lacking, beside what is held."""
        lacks = (
            (name, self.asked[name] - max(n - held.get(name, 0), 0))
            for name, n in self.offered(at).items()
        )
        return {name: n for name, n in lacks if n > 0}

    def stretches(self) -> list[Stretch]:
        """The wait, cut wherever the answer changes."""
        start, end = self._span
        steps: list[tuple[int, int, Amounts]] = [(start, 0, {}), (end, 0, {})]
        steps += ((at, 0, {}) for at in self._supply.times if start < at < end)
        for it in self.rivals:
            since, until = max(it.since, start), min(it.until, end)
            if since < until:
                steps += ((since, 1, it.amounts), (until, -1, it.amounts))
        held: Counter[str] = Counter()
        found: list[Stretch] = []
        for at, own in groupby(sorted(steps, key=lambda step: step[0]), key=lambda step: step[0]):
            for _, sign, amounts in own:
                for name in self.asked:
                    held[name] += sign * amounts.get(name, 0)
            is_full = bool(self.short_of(held, at)) if self.is_known(at) else None
            if at < end and not (found and found[-1].is_full == is_full):
                if found:
                    found[-1] = found[-1]._replace(end=at)
                found.append(Stretch(at, end, is_full))
        return found

    def is_known(self, at: int) -> bool:
        return bool(self.offered(at) if self.asked else self._supply.at(at))


def like_waits(tx: Transaction, source: str, own: Allocation, start: int, end: int) -> list[int]:
    """The lengths of the waits of its pool and size class that were granted in this time."""
    like = source, own.description.resource_pool, size_of(own.description.slots or 0)
    return [
        length
        for who, slots, length in intervals.each_granted_wait(tx, start, end)
        if (who[0], who[3], size_of(slots)) == like
    ]


def total(rivals: list[Rival]) -> Counter[str]:
    summed: Counter[str] = Counter()
    for it in rivals:
        summed.update(it.amounts)
    return summed


def _amounts(it: Allocation, offered: Amounts) -> Amounts:
    amounts = with_sole_models(amounts_of(it.description.slots, it.description.resources), offered)
    return {name: n for name, n in amounts.items() if n}
