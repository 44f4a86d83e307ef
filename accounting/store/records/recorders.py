"""What is stored about recorder objects: their heartbeats, recoveries and last events.

The table `recorders` has the present state. The table `counted` has the same rows as the last
roll-up saw them, and the functions that take a `table` serve both.
"""

from collections.abc import Mapping
from functools import cache

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Executable,
    Table,
    and_,
    bindparam,
    case,
    exists,
    func,
    or_,
    select,
    true,
    union,
    union_all,
)

from accounting.model.clocks import RecorderTimes, Stretch, leaps_after_heartbeat
from accounting.model.life import ID_DIGITS, Heartbeats, RecorderIdentity, Recovery
from accounting.model.members import NO_MEMBER
from accounting.store.engine import dialects
from accounting.store.schema import changes, counted, recorders


def _member_of(id: ColumnElement[str]) -> ColumnElement[str]:
    """`RecorderIdentity.member`, in SQL."""
    return func.substr(id, ID_DIGITS + 1, type_=id.type)


# These queries are built once, since every batch of events or every heartbeat runs them. Their
# parameters are about one recorder, and come from `_as_parameters`.
_MAY_RECOVER_FOR_RECORDER = and_(
    recorders.c.source == bindparam("source"),
    or_(_member_of(recorders.c.id) == NO_MEMBER, _member_of(recorders.c.id) == bindparam("member")),
)
_LAST_RECOVERY_TIME = select(func.max(recorders.c.recovered_us)).where(_MAY_RECOVER_FOR_RECORDER)
_RECOVERIES_AFTER = (
    select(recorders.c.id, recorders.c.source, recorders.c.made_us, recorders.c.recovered_us)
    .where(
        _MAY_RECOVER_FOR_RECORDER,
        recorders.c.made_us > bindparam("made"),
        recorders.c.recovered_us.is_not(None),
    )
    .order_by(recorders.c.made_us)
)
_OF_OTHER_SOURCE = select(recorders.c.id).where(
    recorders.c.id == bindparam("id"), recorders.c.source != bindparam("source")
)


def lock_source(connection: Connection, source: str, *, shared: bool) -> None:
    """Take a source's lock until the transaction ends.

    Events and heartbeats share it. `recover()` holds it alone, and so misses none of them.
    """
    dialects.lock(connection, lock_name(source), shared=shared)


def lock_name(source: str) -> str:
    return f"source/{source}"


def has_other_source(connection: Connection, recorder: RecorderIdentity) -> bool:
    """Whether a recorder of another source has this one's id. An event may name any id."""
    return bool(connection.scalar(_OF_OTHER_SOURCE, {"id": recorder.id, "source": recorder.source}))


def note_recorder(connection: Connection, recorder: RecorderIdentity) -> None:
    """Store when a recorder was made, unless it has a row already."""
    insert = dialects.insert(connection, recorders)
    connection.execute(insert.on_conflict_do_nothing(), _identity_columns(recorder))


def note_heartbeat(connection: Connection, recorder: RecorderIdentity, at: int) -> int | None:
    """Store a heartbeat unless a later one is stored, and return the one that was stored before."""
    times = RecorderTimes(recorder.id, recorder.made, heartbeat=None, recovered=None, leaps=())
    if stored := times_of(connection, [recorder.id]):
        [times] = stored
    leaps = _encode_leaps(leaps_after_heartbeat(times, at))
    insert = dialects.insert(connection, recorders).values(
        **_identity_columns(recorder), heartbeat_us=at, leaps=leaps
    )
    connection.execute(
        insert.on_conflict_do_update(
            index_elements=["id"],
            set_={"heartbeat_us": at, "leaps": leaps},
            where=and_(
                recorders.c.source == recorder.source,  # An event may name any id.
                func.coalesce(recorders.c.heartbeat_us, 0) < at,
            ),
        )
    )
    return times.heartbeat


def note_recovery(connection: Connection, recovery: Recovery) -> None:
    """Store when a recorder called `recover()`."""
    advance(connection, recorders, "recovered_us", {recovery.by: recovery.at})


