"""The queries behind a report. SQL adds up what is alike, so that few rows reach Python.

Holds come from `holds.HoldQuery` and waits from `waits.ended_in_window`, as for the roll-up.
"""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple

from msgspec import structs
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Double,
    Integer,
    Subquery,
    and_,
    case,
    cast,
    func,
    null,
    or_,
    select,
    tuple_,
    union_all,
)

from accounting.model.counting import HeldTime
from accounting.model.life import Heartbeats
from accounting.model.owner import Owner
from accounting.model.times import Window
from accounting.store import intervals, waits
from accounting.store.archive.staging import refuse_if_expired, stage_window
from accounting.store.engine import dialects
from accounting.store.engine.dialects import Condition
from accounting.store.holds import NEAR_WINDOW, ExtraValue, HoldQuery
from accounting.store.intervals import IS_LIVE, OWNER_COLUMNS, WINDOW, Micros, fixed
from accounting.store.records.lookup import BEGAN, TASK, Task
from accounting.store.records.record_filter import RecordFilter
from accounting.store.records.states import State, state_column
from accounting.store.schema import records

_c = records.c
_ZERO, _ONE = fixed(0), fixed(1)


class Unstarted(NamedTuple):
    """An allocation that began in the report's range, and held nothing in it."""

    owner: Owner
    labels: str | None
    state: State
    began: int


class LengthBins(NamedTuple):
    """How many allocations have lengths in these three bins. `None` did not end in the range."""

    wait: int | None
    hold: int | None
    life: int | None  # From the request to the end.
    number: int


class TaskPosition(NamedTuple):
    """Where some allocations stand among tasks."""

    state: State
    parent: str | None
    name: str | None
    # These two are `None` for a task's only attempt if it has no children. Such are added up.
    task: str | None
    attempt: str | None
    has_children: bool
    # Of the waits that ended in the range, whether they were granted or abandoned.
    micros_waited: float
    ended_waits: int
    first_id: str


class TaskPiece(NamedTuple):
    """The time that some allocations held between two cuts, and where they stand among tasks."""

    held: HeldTime
    place: TaskPosition
    at: int  # An instant between those cuts.
    goes_on: bool  # Whether they were held before the first of them too. `at` is then that cut.


class _TaskRow(NamedTuple):
    """The extra columns of the query for tasks."""

    next_cut: int  # The first cut after the allocations start, or else the end of the range.
    start: int | None  # `None` unless they may be held beyond that cut.
    place: TaskPosition


