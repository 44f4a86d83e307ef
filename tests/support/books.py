"""A ledger with a clock that the test sets, read back only through the SQL surface."""

import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
from sqlalchemy import create_engine, inspect, text

from accounting import Ledger

ROOT = Path(__file__).resolve().parents[2]


def shared(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"the real log ../shared/{name} is not on this machine")
    return path


def at(moment, day="2024-03-01"):
    """A UTC time from "10:00", or from "2024-03-02 10:00"."""
    return datetime.fromisoformat(moment if "-" in moment else f"{day} {moment}").replace(
        tzinfo=UTC
    )


def engine_of(url, **options):
    return create_engine(url.replace("postgresql://", "postgresql+psycopg://"), **options)


def eventually(condition, despite=()):
    """Wait for something that another thread or process brings about, and return it."""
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


def ids(books):
    return {id for (id,) in books.sql("SELECT allocation_id FROM allocations")}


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


class Books:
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
        """A master starts at this time."""
        self.set(moment)
        return self.ledger.recorder(source=source)

    def set(self, moment):
        self.now = at(moment) if isinstance(moment, str) else moment

    def roll_up(self, moment="2024-03-02 01:00", **options):
        self.set(moment)
        return self.ledger.aggregate_day(**options)

    def total(self, day="2024-03-01"):
        return self.day(day)["total", "total"]

    def day(self, day="2024-03-01"):
        sql = "SELECT aggregation_type, aggregation_key, seconds FROM resource_aggregates"
        return {row[:2]: row[2] for row in self.sql(f"{sql} WHERE date = '{day}'")}

    def tables(self):
        """The three daily tables, each as a sorted list of rows."""
        names = ("resource_aggregates", "usage_daily", "queue_daily")
        return {name: sorted(self.sql(f"SELECT * FROM {name}"), key=repr) for name in names}

    def used(self, first, last, by="resource", where="1 = 1"):
        """Roll these days up, and return their resource-seconds."""
        self.ledger.aggregate_day(from_day=first, to_day=last)
        rows = self.sql(
            f"SELECT {by}, sum(seconds) FROM usage_daily "
            f"WHERE date BETWEEN '{first}' AND '{last}' AND {where} GROUP BY {by}"
        )
        return {row[0] if len(row) == 2 else row[:-1]: row[-1] for row in rows}

    def records(self):
        """All that the SQL surface shows of the records."""
        return [
            sorted(self.sql(f"SELECT * FROM {it}"), key=repr)
            for it in ("allocations", "task_stats")
        ]

    def stats(self, id):
        """An allocation's rows of `task_stats`, by event type."""
        rows = self.sql(
            "SELECT event_type, start_time, end_time, outcome FROM task_stats "
            "WHERE allocation_id = :id",
            id=id,
        )
        assert len(rows) == len({row[0] for row in rows})
        return {row[0]: row[1:] for row in rows}

    def sql(self, statement, **parameters):
        """Rows, with days as text and times as UTC datetimes on both databases."""
        with self.engine.begin() as connection:
            result = connection.execute(text(statement), parameters)
            if not result.returns_rows:
                return None
            names = list(result.keys())
            return [tuple(map(_portable, names, row)) for row in result]

    def one(self, statement, **parameters):
        [row] = self.sql(statement, **parameters)
        return row[0] if len(row) == 1 else row

    def reset(self, timezone="UTC"):
        """Empty the ledger. This is quicker than a new database for each generated example."""
        with self.engine.begin() as connection:
            for table in inspect(connection).get_table_names():
                if table not in ("accounting_version", "accounting_ledger"):
                    connection.execute(text(f"DELETE FROM {table}"))
            connection.execute(
                text("UPDATE accounting_ledger SET first_us = NULL, timezone = :zone"),
                {"zone": timezone},
            )


def _portable(name, value):
    if isinstance(value, datetime):
        return value.astimezone(UTC)
    if isinstance(value, str) and name.endswith("_time"):
        return at(value)
    return value.isoformat() if isinstance(value, date) else value


def hold(rec, id, request, start=None, end=None, **description):
    """Record an allocation whose times are given as for `at`."""
    rec.queued(id, at=at(request), **description)
    if start:
        rec.allocated(id, at=at(start))
    if end:
        rec.released(id, at=at(end))
