"""What the ids given to `forget` stood for, so that a rerun cannot take them for something else.

These are memos of the source. They hold digests, and so keep no forgotten name.
"""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import Connection, select

from accounting.model.naming import Meaning, Way, digest
from accounting.store import schema
from accounting.store.records import import_state, lookup


def remember(connection: Connection, meanings: Iterable[tuple[str, Meaning]]) -> None:
    """Each is a text, and one thing that it stands for."""
    by_source: defaultdict[str, dict[tuple[str, str], int]] = defaultdict(dict)
    for text, meaning in meanings:
        name = f"{meaning.way:d} {meaning.task_digest}"
        by_source[meaning.source][_topic(text), name] = meaning.way.value
    for source, values in sorted(by_source.items()):
        import_state.put(connection, source, values)


def recall(
    connection: Connection, texts: Iterable[str], source: str | None
) -> dict[str, set[Meaning]]:
    """The meanings of those texts that have any, in one source or in all."""
    text_of = {_topic(text): text for text in texts}
    c = schema.import_state.c
    query = select(schema.import_state).where(lookup.among(connection, c.topic, list(text_of)))
    if source is not None:
        query = query.where(c.source == source)
    found: dict[str, set[Meaning]] = {}
    for row in connection.execute(query):
        meaning = Meaning(Way(row.value), row.source, task_digest=row.name.partition(" ")[2])
        found.setdefault(text_of[row.topic], set()).add(meaning)
    return found


def _topic(text: str) -> str:
    return f"forgotten {digest(text)}"
