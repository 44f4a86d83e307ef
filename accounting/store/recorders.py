"""What is stored about recorder objects: their heartbeats, recoveries and last events."""

from collections.abc import Mapping

from sqlalchemy import Connection, Table, case, exists, func, select, union, union_all

from accounting.model.life import Heartbeats, Recovery, Witness
from accounting.store import dialects
from accounting.store.tables import changes, counted, recorders


def lock_source(connection: Connection, source: str, *, shared: bool) -> None:
    """Events and heartbeats share this lock. `recover()` holds it alone, and so misses none."""
    dialects.lock(connection, lock_name(source), shared=shared)


def lock_name(source: str) -> str:
    return f"source/{source}"


def note_heartbeat(connection: Connection, witness: Witness, at: int) -> int | None:
    """Store a heartbeat, and return the latest one before it."""
    previous: int | None = connection.scalar(
        select(recorders.c.heartbeat_us).where(recorders.c.id == witness.id)
    )
    advance(connection, recorders, "heartbeat_us", {witness: at})
    return previous


def note_recovery(connection: Connection, recovery: Recovery) -> None:
    advance(connection, recorders, "recovered_us", {recovery.by: recovery.at})


def heartbeats(
    connection: Connection, source: str | None = None, table: Table = recorders
) -> Heartbeats:
    c = table.c
    query = select(c.id, c.source, c.heartbeat_us).where(c.heartbeat_us.is_not(None))
    rows = connection.execute(query if source is None else query.where(c.source == source)).all()
    return Heartbeats({id: at for id, _, at in rows}, frozenset(row.source for row in rows))


def last_heartbeats(connection: Connection) -> dict[str, int]:
    """By source."""
    c = recorders.c
    query = select(c.source, func.max(c.heartbeat_us)).where(c.heartbeat_us.is_not(None))
    return {row[0]: row[1] for row in connection.execute(query.group_by(c.source))}


def sources(connection: Connection) -> set[str]:
    """Those that a master has recorded for."""
    recent = select(changes.c.source).where(changes.c.recorder_id.is_not(None))
    return set(
        connection.scalars(union(select(recorders.c.source), select(counted.c.source), recent))
    )


def last_recovery_time(connection: Connection, source: str) -> int | None:
    query = select(func.max(recorders.c.recovered_us)).where(recorders.c.source == source)
    at: int | None = connection.scalar(query)
    return at


def recoveries_after(connection: Connection, witness: Witness) -> list[Recovery]:
    """Those by recorders of the same source that were made after this one, in that order."""
    c = recorders.c
    rows = connection.execute(
        select(c.id, c.source, c.made_us, c.recovered_us)
        .where(c.source == witness.source, c.made_us > witness.made, c.recovered_us.is_not(None))
        .order_by(c.made_us)
    )
    return [Recovery(Witness(*row[:3]), row[3]) for row in rows]


def beat_before(connection: Connection, witness: Witness) -> bool:
    """Whether a recorder of the source that is older than this one has sent a heartbeat."""
    c = recorders.c
    older = c.source == witness.source, c.made_us <= witness.made, c.id != witness.id
    return bool(connection.scalar(select(exists().where(*older, c.heartbeat_us.is_not(None)))))


def last_event_before(connection: Connection, witness: Witness) -> int | None:
    """The source's last event, from an older recorder, up to when this one was made."""
    made = witness.made
    recent = select(changes.c.event_us).where(
        changes.c.source == witness.source,
        changes.c.recorder_id != witness.id,
        changes.c.made_us <= made,
        changes.c.event_us <= made,
    )
    # A roll-up keeps only each recorder's last event. One after `made` shows life at `made`.
    older = select(case((counted.c.event_us > made, made), else_=counted.c.event_us)).where(
        counted.c.source == witness.source,
        counted.c.id != witness.id,
        counted.c.made_us <= made,
    )
    at: int | None = connection.scalar(select(func.max(union_all(recent, older).subquery().c[0])))
    return at


def advance(
    connection: Connection, table: Table, column: str, times: Mapping[Witness, int]
) -> None:
    """Move a time in each recorder's row of `table` forward, and never back."""
    if not times:
        return
    insert = dialects.insert(connection, table)
    new = insert.excluded[column]
    connection.execute(
        insert.on_conflict_do_update(
            index_elements=["id"], set_={column: new}, where=func.coalesce(table.c[column], 0) < new
        ),
        [
            {"id": id, "source": source, "made_us": made, column: at}
            for (id, source, made), at in times.items()
        ],
    )
