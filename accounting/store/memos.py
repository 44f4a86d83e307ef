"""What an import leaves for later imports of its source to know."""

from collections.abc import Mapping

from sqlalchemy import Connection, select

from accounting.store import dialects
from accounting.store.tables import memos


def put(connection: Connection, source: str, values: Mapping[tuple[str, str], int]) -> None:
    """By topic and name. The greatest value stands, so the order of imports does not matter."""
    insert = dialects.insert(connection, memos)
    greater = insert.excluded.value
    connection.execute(
        insert.on_conflict_do_update(
            index_elements=list(memos.primary_key),
            set_={"value": greater},
            where=memos.c.value < greater,
        ),
        [
            {"source": source, "topic": topic, "name": name, "value": value}
            for (topic, name), value in sorted(values.items())
        ],
    )


def recall(connection: Connection, source: str, topics: list[str]) -> dict[str, dict[str, int]]:
    found: dict[str, dict[str, int]] = {}
    wanted = memos.c.source == source, dialects.one_of(connection, memos.c.topic, topics)
    for _, topic, name, value in connection.execute(select(memos).where(*wanted)):
        found.setdefault(topic, {})[name] = value
    return found


def remove(connection: Connection, source: str, topic: str | None = None) -> None:
    of_topic = [] if topic is None else [memos.c.topic == topic]
    connection.execute(memos.delete().where(memos.c.source == source, *of_topic))
