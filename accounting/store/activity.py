"""The day queries: the holds and waits of one day, found without reading the rest of history."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Connection, Select, and_, case, cast, func, literal, or_, select

from accounting.model.times import earliest
from accounting.store import dialects
from accounting.store.rows import CLASS_LIMITS, LIVE, split_watchers
from accounting.store.tables import records

_c = records.c
_OWNER = (_c.source, _c.username, _c.resource_pool, _c.project)
_BILLED_AS = (*_OWNER, _c.slots_nano, _c.resources, _c.labels)
_ID = _c.allocation_id
_WAITED = _c.wait_end_us - _c.request_us
_SPLIT = 2**24  # Waits are summed in two halves, since SQLite's sums stop at 2**63.


class Held(NamedTuple):
    """Holds that are billed alike, and the microseconds that they spent inside the day."""

    source: str
    username: str
    resource_pool: str
    project: str | None
    slots: int
    resources: str | None
    labels: str | None
    micros: int
    suspended: int
    length: int  # Of each whole hold. Given only where `suspended` is not 0.
    slots_are_cpus: bool


class StillOpen(NamedTuple):
    """Open holds that are billed alike and will end alike, with times clipped to the day."""

    held: Held
    number: int
    start: int
    seen: int
    watchers: tuple[str, ...]


class Waited(NamedTuple):
    """One owner's waits that ended in one way inside the day."""

    owner: tuple[str, str, str, str | None]
    granted: bool
    number: int
    micros: int
    longest: int


def closed_holds(connection: Connection, start: int, end: int) -> Iterator[Held]:
    holds = _closed(connection, start, end).subquery()
    keys = [column for column in holds.c if column.name != "inside"]
    query = select(*keys[:7], _sum(holds.c.inside), *keys[7:]).group_by(*keys)
    return map(Held._make, connection.execute(query))


def open_holds(connection: Connection, start: int, end: int) -> Iterator[StillOpen]:
    holds = _open(connection, start, end).subquery()
    query = select(holds, func.count()).group_by(*holds.c)
    return (_still_open(row, row[-1]) for row in connection.execute(query))


def each_hold(
    connection: Connection, start: int, end: int
) -> Iterator[tuple[str, Held | StillOpen]]:
    """The day's holds one by one, with their ids."""
    for *row, id in connection.execute(_closed(connection, start, end).add_columns(_ID)):
        yield id, Held._make(row)
    for *row, id in connection.execute(_open(connection, start, end).add_columns(_ID)):
        yield id, _still_open(row, 1)


def open_hold_signs(connection: Connection) -> Iterator[tuple[str, int, tuple[str, ...]]]:
    """For each source and set of watchers, the oldest own sign of life among its open holds."""
    query = (
        select(_c.source, func.min(_c.held_until_us), _c.watchers)
        .where(_c.hold_class == LIVE)
        .group_by(_c.source, _c.watchers)
    )
    for source, seen, watchers in connection.execute(query):
        yield source, seen, split_watchers(watchers) or ()


def waits(connection: Connection, start: int, end: int) -> Iterator[Waited]:
    query = (
        select(*_OWNER, _c.granted, func.count(), func.max(_WAITED))
        .add_columns(_sum(_WAITED // _SPLIT), _sum(_WAITED % _SPLIT))
        .where(_wait_ended(connection, start, end))
        .group_by(*_OWNER, _c.granted)
    )
    for row in connection.execute(query):
        granted, number, longest, high, low = row[4:]
        yield Waited(tuple(row[:4]), granted, number, high * _SPLIT + low, longest)


def each_granted_wait(
    connection: Connection, start: int, end: int
) -> Iterator[tuple[tuple[str, str, str, str], int, int]]:
    """For each: its source, id, user and pool, then its slots, then its length."""
    query = select(_c.source, _ID, _c.username, _c.resource_pool, _c.slots_nano, _WAITED)
    rows = connection.execute(query.where(_c.granted, _wait_ended(connection, start, end)))
    return (
        ((source, id, user, pool), slots, length) for source, id, user, pool, slots, length in rows
    )


def next_beginning(connection: Connection, after: int) -> int | None:
    """The first instant from `after` on at which a hold starts or a wait ends."""
    ended = dialects.surface_time(connection, "wait_end_us")
    wait = select(_c.wait_end_us).where(ended >= dialects.surface_value(connection, after))
    holds = (
        select(func.min(_c.start_us)).where(_c.hold_class == number, _c.start_us >= after)
        for number in (LIVE, *range(len(CLASS_LIMITS)))
    )
    queries = (wait.order_by(ended).limit(1), *holds)
    row = connection.execute(select(*(query.scalar_subquery() for query in queries))).one()
    return earliest(*row)


def _closed(connection: Connection, start: int, end: int) -> Select[Any]:
    in_reach = or_(
        *(
            and_(_c.hold_class == number, _c.start_us >= start - limit, _c.start_us < end)
            for number, limit in enumerate(CLASS_LIMITS)
        )
    )
    inside = dialects.least(connection, _c.held_until_us, _big(end)) - dialects.greatest(
        connection, _c.start_us, _big(start)
    )
    length = case((_c.suspended_us > 0, _c.held_until_us - _c.start_us), else_=0).label("length")
    columns: list[Any] = [inside.label("inside"), _c.suspended_us, length, _c.slots_are_cpus]
    return select(*_BILLED_AS, *columns).where(in_reach, _c.held_until_us > start)


def _open(connection: Connection, start: int, end: int) -> Select[Any]:
    since = dialects.greatest(connection, _c.start_us, _big(start)).label("start")
    seen = _clipped(connection, _c.held_until_us, start, end).label("seen")
    columns: list[Any] = [since, seen, _c.watchers]
    return select(*_BILLED_AS, *columns).where(_c.hold_class == LIVE, _c.start_us < end)


def _still_open(row: Sequence[Any], number: int) -> StillOpen:
    since, seen, watchers = row[7:10]
    held = Held._make((*row[:7], 0, 0, 0, False))
    return StillOpen(held, number, since, seen, split_watchers(watchers) or ())


def _wait_ended(connection: Connection, start: int, end: int) -> Any:
    ended = dialects.surface_time(connection, "wait_end_us")
    return and_(
        ended >= dialects.surface_value(connection, start),
        ended < dialects.surface_value(connection, end),
        _WAITED >= 0,
        _c.slots_nano.is_not(None),
    )


def _clipped(connection: Connection, time: Any, start: int, end: int) -> Any:
    return dialects.least(connection, dialects.greatest(connection, time, _big(start)), _big(end))


def _big(value: int) -> Any:
    return literal(value, BigInteger)


def _sum(values: Any) -> Any:
    return cast(func.sum(values), BigInteger)
