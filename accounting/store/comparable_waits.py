"""How long the granted waits of one pool and size took. The database counts and sorts them."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import BigInteger, Connection, func, or_, select

from accounting.model.times import Window
from accounting.store import intervals, waits
from accounting.store.archive.staging import refuse_if_expired
from accounting.store.archive.wanted import Between, Has, Wanted
from accounting.store.engine import dialects
from accounting.store.engine.indexed import checked_afterwards
from accounting.store.intervals import fixed
from accounting.store.schema import records

_c = records.c
_TENTHS = 10


class WaitClass(NamedTuple):
    """What makes waits comparable. Slots are in billionths, and both bounds are inclusive."""

    source: str
    resource_pool: str
    fewest_slots: int
    most_slots: int


class Deciles(NamedTuple):
    """How many waits there were, and some deciles of their lengths, unless there was none."""

    waits: int
    lengths: dict[int, float]  # In microseconds, by the decile's number.


def deciles(
    connection: Connection, wait_class: WaitClass, window: Window, numbers: Sequence[int]
) -> Deciles:
    """Exact deciles of the waits of a class that were granted in a window.

    The lengths leave out blocked time. A decile is interpolated between the two nearest, as by
    SQL's `percentile_cont`.
    """
    _stage(connection, wait_class, window)
    is_of_class = checked_afterwards(
        _c.resource_pool == wait_class.resource_pool,
        _c.slots_nano.between(wait_class.fewest_slots, wait_class.most_slots),
        _c.source == wait_class.source,
        _c.granted,
    )
    length = waits.ELIGIBLE_LENGTH
    ranked = select(
        length.label("length"),
        (func.row_number(type_=BigInteger).over(order_by=length) - fixed(1)).label("rank"),
        func.count().over().label("waits"),
    ).where(is_of_class, waits.ended_in_window(postgresql=dialects.is_postgresql(connection)))
    each = ranked.subquery().c
    ranks_below = ((each.waits - fixed(1)) * fixed(number) // fixed(_TENTHS) for number in numbers)
    is_needed = or_(*((each.rank - below).between(fixed(0), fixed(1)) for below in ranks_below))
    rows = intervals.fetch(connection, select(*each).where(is_needed), window)
    if not rows:
        return Deciles(0, {})
    count = max(row.waits for row in rows)
    by_rank = {row.rank: row.length for row in rows}
    return Deciles(count, {number: _interpolated(by_rank, count, number) for number in numbers})


def _stage(connection: Connection, wait_class: WaitClass, window: Window) -> None:
    refuse_if_expired(connection, window)
    tests = (
        Has("source", [wait_class.source]),
        Has("resource_pool", [wait_class.resource_pool]),
        Between("slots_nano", wait_class.fewest_slots, wait_class.most_slots),
        Between("wait_end_us", window.start, window.end),
    )
    Wanted(tests, window).stage(connection)


def _interpolated(by_rank: dict[int, int], count: int, decile: int) -> float:
    below, tenths_above = divmod((count - 1) * decile, _TENTHS)
    if not tenths_above:
        return by_rank[below]
    return (by_rank[below] * (_TENTHS - tenths_above) + by_rank[below + 1] * tenths_above) / _TENTHS
