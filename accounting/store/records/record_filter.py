"""The records that a report or a timeline is about, as SQL conditions for the store's queries."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from sqlalchemy import Connection, and_, exists, false, func, or_, select

from accounting.model import silence
from accounting.model.allocation import OPEN
from accounting.model.counting import open_end
from accounting.model.life import Heartbeats
from accounting.model.times import END_OF_TIME, Window, earliest, latest
from accounting.store import sums
from accounting.store.archive.wanted import Either, Every, Has, RowTest, Wanted, in_growing_batches
from accounting.store.codec import split_watchers
from accounting.store.engine import dialects
from accounting.store.engine.dialects import Condition
from accounting.store.intervals import Micros, fixed
from accounting.store.records import tasks
from accounting.store.records.allocations import UNENDED
from accounting.store.records.lookup import BEGAN, Task
from accounting.store.schema import records

Labels = Iterable[tuple[str, Iterable[str]]]  # Keys, each with the values of which it needs one.

_c = records.c
_LAST_OWN_TIME = func.coalesce(_c.end_us, _c.seen_us, BEGAN)
_ALWAYS = Window(0, END_OF_TIME)
_TENURES_AT_ONCE = 8


class Tenure(NamedTuple):
    """The time in which some recorded names pass a filter, such as projects do while in a unit."""

    names: list[str]
    source: str | None  # `None` is any source that has no tenures of its own.
    window: Window


class DatedFilter(NamedTuple):
    """A filter on one column of the owner, which depends on the time and on the source."""

    column: str
    tenures: list[Tenure]
    own_sources: list[str]  # Those to which a tenure with no source does not apply.


class AnyOf(NamedTuple):
    """A filter that a record passes if it passes all the filters of any one alternative."""

    alternatives: list[list[DatedFilter]]


class _Watch(NamedTuple):
    """The open records of one source that have the same watchers."""

    source: str
    watchers: str  # As they are stored.


class RecordFilter:
    """The described records that pass some filters. An open one lasts to its last sign of life.

    `filters` are the conditions that the caller asked for. `conditions` also leave out the records
    that were never described. In both, a record passes a `dated` filter if it does so at any time
    while it waits or holds. `conditions_at` asks about one time. `archive_tests` tell which of the
    archive's rows may pass.
    """

    def __init__(
        self,
        connection: Connection,
        filters: sums.Filters,
        labels: Labels,
        heartbeats: Heartbeats,
        now: int,
        dated: Sequence[DatedFilter | AnyOf] = (),
    ) -> None:
        self.connection = connection
        self._heartbeats, self._now = heartbeats, now
        self._dated = dated
        self._undated = sums.wanted(connection, records, filters)
        for key, values in labels:
            self._undated.append(or_(*(self._has_label(key, value) for value in values)))
        self.filters = [*self._undated, *map(self._passes_at_some_time, dated)]
        self.conditions = [_c.slots_nano.is_not(None), *self.filters]
        self.archive_tests: list[RowTest] = [
            *(Has(column, names) for column, names in filters.items()),
            *map(_as_archive_test, dated),
        ]

    @property
    def narrowing(self) -> tasks.Narrowing:
        """`filters`, for finding tasks."""
        return tasks.Narrowing(self.filters, self.archive_tests)

    def conditions_at(self, time: Micros) -> list[Condition]:
        """`conditions`, for the records that pass at a time. That may be one of their columns."""
        return [_c.slots_nano.is_not(None), *self._undated, *self.dated_at(time)]

    def dated_at(self, time: Micros) -> list[Condition]:
        """What `conditions_at` asks besides the filters that hold at all times."""
        return [self._passes(dated, partial(_is_inside, time)) for dated in self._dated]

    def has_source(self, source: str) -> bool:
        """Whether any of the records is of this source."""
        statement = select(exists().where(_c.source == source, *self.conditions))
        if self.connection.scalar(statement):
            return True
        wanted = Wanted([Has("source", [source]), *self.archive_tests])
        for files in in_growing_batches(wanted.files(self.connection)):
            wanted.stage(self.connection, files)
            if self.connection.scalar(statement):
                return True
        return False

    def during(self, start: int, end: int) -> Condition:
        """The records that wait or hold in this time."""
        begins_before_end = or_(end > BEGAN, _c.start_us < end)
        watched_beyond_start = self._in_watches(
            watch for watch, until in self._watched_until.items() if until > start
        )
        lasts_beyond_start = or_(
            start < _LAST_OWN_TIME, start <= BEGAN, _c.start_us >= start, watched_beyond_start
        )
        return and_(begins_before_end, lasts_beyond_start)

    def silent(self) -> Condition:
        """The open records that neither their watchers nor their own signs keep from silence."""
        heartbeats, now = self._heartbeats, self._now
        unheard = self._in_watches(
            watch
            for watch in self._watched_until
            if silence.is_silent(
                watch.source, None, split_watchers(watch.watchers), heartbeats, now
            )
        )
        quiet_for = now - func.coalesce(_c.seen_us, 0)
        recorded = and_(unheard, quiet_for > silence.LIMIT_WITH_HEARTBEATS)
        imported = and_(_c.watchers.is_(None), quiet_for > silence.LIMIT_WITHOUT_HEARTBEATS)
        return and_(_c.ending == OPEN, or_(recorded, imported))

    def blocked(self) -> Condition:
        """The open records that may not be granted yet. It is `eligibility.blocker_at` in SQL."""
        until_further_notice = and_(_c.eligible_us.is_(None), _c.blocked_by.is_not(None))
        is_blocked = or_(_c.eligible_us > self._now, until_further_notice)
        return and_(_c.ending == OPEN, ~_c.granted, is_blocked)

    def first_time(self, window: Window) -> int | None:
        """When the first of the records that wait or hold in a window began, maybe before it."""
        statement = select(func.min(BEGAN), func.min(_c.start_us)).where(
            self.during(window.start, window.end), *self.conditions
        )
        first = earliest(*self.connection.execute(statement).one())
        wanted = Wanted(self.archive_tests, window)
        files = sorted(wanted.files(self.connection), key=lambda file: file.first_us)
        for batch in in_growing_batches(files):
            earlier = [file for file in batch if first is None or file.first_us < first]
            if not earlier:
                break
            wanted.stage(self.connection, earlier)
            first = earliest(*self.connection.execute(statement).one())
        return first

    def last_time(self) -> int | None:
        """How far any of the records reaches."""
        statement = select(func.max(_LAST_OWN_TIME)).where(*self.conditions)
        last = latest(self.connection.scalar(statement), *self._watched_until.values())
        files = Wanted(self.archive_tests, Window(last or 0, END_OF_TIME)).files(self.connection)
        files.sort(key=lambda file: file.last_us, reverse=True)
        for batch in in_growing_batches(files):
            wanted = Wanted(self.archive_tests, Window(last or 0, END_OF_TIME))
            later = list(filter(wanted.reaches, batch))
            if not later:
                break
            wanted.stage(self.connection, later)
            last = latest(last, self.connection.scalar(statement))
        return last

    def last_open_time(self) -> int | None:
        """How far the open waits and holds reach. Its cost does not grow with history."""
        statement = select(func.max(_c.seen_us)).where(UNENDED, _c.ending == OPEN, *self.conditions)
        return latest(self.connection.scalar(statement), *self._watched_until.values())

    @cached_property
    def foreign_parents(self) -> set[Task]:
        """`foreign_among` the parents of all of these records that are stored or staged."""
        if not self.filters:
            return set()
        parents = select(_c.source, _c.parent_id).where(_c.parent_id.is_not(None), *self.filters)
        return self.foreign_among(set(map(Task._make, self.connection.execute(parents.distinct()))))

    def foreign_among(self, parents: set[Task]) -> set[Task]:
        """Those of some parents that do not pass the filters, and so must not be named."""
        if not (self.filters and parents):
            return set()
        return tasks.failing(self.connection, parents, self.filters)

    @cached_property
    def _watched_until(self) -> dict[_Watch, int]:
        """How far heartbeats, or trust in a master that sends none, carry the open records."""
        watched = select(_c.source, _c.watchers).distinct()
        watched = watched.where(UNENDED, _c.watchers.is_not(None), *self.conditions)
        return {
            _Watch(row.source, row.watchers): open_end(
                row.source, 0, split_watchers(row.watchers), self._heartbeats, self._now
            )
            for row in self.connection.execute(watched)
        }

    def _passes_at_some_time(self, dated: DatedFilter | AnyOf) -> Condition:
        """The records that pass a filter at some time while they wait or hold.

        An `AnyOf` says what a viewer sees. For that, an open record lasts only as long as it shows
        life, so that a hung job does not pass to whoever has its login or its project later.
        """
        if isinstance(dated, AnyOf):
            return self._passes(dated, self._shows_life_in)
        return self._passes(dated, _is_active_in)

    def _passes(
        self, dated: DatedFilter | AnyOf, is_during: Callable[[Window], Condition]
    ) -> Condition:
        if isinstance(dated, DatedFilter):
            return self._in_a_tenure(dated, is_during)
        alternatives = (
            and_(*(self._in_a_tenure(part, is_during) for part in alternative))
            for alternative in dated.alternatives
        )
        return or_(*alternatives)

    def _shows_life_in(self, window: Window) -> Condition:
        return self._unfiltered.during(window.start, window.end)

    @cached_property
    def _unfiltered(self) -> "RecordFilter":
        return RecordFilter(self.connection, {}, (), self._heartbeats, self._now)

    def _in_a_tenure(
        self, dated: DatedFilter, is_during: Callable[[Window], Condition]
    ) -> Condition:
        """The records that are in one of the tenures.

        Many tenures are halved by their names, so that a record meets few of them. SQLite would
        also refuse a chain of a thousand alternatives.
        """

        def is_named(tenures: list[Tenure]) -> Condition:
            names = sorted({name for tenure in tenures for name in tenure.names})
            return dialects.one_of(self.connection, _c[dated.column], names)

        def is_in(tenure: Tenure) -> Condition:
            conditions = [is_named([tenure])]
            if tenure.window != _ALWAYS:
                conditions.append(is_during(tenure.window))
            if tenure.source is not None:
                conditions.append(_c.source == tenure.source)
            elif dated.own_sources:
                conditions.append(~dialects.one_of(self.connection, _c.source, dated.own_sources))
            return and_(*conditions)

        def is_in_any(tenures: list[Tenure]) -> Condition:
            if len(tenures) <= _TENURES_AT_ONCE:
                return or_(false(), *map(is_in, tenures))
            middle = len(tenures) // 2
            halves = tenures[:middle], tenures[middle:]
            return or_(*(and_(is_named(half), is_in_any(half)) for half in halves))

        return is_in_any(dated.tenures)

    def _in_watches(self, watches: Iterable[_Watch]) -> Condition:
        wanted = [f"{watch.source} {watch.watchers}" for watch in watches]
        return dialects.one_of(self.connection, _c.source + " " + _c.watchers, wanted)

    def _has_label(self, key: str, value: str) -> Condition:
        """Labels are canonical JSON, so the pair is there if its text follows `{` or a comma."""
        position = func.strpos if dialects.is_postgresql(self.connection) else func.instr
        as_object = json.dumps({key: value}, separators=(",", ":"), ensure_ascii=False)
        pair = as_object.removeprefix("{").removesuffix("}")
        return or_(position(_c.labels, "{" + pair) > 0, position(_c.labels, "," + pair) > 0)


def _as_archive_test(dated: DatedFilter | AnyOf) -> RowTest:
    """That a row has a name which passes a filter at some time."""
    if isinstance(dated, AnyOf):
        return Either([Every(list(map(_as_archive_test, parts))) for parts in dated.alternatives])
    return Has(dated.column, sorted({name for tenure in dated.tenures for name in tenure.names}))


def _is_active_in(window: Window) -> Condition:
    """The records that wait or hold in this time. An open one does so for ever."""
    start, end = fixed(window.start), fixed(window.end)
    return and_(end > BEGAN, or_(start < _LAST_OWN_TIME, start <= BEGAN, _c.ending == OPEN))


def _is_inside(time: Micros, window: Window) -> Condition:
    return and_(time >= fixed(window.start), time < fixed(window.end))
