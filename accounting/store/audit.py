"""Plain scans for `verify`. They use no column or index that the day queries rely on."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import Connection, case, func, or_, select

from accounting.model.allocation import OPEN
from accounting.model.record import Record
from accounting.store import dialects
from accounting.store.lookup import BEGAN
from accounting.store.rows import from_row
from accounting.store.tables import records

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
    connection: Connection, during: tuple[int, int] | None, long_wait: int
) -> Iterator[tuple[str, str, Record]]:
    """The source, id and record of each allocation that is not plainly in order."""
    query = select(records).where(
        or_(
            _c.ending == OPEN,
            _c.slots_nano.is_(None),
            _c.granted & _c.start_us.is_(None),
            _c.end_us < _c.seen_us,
            _c.grant_us < _c.request_us,
            _WAIT_END - _c.request_us > long_wait,
            _c.facts.contains('"disputed":true'),
        )
    )
    if during is not None:
        until = func.coalesce(_c.end_us, during[1])
        reaches = or_(until >= during[0], _c.seen_us >= during[0])
        query = query.where(or_(during[1] > BEGAN, until < during[1]), reaches)
    for row in dialects.stream(connection, query.order_by(BEGAN, _c.allocation_id, _c.source)):
        yield row.source, row.allocation_id, from_row(row)
