"""What an import leaves for later imports and questions to know about its source."""

from collections.abc import Mapping, Set

from sqlalchemy import Connection, select

from accounting.store.engine import dialects
from accounting.store.schema import import_state

LAST_TIME = "last time"  # The topic of how far its imported records reach.


def put(
    connection: Connection,
    source: str,
    values: Mapping[tuple[str, str], int],
    overriding: Set[tuple[str, str]] = frozenset(),
) -> None:
    """By topic and name. The greatest value stands, so the order of imports does not matter."""
    insert = dialects.insert(connection, import_state)
    greater = insert.excluded.value
    for keys, condition in (
        (values.keys() - overriding, import_state.c.value < greater),
        (overriding, None),
    ):
        upsert = insert.on_conflict_do_update(
            index_elements=list(import_state.primary_key), set_={"value": greater}, where=condition
        )
        rows = [{"topic": it[0], "name": it[1], "value": values[it]} for it in sorted(keys)]
        if rows:
            connection.execute(upsert, [{"source": source, **row} for row in rows])


def recall(connection: Connection, source: str, topics: list[str]) -> dict[str, dict[str, int]]:
    found: dict[str, dict[str, int]] = {}
    wanted = (
        import_state.c.source == source,
        dialects.one_of(connection, import_state.c.topic, topics),
    )
    for _, topic, name, value in connection.execute(select(import_state).where(*wanted)):
        found.setdefault(topic, {})[name] = value
    return found


def of_each_source(connection: Connection, topic: str) -> dict[str, int]:
    query = select(import_state.c.source, import_state.c.value).where(import_state.c.topic == topic)
    return {row[0]: row[1] for row in connection.execute(query)}


def remove(connection: Connection, source: str) -> None:
    connection.execute(import_state.delete().where(import_state.c.source == source))
