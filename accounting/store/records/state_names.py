"""The import state, with pseudonyms in place of erased names.

Topics and names hold ids and namespaces. Their other words are among those that `model/words.py`
calls common, so no erasure changes them.
"""

import json
from collections.abc import Callable, Mapping, Set

from sqlalchemy import Connection

from accounting.model.pseudonyms import Pseudonyms
from accounting.store.records import import_state
from accounting.store.records.import_state import StateKey

# How the topics begin that are left as they are. They hold the names of zones and resources,
# digests, and the names by which a collector has still to fetch some Flyte runs.
_KEPT_TOPICS = (
    *(import_state.LAST_TIME, import_state.RETIRED, "dated", "billed in", "forgotten "),
    *("node sizes ", "nodes watched", "watch of ", "flyte "),
)


def stored_key(key: StateKey, pseudonyms: Pseudonyms) -> StateKey:
    """The key under which an importer's entry is stored."""
    if not pseudonyms or key.topic.startswith(_KEPT_TOPICS):
        return key
    return StateKey(pseudonyms.apply(key.topic), _changed_name(key.name, pseudonyms.apply))


def put(
    connection: Connection,
    source: str,
    values: Mapping[StateKey, int],
    overriding: Set[StateKey],
    pseudonyms: Pseudonyms,
) -> None:
    """As `import_state.put`. Where two keys fall together, the greater value stands."""
    if pseudonyms:
        least_first = sorted(values, key=values.__getitem__)
        values = {stored_key(key, pseudonyms): values[key] for key in least_first}
        overriding = {stored_key(key, pseudonyms) for key in overriding}
    import_state.put(connection, source, values, overriding)


def recall(
    connection: Connection, source: str, topics: list[str], pseudonyms: Pseudonyms
) -> dict[str, dict[str, int]]:
    """As `import_state.recall`, with the topics spelled as the importer has asked for them."""
    if not pseudonyms:
        return import_state.recall(connection, source, topics)
    stored_topics = {topic: stored_key(StateKey(topic, ""), pseudonyms).topic for topic in topics}
    stored = import_state.recall(connection, source, list(set(stored_topics.values())))
    return {
        topic: _as_asked(stored[stored_topic], topic, stored_topic)
        for topic, stored_topic in stored_topics.items()
        if stored_topic in stored
    }


def _as_asked(values: dict[str, int], topic: str, stored_topic: str) -> dict[str, int]:
    """A topic ends in an id. Names that repeat it get it back, as they are in the file."""
    _, _, given_id = topic.rpartition(" ")
    _, _, stored_id = stored_topic.rpartition(" ")

    def with_given_id(text: str) -> str:
        return text.replace(stored_id, given_id)

    if given_id == stored_id:
        return dict(values)
    return {_changed_name(name, with_given_id): value for name, value in values.items()}


def _changed_name(name: str, change: Callable[[str], str]) -> str:
    """Change a name, or each text in it if it is a JSON array, where letters may be escaped.

    A text that is itself a JSON object has an allocation's resources, whose names rates go by.
    """
    try:
        old = json.loads(name) if name.startswith("[") else None
    except ValueError:
        old = None
    if old is None:
        return change(name)
    new = [
        change(value) if isinstance(value, str) and not value.startswith("{") else value
        for value in old
    ]
    return name if new == old else json.dumps(new)
