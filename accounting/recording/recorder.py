"""The recorder: checks each call, stamps it with its time and hands it on."""

import secrets
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import TypedDict, Unpack

from accounting.model import events
from accounting.model.allocation import Capacity, Phase
from accounting.model.amounts import MAX_SLOTS, Amount, billionths, encode_resources
from accounting.model.description import checked_fields
from accounting.model.events import Facts
from accounting.model.life import Recovery, Witness
from accounting.model.text import checked_text, optional_text
from accounting.model.times import Clock, instant, read_clock
from accounting.recording import delivery
from accounting.store import capacity
from accounting.store.database import Database

MAX_EVENT_TYPE = 64


class _Details(TypedDict, total=False):
    resources: Mapping[str, Amount] | None
    project: str | None
    labels: Mapping[str, str] | None
    task_id: str | None
    parent_id: str | None
    name: str | None
    nodes: Iterable[str] | None


class _Description(_Details, total=False):
    username: str | None
    resource_pool: str | None
    slots: Amount | None


class Recorder:
    """Records the events of one source. Get one from `Ledger.recorder()` at each start.

    Any call may be repeated, and calls may come in any order and from any thread. Times are
    aware datetimes, and `at` defaults to now. When a call returns, its event is committed. A
    mistake raises `ValueError` or `TypeError` and writes nothing. A database that cannot be used
    raises `LedgerError`.
    """

    def __init__(self, database: Database, source: str, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        source = checked_text(source, "source")
        self._witness = Witness(secrets.token_hex(8), source, read_clock(clock))

    def queued(
        self,
        id: str,
        *,
        username: str | None = None,
        resource_pool: str | None = None,
        slots: Amount | None = 1,
        at: datetime | None = None,
        **description: Unpack[_Details],
    ) -> None:
        """The request was made at `at`."""
        owner = {"username": username, "resource_pool": resource_pool, "slots": slots}
        fields = checked_fields({**owner, **description})
        self._record(id, events.queued(self._at(at), fields))

    def allocated(
        self,
        id: str,
        *,
        at: datetime | None = None,
        start_time: datetime | None = None,
        **description: Unpack[_Description],
    ) -> None:
        """The wait ended at `at`. The hold began at `start_time`, which defaults to `at`.

        A description given here is what was granted, and replaces those fields of the request.
        """
        grant = self._at(at)
        start = grant if start_time is None else self._time(start_time, "start_time")
        fields = checked_fields(description)
        self._record(id, events.allocated(grant, start, fields, self._witness.made))

    def released(self, id: str, *, at: datetime | None = None, outcome: str | None = None) -> None:
        """The hold ended. If nothing was granted, the wait was abandoned."""
        outcome = optional_text(outcome, "outcome")
        self._record(id, events.released(self._at(at), outcome, read_clock(self._clock)))

    def restored(
        self,
        id: str,
        *,
        request_time: datetime | None,
        start_time: datetime | None = None,
        running: bool = False,
        at: datetime | None = None,
        **description: Unpack[_Description],
    ) -> None:
        """The master found this allocation again. Its wait starts at `request_time`.

        With `start_time`, it was granted no later than that. With only `running=True`, its wait
        is unknown and its hold counts from `at`, unless an earlier grant is on record.
        """
        request = self._time(request_time, "request_time")
        start = self._time(start_time, "start_time")
        fields, made = checked_fields(description), self._witness.made
        self._record(id, events.restored(self._at(at), request, start, bool(running), fields, made))

    def phase(
        self, id: str, event_type: str, *, start_time: datetime, end_time: datetime | None
    ) -> None:
        """Another timed step, such as IMAGEPULL. It is shown, and never billed."""
        event_type = checked_text(event_type, "event_type", MAX_EVENT_TYPE)
        if event_type.strip().upper() in ("QUEUED", "ALLOCATED"):
            raise ValueError(f"{event_type} is reserved. Use queued() and allocated().")
        start, end = self._time(start_time, "start_time"), self._time(end_time, "end_time")
        self._record(id, events.phase(Phase(event_type, start, end)))

    def heartbeat(self, *, at: datetime | None = None) -> None:
        """Every open allocation that this object recorded or restored is still alive."""
        if (time := self._at(at)) is not None:
            self._database.write(lambda tx: delivery.heartbeat(tx, self._witness, time))

    def recover(self) -> None:
        """Close the source's open allocations that have been silent since this object was made.

        Each ends at its last sign of life, with the outcome `lost`. Restore the survivors first.
        """
        recovery = Recovery(self._witness, read_clock(self._clock))
        self._database.write(lambda tx: delivery.recover(tx, recovery))

    def capacity(
        self,
        resource_pool: str,
        *,
        slots: Amount,
        resources: Mapping[str, Amount] | None = None,
        at: datetime | None = None,
    ) -> None:
        """What the pool offers from `at` on."""
        offer = Capacity(
            checked_text(resource_pool, "resource_pool"),
            self._at(at),
            billionths(slots, "slots", MAX_SLOTS),
            None if resources is None else encode_resources(resources),
        )
        self._database.write(lambda tx: capacity.put(tx, self._witness.source, offer))

    def _record(self, id: str, event: Facts) -> None:
        id = checked_text(id, "the allocation id")
        self._database.write(lambda tx: delivery.event(tx, self._witness, id, event))

    def _at(self, at: datetime | None) -> int | None:
        return read_clock(self._clock) if at is None else self._time(at, "at")

    def _time(self, moment: datetime | None, field: str) -> int | None:
        return instant(moment, field, read_clock(self._clock))
