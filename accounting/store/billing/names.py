"""The names that the records have, against which a load checks those in the policy."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import Connection, func, or_, select

from accounting.store.engine import dialects
from accounting.store.schema import records

_c = records.c


class ProjectSpan(NamedTuple):
    """When the first and the last hold of a project began, in one source."""

    source: str
    project: str
    first_start: int
    last_start: int


def values(connection: Connection, column: str) -> Iterator[str]:
    """Stream the different values of a column of the records. This reads every record."""
    query = select(_c[column]).where(_c[column].is_not(None)).distinct()
    return (value for (value,) in dialects.stream(connection, query))


def project_spans(connection: Connection, since: int) -> list[ProjectSpan]:
    """The projects that have holds which had not ended by a time."""
    query = (
        select(_c.source, _c.project, func.min(_c.start_us), func.max(_c.start_us))
        .where(_c.project.is_not(None), _c.start_us.is_not(None))
        .where(or_(_c.end_us.is_(None), _c.end_us > since))
        .group_by(_c.source, _c.project)
    )
    return [ProjectSpan(*row) for row in connection.execute(query)]
