"""Finding the stored times that a clock which ran ahead has left, and taking them back."""

from collections.abc import Iterator

from sqlalchemy import Connection, exists, func, select

from accounting.model import clocks
from accounting.model.allocation import LOST, OPEN
from accounting.model.calls import CLOCK_SET_BACK, Call
from accounting.model.clocks import LEAP, FalseLeap, RecorderTimes
from accounting.model.life import Heartbeats
from accounting.model.record import Record, with_facts
from accounting.model.times import CLOCK_SKEW, END_OF_TIME, latest
from accounting.store import schema
from accounting.store.codec import CLASS_LIMITS, LIVE
from accounting.store.records import allocations, recorders


def take_back_false_times(connection: Connection, call: Call, now: int) -> bool:
    """Mend the recorders and the open and lost records of a source, before `call` is stored.

    Return whether there was any need.
    """
    source = call.by.source
    if call.kind == CLOCK_SET_BACK:
        now = call.made
    if not recorders.sources_ahead(connection, now + CLOCK_SKEW, source):
        return False
    stored = recorders.times_of_source(connection, source)
    if call.kind == CLOCK_SET_BACK:
        # The call may be old, and says nothing of the recorders that have been made since.
        stored = [times for times in stored if times.id == call.by.id or times.made <= now]
    leap = _false_leap(connection, source, now, stored)
    if leap is None:
        return False
    heartbeats, over_by = recorders.heartbeats(connection, source), leap.over_by(call)
    for times in stored:
        mended = clocks.without_false_heartbeat(times, leap)
        mended = clocks.without_false_start(mended, leap, over_by)
        if mended != times:
            recorders.replace_times(connection, mended)
    _take_back_last_events(connection, source, leap)

    def update(_: str, record: Record | None) -> Record | None:
        if record is None or record.recorded is None:
            return record
        facts = clocks.without_false_signs(record.recorded, leap, over_by, heartbeats)
        return with_facts(record, facts)

    ids = [id for ending in (OPEN, LOST) for id in allocations.unended(connection, source, ending)]
    allocations.change_in_batches(connection, source, sorted(ids), update)
    return True


def take_back_false_heartbeats(connection: Connection, now: int) -> list[str]:
    """Mend the heartbeats of all sources, and return the sources that had a false one.

    This is the roll-up's part, for sources whose master never calls again. It changes no record.
    """
    mended_sources = set()
    for source, times in _with_true_heartbeats(connection, now):
        recorders.replace_heartbeat(connection, times)
        mended_sources.add(source)
    return sorted(mended_sources)


def true_heartbeats(connection: Connection, now: int) -> Heartbeats:
    """The heartbeats of all sources, as a roll-up would leave them. This writes nothing."""
    stored = recorders.heartbeats(connection)
    if max(stored.latest.values(), default=0) <= now + CLOCK_SKEW:
        return stored
    mended = (times for _, times in _with_true_heartbeats(connection, now))
    true = {times.id: times.heartbeat for times in mended if times.heartbeat}
    return stored._replace(latest={**stored.latest, **true})


def _with_true_heartbeats(connection: Connection, now: int) -> Iterator[tuple[str, RecorderTimes]]:
    """Each recorder that has a false heartbeat, without it, and its source.

    A leap that may be real is left to the master's next call, which keeps what its holds showed.
    """
    for source in recorders.sources_ahead(connection, now + CLOCK_SKEW):
        stored = recorders.times_of_source(connection, source)
        leap = _false_leap(connection, source, now, stored)
        if leap is None or leap.before is None or leap.is_doubtful:
            continue
        for times in stored:
            if leap.is_false(times.heartbeat):
                yield source, clocks.without_false_heartbeat(times, leap)


def _take_back_last_events(connection: Connection, source: str, leap: FalseLeap) -> None:
    """Mend the times of events, which stand in for heartbeats where a source sends none."""
    if leap.before is None or leap.is_doubtful:
        return
    for table in (schema.changes, schema.counted):
        false = table.c.source == source, table.c.event_us > leap.last_true
        # Most wrong clocks stamp no event, and then the role needs no right to update these.
        if connection.scalar(select(exists().where(*false))):
            connection.execute(table.update().where(*false).values(event_us=leap.before))


def _false_leap(
    connection: Connection, source: str, now: int, stored: list[RecorderTimes]
) -> FalseLeap | None:
    """The leap that `now` lies in, unless the source's holds show that the time was lived."""
    horizon = now + CLOCK_SKEW
    leap = clocks.leap_around(now, stored, _last_start(connection, source, 0, horizon))
    if leap is None:
        return None
    worked_meanwhile = _last_start(connection, source, horizon, leap.after - CLOCK_SKEW)
    worked_long_after = _last_start(connection, source, leap.after + LEAP, END_OF_TIME)
    return None if worked_meanwhile or worked_long_after else leap


def _last_start(connection: Connection, source: str, after: int, until: int) -> int | None:
    """When the last of the source's holds that start between these times starts.

    One that was granted before them is left out, since a start may be stated ahead of time.
    """
    c = schema.records.c
    granted_after = func.coalesce(c.grant_us, c.start_us) > after
    between = c.start_us > after, c.start_us <= until, c.source == source, granted_after
    of_each_class = (
        select(func.max(c.start_us)).where(c.hold_class == hold_class, *between).scalar_subquery()
        for hold_class in (LIVE, *range(len(CLASS_LIMITS)))
    )
    return latest(*connection.execute(select(*of_each_class)).one())
