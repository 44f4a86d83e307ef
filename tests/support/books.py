"""`Books`, a ledger under test with a clock that the test sets, and small tools to go with it.

`Books` reads the ledger back through plain SQL, as a user would, and never through its Python.
"""

import subprocess
import sys
import textwrap
import time
from collections import namedtuple
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest
from sqlalchemy import create_engine, inspect, text

from accounting import Ledger

ROOT = Path(__file__).resolve().parents[2]
DAILY_TABLES = ("resource_aggregates", "usage_daily", "queue_daily")


def shared(name):
    """The path of a sample beside the repository. The test is skipped if it is not there."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"the real log ../shared/{name} is not on this machine")
    return path


def at(moment, day="2024-03-01"):
    """A UTC time from "10:00", or from "2024-03-02 10:00"."""
    if "-" not in moment:
        moment = f"{day} {moment}"
    return datetime.fromisoformat(moment).replace(tzinfo=UTC)


def engine_of(url, **options):
    """An SQLAlchemy engine of the test's own, as a host would have."""
    return create_engine(url.replace("postgresql://", "postgresql+psycopg://"), **options)


def eventually(condition, despite=()):
    """Call `condition` until it returns something true, and return that.

    It waits for what another thread or process brings about. `despite` names errors to ignore.
    """
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(despite):
            if result := condition():
                return result
        time.sleep(0.01)
    pytest.fail("it never happened")


def python(code, *arguments):
    """Run code in a process of its own, until it and all its children have ended."""
    code = "import os, sys\nfrom accounting import *\n" + textwrap.dedent(code)
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def hold(rec, id, request, start=None, end=None, **description):
    """Record an allocation whose times are given as for `at`."""
    rec.queued(id, at=at(request), **description)
    if start:
        rec.allocated(id, at=at(start))
    if end:
        rec.released(id, at=at(end))


def ids(books):
    """The ids of all stored allocations."""
    return {row.allocation_id for row in books.sql("SELECT allocation_id FROM allocations")}


def refuse(books, id):
    """Have the database refuse this allocation. Return a function that lifts the ban."""
    if books.is_sqlite:
        books.sql(
            f"CREATE TRIGGER ban BEFORE INSERT ON accounting_records "
            f"WHEN NEW.allocation_id = '{id}' BEGIN SELECT RAISE(ABORT, 'banned'); END"
        )
        return lambda: books.sql("DROP TRIGGER ban")
    books.sql(f"ALTER TABLE accounting_records ADD CONSTRAINT ban CHECK (allocation_id <> '{id}')")
    return lambda: books.sql("ALTER TABLE accounting_records DROP CONSTRAINT ban")


@contextmanager
def books_unlocked(connection):
    """Lift the triggers that guard closed months, as the database's owner can."""
    if connection.dialect.name == "postgresql":
        connection.execute(text("SET LOCAL session_replication_role = replica"))
        yield
        return
    query = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND name LIKE 'accounting%'"
    triggers = connection.execute(text(query)).all()
    for trigger in triggers:
        connection.exec_driver_sql(f"DROP TRIGGER {trigger.name}")
    yield
    for trigger in triggers:
        connection.exec_driver_sql(trigger.sql)


class TaskStat(NamedTuple):
    """One row of the view `task_stats`: a wait, a hold or a phase."""

    start_time: datetime | None
    end_time: datetime | None
    outcome: str | None


class Books:
    """A `ledger` whose clock reads `now`, and a separate `engine` with which to look into it."""

    def __init__(self, url):
        self.url = url
        self.is_sqlite = url.startswith("sqlite")
        self.now = at("00:00")
        self.ledger = Ledger(url, clock=lambda: self.now)
        self.engine = engine_of(url)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.ledger.close()
        self.engine.dispose()

    def start(self, moment="00:00", source="default"):
        """Set the clock, and return the recorder of a master that starts then."""
        self.set(moment)
        return self.ledger.recorder(source=source)

    def set(self, moment):
        """Set the clock to a datetime, or to a time that is given as for `at`."""
        self.now = at(moment) if isinstance(moment, str) else moment

    def roll_up(self, moment="2024-03-02 01:00", **options):
        """Set the clock, and call `aggregate_day`."""
        self.set(moment)
        return self.ledger.aggregate_day(**options)

    def total(self, day="2024-03-01"):
        """The slot-seconds that are stored for a day."""
        return self.day(day)["total", "total"]

    def day(self, day="2024-03-01"):
        """A day's seconds in `resource_aggregates`, by aggregation type and key."""
        rows = self.sql(f"SELECT * FROM resource_aggregates WHERE date = '{day}'")
        return {(row.aggregation_type, row.aggregation_key): row.seconds for row in rows}

    def table(self, name):
        """All rows of a table or view, in an order that depends only on their values."""
        return sorted(self.sql(f"SELECT * FROM {name}"), key=repr)

    def tables(self):
        """The rows of the three daily tables, by table."""
        return {name: self.table(name) for name in DAILY_TABLES}

    def used(self, first, last, by="resource", where="1 = 1"):
        """Roll these days up, and return their resource-seconds by the columns in `by`.

        A key is a tuple if there are several columns.
        """
        self.ledger.aggregate_day(from_day=first, to_day=last)
        rows = self.sql(
            f"SELECT sum(seconds), {by} FROM usage_daily "
            f"WHERE date BETWEEN '{first}' AND '{last}' AND {where} GROUP BY {by}"
        )
        return {_unwrapped(tuple(group)): seconds for seconds, *group in rows}

    def records(self):
        """All that the public views show of the records."""
        return [self.table("allocations"), self.table("task_stats")]

    def stats(self, id):
        """An allocation's rows of `task_stats`, by event type."""
        rows = self.sql("SELECT * FROM task_stats WHERE allocation_id = :id", id=id)
        stats = {
            row.event_type: TaskStat(row.start_time, row.end_time, row.outcome) for row in rows
        }
        assert len(stats) == len(rows)
        return stats

    def sql(self, statement, **parameters):
        """Run a statement, and return its rows as named tuples, or `None` if it has none.

        On both databases, days come as text and times as UTC datetimes.
        """
        with self.engine.begin() as connection:
            result = connection.execute(text(statement), parameters)
            if not result.returns_rows:
                return None
            columns = tuple(result.keys())
            row_type = _row_type(columns)
            return [row_type._make(map(_portable, columns, row)) for row in result]

    def one(self, statement, **parameters):
        """The only row of a query, or the bare value if it has one column."""
        [row] = self.sql(statement, **parameters)
        return _unwrapped(row)

    def reset(self, timezone="UTC"):
        """Empty the ledger. This is quicker than a new database for each generated example."""
        with self.engine.begin() as connection, books_unlocked(connection):
            for table in inspect(connection).get_table_names():
                if table not in ("accounting_version", "accounting_ledger"):
                    connection.execute(text(f"DELETE FROM {table}"))
            connection.execute(
                text("UPDATE accounting_ledger SET first_us = NULL, timezone = :zone"),
                {"zone": timezone},
            )


@cache
def _row_type(columns):
    return namedtuple("Row", columns, rename=True)  # A column such as `count(*)` is renamed.


def _unwrapped(values):
    """The only value of a tuple, or else the tuple."""
    if len(values) != 1:
        return values
    [value] = values
    return value


def _portable(column, value):
    """A value in the form that does not depend on which database gave it."""
    if isinstance(value, datetime):
        return value.astimezone(UTC)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str) and column.endswith("_time"):
        return at(value)
    return value
