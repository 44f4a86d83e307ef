"""The holds and the waits of a window, told apart by what the stored sums do not keep.

That is their labels, their size, their outcome, their eligibility, and the hour of the day. Holds
come from `holds.HoldQuery` and waits from `waits.ended_in_window`, as for the roll-up.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import msgspec
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Executable,
    Text,
    bindparam,
    case,
    cast,
    func,
    literal_column,
    null,
    select,
    type_coerce,
)

from accounting.model import hours
from accounting.model.counting import HeldTime, outcome_of_ended_wait
from accounting.model.hours import HOURS_IN_A_DAY, Ends, HourTally
from accounting.model.life import Heartbeats
from accounting.model.owner import Owner, shared_owner
from accounting.model.times import HOUR, Window
from accounting.store import intervals, waits
from accounting.store.archive.staging import stage_window
from accounting.store.engine import dialects
from accounting.store.holds import NEAR_WINDOW, HoldQuery
from accounting.store.intervals import IS_LIVE, OWNER_COLUMNS, Micros, fixed
from accounting.store.records.record_filter import RecordFilter
from accounting.store.records.states import State, state_column
from accounting.store.schema import records
from accounting.store.waits import EndedWaits

_c = records.c
_OFFSET = bindparam("utc_offset", type_=BigInteger)


class Circumstances(NamedTuple):
    """What else some holds or waits have in common. Each is `None` unless it was asked for."""

    outcome: State = None
    hour: int | None = None


class _OnTheClock(NamedTuple):
    """The extra columns of the query for holds by hour."""

    outcome: State
    start_hour: int
    end_hour: int | None  # `None` for live holds, which end where their heartbeats say.
    starts_past: int
    ends_past: int


class DetailReader:
    """Reads the records that pass a filter, in as few groups as a question allows.

    `apart` names what must be told apart: fields of `Owner`, `label`, `size`, `outcome` and `hour`.
    The other fields of an owner come back empty. Waits may also be told apart by `eligibility`, and
    are then measured from it.
    """

    def __init__(
        self,
        record_filter: RecordFilter,
        apart: Collection[str],
        zone: ZoneInfo,
        heartbeats: Heartbeats,
        now: int,
    ) -> None:
        self._filter, self._apart, self._zone = record_filter, apart, zone
        self._heartbeats, self._now = heartbeats, now
        self._connection = record_filter.connection
        self._postgresql = dialects.is_postgresql(self._connection)
        self._outcome: ColumnElement[Any] = cast(null(), Text).label("state")
        if "outcome" in apart:
            self._outcome = state_column(record_filter)
        self._ignored = [field for field in Owner._fields if field not in (*apart, "source")]
        if "label" not in apart:
            self._ignored.append("labels")
        dialects.group_by_hashing(self._connection)

    def holds(self, window: Window) -> list[tuple[HeldTime, Circumstances]]:
        """The time held inside a window. A hold is cut at each full hour, if hours are apart."""
        if "hour" not in self._apart:
            return list(
                self._holds.in_window(self._connection, window, self._heartbeats, self._now)
            )
        tallies: defaultdict[tuple[HeldTime, State], HourTally] = defaultdict(HourTally)
        for piece in hours.cut_at_clock_changes(window, self._zone):
            rows = self._fetch(self._holds_by_hour.statement, piece)
            for held, clock in self._holds_by_hour.read(rows, piece, self._heartbeats, self._now):
                if held.micros:
                    billed_as = msgspec.structs.replace(held, micros=0, holds=0, starts=0)
                    _add(tallies[billed_as, clock.outcome], held, clock)
        return [
            (msgspec.structs.replace(billed_as, micros=micros), Circumstances(outcome, hour))
            for (billed_as, outcome), tally in tallies.items()
            for hour, micros in enumerate(tally.micros)
            if micros
        ]

    def waits(self, window: Window) -> list[tuple[EndedWaits, Circumstances]]:
        """The waits that ended in a window. Each is in the hour in which it ended."""
        pieces = hours.cut_at_clock_changes(window, self._zone)
        return [found for piece in pieces for found in self._waits_in(piece)]

    def _waits_in(self, piece: Window) -> Iterator[tuple[EndedWaits, Circumstances]]:
        rows = self._waits.unpacked(self._fetch(self._waits.statement, piece))
        for *owner, labels, granted, slots, outcome, hour, eligibility, lengths in rows:
            ended = EndedWaits(
                owner=shared_owner(*owner),
                wait_outcome=outcome_of_ended_wait(granted),
                lengths=msgspec.json.decode(f"[{lengths}]"),
                slots=slots,
                labels=labels,
                eligibility=eligibility,
            )
            yield ended, Circumstances(outcome, hour)

    def _fetch(self, statement: Executable, piece: Window) -> Iterable[Any]:
        """The rows of a statement about a window in which the clocks do not change."""
        stage_window(self._connection, piece)
        values = intervals.parameters(self._connection, piece)
        values[_OFFSET.key] = hours.offset_at(piece.start, self._zone)
        return self._connection.execute(statement, values).all()

    @cached_property
    def _holds(self) -> HoldQuery[Circumstances]:
        selection = select(self._outcome).where(NEAR_WINDOW, *self._filter.filters)
        return HoldQuery(
            selection, Circumstances, postgresql=self._postgresql, ignoring=self._ignored
        )

    @cached_property
    def _holds_by_hour(self) -> HoldQuery[_OnTheClock]:
        """Holds by the hours in which they start and end, so that one pass serves all hours."""
        since, until = intervals.clipped(_c.start_us, _c.held_until_us, postgresql=self._postgresql)
        greatest, _ = dialects.greatest_and_least(self._postgresql)
        until = greatest(until, since)
        # These are the fields of `_OnTheClock`.
        selection = select(
            self._outcome,
            _hour_of(since).label("start_hour"),
            case((~IS_LIVE, _hour_of(until))).label("end_hour"),
            _past_the_hour(since).label("starts_past"),
            _past_the_hour(until).label("ends_past"),
        ).where(NEAR_WINDOW, *self._filter.filters)
        return HoldQuery(
            selection,
            _OnTheClock,
            postgresql=self._postgresql,
            totals={"starts_past": _whole_sum, "ends_past": _whole_sum},
            ignoring=self._ignored,
        )

    @cached_property
    def _waits(self) -> dialects.Grouped:
        def unless_ignored(column: ColumnElement[Any]) -> ColumnElement[Any]:
            if column.key in self._ignored:
                return literal_column("''").label(column.key)
            return column

        def if_apart(name: str, column: ColumnElement[Any]) -> ColumnElement[Any]:
            return (column if name in self._apart else cast(null(), BigInteger)).label(name)

        is_from_eligible = "eligibility" in self._apart
        each_wait = select(
            *map(unless_ignored, (*OWNER_COLUMNS, _c.labels)),
            _c.granted,
            if_apart("size", _c.slots_nano),
            self._outcome,
            if_apart("hour", _hour_of(_c.wait_end_us)),
            if_apart("eligibility", waits.ELIGIBILITY),
            (waits.ELIGIBLE_LENGTH if is_from_eligible else waits.LENGTH).label("length"),
        ).where(waits.ended_in_window(postgresql=self._postgresql), *self._filter.filters)
        *keys, length = each_wait.subquery().c
        lengths = func.aggregate_strings(cast(length, Text), ",")
        return dialects.Grouped(keys, [lengths], postgresql=self._postgresql)


def _add(tally: HourTally, held: HeldTime, clock: _OnTheClock) -> None:
    starts = Ends(clock.start_hour, clock.starts_past)
    if clock.end_hour is None:
        ends = hours.ends_of_equal_holds(held.holds, starts, held.micros)
    else:
        ends = Ends(clock.end_hour, clock.ends_past)
    tally.add(held.holds, starts, ends, held.micros)


def _on_the_wall(instant: Micros) -> Micros:
    return type_coerce(instant + _OFFSET, BigInteger)


def _hour_of(instant: Micros) -> ColumnElement[int]:
    return _on_the_wall(instant) // fixed(HOUR) % fixed(HOURS_IN_A_DAY)


def _past_the_hour(instant: Micros) -> Micros:
    return _on_the_wall(instant) % fixed(HOUR)


def _whole_sum(column: ColumnElement[Any]) -> ColumnElement[int]:
    return cast(func.sum(column), BigInteger)
