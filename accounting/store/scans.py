"""Plain scans for `verify`. They use no column or index that the day queries rely on."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any, NamedTuple

from sqlalchemy import Connection, case, func, or_, select, tuple_

from accounting.model.allocation import OPEN
from accounting.model.checks import LONG_HOLD, LONG_WAIT
from accounting.model.record import Record
from accounting.model.times import CLOCK_SKEW
from accounting.store.codec import from_row
from accounting.store.engine import dialects
from accounting.store.records.lookup import BEGAN
from accounting.store.schema import days, phases, recorders, records

_c = records.c
_OWNER = (_c.source, _c.username, _c.resource_pool, _c.project)
_WAIT_END = case((_c.granted, _c.grant_us), else_=_c.end_us)


class Hold(NamedTuple):
    start: int
    end: int | None
    seen: int
    watchers: str | None
    source: str
    username: str
    resource_pool: str
    project: str | None
    slots: int
    resources: str | None
    labels: str | None
    suspended: int
    slots_are_cpus: bool


class Wait(NamedTuple):
    end: int
    request: int
    granted: bool
    source: str
    username: str
    resource_pool: str
    project: str | None


class Recorder(NamedTuple):
    """When one recorder was made, and last called `heartbeat()` and `recover()`."""

    source: str
    made: int
    heartbeat: int | None
    recovered: int | None


def holds(connection: Connection, start: int, end: int) -> Iterator[Hold]:
    """The described holds that may reach into this time, in the order of their starts."""
    query = (
        select(_c.start_us, _c.end_us, _c.seen_us, _c.watchers, *_OWNER)
        .add_columns(_c.slots_nano, _c.resources, _c.labels, _c.suspended_us, _c.slots_are_cpus)
        .where(_c.start_us < end, or_(_c.end_us > start, _c.end_us.is_(None)))
        .where(_c.slots_nano.is_not(None))
        .order_by(_c.start_us)
    )
    return map(Hold._make, dialects.stream(connection, query))


def waits(connection: Connection, start: int, end: int) -> Iterator[Wait]:
    """The described waits that ended in this time, in that order."""
    query = (
        select(_WAIT_END, _c.request_us, _c.granted, *_OWNER)
        .where(_WAIT_END.between(start, end - 1))
        .where(_c.request_us.is_not(None), _c.slots_nano.is_not(None))
        .order_by(_WAIT_END)
    )
    return map(Wait._make, dialects.stream(connection, query))


def suspects(
    connection: Connection, during: tuple[int, int] | None, conditions: Sequence[Any], now: int
) -> Iterator[tuple[str, str, Record]]:
    """The source, id and record of each allocation that is not plainly in order."""
    horizon = now + CLOCK_SKEW
    times = _c.request_us, _c.grant_us, _c.start_us, _c.end_us, _c.seen_us, _c.as_of_us
    future_phases = select(phases.c.allocation_id, phases.c.source).where(
        or_(phases.c.start_us > horizon, phases.c.end_us > horizon)
    )
    query = select(records).where(
        *conditions,
        or_(
            _c.ending == OPEN,
            _c.slots_nano.is_(None),
            _c.granted & _c.start_us.is_(None),
            _c.end_us < _c.seen_us,
            _c.grant_us < _c.request_us,
            _WAIT_END - _c.request_us > LONG_WAIT,
            _c.end_us - _c.start_us > LONG_HOLD,
            *(time > horizon for time in times),
            tuple_(_c.allocation_id, _c.source).in_(future_phases),
            _c.facts.contains('"disputed":true'),
        ),
    )
    if during is not None:
        until = func.coalesce(_c.end_us, during[1])
        reaches = or_(until >= during[0], _c.seen_us >= during[0])
        query = query.where(or_(during[1] > BEGAN, until < during[1]), reaches)
    for row in dialects.stream(connection, query.order_by(BEGAN, _c.allocation_id, _c.source)):
        yield row.source, row.allocation_id, from_row(row)


def recorder_times(connection: Connection) -> list[Recorder]:
    """Of every stored recorder, by source and age."""
    c = recorders.c
    query = select(c.source, c.made_us, c.heartbeat_us, c.recovered_us)
    return list(map(Recorder._make, connection.execute(query.order_by(c.source, c.made_us))))


def stored_days_from(connection: Connection, first: date) -> dict[date, bool]:
    """The days from `first` on that have results, and whether each is provisional."""
    query = select(days.c.date, days.c.provisional).where(days.c.date >= first)
    return {row.date: row.provisional for row in connection.execute(query)}


def last_finished_day(connection: Connection, now: int) -> date | None:
    """The last day that is stored as finished, by a roll-up whose clock was not ahead."""
    believed = ~days.c.provisional, days.c.rolled_up_us <= now + CLOCK_SKEW
    day: date | None = connection.scalar(select(func.max(days.c.date)).where(*believed))
    return day
