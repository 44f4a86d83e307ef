"""The one query for time held: it selects the holds of a window, clips them, and adds them up.

The roll-up, `usage`, `explain` and the report all count from its results.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, Generic, TypeVar

from msgspec.structs import replace
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Double,
    Text,
    and_,
    case,
    cast,
    func,
    literal_column,
    or_,
    select,
)

from accounting.model.counting import HeldTime, open_end, time_inside, watchers_that_outlast
from accounting.model.life import Heartbeats
from accounting.model.owner import shared_owner
from accounting.model.times import Window
from accounting.store import intervals, sums
from accounting.store.archive.staging import stage_window
from accounting.store.codec import split_watchers
from accounting.store.engine import dialects
from accounting.store.engine.dialects import Condition, SqlSelect
from accounting.store.intervals import IS_LIVE, OWNER_COLUMNS, WINDOW, Micros, fixed
from accounting.store.schema import records

ExtraValue = TypeVar("ExtraValue")
Aggregate = Callable[[ColumnElement[Any]], ColumnElement[Any]]

_c = records.c
_ZERO, _ONE = fixed(0), fixed(1)
_OUTLASTING = "outlasting"  # The parameter for the recorders whose holds outlast the window.

# The holds that may have time inside the window, or start in it.
NEAR_WINDOW = and_(
    or_(intervals.may_reach(WINDOW.start, WINDOW.end), and_(IS_LIVE, _c.start_us < WINDOW.end)),
    or_(_c.held_until_us > WINDOW.start, _c.start_us >= WINDOW.start, IS_LIVE),
)


def in_window(
    connection: Connection, window: Window, heartbeats: Heartbeats, now: int
) -> list[HeldTime]:
    """The time held inside a window, by all who held anything."""
    outlasting = watchers_that_outlast(window.end, heartbeats, now)
    query = _all_holds(dialects.is_postgresql(connection), bool(outlasting))
    values = intervals.parameters(connection, window)
    values[_OUTLASTING] = dialects.list_value(connection, outlasting)
    stage_window(connection, window)
    rows = dialects.plain_rows(connection, query.statement, values)
    found = query.read(rows, window, heartbeats, now)
    return [held for held, _ in found if held.micros or held.starts]


def one_by_one(
    connection: Connection, window: Window, filters: sums.Filters, heartbeats: Heartbeats, now: int
) -> Iterator[tuple[HeldTime, str]]:
    """The time that each hold which passes the filters spent inside a window, with its id.

    A day may have millions, so they are streamed.
    """
    passes = sums.wanted(connection, records, filters)
    with_ids = select(_c.allocation_id).where(NEAR_WINDOW, *passes)
    query = HoldQuery(with_ids, str, postgresql=dialects.is_postgresql(connection))
    stage_window(connection, window)
    rows = dialects.stream(connection, query.statement, intervals.parameters(connection, window))
    return query.read(rows, window, heartbeats, now)


class HoldQuery(Generic[ExtraValue]):
    """A statement that adds up the time of holds that are billed alike, and its reading.

    `selection` says which records are wanted, and may select extra columns. Each of those splits
    the groups further, unless `totals` has a function that adds it up. The extra columns' values
    are passed to `read_extra`, the totals last, and its result comes back beside each `HeldTime`.

    Columns named in `ignoring` split no groups, and come back empty. With `approximate`, time is
    summed in doubles, since 64 bits may not be enough over a long window. `outlasts` is true of
    live holds that are known to last to the window's end, which are then summed as closed ones are.
    """

    def __init__(
        self,
        selection: SqlSelect,
        read_extra: Callable[..., ExtraValue],
        *,
        postgresql: bool,
        totals: Mapping[str, Aggregate] | None = None,
        ignoring: Collection[str] = (),
        approximate: bool = False,
        outlasts: Condition | None = None,
    ) -> None:
        self._read_extra = read_extra
        totals = totals or {}
        keys, time, starts = _clipped_holds(postgresql, ignoring, outlasts)
        self.columns = selection.add_columns(*keys, time, starts).subquery().c
        if approximate:
            self.micros: ColumnElement[Any] = func.sum(cast(self.columns.time, Double))
        else:
            self.micros = cast(func.sum(self.columns.time), BigInteger)
        extras = selection.selected_columns.keys()
        key_names = [key.name for key in keys] + [name for name in extras if name not in totals]
        self._grouped = dialects.Grouped(
            keys=[self.columns[name] for name in key_names],
            sums=[
                *(add_up(self.columns[name]) for name, add_up in totals.items()),
                self.micros,
                func.count(),
                cast(func.sum(self.columns.starts), BigInteger),
            ],
            postgresql=postgresql,
        )
        self.statement = self._grouped.statement

    def in_window(
        self, connection: Connection, window: Window, heartbeats: Heartbeats, now: int
    ) -> Iterator[tuple[HeldTime, ExtraValue]]:
        """The groups that have time inside the window, or start in it.

        All rows are fetched before this returns, so another thread may go through them.
        """
        stage_window(connection, window)
        rows = intervals.fetch(connection, self.statement, window)
        return (
            (held, extra)
            for held, extra in self.read(rows, window, heartbeats, now)
            if held.micros or held.starts
        )

    def read(
        self, rows: Iterable[Any], window: Window, heartbeats: Heartbeats, now: int
    ) -> Iterator[tuple[HeldTime, ExtraValue]]:
        """The groups in some rows of `statement`. Open holds get their time here."""
        # In the order of `_clipped_holds`. Reading a row's columns by name would be far slower.
        for (
            source,
            username,
            resource_pool,
            project,
            slots,
            resources,
            labels,
            suspension,
            live_times,
            watchers,
            *extras,
            micros,
            holds,
            starts,
        ) in self._grouped.unpacked(rows):
            if watchers is not None:
                since, seen = _numbers_in(live_times)
                end = open_end(source, seen, split_watchers(watchers), heartbeats, now)
                micros = holds * time_inside(since, end, window)
            owner = shared_owner(source, username, resource_pool, project)
            held = HeldTime(owner, slots, resources, labels, int(micros), holds, starts)
            if suspension is not None:
                suspended, length, slots_are_cpus = _numbers_in(suspension)
                held = replace(
                    held, suspended=suspended, length=length, slots_are_cpus=bool(slots_are_cpus)
                )
            yield held, self._read_extra(*extras)


def _clipped_holds(
    postgresql: bool, ignoring: Collection[str], outlasts: Condition | None
) -> tuple[list[Any], ColumnElement[int], ColumnElement[int]]:
    """For each record: what its group has in common, its time inside, and 1 if it starts there."""
    billed_as = [
        literal_column("''").label(column.name) if column.name in ignoring else column
        for column in (*OWNER_COLUMNS, _c.slots_nano, _c.resources, _c.labels)
    ]
    # Suspension is spread over a hold's whole length, so only then does the length matter.
    length = _c.held_until_us - _c.start_us
    suspension = _as_text(_c.suspended_us, length, case((_c.slots_are_cpus, _ONE), else_=_ZERO))

    end: Micros = _c.held_until_us
    is_live, has_known_end = IS_LIVE, _c.hold_class >= _ZERO
    if outlasts is not None:
        end = case((and_(IS_LIVE, outlasts), WINDOW.end), else_=end)
        is_live, has_known_end = and_(IS_LIVE, ~outlasts), or_(has_known_end, outlasts)
    since, until = intervals.clipped(_c.start_us, end, postgresql=postgresql)
    greatest, _ = dialects.greatest_and_least(postgresql)
    keys = [
        *billed_as,
        case((_c.suspended_us > _ZERO, suspension)).label("suspension"),
        # Heartbeats decide where a live hold ends. Those that will end alike stay together.
        case((is_live, _as_text(since, greatest(until, since)))).label("live_times"),
        case((is_live, _c.watchers)).label("watchers"),
    ]
    time = case((has_known_end, greatest(until - since, _ZERO)), else_=_ZERO).label("time")
    starts = case((_c.start_us >= WINDOW.start, _ONE), else_=_ZERO).label("starts")
    return keys, time, starts


def _as_text(first: Micros, *others: Micros) -> ColumnElement[str]:
    """Numbers that few holds have, as one key. Each further key slows the grouping of all."""
    joined: ColumnElement[str] = cast(first, Text)
    for number in others:
        joined = joined + literal_column("' '", Text) + cast(number, Text)
    return joined


def _numbers_in(key: str) -> Iterator[int]:
    """The inverse of `_as_text`."""
    return map(int, key.split())


@cache
def _all_holds(postgresql: bool, some_outlast: bool) -> HoldQuery[tuple[()]]:
    """Built once, since building it takes longer than running it."""
    outlasts = None
    if some_outlast:
        outlasts = dialects.one_of_parameter(_c.watchers, _OUTLASTING, postgresql=postgresql)
    return HoldQuery(select().where(NEAR_WINDOW), tuple, postgresql=postgresql, outlasts=outlasts)
