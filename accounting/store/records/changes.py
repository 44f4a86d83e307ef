"""The list of what writers touched since the last roll-up began. Writers only append to it."""

from collections.abc import Sequence
from functools import cache
from itertools import zip_longest
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Connection, bindparam, func, null, or_, select, union_all

from accounting.model.changes import Interval, Span, joined, taken_up, touched
from accounting.model.life import RecorderIdentity
from accounting.model.record import Record
from accounting.model.times import END_OF_TIME, SECOND, earliest
from accounting.store.codec import join_watchers, split_watchers
from accounting.store.engine import bulk, dialects
from accounting.store.schema import changes

_SPAN = ("a_us", "b_us", "a_watchers", "b_watchers", "hold")
_NO_SPAN = (None,) * len(_SPAN)
REMOVED = 0  # In place of a first time: the ledger's first record may be gone.


class Events(NamedTuple):
    witness: RecorderIdentity
    times: Sequence[int | None]


class Pending(NamedTuple):
    spans: list[tuple[str, Span]]  # With the source of each.
    first: int | None  # The earliest time on any changed record, or REMOVED.
    last_events: dict[RecorderIdentity, int]


def note(
    connection: Connection,
    source: str,
    made: Sequence[tuple[str, Record | None, Record | None]],
    events: Events | None,
) -> None:
    """Note records as they were and as they are, in the transaction that changes them."""
    bulk.insert(connection, changes, rows_for(source, made, events))


def rows_for(
    source: str, made: Sequence[tuple[str, Record | None, Record | None]], events: Events | None
) -> list[tuple[object, ...]]:
    fixed: list[Interval] = []
    spans: list[Span] = []
    first = END_OF_TIME
    for allocation_id, before, after in made:
        if after is None:
            first = REMOVED
        else:
            it = after.allocation
            for at in (it.request, it.grant, it.start):
                if at and at < first:
                    first = at
            if before is None and (after.recorded is None or after.watchers is None):
                taken_up(it, fixed)
                continue
        for span in touched(allocation_id, before, after):
            if span.hold is None:
                fixed.append((span.a, span.b) if span.a < span.b else (span.b, span.a))
            else:
                spans.append(span)
    spans += (Span(*interval) for interval in joined(fixed))
    by = (events.witness.id, events.witness.made) if events else (None, None)
    # The last event of each second, since a successor may have been made between two of them.
    times = {at // SECOND: at for at in sorted(filter(None, events.times if events else ()))}
    since = None if first == END_OF_TIME else first
    tails = [(a, b, join_watchers(c), join_watchers(d), hold) for a, b, c, d, hold in spans]
    pairs = zip_longest(times.values() or [None], tails)
    return [(source, *by, at, since, *(tail or _NO_SPAN)) for at, tail in pairs]


def peek(connection: Connection, horizon: int) -> Pending:
    """Spans that begin after `horizon` are left out."""
    return _read(connection, horizon, deleting=False)


def take(connection: Connection, horizon: int) -> Pending:
    """As `peek`, and remove exactly the rows that were read."""
    if dialects.is_postgresql(connection):
        return _read(connection, horizon, deleting=True)
    pending = peek(connection, horizon)
    connection.execute(changes.delete())
    return pending


@cache
def _query(deleting: bool) -> Any:
    c = (changes.delete().returning(changes).cte() if deleting else changes).c
    horizon = bindparam("horizon", type_=BigInteger)
    witness, span = (c.recorder_id, c.source, c.made_us), [c[name] for name in _SPAN]
    # Two narrow groupings, as most rows matter only for their times.
    spans: Any = select(null(), c.source, null(), null(), null(), func.count(), *span)
    spans = spans.where(or_(c.a_us < horizon, c.b_us < horizon)).group_by(c.source, *span)
    times = select(
        *witness, func.max(c.event_us), func.min(c.first_us), *(null() for _ in range(6))
    )
    return union_all(times.group_by(*witness), spans)


def _read(connection: Connection, horizon: int, *, deleting: bool) -> Pending:
    found = []
    first = None
    last_events: dict[RecorderIdentity, int] = {}
    for row in connection.execute(_query(deleting), {"horizon": horizon}):
        event, since, copies, a, b, a_watchers, b_watchers, hold = row[3:]
        first = earliest(first, since)
        if event:
            last_events[RecorderIdentity(*row[:3])] = event
        if copies:
            each = Span(a, b, split_watchers(a_watchers), split_watchers(b_watchers), hold)
            found += [(row[1], each)] * (1 if hold is None else copies)
    return Pending(found, first, last_events)
