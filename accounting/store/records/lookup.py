"""Finding records by what a person knows of them: an id, a task, a source or a time."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection, exists, func, or_, select, tuple_

from accounting.model.naming import Entry
from accounting.model.record import Record
from accounting.model.times import earliest, latest
from accounting.store import sums
from accounting.store.codec import from_row
from accounting.store.engine import dialects
from accounting.store.schema import records

_c = records.c
_TIMES = (_c.request_us, _c.grant_us, _c.start_us, _c.end_us, _c.seen_us)
TASK = func.coalesce(_c.task_id, _c.allocation_id)
BEGAN = func.coalesce(*_TIMES)
_ENTRIES = select(_c.allocation_id, _c.source, TASK, _c.name, BEGAN, *_TIMES)
_GENERATIONS_BY_QUERY = 4

Task = tuple[str, str]  # A source and a task's id.


class Choice(NamedTuple):
    """Records that meet all of these. `None` leaves a part open."""

    source: str | None
    began: tuple[int, int] | None

    def has_beginning(self, at: int | None) -> bool:
        if self.began is None:
            return True
        start, end = self.began
        return at is not None and start <= at < end


def page(
    connection: Connection, choice: Choice, after: tuple[str, str] | None, size: int
) -> list[Entry]:
    """The chosen records that follow the key `after`, in the keys' order."""
    key = (_c.allocation_id, _c.source)
    query = _ENTRIES.order_by(*key).limit(size)
    if after is not None:
        query = query.where(tuple_(*key) > after)
    if choice.source is not None:
        query = query.where(_c.source == choice.source)
    if choice.began is not None:
        query = query.where(BEGAN.between(choice.began[0], choice.began[1] - 1))
    return list(map(_entry, connection.execute(query)))


def with_ids(connection: Connection, ids: list[str]) -> list[Entry]:
    """The records with these allocation ids, in any source."""
    wanted = _c.allocation_id.in_(select(dialects.each_of(connection, ids).c.value))
    return list(map(_entry, connection.execute(_ENTRIES.where(wanted))))


def beginning_like(connection: Connection, texts: list[str], source: str | None) -> Iterator[Entry]:
    """The records whose id, task or name begins with one of these texts, and maybe some others.

    It reads every record once, however many texts there are.
    """
    length = min(map(len, texts))
    heads = list({text[:length] for text in texts})
    columns = _c.allocation_id, _c.task_id, _c.name
    query = _ENTRIES.where(
        or_(*(among(connection, func.substr(column, 1, length), heads) for column in columns))
    )
    if source is not None:
        query = query.where(_c.source == source)
    return map(_entry, dialects.stream(connection, query))


def _entry(row: Any) -> Entry:
    allocation_id, source, task, name, began, *times = row
    return Entry(allocation_id, source, task, name, began, earliest(*times), latest(*times))


def of_tasks(connection: Connection, tasks: Iterable[Task], column: Any = TASK) -> Any:
    """The condition that a record is an attempt of one of these."""
    ids = defaultdict(list)
    for source, task in tasks:
        ids[source].append(task)
    return or_(
        *((_c.source == source) & among(connection, column, own) for source, own in ids.items())
    )


def among(connection: Connection, field: Any, values: list[str]) -> Any:
    """`field IN values`, for a field with no index. The values are hashed once, for all rows."""
    # A bare IN may become a join, which PostgreSQL runs as a nested loop just after an import.
    return field.in_(select(dialects.each_of(connection, values).c.value)).is_(True)


def attempts(connection: Connection, tasks: list[Task]) -> Iterator[tuple[str, str, Record]]:
    """The source, id and record of each attempt of these tasks."""
    for row in connection.execute(select(records).where(of_tasks(connection, tasks))):
        yield row.source, row.allocation_id, from_row(row)


