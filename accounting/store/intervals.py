"""The day queries: the holds and waits of one day, found without reading the rest of history."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import (
    BigInteger,
    Connection,
    Text,
    and_,
    bindparam,
    case,
    cast,
    func,
    literal_column,
    or_,
    select,
)

from accounting.model.allocation import OPEN, build
from accounting.model.times import END_OF_TIME, earliest, latest
from accounting.store.codec import CLASS_LIMITS, LIVE, split_watchers
from accounting.store.engine import dialects
from accounting.store.schema import records

_c = records.c
_OWNER = (_c.source, _c.username, _c.resource_pool, _c.project)
_BILLED_AS = (*_OWNER, _c.slots_nano, _c.resources, _c.labels)
_WAITED = _c.wait_end_us - _c.request_us
AT_A_MOMENT = list(_c)[:-2]  # All but what was stated and recorded.
_SIGNS = (
    select(_c.source, func.min(_c.held_until_us), _c.watchers)
    .where(_c.hold_class == LIVE)
    .group_by(_c.source, _c.watchers)
)


class HoldGroup(NamedTuple):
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

    held: HoldGroup
    number: int
    start: int
    seen: int
    watchers: tuple[str, ...]


class Waited(NamedTuple):
    """One owner's waits that ended in one way inside the day."""

    owner: tuple[str, str, str, str | None]
    granted: bool
    lengths: list[int]
    slots: int = 0  # These two are given only where the details were asked for.
    labels: str | None = None


def closed_holds(connection: Connection, start: int, end: int) -> Iterator[HoldGroup]:
    return (build(HoldGroup, row) for row in _run(connection, "closed", start, end))


def open_holds(connection: Connection, start: int, end: int) -> Iterator[StillOpen]:
    return (_still_open(row, row[-1]) for row in _run(connection, "open", start, end))


def each_hold(
    connection: Connection, start: int, end: int
) -> Iterator[tuple[str, HoldGroup | StillOpen]]:
    """The day's holds one by one, with their ids."""
    for *row, id in _run(connection, "each closed", start, end):
        yield id, HoldGroup._make(row)
    for *row, id in _run(connection, "each open", start, end):
        yield id, _still_open(row, 1)


def open_hold_signs(connection: Connection) -> Iterator[tuple[str, int, tuple[str, ...]]]:
    """For each source and set of watchers, the oldest own sign of life among its open holds."""
    for source, seen, watchers in connection.execute(_SIGNS):
        yield source, seen, split_watchers(watchers) or ()


def waits(connection: Connection, start: int, end: int, detailed: bool = False) -> Iterator[Waited]:
    for row in _run(connection, "detailed waits" if detailed else "waits", start, end):
        yield Waited(row[1:5], row[5], msgspec.json.decode(f"[{row[0]}]"), *row[6:])


def each_granted_wait(
    connection: Connection, start: int, end: int
) -> Iterator[tuple[tuple[str, str, str, str], int, int]]:
    """For each: its source, id, user and pool, then its slots, then its length."""
    return ((row[:4], *row[4:]) for row in _run(connection, "each wait", start, end))


def next_beginning(connection: Connection, after: int) -> int | None:
    """The first instant from `after` on at which a hold starts or a wait ends."""
    return earliest(*_run(connection, "next", after, after)[0])


def last_time(connection: Connection) -> int | None:
    """The last end of a wait or hold. An open hold ends at its own last sign of life."""
    last = latest(*_run(connection, "last", 0, 0)[0])
    return last and latest(last, *_run(connection, "last end", last, END_OF_TIME)[0])


def ended_after(connection: Connection, at: int) -> Iterator[Any]:
    """Rows of the allocations that were pending or held then, and have ended. Some repeat."""
    for name in ("each at", "waiting at", "starting at"):
        yield from _run(connection, name, at, at + 1)


def _still_open(row: Sequence[Any], number: int) -> StillOpen:
    since, seen, watchers = row[7:10]
    held = HoldGroup._make((*row[:7], 0, 0, 0, False))
    return StillOpen(held, number, since, seen, split_watchers(watchers) or ())


def _run(connection: Connection, name: str, start: int, end: int) -> Sequence[Any]:
    since, until = (dialects.surface_value(connection, at) for at in (start, end))
    values = {"start": start, "end": end, "since": since, "until": until}
    return connection.execute(_queries(dialects.is_postgresql(connection))[name], values).all()


