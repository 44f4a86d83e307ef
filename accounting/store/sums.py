"""Stored sums by day and by month, which spare long ranges the reading of records."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any, Final

from sqlalchemy import Connection, FromClause, bindparam, func, literal, null, select

from accounting.store import bulk, dialects
from accounting.store.tables import Day, metadata, usage_daily, usage_months, wait_sums

OWNER = ("source", "username", "resource_pool", "project")
Filters = Mapping[str, list[str]]  # For some columns, the values that are wanted.

# What a row of waits covers. These numbers are stored.
BY_DAY: Final = 0
BY_MONTH: Final = 1
BY_MONTH_AND_POOL: Final = 2  # It has no user and no project.


def wanted(connection: Connection, table: FromClause, filters: Filters) -> list[Any]:
    return [dialects.one_of(connection, table.c[name], own) for name, own in filters.items()]


def usage(
    connection: Connection, monthly: bool, first: date, last: date, by: set[str], filters: Filters
) -> Sequence[Any]:
    """Rows as in `usage_daily`, summed over the columns that are not in `by`, which are null."""
    table = usage_months if monthly else usage_daily
    keys = [table.c[name] for name in ("date", *OWNER) if name in by]
    shown = (table.c[name] if name in by else null() for name in ("date", *OWNER))
    query = select(*shown, table.c.resource, func.sum(table.c.seconds))
    query = query.where(table.c.date.between(first, last), *wanted(connection, table, filters))
    return connection.execute(query.group_by(*keys, table.c.resource)).all()


def waits(
    connection: Connection, level: int, first: date, last: date, filters: Filters
) -> Sequence[Any]:
    """Rows as in `queue_daily`, each followed by the codes of its granted waits."""
    c = wait_sums.c
    query = select(*list(c)[1:]).where(c.level == level, c.date.between(first, last))
    return connection.execute(query.where(*wanted(connection, wait_sums, filters))).all()


def next_with_rows(connection: Connection, first: date) -> date:
    """The first day or month from `first` on that has any sums, else the last date there is."""
    firsts = [
        select(func.min(it.c.date)).where(it.c.date >= first) for it in (usage_daily, usage_months)
    ]
    of_waits = select(func.min(wait_sums.c.date)).where(wait_sums.c.date >= first)
    firsts += [of_waits.where(wait_sums.c.level == level) for level in (BY_DAY, BY_MONTH)]
    found: Sequence[date | None] = connection.execute(
        select(*(it.scalar_subquery() for it in firsts))
    ).one()
    return min(filter(None, found), default=date.max)


def replace_waits(
    connection: Connection,
    level: int,
    ranges: Sequence[tuple[date, date]],
    rows: Sequence[Sequence[object]],
) -> None:
    inside = wait_sums.c.date.between(bindparam("first"), bindparam("last"))
    connection.execute(
        wait_sums.delete().where(wait_sums.c.level == level, inside),
        [{"first": first, "last": last} for first, last in ranges],
    )
    bulk.insert(connection, wait_sums, [(level, *row) for row in rows])


def sum_usage(connection: Connection, first: date, last: date) -> None:
    """Store this month's usage, from its days."""
    c = usage_daily.c
    keys = [c[name] for name in (*OWNER, "resource")]
    summed = select(literal(first, Day), *keys, func.sum(c.seconds))
    connection.execute(usage_months.delete().where(usage_months.c.date == first))
    connection.execute(
        usage_months.insert().from_select(
            c.keys(), summed.where(c.date.between(first, last)).group_by(*keys)
        )
    )


def each_row(
    connection: Connection, name: str, first: date, last: date, filters: Filters
) -> tuple[list[str], Iterator[Any]]:
    """The columns and the rows of one of the public daily tables."""
    table = metadata.tables[name]
    query = select(table).where(table.c.date.between(first, last))
    query = query.where(*wanted(connection, table, filters)).order_by(*table.c)
    return table.c.keys(), dialects.stream(connection, query)
