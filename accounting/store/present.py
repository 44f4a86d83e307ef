"""The allocations that may have been waiting or holding at one instant."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from sqlalchemy import Connection, select

from accounting.model.allocation import OPEN, Allocation
from accounting.store import activity, dialects
from accounting.store.records import UNENDED
from accounting.store.rows import allocation_in, split_watchers
from accounting.store.tables import records


class Candidate(NamedTuple):
    source: str
    id: str
    allocation: Allocation
    watchers: tuple[str, ...] | None


def candidates(connection: Connection, at: int) -> Iterator[Candidate]:
    """All that is open, and what ended after `at`. The first costs what is open, not history."""
    still_open = select(*activity.AT_A_MOMENT).where(UNENDED, records.c.ending == OPEN)
    seen = set()
    for row in chain(dialects.stream(connection, still_open), activity.ended_after(connection, at)):
        if (key := row[:2]) not in seen:
            seen.add(key)
            yield Candidate(row[1], row[0], allocation_in(row), split_watchers(row[-1]))
