"""Retired sources: those that have been shut down for good, so that their silence is no fault.

The time of a retirement is kept in the source's import state. A source that shows life after that
time is in use again, so retiring one by mistake cannot hide its next outage.
"""

from functools import cache

from sqlalchemy import BigInteger, Connection, Executable, bindparam, case, func, select, union_all

from accounting.model.times import CLOCK_SKEW
from accounting.store import schema
from accounting.store.records import import_state
from accounting.store.records.import_state import LAST_TIME, RETIRED, StateKey
from accounting.store.schema import changes, counted, recorders


def retire(connection: Connection, source: str, now: int) -> None:
    """Retire a source as of now, or as of its last sign of life if its clock is a little ahead."""
    since = max(now, last_signs_of_life(connection, now).get(source, now))
    import_state.put(connection, source, {StateKey(RETIRED, ""): since})


def sources(connection: Connection, now: int) -> set[str]:
    """The sources that are retired, and have shown no life since."""
    retired_since = import_state.of_each_source(connection, RETIRED)
    if not retired_since:
        return set()
    last_signs = last_signs_of_life(connection, now)
    return {source for source, since in retired_since.items() if last_signs.get(source, 0) <= since}


def last_signs_of_life(connection: Connection, now: int) -> dict[str, int]:
    """The time of each source's latest heartbeat, event or imported record.

    Times in the future are left out. A source that has only those has the time 0.
    """
    rows = connection.execute(_last_signs(), {"horizon": now + CLOCK_SKEW})
    return {row.source: row.at for row in rows}


@cache
def _last_signs() -> Executable:
    """Built once, since building it takes longer than running it."""
    state = schema.import_state.c
    signs = union_all(
        select(recorders.c.source, recorders.c.heartbeat_us.label("at")),
        select(changes.c.source, changes.c.event_us),
        select(counted.c.source, counted.c.event_us),
        select(state.source, state.value).where(state.topic == LAST_TIME),
    ).subquery()
    is_past = signs.c.at <= bindparam("horizon", type_=BigInteger)
    last = func.max(case((is_past, signs.c.at), else_=0))
    return select(signs.c.source, last.label("at")).group_by(signs.c.source)
