"""What else held or wanted a pool's resources during one wait, and whether there was room."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import pairwise
from typing import Literal, NamedTuple

from msgspec import Struct

from accounting.model.allocation import OPEN
from accounting.model.amounts import parent_resource
from accounting.model.counting import clip
from accounting.model.eligibility import eligible_since
from accounting.model.life import Heartbeats
from accounting.model.owner import Owner, shared_owner
from accounting.model.silence import LIMIT_WITHOUT_HEARTBEATS
from accounting.model.times import END_OF_TIME, Window, earliest
from accounting.queries import node_sizes
from accounting.queries.active import silent_from
from accounting.queries.offered import (
    NO_SUPPLY,
    Amounts,
    amounts_of,
    models_of,
    supplies,
    with_sole_models,
)
from accounting.store import present
from accounting.store.engine.database import Transaction
from accounting.store.records import clocks
from accounting.store.records.capacity import Place
from accounting.store.records.lookup import StoredRecord

# Whether the waiting allocation would have fitted. "unknown" is for want of a capacity on record.
PoolState = Literal["full", "room", "unknown"]


class Rival(Struct, frozen=True, gc=False):
    """Another allocation that competed for the same capacity. A long wait has very many."""

    id: str
    owner: Owner
    amounts: Amounts  # Only those above zero.
    request: int | None
    eligible: int | None  # Its request, or if it was blocked, the end of that.
    grant: int | None
    granted: bool
    since: (
        int  # When it took its resources. They are not free from its grant, even before it starts.
    )
    until: int  # Its end, or while it is open, when it would fall silent.
    released: bool  # Whether a hold of its ended at `until`.

    def holds_at(self, at: int) -> bool:
        return self.since <= at < self.until

    def waits_at(self, at: int) -> bool:
        """Whether it was in the queue. One that is blocked competes for nothing."""
        wait_end = self.grant if self.granted else self.until
        if self.eligible is None or wait_end is None:
            return False
        return self.eligible <= at < wait_end


class WaitPart(NamedTuple):
    """A part of the wait, throughout which the pool was in one state."""

    start: int
    end: int
    state: PoolState

    @property
    def length(self) -> int:
        return self.end - self.start


class Contention:
    """One waiting allocation's request, its rivals during `wait`, and the capacity they share.

    `wait` is the part in which it was eligible. If the pool has no capacity of its own and its
    source has, the rivals are those of all the source's pools, and `is_shared` is set.
    """

    def __init__(self, tx: Transaction, waiting: StoredRecord, wait: Window, now: int) -> None:
        allocation = waiting.record.allocation
        pool = allocation.description.resource_pool
        own_pool, whole_source = Place(waiting.source, pool), Place(waiting.source, None)
        supply_by_place = supplies(tx, LIMIT_WITHOUT_HEARTBEATS)
        self.is_shared = own_pool not in supply_by_place and whole_source in supply_by_place
        filters = {"source": [waiting.source]}
        if self.is_shared:
            self._supply = supply_by_place[whole_source]
        else:
            self._supply = supply_by_place.get(own_pool, NO_SUPPLY)
            filters["resource_pool"] = [pool]

        self.wait = wait
        amounts_asked = cache(partial(_amounts_above_zero, self._supply.at(wait.end)))
        self.asked = amounts_asked(allocation.description.slots, allocation.description.resources)
        # A pod runs on one node. Other allocations may span several, so no size limits them.
        self.nodes = node_sizes.NodeSizes([], self.asked)
        if waiting.record.imported is not None and waiting.record.imported.is_pod:
            self.nodes = node_sizes.of_source(tx, waiting.source, self.asked)
        heartbeats = clocks.true_heartbeats(tx, now)
        self.rivals = [
            _as_rival(other, amounts_asked, heartbeats, now)
            for other in present.during(tx, wait, filters)
            if other.id != waiting.id
        ]

    def capacity_at(self, at: int) -> dict[str, int]:
        """The capacity of each resource that is asked for. Those that are unknown are left out."""
        offer = self._supply.at(at)
        known = {name: offer[name] for name in self.asked if name in offer}
        for name in self.asked.keys() - known.keys():
            parent = parent_resource(name)
            # Where other models make up all of its parent, there is none of this one.
            if parent in offer and offer[parent] == sum(models_of(parent, offer).values()):
                known[name] = 0
        return known

    def knows_capacity(self, at: int) -> bool:
        """Whether the capacity of anything that is asked for is known.

        For a request of nothing, any capacity will do.
        """
        return bool(self.capacity_at(at) if self.asked else self._supply.at(at))

    def shortfall(self, held: Amounts, at: int) -> dict[str, int]:
        """How much the request lacks of each resource if others hold `held`. Empty if it fits."""
        lacking = {}
        for name, capacity in self.capacity_at(at).items():
            free = max(capacity - held.get(name, 0), 0)
            if self.asked[name] > free:
                lacking[name] = self.asked[name] - free
        return lacking

    def parts(self) -> list[WaitPart]:
        """The wait, cut wherever the pool's state changes."""
        taken_at: defaultdict[int, list[Amounts]] = defaultdict(list)
        released_at: defaultdict[int, list[Amounts]] = defaultdict(list)
        for rival in self.rivals:
            since, until = clip(rival.since, rival.until, self.wait)
            if since < until:
                taken_at[since].append(rival.amounts)
                released_at[until].append(rival.amounts)
        offer_times = (*self._supply.times, *self.nodes.times)
        new_offers = (at for at in offer_times if self.wait.start < at < self.wait.end)
        changes = sorted({self.wait.start, self.wait.end, *new_offers, *taken_at, *released_at})

        held = dict.fromkeys(self.asked, 0)
        parts: list[WaitPart] = []
        for start, end in pairwise(changes):
            for name in held:
                for amounts in taken_at.get(start, ()):
                    held[name] += amounts.get(name, 0)
                for amounts in released_at.get(start, ()):
                    held[name] -= amounts.get(name, 0)
            state = self._state(held, start)
            if parts and parts[-1].state == state:
                parts[-1] = WaitPart(parts[-1].start, end, state)
            else:
                parts.append(WaitPart(start, end, state))
        return parts

    def _state(self, held: Amounts, at: int) -> PoolState:
        if not self.knows_capacity(at):
            return "unknown"
        if self.nodes.fits_one(at) is False:
            return "full"
        return "full" if self.shortfall(held, at) else "room"


