"""What pools offer, and from when."""

from sqlalchemy import Connection, func, select, true, tuple_

from accounting.model.allocation import Capacity
from accounting.store.engine import dialects
from accounting.store.schema import capacity


def put(connection: Connection, source: str, offer: Capacity, *, replace: bool = False) -> None:
    """Of two offers for one instant the larger stands, so their order does not matter."""
    insert = dialects.insert(connection, capacity).values(
        source=source,
        resource_pool=offer.resource_pool or "",
        since_us=offer.since or 0,
        slots_nano=offer.slots,
        resources=offer.resources or "{}",
    )
    old, new = capacity.c, insert.excluded
    larger = tuple_(old.slots_nano, old.resources) < tuple_(new.slots_nano, new.resources)
    connection.execute(
        insert.on_conflict_do_update(
            index_elements=list(capacity.primary_key),
            set_={"slots_nano": new.slots_nano, "resources": new.resources},
            where=true() if replace else larger,
        )
    )


def offers(connection: Connection) -> dict[tuple[str, str | None], list[Capacity]]:
    """By source and pool, in the order of time."""
    found: dict[tuple[str, str | None], list[Capacity]] = {}
    rows = connection.execute(select(capacity).order_by(*capacity.primary_key))
    for source, pool, since, slots, resources in rows:
        offer = Capacity(pool or None, since or None, slots, resources)
        found.setdefault((source, offer.resource_pool), []).append(offer)
    return found


def count(connection: Connection, source: str) -> int:
    return connection.scalar(select(func.count()).where(capacity.c.source == source)) or 0


def remove(connection: Connection, source: str) -> int:
    return connection.execute(capacity.delete().where(capacity.c.source == source)).rowcount
