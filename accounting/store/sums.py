"""Stored sums by day, month and year, which spare long ranges the reading of records."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from datetime import date
from typing import Any, Final, NamedTuple

from sqlalchemy import Connection, FromClause, bindparam, func, literal, null, select

from accounting.model.days import month_of
from accounting.store.engine import bulk, dialects
from accounting.store.schema import Day, metadata, unsummed, usage_daily, usage_sums, wait_sums

OWNER = ("source", "username", "resource_pool", "project")
EVERYONE = ""  # No user has this name.
Filters = Mapping[str, list[str]]  # For some columns, the values that are wanted.

# What a row covers. These numbers are stored. Their negatives mark the waits of whole pools.
DAY: Final = 0
MONTH: Final = 1
YEAR: Final = 2


class Period(NamedTuple):
    level: int
    first: date
    last: date


def period_of(level: int, day: date) -> Period:
    """The month or the year."""
    if level == MONTH:
        return Period(level, *month_of(day))
    return Period(level, date(day.year, 1, 1), date(day.year, 12, 31))


def wanted(connection: Connection, table: FromClause, filters: Filters) -> list[Any]:
    return [dialects.one_of(connection, table.c[name], own) for name, own in filters.items()]


def usage(connection: Connection, run: Period, by: set[str], filters: Filters) -> Sequence[Any]:
    """Rows as in `usage_daily`, summed over the columns that are not in `by`, which are null."""
    return connection.execute(_usage(connection, run, by, filters)).all()


def sum_usage(connection: Connection, period: Period, filters: Filters) -> None:
    """Store it anew, from the level below."""
    level, first, _ = period
    c = usage_sums.c
    old = c.level == level, c.date == first, *wanted(connection, usage_sums, filters)
    connection.execute(usage_sums.delete().where(*old))
    new = _usage(connection, period._replace(level=level - 1), set(OWNER), filters)
    new = new.with_only_columns(literal(level), literal(first, Day), *new.selected_columns[1:])
    connection.execute(usage_sums.insert().from_select(c.keys(), new))


def _usage(connection: Connection, run: Period, by: set[str], filters: Filters) -> Any:
    table = usage_daily if run.level == DAY else usage_sums
    keys = [table.c[name] for name in ("date", *OWNER) if name in by]
    shown = (table.c[name] if name in by else null() for name in ("date", *OWNER))
    query = select(*shown, table.c.resource, func.sum(table.c.seconds))
    query = query.where(table.c.date.between(*run[1:]), *wanted(connection, table, filters))
    if table is usage_sums:
        query = query.where(table.c.level == run.level)
    return query.group_by(*keys, table.c.resource)


def waits(
    connection: Connection, level: int, first: date, last: date, filters: Filters
) -> Sequence[Any]:
    """Rows as in `queue_daily`, each followed by the codes of its granted waits."""
    c = wait_sums.c
    query = select(*list(c)[1:]).where(c.level == level, c.date.between(first, last))
    return connection.execute(query.where(*wanted(connection, wait_sums, filters))).all()


def replace_waits(
    connection: Connection,
    level: int,
    ranges: Sequence[tuple[date, date]],
    rows: Sequence[Sequence[object]],
    filters: Filters,
) -> None:
    inside = wait_sums.c.date.between(bindparam("first"), bindparam("last"))
    old = wait_sums.c.level == level, inside, *wanted(connection, wait_sums, filters)
    spans = [{"first": first, "last": last} for first, last in ranges]
    connection.execute(wait_sums.delete().where(*old), spans)
    bulk.insert(connection, wait_sums, [(level, *row) for row in rows])


def outdate(connection: Connection, level: int, users: Mapping[date, Iterable[str]]) -> None:
    """Note that these users' sums no longer hold, in the periods that have these days."""
    marks = {(period_of(level, day).first, user) for day, own in users.items() for user in own}
    bulk.insert(connection, unsummed, [(level, day.isoformat(), user) for day, user in marks])


def outdated(connection: Connection) -> set[Period]:
    """The periods that await summing. A year does so while any of its months does."""
    marks = connection.execute(select(unsummed.c.level, unsummed.c.date).distinct())
    return {period_of(it, day) for level, day in marks for it in (level, YEAR)}


def take_outdated(connection: Connection, period: Period) -> set[str]:
    mine = unsummed.c.level == period.level, unsummed.c.date == period.first
    users = set(connection.scalars(select(unsummed.c.username).where(*mine)))
    connection.execute(unsummed.delete().where(*mine))
    return users


def each_row(
    connection: Connection, name: str, first: date, last: date, filters: Filters
) -> tuple[list[str], Generator[Any, None, None]]:
    """The columns and the rows of one of the public daily tables."""
    table = metadata.tables[name]
    query = select(table).where(table.c.date.between(first, last))
    query = query.where(*wanted(connection, table, filters)).order_by(*table.c)
    return table.c.keys(), dialects.stream(connection, query)
