"""The list of what writers touched since the last roll-up began. Writers only append to it."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, FromClause, case, func, or_, select

from accounting.model.changes import Span, joined, touched
from accounting.model.life import Witness
from accounting.model.record import Record
from accounting.model.times import END_OF_TIME, earliest, latest
from accounting.store import dialects
from accounting.store.rows import join_watchers, split_watchers
from accounting.store.tables import changes


class Event(NamedTuple):
    witness: Witness
    at: int | None


class Backlog(NamedTuple):
    spans: list[tuple[str, Span]]  # With the source of each.
    first: int | None  # The earliest time on any changed record.
    last_events: dict[Witness, int]


def note(
    connection: Connection,
    source: str,
    pairs: Sequence[tuple[Record | None, Record]],
    event: Event | None,
) -> None:
    """Note records as they were and as they are, in the transaction that changes them."""
    fixed: list[tuple[int, int]] = []
    moving: set[Span] = set()
    first = END_OF_TIME
    for before, after in pairs:
        it = after.allocation
        first = min(first, it.request or first, it.grant or first, it.start or first)
        for span in touched(before, after):
            a, b, a_watchers, b_watchers = span
            if a_watchers is None and b_watchers is None:
                fixed.append((a, b) if a < b else (b, a))
            else:
                moving.add(span)
    said = (event.witness.id, event.witness.made, event.at) if event else (None, None, None)
    head = (source, *said, None if first == END_OF_TIME else first)
    rows: list[tuple[object, ...]] = [
        (*head, a, b, join_watchers(a_watchers), join_watchers(b_watchers))
        for a, b, a_watchers, b_watchers in (*(Span(*each) for each in joined(fixed)), *moving)
    ]
    dialects.insert_many(connection, changes, rows or [(*head, None, None, None, None)])


def take(connection: Connection, horizon: int) -> Backlog:
    """Remove exactly the rows that are read. Spans that begin after `horizon` are left out."""
    taken: FromClause = changes
    if dialects.is_postgresql(connection):
        taken = changes.delete().returning(changes).cte()
    c = taken.c
    matters = or_(c.a_us < horizon, c.b_us < horizon)
    span = [
        case((matters, c[name])).label(name)
        for name in ("a_us", "b_us", "a_watchers", "b_watchers")
    ]
    rows = select(c.event_us, c.first_us, c.recorder_id, c.source, c.made_us, *span).subquery()
    keys = list(rows.c)[2:]
    query = select(func.max(rows.c.event_us), func.min(rows.c.first_us), *keys).group_by(*keys)

    spans = []
    first = None
    last_events: dict[Witness, int] = {}
    for row in connection.execute(query):
        event, since, witness, (a, b, a_watchers, b_watchers) = (
            *row[:2],
            Witness(*row[2:5]),
            row[5:],
        )
        first = earliest(first, since)
        if last := latest(event, last_events.get(witness)):
            last_events[witness] = last
        if a is not None:
            watchers = split_watchers(a_watchers), split_watchers(b_watchers)
            spans.append((witness.source, Span(a, b, *watchers)))
    if taken is changes:
        connection.execute(changes.delete())
    return Backlog(spans, first, last_events)
