"""The list of what writers touched since the last roll-up began. Writers only append to it."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from sqlalchemy import Connection, FromClause, case, func, or_, select

from accounting.model.changes import Interval, Span, joined, touched
from accounting.model.life import Witness
from accounting.model.record import Record
from accounting.model.times import END_OF_TIME, SECOND, earliest, latest
from accounting.store import dialects
from accounting.store.rows import join_watchers, split_watchers
from accounting.store.tables import changes

_SPAN = ("a_us", "b_us", "a_watchers", "b_watchers", "hold")
REMOVED = 0  # In place of a first time: the ledger's first record may be gone.


class Events(NamedTuple):
    witness: Witness
    times: Sequence[int | None]


class Pending(NamedTuple):
    spans: list[tuple[str, Span]]  # With the source of each.
    first: int | None  # The earliest time on any changed record, or REMOVED.
    last_events: dict[Witness, int]


def note(
    connection: Connection,
    source: str,
    made: Sequence[tuple[str, Record | None, Record | None]],
    events: Events | None,
) -> None:
    """Note records as they were and as they are, in the transaction that changes them."""
    fixed: list[Interval] = []
    spans: list[Span] = []
    first = END_OF_TIME
    for allocation_id, before, after in made:
        if after is None:
            first = REMOVED
        else:
            it = after.allocation
            first = min(first, it.request or first, it.grant or first, it.start or first)
        for span in touched(allocation_id, before, after):
            if span.hold is None:
                fixed.append((span.a, span.b) if span.a < span.b else (span.b, span.a))
            else:
                spans.append(span)
    spans += (Span(*interval) for interval in joined(fixed))
    by = (events.witness.id, events.witness.made) if events else (None, None)
    # The last event of each second, since a successor may have been made between two of them.
    times = {at // SECOND: at for at in sorted(filter(None, events.times if events else ()))}
    rows: list[tuple[object, ...]] = []
    for at, span in zip_longest(times.values() or [None], spans):
        a, b, a_watchers, b_watchers, hold = span or [None] * len(_SPAN)
        head = (source, *by, at, None if first == END_OF_TIME else first)
        rows.append((*head, a, b, join_watchers(a_watchers), join_watchers(b_watchers), hold))
    dialects.insert_many(connection, changes, rows)


def peek(connection: Connection, horizon: int) -> Pending:
    """Spans that begin after `horizon` are left out."""
    return _read(connection, changes, horizon)


def take(connection: Connection, horizon: int) -> Pending:
    """As `peek`, and remove exactly the rows that were read."""
    if dialects.is_postgresql(connection):
        return _read(connection, changes.delete().returning(changes).cte(), horizon)
    pending = peek(connection, horizon)
    connection.execute(changes.delete())
    return pending


def _read(connection: Connection, table: FromClause, horizon: int) -> Pending:
    c = table.c
    matters = or_(c.a_us < horizon, c.b_us < horizon)
    span = [case((matters, c[name])).label(name) for name in _SPAN]
    rows = select(c.event_us, c.first_us, c.recorder_id, c.source, c.made_us, *span).subquery()
    keys = list(rows.c)[2:]
    figures = func.count(), func.max(rows.c.event_us), func.min(rows.c.first_us)

    spans = []
    first = None
    last_events: dict[Witness, int] = {}
    for row in connection.execute(select(*figures, *keys).group_by(*keys)):
        (copies, event, since), witness = row[:3], Witness(*row[3:6])
        first = earliest(first, since)
        if last := latest(event, last_events.get(witness)):
            last_events[witness] = last
        a, b, a_watchers, b_watchers, hold = row[6:]
        if a is not None:
            each = Span(a, b, split_watchers(a_watchers), split_watchers(b_watchers), hold)
            spans += [(witness.source, each)] * (1 if hold is None else copies)
    return Pending(spans, first, last_events)
