"""Retired sources: those that have been shut down for good, so that their silence is no fault.

The time of a retirement is kept in the source's import state. A source that shows life after that
time is in use again, so retiring one by mistake cannot hide its next outage.
"""

from sqlalchemy import Connection, func, select, union_all

from accounting.model.times import latest
from accounting.store.records import import_state
from accounting.store.records.import_state import LAST_TIME, StateKey
from accounting.store.schema import changes, counted, recorders

_RETIRED = "retired"  # The topic.


def retire(connection: Connection, source: str, now: int) -> None:
    """Retire a source as of now, or as of its last sign of life if a wrong clock put that later."""
    since = max(now, last_signs_of_life(connection).get(source, now))
    import_state.put(connection, source, {StateKey(_RETIRED, ""): since})


def sources(connection: Connection) -> set[str]:
    """The sources that are retired, and have shown no life since."""
    retired_since = import_state.of_each_source(connection, _RETIRED)
    if not retired_since:
        return set()
    last_signs = last_signs_of_life(connection)
    return {source for source, since in retired_since.items() if last_signs.get(source, 0) <= since}


def last_signs_of_life(connection: Connection) -> dict[str, int]:
    """The time of each source's latest heartbeat, event or imported record."""
    signs = union_all(
        select(recorders.c.source, recorders.c.heartbeat_us.label("at")),
        select(changes.c.source, changes.c.event_us),
        select(counted.c.source, counted.c.event_us),
    ).subquery()
    query = select(signs.c.source, func.max(signs.c.at).label("at")).group_by(signs.c.source)
    last_signs = import_state.of_each_source(connection, LAST_TIME)
    for row in connection.execute(query):
        last_signs[row.source] = latest(row.at, last_signs.get(row.source)) or 0
    return last_signs
