"""What the queries for records share, and some small ones. `tasks.py` finds tasks."""

from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    and_,
    func,
    literal_column,
    or_,
    select,
)

from accounting.model.allocation import OPEN
from accounting.model.record import Record
from accounting.model.times import Window, earliest
from accounting.store.archive import catalogue, names
from accounting.store.codec import from_row
from accounting.store.engine import dialects
from accounting.store.engine.dialects import Condition
from accounting.store.engine.indexed import checked_afterwards
from accounting.store.schema import records

_c = records.c

TIMES = (_c.request_us, _c.grant_us, _c.start_us, _c.end_us, _c.seen_us)
BEGAN = func.coalesce(*TIMES)  # When a record began: the first of its times that is known.
TASK = func.coalesce(_c.task_id, _c.allocation_id)  # An allocation with no task is its own.
IS_AN_ALLOCATION = or_(_c.detail.is_not(None), _c.facts.is_not(None))  # It is not only observed.


class Task(NamedTuple):
    """What identifies a task. Its attempts are the allocations that name it."""

    source: str
    id: str


class StoredRecord(NamedTuple):
    """A record, with the source and the allocation id under which it is stored."""

    source: str
    id: str
    record: Record

    @property
    def task(self) -> Task:
        return Task(self.source, self.record.allocation.description.task_id or self.id)


def stored_record(row: Row[*tuple[Any, ...]]) -> StoredRecord:
    """Decode a whole row of the records' table."""
    return StoredRecord(row.source, row.allocation_id, from_row(row))


def last_time_of(connection: Connection) -> ColumnElement[int]:
    """`RecordRow.last_time` in SQL, but 0 for a record with no time."""
    times = (func.coalesce(time, literal_column("0")) for time in TIMES)
    return func.greatest(*times) if dialects.is_postgresql(connection) else func.max(*times)


def ended_in(connection: Connection, window: Window) -> Condition:
    """The records that have ended, and whose last time is in a window. No index serves this."""
    in_window = last_time_of(connection).between(max(window.start, 1), window.end - 1)
    return and_(_c.ending != OPEN, in_window)


def one_of_unindexed(
    connection: Connection, field: ColumnElement[str], values: list[str]
) -> Condition:
    """`dialects.one_of` for a field with no index. The values are hashed once, for all rows."""
    # A bare IN may become a join, which PostgreSQL runs as a nested loop just after an import.
    return checked_afterwards(field.in_(select(dialects.each_of(connection, values).c.value)))


def namesakes(connection: Connection, source: str, jobs: list[str]) -> set[str]:
    """The source's allocation ids that have the form `JOB@...`, for any of these jobs."""
    wanted = dialects.each_of(connection, jobs)
    job = wanted.c.value
    # A range lets the primary key find them. "A" is the character after "@".
    is_of_job = (_c.allocation_id > job + "@") & (_c.allocation_id < job + "A")
    query = select(_c.allocation_id).select_from(wanted).join(records, is_of_job)
    found = set(connection.scalars(query.where(_c.source == source, IS_AN_ALLOCATION)))
    if catalogue.settings(connection).location is not None:
        found |= names.namesakes(connection, source, jobs)
    return found


def first_end(connection: Connection, since: int, until: int) -> int | None:
    """The earliest last time among the records that ended between two times."""
    query = select(func.min(last_time_of(connection)))
    first: int | None = connection.scalar(query.where(ended_in(connection, Window(since, until))))
    return first


def first_time(connection: Connection) -> int | None:
    """The earliest request, grant or start, even if it has expired. This reads every record.

    It may be too early, since the archive lists each file by its earliest time of any kind.
    """
    return earliest(first_time_in_database(connection), catalogue.first_time(connection))


def first_time_in_database(connection: Connection) -> int | None:
    """The earliest request, grant or start of the records that are stored or staged."""
    query = select(func.min(_c.request_us), func.min(_c.grant_us), func.min(_c.start_us))
    return earliest(*connection.execute(query).one())
