"""What is stored about recorder objects: their heartbeats, recoveries and last events."""

from collections.abc import Mapping

from sqlalchemy import (
    ColumnElement,
    Connection,
    Table,
    case,
    exists,
    func,
    or_,
    select,
    union,
    union_all,
)

from accounting.model.clocks import RecorderTimes, Stretch, leaps_after_heartbeat
from accounting.model.life import Heartbeats, RecorderIdentity, Recovery
from accounting.store.engine import dialects
from accounting.store.schema import changes, counted, recorders


def lock_source(connection: Connection, source: str, *, shared: bool) -> None:
    """Events and heartbeats share this lock. `recover()` holds it alone, and so misses none."""
    dialects.lock(connection, lock_name(source), shared=shared)


def lock_name(source: str) -> str:
    return f"source/{source}"


def note_heartbeat(connection: Connection, witness: RecorderIdentity, at: int) -> int | None:
    """Store a heartbeat, and return the latest one before it."""
    [times] = times_of(connection, [witness.id]) or [_new_times(witness)]
    leaps = _leaps_as_text(leaps_after_heartbeat(times, at))
    insert = dialects.insert(connection, recorders).values(
        **_identity(witness), heartbeat_us=at, leaps=leaps
    )
    connection.execute(
        insert.on_conflict_do_update(
            index_elements=["id"],
            set_={"heartbeat_us": at, "leaps": leaps},
            where=func.coalesce(recorders.c.heartbeat_us, 0) < at,
        )
    )
    return times.heartbeat


def note_recorder(connection: Connection, witness: RecorderIdentity) -> None:
    """Store when a recorder was made, unless that is known."""
    insert = dialects.insert(connection, recorders)
    connection.execute(insert.on_conflict_do_nothing(), _identity(witness))


def times_of(connection: Connection, ids: list[str]) -> list[RecorderTimes]:
    """What is stored about those of these recorders that have a row."""
    return _times(connection, dialects.one_of(connection, recorders.c.id, ids))


def times_of_source(connection: Connection, source: str) -> list[RecorderTimes]:
    return _times(connection, recorders.c.source == source)


def sources_ahead(connection: Connection, horizon: int, source: str | None = None) -> list[str]:
    """The sources, or this one, that have a recorder with a time after `horizon`."""
    c = recorders.c
    ahead = or_(c.made_us > horizon, c.heartbeat_us > horizon, c.recovered_us > horizon)
    query = select(c.source).where(ahead).distinct().order_by(c.source)
    return list(connection.scalars(query if source is None else query.where(c.source == source)))


def replace_heartbeat(connection: Connection, times: RecorderTimes) -> None:
    """Store a recorder's heartbeat and leaps, even if that moves them back."""
    update = recorders.update().where(recorders.c.id == times.id)
    leaps = _leaps_as_text(times.leaps)
    connection.execute(update.values(heartbeat_us=times.heartbeat, leaps=leaps))


def narrow_assumed_leaps(connection: Connection, horizon: int) -> None:
    """Correct the leaps that an upgrade has assumed, from each recorder's making to its heartbeat.

    Format 0001 kept only the last heartbeat. One that is not after `horizon` is true. Before any
    other, the recorder lived at least until its last event.
    """
    update = recorders.update().where(recorders.c.heartbeat_us <= horizon)
    connection.execute(update.values(leaps=None))
    for times in _times(connection, recorders.c.leaps.is_not(None)):
        events = union_all(
            select(changes.c.event_us).where(changes.c.recorder_id == times.id),
            select(counted.c.event_us).where(counted.c.id == times.id),
        ).subquery()
        true = events.c.event_us.between(times.made, horizon)
        if last_event := connection.scalar(select(func.max(events.c.event_us)).where(true)):
            leaps = tuple(leap._replace(start=last_event) for leap in times.leaps)
            replace_heartbeat(connection, times._replace(leaps=leaps))


def replace_times(connection: Connection, times: RecorderTimes) -> None:
    """As `replace_heartbeat`, for all of a recorder's times."""
    replace_heartbeat(connection, times)
    update = recorders.update().where(recorders.c.id == times.id)
    connection.execute(update.values(made_us=times.made, recovered_us=times.recovered))


def note_recovery(connection: Connection, recovery: Recovery) -> None:
    advance(connection, recorders, "recovered_us", {recovery.by: recovery.at})


def heartbeats(
    connection: Connection, source: str | None = None, table: Table = recorders
) -> Heartbeats:
    c = table.c
    query = select(c.id, c.source, c.heartbeat_us).where(c.heartbeat_us.is_not(None))
    rows = connection.execute(query if source is None else query.where(c.source == source)).all()
    return Heartbeats({id: at for id, _, at in rows}, frozenset(row.source for row in rows))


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


def recoveries_after(connection: Connection, witness: RecorderIdentity) -> list[Recovery]:
    """Those by recorders of the same source that were made after this one, in that order."""
    c = recorders.c
    rows = connection.execute(
        select(c.id, c.source, c.made_us, c.recovered_us)
        .where(c.source == witness.source, c.made_us > witness.made, c.recovered_us.is_not(None))
        .order_by(c.made_us)
    )
    return [Recovery(RecorderIdentity(*row[:3]), row[3]) for row in rows]


def beat_before(connection: Connection, witness: RecorderIdentity) -> bool:
    """Whether a recorder of the source that is older than this one has sent a heartbeat."""
    c = recorders.c
    older = c.source == witness.source, c.made_us <= witness.made, c.id != witness.id
    return bool(connection.scalar(select(exists().where(*older, c.heartbeat_us.is_not(None)))))


def last_event_before(connection: Connection, witness: RecorderIdentity) -> int | None:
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
    connection: Connection,
    table: Table,
    column: str,
    times: Mapping[RecorderIdentity, int],
    *,
    back_too: bool = False,
) -> None:
    """Move a time in each recorder's row of `table` forward, and only with `back_too` back."""
    if not times:
        return
    insert = dialects.insert(connection, table)
    new = insert.excluded[column]
    forward = None if back_too else func.coalesce(table.c[column], 0) < new
    # A recorder whose clock was set back comes twice, and one statement may name a row only once.
    rows = {
        witness.id: {**_identity(witness), column: at}
        for witness, at in sorted(times.items(), key=lambda pair: pair[0].made, reverse=True)
    }
    upsert = insert.on_conflict_do_update(index_elements=["id"], set_={column: new}, where=forward)
    connection.execute(upsert, list(rows.values()))


def _times(connection: Connection, wanted: ColumnElement[bool]) -> list[RecorderTimes]:
    rows = connection.execute(select(recorders).where(wanted).order_by(recorders.c.id))
    return [
        RecorderTimes(row.id, row.made_us, row.heartbeat_us, row.recovered_us, _leaps_in(row.leaps))
        for row in rows
    ]


def _identity(witness: RecorderIdentity) -> dict[str, object]:
    return {"id": witness.id, "source": witness.source, "made_us": witness.made}


def _new_times(witness: RecorderIdentity) -> RecorderTimes:
    return RecorderTimes(witness.id, witness.made, heartbeat=None, recovered=None, leaps=())


def _leaps_as_text(leaps: tuple[Stretch, ...]) -> str | None:
    """The stored form: each leap's start and end, with spaces between."""
    return " ".join(f"{leap.start} {leap.end}" for leap in leaps) or None


def _leaps_in(text: str | None) -> tuple[Stretch, ...]:
    times = [int(word) for word in (text or "").split()]
    return tuple(map(Stretch, times[::2], times[1::2]))
