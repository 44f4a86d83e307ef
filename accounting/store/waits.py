"""The queries for the waits that ended in a window.

The roll-up, `waits`, `why`, `explain` and the report all select them by the index of their ends,
and by `IS_COUNTED`. `ended_in_window` is the two together.
"""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple

import msgspec
from sqlalchemy import Connection, Executable, Text, and_, case, cast, func, or_, select, union_all

from accounting.model.counting import WaitOutcome, outcome_of_ended_wait
from accounting.model.owner import Owner, shared_owner
from accounting.model.times import END_OF_TIME, Window
from accounting.store import intervals
from accounting.store.archive.staging import stage_window
from accounting.store.engine import dialects
from accounting.store.engine.dialects import Condition, SqlSelect
from accounting.store.intervals import OWNER_COLUMNS, fixed
from accounting.store.schema import records

_c = records.c

LENGTH = _c.wait_end_us - _c.request_us
# `counting.counted_wait` in SQL. Waits that run backward, or have no description, do not count.
IS_COUNTED = and_(fixed(0) <= LENGTH, _c.slots_nano.is_not(None))

# What is known of an ended wait's eligibility.
Eligibility = Literal[
    "unstated",  # Its source said nothing of it.
    "at once",  # It was eligible from its request.
    "after a block",
    "after a block of unknown length",  # See `eligibility.block_has_no_known_end`.
    "never",  # It was abandoned while it was blocked.
]

_HAS_UNENDED_BLOCK = and_(_c.blocked_by.is_not(None), _c.eligible_us.is_(None))
_WAIT_END = func.coalesce(_c.wait_end_us, fixed(END_OF_TIME))
# `eligibility.eligible_since` in SQL, for a wait that counts or that still goes on.
ELIGIBLE_SINCE = case(
    (and_(_HAS_UNENDED_BLOCK, ~_c.granted), _WAIT_END),
    (_c.eligible_us > _WAIT_END, _WAIT_END),
    (_c.eligible_us > _c.request_us, _c.eligible_us),
    else_=_c.request_us,
)
ELIGIBLE_LENGTH = _c.wait_end_us - ELIGIBLE_SINCE
# The `Eligibility` of a wait that counts.
ELIGIBILITY = case(
    (and_(_HAS_UNENDED_BLOCK, _c.granted), "after a block of unknown length"),
    (_HAS_UNENDED_BLOCK, "never"),
    (_c.eligible_us.is_(None), "unstated"),
    (_c.eligible_us <= _c.request_us, "at once"),
    (and_(~_c.granted, _c.eligible_us >= _c.wait_end_us), "never"),
    else_="after a block",
)

_WORTH_PARTS = 30_000  # Fewer waits are read before parallel workers have paid for their start.
_PARTS = 3  # By default, PostgreSQL gives a query two workers beside its own process.
_CUTS = [f"cut_{number}" for number in range(2 * _PARTS + 1)]  # The names of parameters.


class EndedWaits(msgspec.Struct, frozen=True, gc=False):
    """One owner's waits that ended in the same way inside a window."""

    owner: Owner
    wait_outcome: WaitOutcome
    lengths: list[int]  # In microseconds.
    # These three are `None` unless a `detail.DetailReader` tells them apart.
    slots: int | None = None
    labels: str | None = None
    eligibility: Eligibility | None = None  # With this, the lengths leave out the blocked time.


class GrantedWait(NamedTuple):
    """One allocation's wait for its grant."""

    owner: Owner
    allocation_id: str
    slots: int
    length: int  # In microseconds.


def ended_in_window(*, postgresql: bool) -> Condition:
    """The records with a wait that counts in `intervals.WINDOW`."""
    return and_(intervals.wait_ends_in_window(postgresql=postgresql), IS_COUNTED)


def in_window(connection: Connection, window: Window, *, expected: int = 0) -> list[EndedWaits]:
    """The waits that ended in a window. `expected` guesses their number, and affects only speed."""
    postgresql = dialects.is_postgresql(connection)
    stage_window(connection, window)
    if postgresql and expected >= _WORTH_PARTS:
        statement, values = _grouped_in_parts(), _cuts(connection, window)
    else:
        statement, values = _grouped_at_once(postgresql), intervals.parameters(connection, window)
    rows = dialects.plain_rows(connection, statement, values)
    return [
        EndedWaits(
            owner=shared_owner(source, username, resource_pool, project),
            wait_outcome=outcome_of_ended_wait(granted),
            lengths=msgspec.json.decode(f"[{lengths}]"),
        )
        for source, username, resource_pool, project, granted, lengths in rows
    ]


def granted_one_by_one(connection: Connection, window: Window) -> Iterator[GrantedWait]:
    """Each single wait that was granted in a window."""
    statement = _granted_waits(dialects.is_postgresql(connection))
    stage_window(connection, window)
    rows = dialects.stream(connection, statement, intervals.parameters(connection, window))
    for source, username, resource_pool, project, allocation_id, slots, length in rows:
        owner = shared_owner(source, username, resource_pool, project)
        yield GrantedWait(owner, allocation_id, slots, length)


def _cuts(connection: Connection, window: Window) -> dict[str, object]:
    """The values of `_CUTS`: evenly spaced, from the window's start to its end."""
    length, steps = window.end - window.start, len(_CUTS) - 1
    return {
        name: dialects.surface_value(connection, window.start + length * step // steps)
        for step, name in enumerate(_CUTS)
    }


def _grouped(condition: Condition) -> SqlSelect:
    """The waits that meet a condition, by owner and outcome, with their lengths."""
    # Percentiles need every length. One text for each group is far cheaper than a row for each.
    lengths = func.aggregate_strings(cast(LENGTH, Text), ",").label("lengths")
    keys = [*OWNER_COLUMNS, _c.granted]
    return select(*keys, lengths).where(condition).group_by(*keys)


# Each statement is built once, since building it takes longer than running it.


@cache
def _grouped_at_once(postgresql: bool) -> Executable:
    return _grouped(ended_in_window(postgresql=postgresql))


@cache
def _grouped_in_parts() -> Executable:
    """The same groups for PostgreSQL, in a form that it can share out among parallel workers.

    Before version 16 its workers cannot join texts together, but each can take a branch of a UNION.
    A branch has two ranges, so that it is read through a bitmap, page by page. With one range it
    would follow the index, and change pages at nearly every row.
    """
    ranges = [intervals.wait_ends_between(*ends, postgresql=True) for ends in pairwise(_CUTS)]
    pairs = zip(ranges[::2], ranges[1::2], strict=True)
    parts = union_all(*(_grouped(and_(or_(*pair), IS_COUNTED)) for pair in pairs))
    *keys, lengths = parts.subquery().c
    return select(*keys, func.aggregate_strings(lengths, ",")).group_by(*keys)


@cache
def _granted_waits(postgresql: bool) -> Executable:
    statement = select(*OWNER_COLUMNS, _c.allocation_id, _c.slots_nano, LENGTH)
    return statement.where(_c.granted, ended_in_window(postgresql=postgresql))
