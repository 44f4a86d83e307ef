"""The sums behind a report. SQL adds up what is alike, so that few rows reach Python."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    Double,
    and_,
    bindparam,
    case,
    cast,
    func,
    or_,
    select,
    tuple_,
    union_all,
)

from accounting.model.allocation import OPEN, build
from accounting.store.codec import LIVE
from accounting.store.engine import dialects
from accounting.store.intervals import HoldGroup, fixed, may_reach
from accounting.store.records.allocations import UNENDED
from accounting.store.records.lookup import BEGAN, TASK
from accounting.store.records.record_filter import RecordFilter
from accounting.store.schema import records

_c = records.c
_ZERO, _ONE = fixed(0), fixed(1)
_START, _END = bindparam("start", type_=BigInteger), bindparam("end", type_=BigInteger)
_OWNER = (_c.source, _c.username, _c.resource_pool, _c.project)
_IS_LIVE = _c.hold_class == fixed(LIVE)
_KEYS = 14  # The columns of `Overview._alike`.


class Alike(NamedTuple):
    """Allocations that are billed alike and ended alike."""

    held: HoldGroup
    # These three are given where heartbeats may extend the hold. Then `held` has no time.
    since: int
    seen: int
    watchers: str | None
    state: str | None  # Its outcome, or what stands in for one.
    number: int


class Tasks(NamedTuple):
    """Where allocations stand among tasks. Lone attempts with no children have no `task`."""

    parent: str | None
    name: str | None
    task: str | None
    attempt: str | None
    has_children: bool
    waited: float
    first_id: str


class Overview:
    """For one range. A query that takes a half-open stretch of time takes one inside it."""

    def __init__(self, chosen: RecordFilter, start: int, end: int) -> None:
        self._connection = connection = chosen.connection
        self._chosen, self._during = chosen.conditions, chosen.during
        self._start, self._end = start, end
        self._foreign_parents = chosen.foreign_parents
        self._state = case(
            (_c.ending != OPEN, func.coalesce(_c.outcome, case((~_c.granted, "abandoned")))),
            (chosen.silent(), "silent"),
            (_c.granted, "running"),
            else_="pending",
        ).label("state")
        self._still_live = and_(_IS_LIVE, chosen.watched_after(start))
        dialects.group_by_hashing(connection)
        postgresql = dialects.is_postgresql(connection)
        self._max, self._min = dialects.greatest_and_least(postgresql)
        self._wait_end = dialects.surface_time(postgresql, "wait_end_us")

    def holds(self, start: int, end: int, counted_from: int) -> Iterator[tuple[Alike, int]]:
        """Each with how many start from `counted_from` on. All are fetched before it returns."""
        rows = self._run(self._holds.query, start, end, counted_from=counted_from)
        return ((_alike(row), row[_KEYS]) for row in self._holds.unpacked(rows))

    def on_nodes(self, start: int, end: int) -> Iterable[Any]:
        """Nodes, source, `since`, `seen`, `watchers`, and slots, times their time unless live."""
        return self._on_nodes.unpacked(self._run(self._on_nodes.query, start, end))

    def waiting(self, start: int, end: int) -> Sequence[Any]:
        """Waits that end here: slots, resources, an earlier request, number, time inside."""
        return self._run(self._waiting, start, end)

    def never_started(self) -> Iterator[Any]:
        """Owner, labels, state, and when it began."""
        query = select(*_OWNER, _c.labels, self._state, BEGAN)
        unstarted = or_(_c.hold_class.is_(None), _c.start_us >= self._end)
        wanted = unstarted, self._during(self._start, self._end), *self._chosen
        return dialects.stream(self._connection, query.where(*wanted))

    def open_waits(self) -> Iterator[Any]:
        """Slots, resources, request, source, last own sign of life and watchers."""
        query = select(
            _c.slots_nano, _c.resources, _c.request_us, _c.source, _c.seen_us, _c.watchers
        )
        wanted = UNENDED, _c.ending == OPEN, ~_c.granted, _c.request_us.is_not(None)
        return dialects.stream(self._connection, query.where(*wanted, *self._chosen))

    def lengths(self, edges: Sequence[int]) -> Iterable[Any]:
        """Counts by three bins: of the wait, the hold and the whole life, where each ended here."""
        start, end = self._start, self._end

        def binned(since: Any, until: Any) -> Any:
            steps = [(until - since < fixed(edge), fixed(n)) for n, edge in enumerate(edges)]
            inside = and_(until >= start, until < end, until >= since, _c.granted)
            return case((inside, case(*steps, else_=fixed(len(edges)))))

        pairs = (_c.request_us, _c.grant_us), (_c.start_us, _c.end_us), (_c.request_us, _c.end_us)
        bins = select(*(binned(*pair).label(f"b{n}") for n, pair in enumerate(pairs)))
        rows = bins.where(self._during(start - 1, end), *self._chosen).subquery()
        grouped = dialects.Grouped(self._connection, list(rows.c), func.count())
        return grouped.unpacked(self._connection.execute(grouped.query).all())

    def tasks(self) -> Iterator[tuple[Alike, Tasks]]:
        """Tasks with children come first, and otherwise the largest."""
        wanted = self._during(self._start, self._end), *self._chosen
        parents = select(_c.source, _c.parent_id).where(_c.parent_id.is_not(None), *wanted)
        p, r = parents.distinct().subquery(), _retried(wanted).subquery()
        apart = or_(p.c.source.is_not(None), r.c.source.is_not(None))
        was_granted = _c.grant_us >= _START, _c.grant_us < _END, _c.grant_us > _c.request_us
        waited = case((and_(*was_granted), _c.grant_us - _c.request_us), else_=_ZERO)
        place = (
            *(_c.parent_id, _c.name),
            *(case((apart, TASK)).label("task"), case((apart, _c.allocation_id)).label("attempt")),
            case((p.c.source.is_not(None), _ONE), else_=_ZERO).label("has_children"),
        )
        rows = (
            select(
                *self._alike(_ZERO), *place, self._inside, waited.label("waited"), _c.allocation_id
            )
            .outerjoin(p, and_(p.c.source == _c.source, p.c.parent_id == TASK))
            .outerjoin(r, and_(r.c.source == _c.source, r.c.task == TASK))
            .where(*wanted)
            .subquery()
        )
        c = rows.c
        inside, first_id = func.sum(cast(c.inside, Double)), func.min(c.allocation_id)
        sums = func.sum(cast(c.waited, Double)), first_id, inside, func.count()
        grouped = dialects.Grouped(self._connection, list(c)[:-3], *sums)
        size = inside * (c.slots_nano + _ONE)
        query = grouped.query.order_by(
            c.has_children.desc(), c.watchers.is_(None), size.desc(), first_id
        )
        dialects.join_by_hashing(self._connection)
        times = {"start": self._start, "end": self._end}
        for row in grouped.unpacked(dialects.stream(self._connection, query, times)):
            holds, tasks = _alike(row), build(Tasks, row[_KEYS:-2])
            if (holds.held.source, tasks.parent) in self._foreign_parents:
                tasks = tasks._replace(parent=None)
            yield holds, tasks

    def _alike(self, labels: Any) -> list[Any]:
        whole = case((_c.suspended_us > _ZERO, _c.held_until_us - _c.start_us), else_=_ZERO)
        return [
            *(*_OWNER, _c.slots_nano, _c.resources, labels.label("labels")),
            *(_c.suspended_us, whole.label("whole"), _c.slots_are_cpus, *self._live()),
            self._state,
        ]

    @property
    def _inside(self) -> Any:
        inside = self._min(_c.held_until_us, _END) - self._max(_c.start_us, _START)
        return case((_c.hold_class >= _ZERO, self._max(inside, _ZERO)), else_=_ZERO).label("inside")

    def _live(self) -> list[Any]:
        seen = self._min(self._max(_c.held_until_us, _START), _END)
        live = {"since": self._max(_c.start_us, _START), "seen": seen, "watchers": _c.watchers}
        return [case((_IS_LIVE, it)).label(name) for name, it in live.items()]

    @cached_property
    def _holding(self) -> list[Any]:
        reaches = or_(_c.held_until_us > _START, _c.start_us >= _START, self._still_live)
        near = or_(*may_reach(_START, _END).clauses, and_(_IS_LIVE, _c.start_us < _END))
        return [near, reaches, *self._chosen]

    @cached_property
    def _holds(self) -> dialects.Grouped:
        is_new = _c.start_us >= bindparam("counted_from", type_=BigInteger)
        counted = case((is_new, _ONE), else_=_ZERO).label("counted")
        rows = select(*self._alike(_c.labels), counted, self._inside).where(*self._holding)
        columns = list(rows.subquery().c)
        sums = (cast(func.sum(it), BigInteger) for it in columns[_KEYS:])
        return dialects.Grouped(self._connection, columns[:_KEYS], *sums, func.count())

    @cached_property
    def _on_nodes(self) -> dialects.Grouped:
        inside = self._min(_c.held_until_us, _END) - self._max(_c.start_us, _START)
        whole = _c.held_until_us - _c.start_us
        running = cast(self._max(whole - _c.suspended_us, _ZERO), Double) / whole
        paused = and_(_c.slots_are_cpus, _c.suspended_us > _ZERO, whole > _ZERO)
        billed = case((_IS_LIVE, _ONE), (paused, inside * running), else_=inside)
        weight = cast(_c.slots_nano, Double) * billed
        rows = select(_c.nodes, _c.source, *self._live(), weight.label("weight"))
        *keys, weights = rows.where(_c.nodes.is_not(None), *self._holding).subquery().c
        return dialects.Grouped(self._connection, keys, func.sum(weights))

    @cached_property
    def _waiting(self) -> Any:
        ended = self._wait_end >= bindparam("since"), self._wait_end < bindparam("until")
        early = case((_c.request_us < _START, _c.request_us)).label("early")
        inside = (_c.wait_end_us - self._max(_c.request_us, _START)).label("inside")
        rows = select(_c.slots_nano, _c.resources, early, inside)
        *keys, times = (
            rows.where(*ended, _c.wait_end_us > _c.request_us, *self._chosen).subquery().c
        )
        return select(*keys, func.count(), func.sum(cast(times, Double))).group_by(*keys)

    def _run(self, query: Any, start: int, end: int, **more: int) -> Sequence[Any]:
        since, until = (dialects.surface_value(self._connection, at) for at in (start, end))
        values = {"start": start, "end": end, "since": since, "until": until, **more}
        return self._connection.execute(query, values).all()


def _retried(wanted: Sequence[Any]) -> Any:
    """The tasks with several attempts. Of those, all but one name their task."""
    named = select(_c.source, _c.task_id).where(_c.task_id != _c.allocation_id, *wanted)
    first = select(_c.source, TASK).where(_c.allocation_id == TASK, *wanted)
    first = first.where(
        tuple_(_c.allocation_id, _c.source).in_(
            named.with_only_columns(_c.task_id, _c.source).correlate(None)
        )
    )
    source, id = union_all(named, first).subquery().c
    return select(source, id.label("task")).group_by(source, id).having(func.count() > 1)


def _alike(row: Sequence[Any]) -> Alike:
    """From a row that begins with its keys, and ends with its time inside and its number."""
    held = build(HoldGroup, (*row[:7], row[-2], *row[7:10]))
    return build(Alike, (held, *row[10:_KEYS], row[-1]))