def total_amounts(rivals: Iterable[Rival]) -> Counter[str]:
    """How much of each resource these hold or ask for together."""
    total: Counter[str] = Counter()
    for rival in rivals:
        total.update(rival.amounts)
    return total


def _as_rival(
    other: present.Candidate,
    amounts_asked: Callable[[int | None, str | None], Amounts],
    heartbeats: Heartbeats,
    now: int,
) -> Rival:
    allocation, description = other.allocation, other.allocation.description
    is_open = allocation.ending == OPEN
    return Rival(
        id=other.id,
        owner=shared_owner(
            other.source, description.username, description.resource_pool, description.project
        ),
        amounts=amounts_asked(description.slots, description.resources),
        request=allocation.request,
        eligible=eligible_since(allocation) if allocation.request else None,
        grant=allocation.grant,
        granted=allocation.granted,
        since=earliest(allocation.grant, allocation.start) or END_OF_TIME,
        until=silent_from(other, heartbeats, now) if is_open else allocation.end or 0,
        released=allocation.start is not None and not is_open,
    )


def _amounts_above_zero(offer: Amounts, slots: int | None, resources: str | None) -> Amounts:
    amounts = with_sole_models(amounts_of(slots, resources), offer)
    return {name: amount for name, amount in amounts.items() if amount}
