"""The recorder: checks each call, stamps it with its time and hands it on."""

import atexit
import copy
import logging
import os
import secrets
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import Self, TypedDict, Unpack

from accounting.errors import LedgerError
from accounting.model.amounts import MAX_SLOTS, Amount, billionths, encode_resources
from accounting.model.calls import CAPACITY, HEARTBEAT, RECOVER, Call
from accounting.model.description import checked_fields
from accounting.model.life import RecorderIdentity
from accounting.model.text import checked_text, optional_text
from accounting.model.times import Clock, checked_seconds, instant, read_clock
from accounting.recording.bounded import wait_at_most
from accounting.recording.routes import Bound, Direct, Route
from accounting.recording.spool.sender import Spooled
from accounting.recording.stamping import Stamper
from accounting.recording.ticker import Ticker
from accounting.results import Backlog
from accounting.store.engine.database import Database
from accounting.store.engine.host_transaction import Host

MAX_EVENT_TYPE = 64
_CLOSING_SECONDS = 1.0  # For a last heartbeat, or to sync and unlock a spool, whatever the limit.

_log = logging.getLogger("accounting")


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
    aware datetimes, and `at` defaults to now. When a call returns, its event is committed, or
    safe in the spool. A mistake raises `ValueError` or `TypeError` and writes nothing. Any other
    failure raises `LedgerError`.
    """

    def __init__(
        self,
        database: Database,
        clock: Clock,
        source: str,
        spool: str | os.PathLike[str] | None,
        timeout: float,
        heartbeat_every: float | None,
    ) -> None:
        self._database = database
        self._clock = clock
        source = checked_text(source, "source")
        self._witness = RecorderIdentity(secrets.token_hex(8), source, read_clock(clock))
        self._stamper = Stamper(self._witness)
        self._seconds = checked_seconds(timeout, "timeout")
        if heartbeat_every is not None:
            heartbeat_every = checked_seconds(heartbeat_every, "heartbeat_every")
        self._origin: Recorder | None = None  # The recorder that this one is a view of.
        self._closed = False
        self._route: Route = (
            Direct(database, clock, self._seconds)
            if spool is None
            else Spooled(database, clock, spool, self._seconds)
        )
        self._beats = None
        if heartbeat_every is not None:
            self._beats = Ticker("heartbeat", heartbeat_every, self.heartbeat)
        if spool is not None or self._beats:
            atexit.register(self.close)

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
        now = read_clock(self._clock)
        self._send(now, "queued", _id(id), _at(at, now), fields)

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
        now = read_clock(self._clock)
        grant = _at(at, now)
        start = grant if start_time is None else instant(start_time, "start_time", now)
        fields = checked_fields(description)
        self._send(now, "allocated", _id(id), grant, start, fields, self._witness.made)

    def released(self, id: str, *, at: datetime | None = None, outcome: str | None = None) -> None:
        """The hold ended. If nothing was granted, the wait was abandoned."""
        now = read_clock(self._clock)
        self._send(now, "released", _id(id), _at(at, now), optional_text(outcome, "outcome"), now)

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
        now = read_clock(self._clock)
        request = instant(request_time, "request_time", now)
        start = instant(start_time, "start_time", now)
        said = (_at(at, now), request, start, bool(running), checked_fields(description))
        self._send(now, "restored", _id(id), *said, self._witness.made)

    def phase(
        self, id: str, event_type: str, *, start_time: datetime, end_time: datetime | None
    ) -> None:
        """Another timed step, such as IMAGEPULL. It is shown, and never billed."""
        event_type = checked_text(event_type, "event_type", MAX_EVENT_TYPE)
        if event_type.strip().upper() in ("QUEUED", "ALLOCATED"):
            raise ValueError(f"{event_type} is reserved. Use queued() and allocated().")
        now = read_clock(self._clock)
        start, end = instant(start_time, "start_time", now), instant(end_time, "end_time", now)
        self._send(now, "phase", _id(id), event_type, start, end)

    def heartbeat(self, *, at: datetime | None = None) -> None:
        """Every open allocation that this object recorded or restored is still alive."""
        now = read_clock(self._clock)
        if (time := _at(at, now)) is not None:
            self._send(now, HEARTBEAT, time)

    def recover(self) -> None:
        """Close the source's open allocations that have been silent since this object was made.

        Each ends at its last sign of life, with the outcome `lost`. Restore the survivors first.
        """
        self._send(read_clock(self._clock), RECOVER)

    def capacity(
        self,
        resource_pool: str,
        *,
        slots: Amount,
        resources: Mapping[str, Amount] | None = None,
        at: datetime | None = None,
    ) -> None:
        """What the pool offers from `at` on."""
        now = read_clock(self._clock)
        pool = checked_text(resource_pool, "resource_pool")
        amounts = None if resources is None else encode_resources(resources)
        self._send(
            now, CAPACITY, pool, _at(at, now), billionths(slots, "slots", MAX_SLOTS), amounts
        )

    def bind(self, connection: Host) -> Self:
        """This recorder, writing in the transaction of your SQLAlchemy connection or session.

        Its events commit or roll back with yours, and bypass the spool. This recorder's
        heartbeats cover them. A call that fails leaves your transaction usable.
        """
        return self._through(Bound(self._database, connection))

    def backlog(self) -> Backlog:
        """What the spool has not delivered yet."""
        return self._route.backlog()

    def flush(self, timeout: float | None = None) -> bool:
        """Sync the spool to disk, and wait until its events so far have left it.

        Returns whether they did within `timeout` seconds, by default the recorder's own limit.
        """
        seconds = self._wait(timeout)
        return not self.backlog().events if self._closed else self._route.flush(seconds)

    def close(self, timeout: float | None = None) -> None:
        """Flush, and stop the recorder's threads. What is not delivered stays in the spool.

        It may be called from a signal handler, and returns at most a second after `timeout`.
        """
        seconds = self._wait(timeout)
        if self._closed:
            return
        self._closed = True
        atexit.unregister(self.close)
        if isinstance(self._route, Spooled):
            self._stop_heartbeats()
            wait_at_most(seconds + _CLOSING_SECONDS, partial(self._route.close, seconds))
        elif self._beats:
            wait_at_most(max(seconds, _CLOSING_SECONDS), self._stop_heartbeats)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _stop_heartbeats(self) -> None:
        """Stop the automatic heartbeats, if there are any, and send a last one."""
        if self._beats and self._beats.running:
            self._beats.stop()
            try:
                now = read_clock(self._clock)
                self._stamper.send(self._route.send, now, HEARTBEAT, (now,))
            except LedgerError as error:
                _log.warning("the last heartbeat failed: %s", error)

    def _through(self, route: Route) -> Self:
        view = copy.copy(self)
        view._origin, view._route, view._beats = self._origin or self, route, None
        return view

    def _wait(self, timeout: float | None) -> float:
        return self._seconds if timeout is None else checked_seconds(timeout, "timeout", zero=True)

    def _send(self, now: int, kind: str, *arguments: object) -> None:
        self._stamper.send(self._deliver, now, kind, arguments)

    def _deliver(self, call: Call) -> None:
        if self._closed or (self._origin and self._origin._closed):
            raise LedgerError("the recorder is closed. Make a new one with Ledger.recorder().")
        self._route.send(call)


def _id(id: str) -> str:
    return checked_text(id, "the allocation id")


def _at(at: datetime | None, now: int) -> int | None:
    return now if at is None else instant(at, "at", now)
