"""What is stored about recorder objects: their heartbeats, recoveries and last events."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, case, func, or_, select, union_all

from accounting.model.life import Heartbeats, Recovery, Witness
from accounting.store import dialects
from accounting.store.tables import changes, counted, recorders


def lock_source(connection: Connection, source: str, *, shared: bool) -> None:
    """Events and heartbeats share this lock. `recover()` holds it alone, and so misses none."""
    dialects.lock(connection, f"source/{source}", shared=shared)


def note_heartbeat(connection: Connection, witness: Witness, at: int) -> int | None:
    """Store a heartbeat, and return the latest one before it."""
    previous: int | None = connection.scalar(
        select(recorders.c.heartbeat_us).where(recorders.c.id == witness.id)
    )
    _advance(connection, witness, "heartbeat_us", at)
    return previous


def note_recovery(connection: Connection, recovery: Recovery) -> None:
    _advance(connection, recovery.by, "recovered_us", recovery.at)


def heartbeats(connection: Connection, source: str | None = None) -> Heartbeats:
    query = select(recorders.c.id, recorders.c.source, recorders.c.heartbeat_us)
    if source is not None:
        query = query.where(recorders.c.source == source)
    return as_heartbeats(connection.execute(query.where(recorders.c.heartbeat_us.is_not(None))))


def as_heartbeats(rows: Iterable[Any]) -> Heartbeats:
    """From rows of recorder id, source and time."""
    latest, sources = {}, set()
    for id, source, at in rows:
        latest[id] = at
        sources.add(source)
    return Heartbeats(latest, frozenset(sources))


def last_recovery_time(connection: Connection, source: str) -> int | None:
    query = select(func.max(recorders.c.recovered_us)).where(recorders.c.source == source)
    at: int | None = connection.scalar(query)
    return at


def recovery_after(connection: Connection, witness: Witness, at: int) -> Recovery | None:
    """The first recovery by a recorder that was made after this one, and not before `at`."""
    row = connection.execute(
        select(recorders.c.id, recorders.c.made_us, recorders.c.recovered_us)
        .where(recorders.c.source == witness.source)
        .where(recorders.c.made_us >= max(witness.made + 1, at))
        .where(recorders.c.recovered_us.is_not(None))
        .order_by(recorders.c.made_us)
        .limit(1)
    ).first()
    return None if row is None else Recovery(Witness(row[0], witness.source, row[1]), row[2])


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
        counted.c.recorder_id != witness.id,
        counted.c.made_us <= made,
    )
    at: int | None = connection.scalar(select(func.max(union_all(recent, older).subquery().c[0])))
    return at


def _advance(connection: Connection, witness: Witness, column: str, at: int) -> None:
    row = {"id": witness.id, "source": witness.source, "made_us": witness.made, column: at}
    stored = recorders.c[column]
    connection.execute(
        dialects.insert(connection, recorders)
        .values(row)
        .on_conflict_do_update(
            index_elements=["id"], set_={column: at}, where=or_(stored.is_(None), stored < at)
        )
    )
