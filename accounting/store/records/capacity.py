"""The stored capacity: what each pool offers, and from when."""

from typing import NamedTuple

from sqlalchemy import Connection, func, select, true, tuple_

from accounting.model.allocation import Capacity
from accounting.store.engine import dialects
from accounting.store.schema import capacity


class Place(NamedTuple):
    """What capacity is stated for: one pool, or a whole source."""

    source: str
    resource_pool: str | None  # `None` is the whole source, shared by its pools.


def put(connection: Connection, source: str, offer: Capacity, *, replace: bool = False) -> None:
    """Store what a pool offers from a time on.

    Of two offers for one instant the larger stands, so their order does not matter. With `replace`,
    this one stands.
    """
    insert = dialects.insert(connection, capacity).values(
        source=source,
        resource_pool=offer.resource_pool or "",
        since_us=offer.since or 0,
        slots_nano=offer.slots,
        resources=offer.resources or "{}",
    )
    old, new = capacity.c, insert.excluded
    is_larger = tuple_(old.slots_nano, old.resources) < tuple_(new.slots_nano, new.resources)
    connection.execute(
        insert.on_conflict_do_update(
            index_elements=list(capacity.primary_key),
            set_={"slots_nano": new.slots_nano, "resources": new.resources},
            where=true() if replace else is_larger,
        )
    )


def offers(connection: Connection) -> dict[Place, list[Capacity]]:
    """All stored offers, by place, and for each place in the order of time."""
    by_place: dict[Place, list[Capacity]] = {}
    for row in connection.execute(select(capacity).order_by(*capacity.primary_key)):
        offer = Capacity(
            resource_pool=row.resource_pool or None,
            since=row.since_us or None,
            slots=row.slots_nano,
            resources=row.resources,
        )
        by_place.setdefault(Place(row.source, offer.resource_pool), []).append(offer)
    return by_place


def count(connection: Connection, source: str) -> int:
    """How many offers a source has."""
    return connection.scalar(select(func.count()).where(capacity.c.source == source)) or 0


def remove(connection: Connection, source: str) -> int:
    """Remove all of a source's offers, and return how many they were."""
    return connection.execute(capacity.delete().where(capacity.c.source == source)).rowcount
