"""What pools offer, and from when."""

from sqlalchemy import Connection, tuple_

from accounting.model.allocation import Capacity
from accounting.store import dialects
from accounting.store.tables import capacity


def put(connection: Connection, source: str, offer: Capacity) -> None:
    """Of two offers for one instant the larger stands, so their order does not matter."""
    insert = dialects.insert(connection, capacity).values(
        source=source,
        resource_pool=offer.resource_pool or "",
        since_us=offer.since or 0,
        slots_nano=offer.slots,
        resources=offer.resources or "{}",
    )
    old, new = capacity.c, insert.excluded
    connection.execute(
        insert.on_conflict_do_update(
            index_elements=list(capacity.primary_key),
            set_={"slots_nano": new.slots_nano, "resources": new.resources},
            where=tuple_(old.slots_nano, old.resources) < tuple_(new.slots_nano, new.resources),
        )
    )
