"""The roll-up's own state, and its results. Every write here needs `lock` first."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from datetime import date
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, func, select

from accounting.model.days import runs
from accounting.model.life import Heartbeats, RecorderIdentity
from accounting.store import schema, sums
from accounting.store.engine import bulk, dialects
from accounting.store.records import recorders
from accounting.store.schema import counted, days, ledger

Row = tuple[object, ...]


class Settings(NamedTuple):
    timezone: str
    first: int | None  # The earliest time on any record.
    generation: int  # Goes up whenever days may have been marked stale.


class DayRows(NamedTuple):
    """One day's results. Each row leaves out the date, and has the other columns in order."""

    day: date
    provisional: bool
    stale: bool
    rolled_up_at: int  # 0 if it never was.
    resource_aggregates: Sequence[Row]
    usage_daily: Sequence[Row]
    queue_daily: Sequence[Row]
    coded_waits: Sequence[Row] = ()  # Those rows with their codes. They are not read back.

    @property
    def tables(self) -> tuple[Sequence[Row], ...]:
        return self.resource_aggregates, self.usage_daily, self.queue_daily


_DAILY = (schema.resource_aggregates, schema.usage_daily, schema.queue_daily)
_BY_DAY = (days, *_DAILY)
_INSIDE = {it: it.c.date.between(bindparam("first"), bindparam("last")) for it in _BY_DAY}
_OF_DAYS = [select(it).where(_INSIDE[it]).order_by(it.c.date) for it in _BY_DAY]
_SETTINGS = select(ledger.c.timezone, ledger.c.first_us, ledger.c.generation)


def settings(connection: Connection) -> Settings:
    return Settings(*connection.execute(_SETTINGS).one())


def lock(connection: Connection) -> Settings:
    """Shut out other roll-ups until the transaction ends. Recorders never wait for this."""
    return Settings(*connection.execute(_SETTINGS.with_for_update()).one())


def begin_generation(connection: Connection, first: int | None) -> None:
    connection.execute(ledger.update().values(first_us=first, generation=ledger.c.generation + 1))


def set_timezone(connection: Connection, timezone: str) -> None:
    """Drop every day's results. This takes the lock itself, and roll-ups under way start over."""
    generation = ledger.c.generation + 1
    connection.execute(ledger.update().values(timezone=timezone, generation=generation))
    for table in (*_BY_DAY, schema.usage_sums, schema.wait_sums, schema.unsummed):
        connection.execute(table.delete())


def last_day(connection: Connection) -> date | None:
    day: date | None = connection.scalar(select(func.max(days.c.date)))
    return day


def rolled_up(connection: Connection) -> dict[date, bool]:
    """Each day that has results, and whether they still stand."""
    rows = connection.execute(select(days.c.date, days.c.provisional, days.c.stale))
    return {day: not (provisional or stale) for day, provisional, stale in rows}


def with_rows(connection: Connection) -> set[date]:
    queries = (select(table.c.date).distinct() for table in _DAILY)
    return {day for query in queries for day in connection.scalars(query)}


def stored(connection: Connection, wanted: Iterable[date]) -> Iterator[DayRows]:
    """What these days, which are in order, have now. One day is in memory at a time."""
    for run in runs(wanted):
        span = {"first": run[0], "last": run[-1]}
        readers = [_by_day(dialects.stream(connection, query, span), run) for query in _OF_DAYS]
        for day, own, *rows in zip(run, *readers, strict=True):
            provisional, stale, rolled_up_at = own[0][:3] if own else (False, False, 0)
            yield DayRows(day, provisional, stale, rolled_up_at, *rows)


def _by_day(rows: Iterator[Any], run: list[date]) -> Iterator[list[Any]]:
    row = next(rows, None)
    for day in run:
        own = []
        while row is not None and row[0] == day:
            own.append(row[1:])
            row = next(rows, None)
        yield own


def mark_stale(connection: Connection, ranges: Sequence[tuple[date, date]]) -> None:
    if ranges:
        connection.execute(
            days.update().where(_INSIDE[days]).values(stale=True),
            [{"first": first, "last": last} for first, last in ranges],
        )


def mark_provisional(connection: Connection, first: date) -> None:
    """Make the stored days from `first` on provisional."""
    wanted = days.c.date >= first, ~days.c.provisional
    connection.execute(days.update().where(*wanted).values(provisional=True))


def remove(connection: Connection, empty_days: Sequence[date]) -> None:
    """Make it as if these days, on which nothing happened, had never been rolled up."""
    if empty_days:
        spans = [{"first": run[0], "last": run[-1]} for run in runs(empty_days)]
        for table in (days, schema.resource_aggregates):
            connection.execute(table.delete().where(_INSIDE[table]), spans)


def counted_heartbeats(connection: Connection) -> Heartbeats:
    """The heartbeats as this generation counts them."""
    return recorders.heartbeats(connection, table=counted)


def count_heartbeats(connection: Connection, heartbeats: Mapping[str, int]) -> None:
    """Take these recorders' heartbeats into `counted_heartbeats`."""
    if heartbeats:
        known = select(schema.recorders.c.id, schema.recorders.c.source, schema.recorders.c.made_us)
        wanted = dialects.one_of(connection, schema.recorders.c.id, list(heartbeats))
        rows = connection.execute(known.where(wanted)).all()
        times = {RecorderIdentity(*row): heartbeats[row[0]] for row in rows}
        recorders.advance(connection, counted, "heartbeat_us", times, back_too=True)


def keep_last_events(connection: Connection, last_events: Mapping[RecorderIdentity, int]) -> None:
    recorders.advance(connection, counted, "event_us", last_events)


def replace(connection: Connection, results: Sequence[DayRows], unchanged: Set[date]) -> None:
    """Store these days, which are in order, in place of what they had."""
    for number, table in enumerate(_BY_DAY):
        due = [it for it in results if table is days or it.day not in unchanged]
        if spans := [{"first": run[0], "last": run[-1]} for run in runs(it.day for it in due)]:
            connection.execute(table.delete().where(_INSIDE[table]), spans)
        rows: list[Row] = []
        for result in due:
            day = result.day.isoformat()
            rows += [(day, *row) for row in ([result[1:4]], *result.tables)[number]]
        bulk.insert(connection, table, rows)
    ranges = [(run[0], run[-1]) for run in runs(it.day for it in results)]
    coded = [(it.day.isoformat(), *row) for it in results for row in it.coded_waits]
    sums.replace_waits(connection, sums.DAY, ranges, coded, {})


def having_results(connection: Connection, first: date, last: date) -> set[date]:
    return set(connection.scalars(select(days.c.date).where(days.c.date.between(first, last))))


def note_revision(connection: Connection, day: date, at: int, rows: Sequence[Row]) -> None:
    head = (day.isoformat(), dialects.surface_value(connection, at))
    bulk.insert(connection, schema.aggregate_revisions, [(*head, *row) for row in rows])
