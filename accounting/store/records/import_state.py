"""Numbers that an import leaves for later imports and queries, such as when a Ray actor ended.

Each is stored under a source, a topic and a name. The greatest value that was put stands, so the
order in which files are imported does not matter.
"""

from collections.abc import Mapping, Set
from typing import NamedTuple

from sqlalchemy import Connection, select

from accounting.store.engine import dialects
from accounting.store.schema import import_state

LAST_TIME = "last time"  # The topic that says how far a source's imported records reach.
RETIRED = "retired"  # The topic that says when a source was retired.

# The topics that say from when, negated, and until when a source has had a node of each size. A
# name is a node's resources, as `amounts.encode_resources` writes them, or else `SIZE_TOO_LONG`.
NODE_SIZES_FROM = "node sizes from"
NODE_SIZES_UNTIL = "node sizes until"
SIZE_TOO_LONG = "unknown"


class StateKey(NamedTuple):
    """What a value is stored under, within its source."""

    topic: str
    name: str


def put(
    connection: Connection,
    source: str,
    values: Mapping[StateKey, int],
    overriding: Set[StateKey] = frozenset(),
) -> None:
    """Store a source's values. Those under an `overriding` key stand even if smaller."""
    _upsert(connection, source, values, values.keys() - overriding, only_if_greater=True)
    _upsert(connection, source, values, overriding, only_if_greater=False)


def recall(connection: Connection, source: str, topics: list[str]) -> dict[str, dict[str, int]]:
    """A source's values in these topics, by topic and then by name."""
    query = select(import_state.c.topic, import_state.c.name, import_state.c.value).where(
        import_state.c.source == source, dialects.one_of(connection, import_state.c.topic, topics)
    )
    by_topic: dict[str, dict[str, int]] = {}
    for topic, name, value in connection.execute(query):  # Much faster than `row.topic`.
        by_topic.setdefault(topic, {})[name] = value
    return by_topic


def of_each_source(connection: Connection, topic: str) -> dict[str, int]:
    """Each source's value in a topic that has only one name, such as `LAST_TIME`."""
    query = select(import_state.c.source, import_state.c.value).where(import_state.c.topic == topic)
    return {row.source: row.value for row in connection.execute(query)}


def remove(connection: Connection, source: str) -> None:
    """Remove all of a source's values, but for its retirement."""
    is_removed = (import_state.c.source == source) & (import_state.c.topic != RETIRED)
    connection.execute(import_state.delete().where(is_removed))


def _upsert(
    connection: Connection,
    source: str,
    values: Mapping[StateKey, int],
    keys: Set[StateKey],
    *,
    only_if_greater: bool,
) -> None:
    """Store the values under these keys. They go in order, so that two writers cannot deadlock."""
    if not keys:
        return
    insert = dialects.insert(connection, import_state)
    is_greater = import_state.c.value < insert.excluded.value
    upsert = insert.on_conflict_do_update(
        index_elements=list(import_state.primary_key),
        set_={"value": insert.excluded.value},
        where=is_greater if only_if_greater else None,
    )
    rows = [
        {"source": source, "topic": key.topic, "name": key.name, "value": values[key]}
        for key in sorted(keys)
    ]
    connection.execute(upsert, rows)
