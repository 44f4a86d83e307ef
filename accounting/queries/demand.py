"""How much of each resource the active allocations hold and ask for, by pool and by user."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from accounting.model import eligibility, silence
from accounting.model.aliases import Aliases
from accounting.model.amounts import UNIT
from accounting.model.counting import SLOTS
from accounting.model.times import SECOND, earliest
from accounting.queries.active import STATES, Active, OpenState
from accounting.queries.offered import (
    Amounts,
    amounts_of,
    supplies,
    under_aliases,
    with_sole_models,
)
from accounting.queries.scope import Scope
from accounting.results import Demand
from accounting.store.engine.database import Transaction
from accounting.store.records.capacity import Place

Offered = Mapping[Place, Amounts]


class _DemandKey(NamedTuple):
    """What one row of demand is about."""

    source: str
    resource_pool: str | None  # `None` is the whole source.
    username: str | None  # `None` is all users.
    resource: str


@dataclass
class _Total:
    """The figures of one row, in billionths, while they are being added up."""

    amounts: dict[OpenState, int] = field(default_factory=lambda: dict.fromkeys(STATES, 0))
    first_eligible: int | None = None  # Of the pending allocations that ask for the resource.


def offered_at(tx: Transaction, at: int, aliases: Aliases) -> Offered:
    """The capacity of each place that has one at this time.

    Imported capacity is believed for as long after the import as an imported open hold is.
    """
    offered = {}
    recorded = supplies(tx, silence.LIMIT_WITHOUT_HEARTBEATS)
    for place, supply in under_aliases(recorded, aliases).items():
        if amounts := supply.at(at):
            offered[place] = amounts
    return offered


def amounts_asked(active: Active, offered: Offered) -> Amounts:
    """What an allocation holds or asks for, with the models that its place's capacity implies."""
    description = active.allocation.description
    capacity = offered.get(Place(active.source, description.resource_pool))
    if capacity is None:
        capacity = offered.get(Place(active.source, None), {})
    return with_sole_models(amounts_of(description.slots, description.resources), capacity)


def demand(allocations: Iterable[Active], offered: Offered, scope: Scope, at: int) -> list[Demand]:
    """A row for each pool and resource, and one for each of its users, in the order of display.

    A source with a capacity of its own also has rows for the whole of it, unless the scope names
    pools. Capacity that nobody uses has its rows too.
    """
    wanted_sources = scope.filters.get("source")
    wanted_pools = scope.filters.get("resource_pool")
    totals: defaultdict[_DemandKey, _Total] = defaultdict(_Total)
    for group in _grouped_alike(allocations):
        _add(totals, group, offered, with_whole_source=not wanted_pools)
    for place, amounts in offered.items():
        if wanted_sources and place.source not in wanted_sources:
            continue
        if wanted_pools and place.resource_pool not in wanted_pools:
            continue
        for resource in amounts:
            totals.setdefault(
                _DemandKey(place.source, place.resource_pool, None, resource), _Total()
            )
    return [_row(key, totals[key], offered, at) for key in sorted(totals, key=_display_order)]


def _grouped_alike(allocations: Iterable[Active]) -> Iterable[list[Active]]:
    """Group those that add the same to the same rows, so that each group is worked out once."""
    groups = defaultdict(list)
    for active in allocations:
        description = active.allocation.description
        groups[
            active.state,
            active.source,
            description.resource_pool,
            description.username,
            description.slots,
            description.resources,
        ].append(active)
    return groups.values()


def _add(
    totals: defaultdict[_DemandKey, _Total],
    group: list[Active],
    offered: Offered,
    *,
    with_whole_source: bool,
) -> None:
    """Add a group of like allocations to the rows of their user, their pool and their source."""
    example = group[0]
    source, description = example.source, example.allocation.description
    first_eligible = None
    if example.state == "pending":
        times = (eligibility.eligible_since(active.allocation) for active in group)
        first_eligible = min(filter(None, times), default=None)

    for resource, amount in amounts_asked(example, offered).items():
        keys = [
            _DemandKey(source, description.resource_pool, description.username, resource),
            _DemandKey(source, description.resource_pool, None, resource),
        ]
        if with_whole_source and Place(source, None) in offered:
            keys.append(_DemandKey(source, None, None, resource))
        for key in keys:
            total = totals[key]
            total.amounts[example.state] += amount * len(group)
            # The row of slots has the oldest wait of all, even of one that asks for no slots.
            if amount or resource == SLOTS:
                total.first_eligible = earliest(total.first_eligible, first_eligible)


def _row(key: _DemandKey, total: _Total, offered: Offered, at: int) -> Demand:
    """One row of the answer, in whole units. Only a row that is not one user's has a capacity."""
    capacity = None
    if key.username is None:
        capacity = offered.get(Place(key.source, key.resource_pool), {}).get(key.resource)
    oldest = total.first_eligible
    return Demand(
        source=key.source,
        resource_pool=key.resource_pool,
        username=key.username,
        resource=key.resource,
        running=total.amounts["running"] / UNIT,
        pending=total.amounts["pending"] / UNIT,
        silent=total.amounts["silent"] / UNIT,
        capacity=None if capacity is None else capacity / UNIT,
        oldest_wait_seconds=None if oldest is None else (at - oldest) / SECOND,
        blocked=total.amounts["blocked"] / UNIT,
    )


def _display_order(key: _DemandKey) -> tuple[str, str, bool, str, str]:
    """A whole source comes before its pools, and slots before the other resources."""
    is_other_resource = key.resource != SLOTS
    return key.source, key.resource_pool or "", is_other_resource, key.resource, key.username or ""
