"""How far each watch has been stored, kept in the source's import state."""

from typing import NamedTuple

from accounting.collectors.kubernetes.kinds import Kind
from accounting.store.engine.database import Transaction
from accounting.store.records import import_state
from accounting.store.records.import_state import StateKey

_VERSION = "version"
_GOOD_UNTIL = "good until"


class Position(NamedTuple):
    """A point in the changes to one kind of object."""

    version: int  # The `resourceVersion` from which the watch goes on.
    good_until: int  # Every change before this time is at or before that version.


def load(tx: Transaction, source: str, kind: Kind) -> Position | None:
    """Where the source's last collector left off, if there was one."""
    values = import_state.recall(tx, source, [_topic(kind)]).get(_topic(kind))
    if not values:
        return None
    return Position(version=values[_VERSION], good_until=values[_GOOD_UNTIL])


def save(tx: Transaction, source: str, positions: dict[Kind, Position]) -> None:
    """Store positions. One may fall, as when a cluster has been restored from a backup."""
    values = {}
    for kind, position in positions.items():
        values[StateKey(_topic(kind), _VERSION)] = position.version
        values[StateKey(_topic(kind), _GOOD_UNTIL)] = position.good_until
    import_state.put(tx, source, values, overriding=values.keys())


def _topic(kind: Kind) -> str:
    return f"watch of {kind.plural}"