def with_descendants(connection: Connection, tasks: Iterable[Task], limit: int) -> set[Task]:
    """These tasks and all below them. It stops once it has passed `limit`.

    Asking for children reads every record. So after a few generations, the rest of a deep tree
    is walked in memory.
    """
    found: set[Task] = set()
    generation = set(tasks)
    children: Mapping[Task, list[str]] = {}
    depth = 0
    while generation:
        found |= generation
        if len(found) > limit:
            break
        if depth < _GENERATIONS_BY_QUERY:
            children = _children(connection, of_tasks(connection, generation, _c.parent_id), limit)
        elif depth == _GENERATIONS_BY_QUERY:
            sources = {source for source, _ in generation}
            children = _children(connection, _c.source.in_(sources), None)
        generation = {
            (source, child)
            for source, parent in generation
            for child in children.get((source, parent), ())
            if (source, child) not in found
        }
        depth += 1
    return found


def _children(connection: Connection, condition: Any, limit: int | None) -> dict[Task, list[str]]:
    """The ids of the tasks that meet the condition, by parent."""
    query = select(_c.source, _c.parent_id, TASK).where(condition, _c.parent_id.is_not(None))
    children = defaultdict(list)
    for source, parent, child in dialects.stream(connection, query.limit(limit)):
        children[source, parent].append(child)
    return children


def tasks_called(connection: Connection, text: str, source: str | None, limit: int) -> list[Task]:
    """Those with this id, else with this name, else whose id begins so."""
    ids = _c.allocation_id, _c.task_id
    begins = or_(*(func.substr(it, 1, len(text)) == text for it in ids))
    query = select(_c.source, TASK).distinct().limit(limit)
    query = query if source is None else query.where(_c.source == source)
    for wanted in (or_(*(it == text for it in ids)), _c.name == text, begins):
        if found := connection.execute(query.where(wanted)).all():
            return sorted((own, task) for own, task in found)
    return []


def latest_records(
    connection: Connection, conditions: list[Any], limit: int
) -> list[tuple[str, str, Record]]:
    """Those that began last."""
    query = (
        select(records)
        .where(BEGAN.is_not(None), *conditions)
        .order_by(BEGAN.desc(), _c.allocation_id)
    )
    return [(row[1], row[0], from_row(row)) for row in connection.execute(query.limit(limit))]


def namesakes(connection: Connection, source: str, jobs: list[str]) -> set[str]:
    """The stored ids that are one of these, then `@` and anything."""
    each = dialects.each_of(connection, jobs)
    # "A" is the character after "@".
    named = (_c.allocation_id > each.c.value + "@") & (_c.allocation_id < each.c.value + "A")
    query = select(_c.allocation_id).select_from(each).join(records, named)
    return set(connection.scalars(query.where(_c.source == source)))


def has(connection: Connection, column: str, value: str) -> bool:
    """Whether any record has this value. For `resources`, it is one of their names."""
    part = json.dumps(value) + ":"
    found = (
        _c.resources.contains(part, autoescape=True)
        if column == "resources"
        else _c[column] == value
    )
    return bool(connection.scalar(select(exists().where(found))))


def distinct(connection: Connection, column: str) -> list[str]:
    """Up to 100,000 of a column's values."""
    query = select(_c[column]).where(_c[column].is_not(None)).distinct().limit(100_000)
    return list(connection.scalars(query))


def each_record(
    connection: Connection, during: tuple[int, int] | None, filters: sums.Filters
) -> Iterator[tuple[str, str, Record]]:
    """In the order of their keys."""
    query = select(records).where(*sums.wanted(connection, records, filters))
    if during is not None:
        query = query.where(during[1] > BEGAN, or_(_c.end_us >= during[0], _c.end_us.is_(None)))
    for row in dialects.stream(connection, query.order_by(_c.allocation_id, _c.source)):
        yield row[1], row[0], from_row(row)


def first_time(connection: Connection) -> int | None:
    """The earliest request, grant or start. This reads every record."""
    return earliest(*connection.execute(select(*map(func.min, _TIMES[:3]))).one())
