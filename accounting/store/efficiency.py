"""The ended holds of a window that were measured or may have failed, added up in groups.

A hold's use is spread evenly over its length. So each sum is of time: that inside the window,
times the share that its hold used.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from msgspec import structs
from sqlalchemy import (
    BigInteger,
    and_,
    bindparam,
    case,
    cast,
    exists,
    func,
    null,
    or_,
    select,
    true,
    type_coerce,
    union_all,
)

from accounting.model import hours
from accounting.model.allocation import OPEN
from accounting.model.counting import HeldTime
from accounting.model.efficiency import MEASURABLE, SUCCESSES
from accounting.model.hours import HOURS_IN_A_DAY
from accounting.model.life import Heartbeats
from accounting.model.times import HOUR, Window
from accounting.store import intervals
from accounting.store.archive.staging import stage_window
from accounting.store.engine import dialects
from accounting.store.holds import NEAR_WINDOW, HoldQuery
from accounting.store.intervals import Micros, fixed
from accounting.store.measured import (
    HAS_KNOWN_LENGTH,
    IS_MEASURED,
    LENGTH,
    Amounts,
    Number,
    double,
    if_measured,
    ratio,
)
from accounting.store.records.record_filter import RecordFilter
from accounting.store.records.states import ENDED_STATE, State
from accounting.store.schema import records

_c = records.c
_ZERO, _ONE = fixed(0), fixed(1)
_OFFSET = bindparam("utc_offset", type_=BigInteger)
_HAS_ENERGY = and_(_c.energy_milli.is_not(None), HAS_KNOWN_LENGTH)
_HAS_MEASUREMENT = or_(*IS_MEASURED.values(), _HAS_ENERGY)


class UsedTime(NamedTuple):
    """How some holds used one resource, in microseconds of holding."""

    measured: float
    used: float  # No hold counts with more than its own time.
    with_overuse: float  # Here it does.


class MeasuredHolds(NamedTuple):
    """Some holds that are billed alike, and what they used inside a window."""

    held: HeldTime
    outcome: State
    hour: int | None
    used: Mapping[str, UsedTime]  # By those of `MEASURABLE` that any of them has measured.
    energy: float | None  # In millijoules.


class _Sums(NamedTuple):
    """What the query gives beside each `HeldTime`."""

    outcome: State
    hour: int | None
    slots_are_cpus: bool
    micros: int
    energy: float | None
    used: dict[str, UsedTime]


class MeasuredReader:
    """Reads the records that pass a filter. `ignoring` is as for `HoldQuery`.

    With `by_hour`, a hold is cut at each full hour in `zone`.
    """

    def __init__(
        self,
        record_filter: RecordFilter,
        amounts: Amounts,
        *,
        ignoring: Collection[str],
        by_hour: bool,
        zone: ZoneInfo,
        heartbeats: Heartbeats,
        now: int,
    ) -> None:
        self._connection = record_filter.connection
        self._by_hour, self._zone = by_hour, zone
        self._heartbeats, self._now = heartbeats, now
        self._query = _query(record_filter, amounts, ignoring, by_hour)
        dialects.group_by_hashing(self._connection)

    def holds(self, window: Window) -> Iterator[MeasuredHolds]:
        """The groups of a window, a few thousand in memory at a time."""
        stage_window(self._connection, window)
        pieces = hours.cut_at_clock_changes(window, self._zone) if self._by_hour else [window]
        for piece in pieces:
            values = intervals.parameters(self._connection, piece)
            values[_OFFSET.key] = hours.offset_at(piece.start, self._zone)
            rows = dialects.stream(self._connection, self._query.statement, values)
            for held, sums in self._query.read(rows, piece, self._heartbeats, self._now):
                held = structs.replace(held, micros=sums.micros, slots_are_cpus=sums.slots_are_cpus)
                yield MeasuredHolds(held, sums.outcome, sums.hour, sums.used, sums.energy)


def may_have_measurements(record_filter: RecordFilter, window: Window) -> bool:
    """Whether any hold in or near a window was measured. That is quicker than adding them up."""
    connection = record_filter.connection
    stage_window(connection, window)
    statement = select(exists().where(_HAS_MEASUREMENT, NEAR_WINDOW, *record_filter.filters))
    return bool(connection.scalar(statement, intervals.parameters(connection, window)))


def _query(
    record_filter: RecordFilter, amounts: Amounts, ignoring: Collection[str], by_hour: bool
) -> HoldQuery[_Sums]:
    postgresql = dialects.is_postgresql(record_filter.connection)
    _, least = dialects.greatest_and_least(postgresql)
    since, until = intervals.clipped(_c.start_us, _c.held_until_us, postgresql=postgresql)
    selection = select(ENDED_STATE.label("state")).select_from(records)
    hour: Number = cast(null(), BigInteger)
    inside = until - since
    if by_hour:
        day = union_all(*(select(fixed(n).label("hour")) for n in range(HOURS_IN_A_DAY))).subquery()
        selection, hour = selection.join(day, true()), day.c.hour
        inside = _time_in_hour(hour, until, postgresql) - _time_in_hour(hour, since, postgresql)

    # In the order in which `_read_sums` takes them.
    time = double(inside)
    totals = {
        "inside": time,
        "energy": case((_HAS_ENERGY, time * ratio(_c.energy_milli, LENGTH))),
    }
    for kind in MEASURABLE:
        share = amounts.share_used(kind)
        totals[f"{kind}_measured"] = if_measured(kind, time)
        totals[f"{kind}_used"] = if_measured(kind, time * least(share, _ONE))
        totals[f"{kind}_with_overuse"] = if_measured(kind, time * share)

    selection = selection.add_columns(
        hour.label("hour"),
        _c.slots_are_cpus,
        *(total.label(name) for name, total in totals.items()),
    ).where(
        NEAR_WINDOW,
        _c.ending != fixed(OPEN),
        or_(_HAS_MEASUREMENT, _c.outcome.not_in(SUCCESSES)),
        inside > _ZERO,
        *record_filter.filters,
    )
    return HoldQuery(
        selection,
        _read_sums,
        postgresql=postgresql,
        totals=dict.fromkeys(totals, func.sum),
        ignoring=ignoring,
        approximate=True,
    )


def _read_sums(
    outcome: State,
    hour: int | None,
    slots_are_cpus: int | None,
    inside: float,
    energy: float | None,
    *of_kinds: Any,
) -> _Sums:
    used = {}
    values = iter(of_kinds)
    for kind in MEASURABLE:
        measured, capped, with_overuse = next(values), next(values), next(values)
        if measured:
            used[kind] = UsedTime(measured, capped or 0.0, with_overuse or 0.0)
    return _Sums(outcome, hour, bool(slots_are_cpus), int(inside), energy, used)


def _time_in_hour(hour: Micros, instant: Micros, postgresql: bool) -> Micros:
    """How long the wall clock would have shown this hour before an instant, at one offset."""
    greatest, least = dialects.greatest_and_least(postgresql)
    on_the_wall = type_coerce(instant + _OFFSET, BigInteger)
    one_day, one_hour = fixed(HOURS_IN_A_DAY * HOUR), fixed(HOUR)
    on_its_day = least(greatest(on_the_wall % one_day - hour * one_hour, _ZERO), one_hour)
    return on_the_wall // one_day * one_hour + on_its_day
