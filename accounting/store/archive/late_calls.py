"""Recorders' calls that concern archived allocations, kept until the archive is read for them.

A master then needs neither pyarrow nor access to the archive, and is never slowed by it. Calls may
be applied in any order and at any later time, as those from an old spool are.
"""

import secrets
from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from accounting.model.events import Facts
from accounting.model.life import RecorderIdentity
from accounting.model.observations import Observations
from accounting.store import codec
from accounting.store.archive import catalogue
from accounting.store.engine import bulk, dialects
from accounting.store.schema import late_calls

EVENT = "event"  # The kind of all events. A heartbeat and a recovery keep the kinds of their calls.
OBSERVATION = "observation"
_COUNT = select(func.count()).select_from(late_calls)


class LateCall(NamedTuple):
    """An event or observation with its allocation's id, or else a call with its time."""

    by: RecorderIdentity
    kind: str
    at: int | None = None
    allocation_id: str | None = None
    said: Facts | Observations | None = None


def about(by: RecorderIdentity, allocation_id: str, said: Facts | Observations) -> LateCall:
    """The late call for an event or an observation."""
    kind = EVENT if isinstance(said, Facts) else OBSERVATION
    return LateCall(by, kind, allocation_id=allocation_id, said=said)


def add(connection: Connection, calls: Iterable[LateCall]) -> None:
    rows = [
        (
            secrets.randbits(63),
            *(call.by.source, call.by.id, call.by.made),
            *(call.kind, call.at, call.allocation_id),
            _encode(call.said),
        )
        for call in calls
    ]
    bulk.insert(connection, late_calls, rows)


def remove(connection: Connection, source: str, ids: list[str]) -> None:
    """Delete the waiting events of these allocations."""
    of_these = dialects.one_of(connection, late_calls.c.allocation_id, ids)
    connection.execute(late_calls.delete().where(of_these, late_calls.c.source == source))


def count(connection: Connection) -> int:
    return connection.execute(_COUNT).scalar_one()


def take(connection: Connection, limit: int) -> list[LateCall]:
    """Remove up to `limit` calls, and return them in the order of their allocations."""
    catalogue.lock(connection)  # Two takers would lock the same records, each in its own order.
    columns = late_calls.c
    query = select(late_calls).order_by(columns.source, columns.allocation_id).limit(limit)
    rows = connection.execute(query).all()
    connection.execute(late_calls.delete().where(columns.number.in_([row.number for row in rows])))
    return [
        LateCall(
            by=RecorderIdentity(id=row.recorder_id, source=row.source, made=row.made_us),
            kind=row.kind,
            at=row.at_us,
            allocation_id=row.allocation_id,
            said=_decode(row.kind, row.facts),
        )
        for row in rows
    ]


def _encode(said: Facts | Observations | None) -> str | None:
    if said is None:
        return None
    return codec.encode_facts(said) if isinstance(said, Facts) else codec.encode_observed(said)


def _decode(kind: str, text: str | None) -> Facts | Observations | None:
    if text is None:
        return None
    return codec.decode_facts(text) if kind == EVENT else codec.decode_observed(text)
