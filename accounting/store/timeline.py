"""The latest records of some kind, for a timeline or a search."""

from collections.abc import Iterable

from sqlalchemy import Connection, or_, select

from accounting.model.times import Window
from accounting.store.records.lookup import BEGAN, StoredRecord, Task, of_tasks, stored_record
from accounting.store.records.record_filter import RecordFilter
from accounting.store.schema import records

_SEARCHED = (
    records.c.allocation_id,
    records.c.task_id,
    records.c.name,
    records.c.username,
    records.c.project,
)


def latest_records(
    connection: Connection,
    record_filter: RecordFilter,
    window: Window,
    tasks: Iterable[Task] | None,
    limit: int,
    text: str | None = None,
) -> list[StoredRecord]:
    """The last `limit` records to begin, the latest first, of those that wait or hold in a window.

    With `tasks`, only their attempts are taken. With `text`, only those that have it in an id, in
    their name, or in that of their user or project, whatever its case.
    """
    query = select(records).where(
        BEGAN.is_not(None),
        *record_filter.conditions,
        record_filter.during(window.start, window.end),
    )
    if tasks is not None:
        query = query.where(of_tasks(connection, tasks))
    if text is not None:
        query = query.where(or_(*(column.icontains(text, autoescape=True) for column in _SEARCHED)))
    query = query.order_by(BEGAN.desc(), records.c.allocation_id).limit(limit)
    return [stored_record(row) for row in connection.execute(query)]
