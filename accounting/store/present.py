"""The allocations that may have been waiting or holding at an instant, or in a stretch of time."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Connection, literal, select

from accounting.model.allocation import OPEN, Allocation
from accounting.store import intervals, sums
from accounting.store.codec import allocation_in, split_watchers
from accounting.store.engine import dialects
from accounting.store.records.allocations import UNENDED
from accounting.store.schema import records


class Candidate(NamedTuple):
    source: str
    id: str
    allocation: Allocation
    watchers: tuple[str, ...] | None


def candidates(connection: Connection, at: int) -> Iterator[Candidate]:
    """All that is open, and what ended after `at`. The first costs what is open, not history."""
    still_open = select(*intervals.AT_A_MOMENT).where(UNENDED, records.c.ending == OPEN)
    return _each_once(
        chain(dialects.stream(connection, still_open), intervals.ended_after(connection, at))
    )


def during(
    connection: Connection, start: int, end: int, filters: sums.Filters
) -> Iterator[Candidate]:
    """The chosen ones that wait, are granted or hold in this time, ends included, and all open."""
    c, chosen = records.c, sums.wanted(connection, records, filters)
    waited_until = dialects.surface_time(dialects.is_postgresql(connection), "wait_end_us")
    ways = (
        (UNENDED, c.ending == OPEN),
        (intervals.may_reach(literal(start, BigInteger), end + 1), c.held_until_us >= start),
        (waited_until >= dialects.surface_value(connection, start), c.request_us <= end),
        (intervals.starts_after(literal(end, BigInteger)), c.wait_end_us <= end),
    )
    queries = (select(*intervals.AT_A_MOMENT).where(*way, *chosen) for way in ways)
    return _each_once(chain.from_iterable(dialects.stream(connection, it) for it in queries))


def _each_once(rows: Iterable[Any]) -> Iterator[Candidate]:
    seen = set()
    for row in rows:
        if (key := row[:2]) not in seen:
            seen.add(key)
            yield Candidate(row[1], row[0], allocation_in(row), split_watchers(row[-1]))