def advance(
    connection: Connection,
    table: Table,
    column: str,
    times: Mapping[RecorderIdentity, int],
    *,
    back_too: bool = False,
) -> None:
    """Set a time in each recorder's row of `table`, and create the rows that are missing.

    A stored time only moves forward, unless `back_too` is set.
    """
    if not times:
        return
    # A recorder whose clock was set back comes twice, with two times of making, and one statement
    # may name a row only once. The earlier making comes last here, and so stands.
    newest_first = sorted(times, key=lambda recorder: recorder.made, reverse=True)
    rows_by_id = {
        recorder.id: {**_identity_columns(recorder), column: times[recorder]}
        for recorder in newest_first
    }
    insert = dialects.insert(connection, table)
    new_time = insert.excluded[column]
    may_move = table.c.source == insert.excluded.source  # An event may name any id.
    if not back_too:
        may_move &= func.coalesce(table.c[column], 0) < new_time
    upsert = insert.on_conflict_do_update(
        index_elements=["id"], set_={column: new_time}, where=may_move
    )
    connection.execute(upsert, list(rows_by_id.values()))


def replace_heartbeat(connection: Connection, times: RecorderTimes) -> None:
    """Store a recorder's heartbeat and leaps, even if that moves them back."""
    update = recorders.update().where(recorders.c.id == times.id)
    leaps = _encode_leaps(times.leaps)
    connection.execute(update.values(heartbeat_us=times.heartbeat, leaps=leaps))


def replace_times(connection: Connection, times: RecorderTimes) -> None:
    """Store all of a recorder's times, even if that moves them back."""
    replace_heartbeat(connection, times)
    update = recorders.update().where(recorders.c.id == times.id)
    connection.execute(update.values(made_us=times.made, recovered_us=times.recovered))


def narrow_assumed_leaps(connection: Connection, horizon: int) -> None:
    """Correct the leaps that the upgrade from format 0001 has assumed.

    That format kept only the last heartbeat, so the upgrade takes all the time from a recorder's
    making to its heartbeat for a leap. A heartbeat that is not after `horizon` is true, and needs
    no leap. Before any other, the recorder lived at least until its last event.
    """
    update = recorders.update().where(recorders.c.heartbeat_us <= horizon)
    connection.execute(update.values(leaps=None))
    for times in _times_where(connection, recorders.c.leaps.is_not(None)):
        events = union_all(
            select(changes.c.event_us).where(changes.c.recorder_id == times.id),
            select(counted.c.event_us).where(counted.c.id == times.id),
        ).subquery()
        is_credible = events.c.event_us.between(times.made, horizon)
        last_event = connection.scalar(select(func.max(events.c.event_us)).where(is_credible))
        if last_event:
            leaps = tuple(Stretch(start=last_event, end=leap.end) for leap in times.leaps)
            replace_heartbeat(connection, times._replace(leaps=leaps))


def times_of(connection: Connection, ids: list[str]) -> list[RecorderTimes]:
    """The stored times of those of these recorders that have a row."""
    return _times_where(connection, dialects.one_of(connection, recorders.c.id, ids))


def times_of_source(connection: Connection, source: str) -> list[RecorderTimes]:
    """The stored times of all of a source's recorders."""
    return _times_where(connection, recorders.c.source == source)


def heartbeats(
    connection: Connection, source: str | None = None, table: Table = recorders
) -> Heartbeats:
    """The last heartbeat of each recorder, of one source or of all."""
    query = select(table.c.id, table.c.source, table.c.heartbeat_us)
    query = query.where(table.c.heartbeat_us.is_not(None))
    if source is not None:
        query = query.where(table.c.source == source)
    latest = {}
    beating_sources = set()
    # Most queries read these rows, one for each start of a master. Unpacking a row is over ten
    # times as fast as reading its columns by name.
    for recorder_id, recorder_source, heartbeat in connection.execute(query).all():
        latest[recorder_id] = heartbeat
        beating_sources.add(recorder_source)
    return Heartbeats(latest=latest, sources=frozenset(beating_sources))


def sources(connection: Connection) -> set[str]:
    """The sources that a master has recorded for, as opposed to those that were only imported."""
    since_last_rollup = select(changes.c.source).where(changes.c.recorder_id.is_not(None))
    query = union(select(recorders.c.source), select(counted.c.source), since_last_rollup)
    return set(connection.scalars(query))


def sources_ahead(connection: Connection, horizon: int, source: str | None = None) -> list[str]:
    """The sources that have a recorder with a time after `horizon`. With `source`, only that."""
    query = _sources_ahead_query(of_one_source=source is not None)
    return list(connection.scalars(query, {"horizon": horizon, "source": source}))


