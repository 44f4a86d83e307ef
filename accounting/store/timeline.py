"""The records that a timeline draws."""

from collections.abc import Iterable

from sqlalchemy import Connection, select

from accounting.model.times import Window
from accounting.store.records.lookup import BEGAN, StoredRecord, Task, of_tasks, stored_record
from accounting.store.records.record_filter import RecordFilter
from accounting.store.schema import records


def latest_records(
    connection: Connection,
    record_filter: RecordFilter,
    window: Window,
    tasks: Iterable[Task] | None,
    limit: int,
) -> list[StoredRecord]:
    """The last `limit` records to begin, the latest first, of those that wait or hold in a window.

    With `tasks`, only their attempts are taken.
    """
    query = select(records).where(
        BEGAN.is_not(None),
        *record_filter.conditions,
        record_filter.during(window.start, window.end),
    )
    if tasks is not None:
        query = query.where(of_tasks(connection, tasks))
    query = query.order_by(BEGAN.desc(), records.c.allocation_id).limit(limit)
    return [stored_record(row) for row in connection.execute(query)]