class Breakdown:
    """The queries about the records that pass a filter, in one range of time.

    A method that takes a window takes one inside that range. `cuts` are the instants at which the
    filter, the name of an owner, or a price may change.
    """

    def __init__(
        self,
        record_filter: RecordFilter,
        whole: Window,
        heartbeats: Heartbeats,
        now: int,
        cuts: Iterable[int] = (),
    ) -> None:
        self._cuts = sorted({cut for cut in cuts if whole.start < cut < whole.end})
        self._filter, self._whole = record_filter, whole
        self._heartbeats, self._now = heartbeats, now
        self._connection = record_filter.connection
        self._postgresql = dialects.is_postgresql(self._connection)
        self._state = state_column(record_filter)
        dialects.group_by_hashing(self._connection)
        refuse_if_expired(self._connection, whole)

    def pieces(self, window: Window) -> list[Window]:
        """A window, divided at the cuts."""
        first, stop = bisect_right(self._cuts, window.start), bisect_left(self._cuts, window.end)
        edges = [window.start, *self._cuts[first:stop], window.end]
        return [Window(start, end) for start, end in pairwise(edges)]

    def holds(self, window: Window) -> Iterator[tuple[HeldTime, State]]:
        """The time held in a window. Another thread may go through the results."""
        return self._piece_by_piece(self._holds, window)

    def holds_on_nodes(self, window: Window) -> Iterator[tuple[HeldTime, list[str]]]:
        """The time held in a window, by the nodes that it was on. Only its slots are given."""
        return self._piece_by_piece(self._on_nodes, window)

    def unstarted(self) -> Iterator[Unstarted]:
        """The allocations in the range whose hold starts after it, or never."""
        statement = select(*OWNER_COLUMNS, _c.labels, self._state, BEGAN).where(
            or_(_c.hold_class.is_(None), _c.start_us >= self._whole.end), *self._in_range()
        )
        rows = dialects.stream(self._connection, statement)
        for source, username, resource_pool, project, labels, state, began in rows:
            yield Unstarted(Owner(source, username, resource_pool, project), labels, state, began)

    def lengths(self, edges: Sequence[int]) -> Iterator[LengthBins]:
        """The granted allocations, by how long they took. Bin n is shorter than `edges[n]`."""
        start, end = self._whole
        stage_window(self._connection, self._whole)

        def binned(since: Micros, until: Micros) -> ColumnElement[Any]:
            bins = [(until - since < fixed(edge), fixed(n)) for n, edge in enumerate(edges)]
            ends_in_range = and_(until >= start, until < end, until >= since, _c.granted)
            ends_in_range = and_(ends_in_range, *self._filter.dated_at(until))
            return case((ends_in_range, case(*bins, else_=fixed(len(edges)))))

        each_record = select(
            binned(_c.request_us, _c.grant_us).label("wait"),
            binned(_c.start_us, _c.end_us).label("hold"),
            binned(_c.request_us, _c.end_us).label("life"),
        ).where(self._filter.during(start - 1, end), *self._filter.conditions)
        keys = list(each_record.subquery().c)
        grouped = dialects.Grouped(keys, [func.count()], postgresql=self._postgresql)
        rows = self._connection.execute(grouped.statement).all()
        return map(LengthBins._make, grouped.unpacked(rows))

    def tasks(self) -> Iterator[TaskPiece]:
        """All allocations in the range, with the time that they held in it, by task.

        Tasks with children come first, then open holds, and otherwise the largest. Under a dated
        filter, an allocation's pieces from the times when it does not pass are given too.
        """
        query = self._tasks()
        size = query.micros * (query.columns.slots_nano + _ONE)
        statement = query.statement.order_by(
            query.columns.has_children.desc(),
            query.columns.watchers.is_(None),
            size.desc(),
            func.min(query.columns.first_id),
        )
        dialects.join_by_hashing(self._connection)
        values = intervals.parameters(self._connection, self._whole)
        rows = dialects.stream(self._connection, statement, values)
        foreign_parents = self._filter.foreign_parents
        for held, row in query.read(rows, self._whole, self._heartbeats, self._now):
            place = row.place
            if place.parent and Task(held.owner.source, place.parent) in foreign_parents:
                place = place._replace(parent=None)
            if row.start is None or not held.micros:
                yield TaskPiece(held, place, row.next_cut - 1, goes_on=False)
                continue
            start = max(row.start, self._whole.start)
            for piece in self.pieces(Window(start, start + held.micros // held.holds)):
                inside = structs.replace(held, micros=held.holds * (piece.end - piece.start))
                yield TaskPiece(inside, place, piece.start, goes_on=piece.start > start)

    def _piece_by_piece(
        self, query: HoldQuery[ExtraValue], window: Window
    ) -> Iterator[tuple[HeldTime, ExtraValue]]:
        fetched = [
            query.in_window(self._connection, piece, self._heartbeats, self._now)
            for piece in self.pieces(window)
        ]
        return chain.from_iterable(fetched)

    def _in_range(self) -> list[Condition]:
        """The conditions for the records of the whole range, archived ones included."""
        stage_window(self._connection, self._whole)
        return [self._filter.during(self._whole.start, self._whole.end), *self._filter.conditions]

    @cached_property
    def _holds(self) -> HoldQuery[State]:
        selection = select(self._state).where(
            NEAR_WINDOW, *self._filter.conditions_at(WINDOW.start)
        )
        return HoldQuery(selection, lambda state: state, postgresql=self._postgresql)

    @cached_property
    def _on_nodes(self) -> HoldQuery[list[str]]:
        selection = select(_c.nodes).where(
            _c.nodes.is_not(None), NEAR_WINDOW, *self._filter.conditions_at(WINDOW.start)
        )
        ignoring = ("username", "resource_pool", "project", "resources", "labels")
        return HoldQuery(
            selection, json.loads, postgresql=self._postgresql, ignoring=ignoring, approximate=True
        )

    def _tasks(self) -> HoldQuery[_TaskRow]:
        """The query for holds by `TaskPosition`, with the time that each group of them waited.

        Only a task that has children or was retried is named. The others are summed together.
        """
        in_range = self._in_range()
        parents = select(_c.source, _c.parent_id).where(_c.parent_id.is_not(None), *in_range)
        parent, retried = parents.distinct().subquery(), _retried(in_range)
        has_children = parent.c.source.is_not(None)
        stands_apart = or_(has_children, retried.c.source.is_not(None))
        wait_has_ended = and_(
            waits.IS_COUNTED,
            _c.wait_end_us >= WINDOW.start,
            _c.wait_end_us < WINDOW.end,
        )
        # After the columns about cuts, these are the fields of `TaskPosition`.
        selection = (
            select(
                *self._columns_about_cuts(),
                self._state,
                _c.parent_id,
                _c.name,
                case((stands_apart, TASK)).label("task"),
                case((stands_apart, _c.allocation_id)).label("attempt"),
                case((has_children, _ONE), else_=_ZERO).label("has_children"),
                cast(case((wait_has_ended, waits.LENGTH), else_=_ZERO), Double).label("waited"),
                cast(case((wait_has_ended, _ONE), else_=_ZERO), Integer).label("ended_waits"),
                _c.allocation_id.label("first_id"),
            )
            .select_from(records)
            .outerjoin(parent, and_(parent.c.source == _c.source, parent.c.parent_id == TASK))
            .outerjoin(retried, and_(retried.c.source == _c.source, retried.c.task == TASK))
            .where(*in_range)
        )
        return HoldQuery(
            selection,
            lambda next_cut, start, _until, *place: _TaskRow(next_cut, start, TaskPosition(*place)),
            postgresql=self._postgresql,
            totals={"waited": func.sum, "ended_waits": func.sum, "first_id": func.min},
            ignoring=("labels",),
            approximate=True,
        )

    def _columns_about_cuts(self) -> list[ColumnElement[Any]]:
        """A record's next cut. If it may be held beyond that, also its start and its end.

        Only such records need those to be divided, and the others can be added up.
        """
        range_end, nothing = fixed(self._whole.end), cast(null(), BigInteger)
        if not self._cuts:
            return [range_end.label("next_cut"), nothing.label("since"), nothing.label("until")]
        is_held = and_(_c.hold_class.is_not(None), _c.start_us < range_end)
        counts_from = case((is_held, _c.start_us), else_=BEGAN)
        next_cut = _next_among(counts_from, [*self._cuts, self._whole.end])
        crosses = and_(is_held, or_(IS_LIVE, _c.held_until_us > next_cut))
        return [
            next_cut.label("next_cut"),
            case((crosses, _c.start_us)).label("since"),
            case((crosses, _c.held_until_us)).label("until"),
        ]


def _next_among(time: Micros, instants: Sequence[int]) -> Micros:
    """The first of some sorted instants that is after a time, or else the last. It bisects."""
    if len(instants) == 1:
        return fixed(instants[0])
    middle = len(instants) // 2
    earlier, later = instants[:middle], instants[middle:]
    return case(
        (time < fixed(earlier[-1]), _next_among(time, earlier)), else_=_next_among(time, later)
    )


def _retried(conditions: Sequence[Condition]) -> Subquery:
    """The `source` and `task` of each task that has several attempts among these records."""
    # At most one attempt has its task's own id. Only tasks that another one names are looked at.
    names_its_task = _c.task_id != _c.allocation_id
    later_attempts = select(_c.source, _c.task_id).where(names_its_task, *conditions)
    named_tasks = later_attempts.with_only_columns(_c.task_id, _c.source).correlate(None)
    first_attempts = select(_c.source, TASK).where(
        _c.allocation_id == TASK, *conditions, tuple_(_c.allocation_id, _c.source).in_(named_tasks)
    )
    attempts = union_all(later_attempts, first_attempts).subquery().c
    tasks = select(attempts.source, attempts.task_id.label("task"))
    return tasks.group_by(attempts.source, attempts.task_id).having(func.count() > 1).subquery()