def may_reach(start: Any, end: Any) -> Any:
    """The closed holds that start early enough to reach this time, as their index finds them."""
    return or_(
        *(
            and_(_c.hold_class == fixed(n), _c.start_us >= start - fixed(limit), _c.start_us < end)
            for n, limit in enumerate(CLASS_LIMITS)
        )
    )


def starts_after(at: Any) -> Any:
    """The closed holds that start later, as their index finds them."""
    return or_(
        *(and_(_c.hold_class == fixed(n), _c.start_us > at) for n in range(len(CLASS_LIMITS)))
    )


@cache
def _queries(postgresql: bool) -> dict[str, Any]:
    """Built once, since building one takes longer than running it."""
    start, end = bindparam("start", type_=BigInteger), bindparam("end", type_=BigInteger)
    greatest, least = dialects.greatest_and_least(postgresql)
    since = greatest(_c.start_us, start)

    in_reach = may_reach(start, end)
    whole = case((_c.suspended_us > fixed(0), _c.held_until_us - _c.start_us), else_=fixed(0))
    closed: Any = select(
        *_BILLED_AS,
        (least(_c.held_until_us, end) - since).label("inside"),
        *(_c.suspended_us, whole.label("whole"), _c.slots_are_cpus),
    ).where(in_reach, _c.held_until_us > start)
    holds = closed.subquery()
    alike = [column for column in holds.c if column.name != "inside"]

    seen = least(greatest(_c.held_until_us, start), end)
    live: Any = select(*_BILLED_AS, since.label("start"), seen.label("seen"), _c.watchers)
    live = live.where(_c.hold_class == fixed(LIVE), _c.start_us < end)
    lives = live.subquery()

    ended = dialects.surface_time(postgresql, "wait_end_us")
    from_start = ended >= bindparam("since")
    waited = from_start, ended < bindparam("until"), _WAITED >= 0, _c.slots_nano.is_not(None)
    lengths = func.aggregate_strings(cast(_WAITED, Text), ",")
    kinds = *_OWNER, _c.granted
    firsts = [select(_c.wait_end_us).where(from_start).order_by(ended).limit(1)] + [
        select(func.min(_c.start_us)).where(_c.hold_class == fixed(n), _c.start_us >= start)
        for n in (LIVE, *range(len(CLASS_LIMITS)))
    ]
    lasts = [select(_c.wait_end_us).where(from_start).order_by(ended.desc()).limit(1)] + [
        select(func.max(_c.start_us)).where(_c.hold_class == fixed(n))
        for n in range(len(CLASS_LIMITS))
    ]
    lasts.append(select(func.max(_c.held_until_us)).where(_c.hold_class == fixed(LIVE)))
    who = _c.source, _c.allocation_id, _c.username, _c.resource_pool
    return {
        "closed": select(*alike[:7], _sum(holds.c.inside), *alike[7:]).group_by(*alike),
        "each closed": closed.add_columns(_c.allocation_id),
        "open": select(lives, func.count()).group_by(*lives.c),
        "each open": live.add_columns(_c.allocation_id),
        "waits": select(lengths, *kinds).where(*waited).group_by(*kinds),
        "detailed waits": select(lengths, *kinds, _c.slots_nano, _c.labels)
        .where(*waited)
        .group_by(*kinds, _c.slots_nano, _c.labels),
        "last": select(*(query.scalar_subquery() for query in lasts)),
        "last end": select(func.max(_c.held_until_us)).where(in_reach),
        "each at": select(*AT_A_MOMENT).where(in_reach, _c.end_us > start),
        "waiting at": select(*AT_A_MOMENT).where(
            from_start, _c.request_us < end, _c.ending != OPEN
        ),
        "starting at": select(*AT_A_MOMENT).where(starts_after(start), _c.wait_end_us < start),
        "each wait": select(*who, _c.slots_nano, _WAITED).where(_c.granted, *waited),
        "next": select(*(query.scalar_subquery() for query in firsts)),
    }


def fixed(number: int) -> Any:
    """In the text of the query, where the planner sees it."""
    return literal_column(str(number), BigInteger)


def _sum(values: Any) -> Any:
    return cast(func.sum(values), BigInteger)