@cache  # Every transaction of a recorder runs it, and building it takes longer than that.
def _sources_ahead_query(*, of_one_source: bool) -> Executable:
    horizon = bindparam("horizon", type_=BigInteger)
    is_ahead = or_(
        recorders.c.made_us > horizon,
        recorders.c.heartbeat_us > horizon,
        recorders.c.recovered_us > horizon,
    )
    query = select(recorders.c.source).where(is_ahead).distinct().order_by(recorders.c.source)
    if of_one_source:
        query = query.where(recorders.c.source == bindparam("source"))
    return query


def last_recovery_time(connection: Connection, recorder: RecorderIdentity) -> int | None:
    """The time of the last `recover()` that could close what this recorder keeps."""
    at: int | None = connection.scalar(_LAST_RECOVERY_TIME, _as_parameters(recorder))
    return at


def recoveries_after(connection: Connection, recorder: RecorderIdentity) -> list[Recovery]:
    """The recoveries that could close what this recorder keeps, by recorders made after it.

    They are in the order in which those were made.
    """
    return [
        Recovery(by=RecorderIdentity(row.id, row.source, row.made_us), at=row.recovered_us)
        for row in connection.execute(_RECOVERIES_AFTER, _as_parameters(recorder))
    ]


def has_later_recovery(connection: Connection, recorder: RecorderIdentity) -> bool:
    """Whether any of the source's recorders that were made after this one has recovered."""
    later = exists().where(
        recorders.c.source == recorder.source,
        recorders.c.made_us > recorder.made,
        recorders.c.recovered_us.is_not(None),
    )
    return bool(connection.scalar(select(later)))


def beat_before(connection: Connection, recorder: RecorderIdentity) -> bool:
    """Whether an older recorder, of those that this one recovers for, has sent a heartbeat."""
    older_with_heartbeat = exists().where(
        recorders.c.source == recorder.source,
        recorders.c.made_us <= recorder.made,
        recorders.c.id != recorder.id,
        _is_recovered_by(recorder, recorders.c.id),
        recorders.c.heartbeat_us.is_not(None),
    )
    return bool(connection.scalar(select(older_with_heartbeat)))


def last_event_before(connection: Connection, recorder: RecorderIdentity) -> int | None:
    """The time of the last event, up to when this recorder was made, of those it recovers for."""
    made = recorder.made
    since_last_rollup = select(changes.c.event_us).where(
        changes.c.source == recorder.source,
        changes.c.recorder_id != recorder.id,
        _is_recovered_by(recorder, changes.c.recorder_id),
        changes.c.made_us <= made,
        changes.c.event_us <= made,
    )
    # A roll-up keeps only each recorder's last event. One after `made` shows life at `made`.
    rolled_up = select(case((counted.c.event_us > made, made), else_=counted.c.event_us)).where(
        counted.c.source == recorder.source,
        counted.c.id != recorder.id,
        _is_recovered_by(recorder, counted.c.id),
        counted.c.made_us <= made,
    )
    events = union_all(since_last_rollup, rolled_up).subquery()
    at: int | None = connection.scalar(select(func.max(events.c.event_us)))
    return at


def _as_parameters(recorder: RecorderIdentity) -> dict[str, object]:
    return {"source": recorder.source, "member": recorder.member, "made": recorder.made}


def _is_recovered_by(recorder: RecorderIdentity, id: ColumnElement[str]) -> ColumnElement[bool]:
    """Selects the ids of this recorder's member. One that has no member recovers for all."""
    return true() if recorder.member == NO_MEMBER else _member_of(id) == recorder.member


def _times_where(connection: Connection, condition: ColumnElement[bool]) -> list[RecorderTimes]:
    query = select(recorders).where(condition).order_by(recorders.c.id)
    return [
        RecorderTimes(
            id=row.id,
            made=row.made_us,
            heartbeat=row.heartbeat_us,
            recovered=row.recovered_us,
            leaps=_decode_leaps(row.leaps),
        )
        for row in connection.execute(query)
    ]


def _identity_columns(recorder: RecorderIdentity) -> dict[str, object]:
    return {"id": recorder.id, "source": recorder.source, "made_us": recorder.made}


def _encode_leaps(leaps: tuple[Stretch, ...]) -> str | None:
    """Leaps in their stored form: the start and the end of each, with spaces between."""
    if not leaps:
        return None
    return " ".join(f"{leap.start} {leap.end}" for leap in leaps)


def _decode_leaps(text: str | None) -> tuple[Stretch, ...]:
    if not text:
        return ()
    times = [int(word) for word in text.split()]
    starts, ends = times[::2], times[1::2]
    return tuple(map(Stretch, starts, ends))
