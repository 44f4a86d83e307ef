"""Topics of the import state that list work which is still to do, and so shrink as well as grow."""

from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, func, select

from accounting.store.engine import dialects
from accounting.store.records.import_state import StateKey
from accounting.store.schema import import_state


def add(connection: Connection, source: str, values: Mapping[StateKey, int]) -> None:
    """Store the values whose keys are new. A stored value stays as it is."""
    rows = [
        {"source": source, "topic": key.topic, "name": key.name, "value": values[key]}
        for key in sorted(values)
    ]
    if rows:
        connection.execute(dialects.insert(connection, import_state).on_conflict_do_nothing(), rows)


def page(connection: Connection, source: str, topic: str, after: str, size: int) -> dict[str, int]:
    """The first values of a topic whose names come after this one, in the order of their names."""
    columns = import_state.c
    query = (
        select(columns.name, columns.value)
        .where(columns.source == source, columns.topic == topic, columns.name > after)
        .order_by(columns.name)
        .limit(size)
    )
    return {row.name: row.value for row in connection.execute(query)}


def remove_names(connection: Connection, source: str, topic: str, names: Iterable[str]) -> None:
    """Remove some values of a topic."""
    columns = import_state.c
    is_named = dialects.one_of(connection, columns.name, list(names))
    connection.execute(
        import_state.delete().where(columns.source == source, columns.topic == topic, is_named)
    )


def remove_topics(connection: Connection, source: str, topics: Iterable[str]) -> None:
    """Remove all values of these topics."""
    is_named = dialects.one_of(connection, import_state.c.topic, list(topics))
    connection.execute(import_state.delete().where(import_state.c.source == source, is_named))


def count(connection: Connection, source: str, topics: list[str]) -> int:
    """How many values these topics have."""
    is_named = dialects.one_of(connection, import_state.c.topic, topics)
    query = select(func.count()).where(import_state.c.source == source, is_named)
    return connection.execute(query).scalar_one()
