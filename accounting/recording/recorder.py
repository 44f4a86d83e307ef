"""The recorder: checks each call, stamps it with its time and hands it on."""

import atexit
import copy
import logging
import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import Self, TypedDict, Unpack

from msgspec.structs import asdict

from accounting.errors import LedgerError
from accounting.model.amounts import MAX_SLOTS, Amount, billionths, encode_resources
from accounting.model.calls import CAPACITY, CLOCK_SET_BACK, HEARTBEAT, RECOVER, Call
from accounting.model.description import checked_fields
from accounting.model.eligibility import Blocker, checked_blocker
from accounting.model.life import MAX_MEMBER, RecorderIdentity
from accounting.model.measurements import checked_measurements
from accounting.model.text import checked_text, optional_text
from accounting.model.times import END_OF_TIME, Clock, checked_seconds, event_time, read_clock
from accounting.recording.bounded import wait_at_most
from accounting.recording.destinations import Destination, database_of, direct_route
from accounting.recording.routes import BoundRoute, Route
from accounting.recording.spool.route import SpooledRoute
from accounting.recording.stamping import Stamper
from accounting.recording.ticker import Ticker
from accounting.results import Backlog
from accounting.store.engine.host_transaction import HostConnection

Time = datetime | float  # An aware datetime, or Unix seconds.

MAX_EVENT_TYPE = 64
_CLOSING_SECONDS = 1.0  # For a last heartbeat, or to sync and unlock a spool, whatever the limit.

_log = logging.getLogger("accounting")


class _DetailKeywords(TypedDict, total=False):
    """The keywords that describe an allocation, apart from those that `queued` names itself."""

    resources: Mapping[str, Amount] | None
    project: str | None
    labels: Mapping[str, str | float] | None
    task_id: str | None
    parent_id: str | None
    name: str | None
    nodes: Iterable[str] | None


class _DescriptionKeywords(_DetailKeywords, total=False):
    """All the keywords that describe an allocation."""

    username: str | None
    resource_pool: str | None
    slots: Amount | None


class Recorder:
    """Records the events of one source. Get one from `Ledger.recorder()` at each start.

    Any call may be repeated, and calls may come in any order and from any thread. Times are
    aware datetimes or Unix seconds, and `at` defaults to now. When a call returns, its event is
    committed, or safe in the spool. A mistake raises `ValueError` or `TypeError` and writes
    nothing. Any other failure raises `LedgerError`, which is a `DatabaseUnavailableError` if the
    same call may succeed later.
    """

    def __init__(
        self,
        destination: Destination,
        clock: Clock,
        source: str,
        spool: str | os.PathLike[str] | None,
        timeout: float,
        heartbeat_every: float | None,
        member: str | None = None,
    ) -> None:
        self._destination = destination
        self._clock = clock
        source = checked_text(source, "source")
        if member is not None:
            member = checked_text(member, "member", MAX_MEMBER)
        self._identity = RecorderIdentity.new(source, member, read_clock(clock))
        self._stamper = Stamper(self._identity)
        self._seconds = checked_seconds(timeout, "timeout")
        if heartbeat_every is not None:
            heartbeat_every = checked_seconds(heartbeat_every, "heartbeat_every")
        self._origin: Recorder | None = None  # Set on a copy that takes another route.
        self._closed = False
        self._route: Route
        if spool is None:
            self._route = direct_route(destination, clock, self._seconds)
        else:
            self._route = SpooledRoute(destination, clock, spool, self._seconds)
        self._heartbeats = None
        if heartbeat_every is not None:
            self._heartbeats = Ticker("heartbeat", heartbeat_every, self.heartbeat)
        if spool is not None or self._heartbeats:
            atexit.register(self.close)

    def queued(
        self,
        id: str,
        *,
        username: str | None = None,
        resource_pool: str | None = None,
        slots: Amount | None = 1,
        at: Time | None = None,
        **description: Unpack[_DetailKeywords],
    ) -> None:
        """The allocation was requested at `at`, and its wait begins."""
        named = {"username": username, "resource_pool": resource_pool, "slots": slots}
        fields = checked_fields({**named, **description})
        now = read_clock(self._clock)
        self._send(now, "queued", _checked_id(id), _time_or_now(at, now), fields)

    def allocated(
        self,
        id: str,
        *,
        at: Time | None = None,
        start_time: Time | None = None,
        **description: Unpack[_DescriptionKeywords],
    ) -> None:
        """The wait ended at `at`. The hold began at `start_time`, which defaults to `at`.

        A description given here is what was granted, and replaces those fields of the request.
        """
        now = read_clock(self._clock)
        grant = _time_or_now(at, now)
        start = grant if start_time is None else event_time(start_time, "start_time", now)
        fields = checked_fields(description)
        made = self._stamper.recorder_at(now).made
        self._send(now, "allocated", _checked_id(id), grant, start, fields, made)

    def released(
        self,
        id: str,
        *,
        at: Time | None = None,
        outcome: str | None = None,
        start_time: Time | None = None,
        used: Mapping[str, Amount | None] | None = None,
    ) -> None:
        """The hold ended. If nothing was granted, the wait was abandoned.

        `start_time` is when the hold truly began, and beats any start that was given before. If the
        grant only implied the start, the wait ends at `start_time` too. `used` is as in `measured`.
        """
        now = read_clock(self._clock)
        id = _checked_id(id)
        end = _time_or_now(at, now)
        arguments = [id, end, optional_text(outcome, "outcome"), now]
        if start := event_time(start_time, "start_time", now):
            arguments.append(start)
        values = {} if used is None else _measured_values(used)
        self._send(now, "released", *arguments)
        if values:
            self._send(now, "measured", id, END_OF_TIME, values)

    def measured(
        self,
        id: str,
        used: Mapping[str, Amount | None],
        *,
        at: Time | None = None,
        final: bool = False,
    ) -> None:
        """What the allocation had used by `at`, over all of its nodes. It is never billed.

        `used` may have `cpu_seconds`, `peak_memory` in GiB, the mean `gpu_utilisation` from 0 to 1,
        `energy_joules` and `time_limit_seconds`. The greatest value of each stands. A mean can
        fall, so the utilisation is the latest. One that is `final`, as a release's is, beats any.
        """
        now = read_clock(self._clock)
        id = _checked_id(id)
        time = _time_or_now(at, now)
        if values := _measured_values(used):
            self._send(now, "measured", id, END_OF_TIME if final else time, values)

    def blocked(self, id: str, reason: Blocker = "other", *, until: Time | None = None) -> None:
        """The request may not be granted yet, for a reason that is not the cluster's doing.

        It is blocked from its request until `until`, which may lie far ahead, or until `eligible`
        is called. The earliest such time stands.
        """
        time = event_time(until, "until", now=END_OF_TIME)
        blocker = checked_blocker(reason, "reason")
        self._send(read_clock(self._clock), "blocked", _checked_id(id), blocker, time)

    def eligible(self, id: str, *, at: Time | None = None) -> None:
        """From `at` on, nothing but the cluster has kept the request waiting."""
        now = read_clock(self._clock)
        id = _checked_id(id)
        if time := _time_or_now(at, now):
            self._send(now, "eligible", id, time)

    def restored(
        self,
        id: str,
        *,
        request_time: Time | None,
        start_time: Time | None = None,
        running: bool = False,
        at: Time | None = None,
        **description: Unpack[_DescriptionKeywords],
    ) -> None:
        """The master found this allocation again. Its wait starts at `request_time`.

        With `start_time`, it was granted no later than that. With only `running=True`, its wait
        is unknown and its hold counts from `at`, unless an earlier grant is on record.
        """
        now = read_clock(self._clock)
        request = event_time(request_time, "request_time", now)
        start = event_time(start_time, "start_time", now)
        found = _time_or_now(at, now)
        fields = checked_fields(description)
        id = _checked_id(id)
        made = self._stamper.recorder_at(now).made
        self._send(now, "restored", id, found, request, start, bool(running), fields, made)

    def phase(self, id: str, event_type: str, *, start_time: Time, end_time: Time | None) -> None:
        """Another timed step, such as IMAGEPULL. It is shown, and never billed."""
        event_type = checked_text(event_type, "event_type", MAX_EVENT_TYPE)
        if event_type.strip().upper() in ("QUEUED", "ALLOCATED"):
            raise ValueError(f"{event_type} is reserved. Use queued() and allocated().")
        now = read_clock(self._clock)
        start = event_time(start_time, "start_time", now)
        end = event_time(end_time, "end_time", now)
        self._send(now, "phase", _checked_id(id), event_type, start, end)

    def heartbeat(self, *, at: Time | None = None) -> None:
        """Every open allocation that this object recorded or restored is still alive.

        A member's heartbeat leaves out those that another member has advanced since.
        """
        now = read_clock(self._clock)
        time = _time_or_now(at, now)
        if time is not None:
            self._send(now, HEARTBEAT, time)

    def recover(self) -> None:
        """Close the source's open allocations that have been silent since this object was made.

        Each ends at its last sign of life, with the outcome `lost`. Restore the survivors first.
        A member closes only those that it was the last to advance.
        """
        self._send(read_clock(self._clock), RECOVER)

    def capacity(
        self,
        resource_pool: str,
        *,
        slots: Amount,
        resources: Mapping[str, Amount] | None = None,
        at: Time | None = None,
    ) -> None:
        """What the pool offers from `at` on."""
        now = read_clock(self._clock)
        pool = checked_text(resource_pool, "resource_pool")
        amounts = None if resources is None else encode_resources(resources)
        since = _time_or_now(at, now)
        self._send(now, CAPACITY, pool, since, billionths(slots, "slots", MAX_SLOTS), amounts)

    def bind(self, connection: HostConnection) -> Self:
        """This recorder, writing in the transaction of your SQLAlchemy connection or session.

        Its events commit or roll back with yours, and bypass the spool. This recorder's
        heartbeats cover them. A call that fails leaves your transaction usable. After a
        `RetryTransactionError`, it can succeed only in a new one.
        """
        return self._through(BoundRoute(database_of(self._destination), connection))

    def backlog(self) -> Backlog:
        """What the spool has not delivered yet."""
        return self._route.backlog()

    def flush(self, timeout: float | None = None) -> bool:
        """Sync the spool to disk, and wait until its events so far have left it.

        Returns whether they did within `timeout` seconds, by default the recorder's own limit.
        """
        seconds = self._seconds_to_wait(timeout)
        if self._closed:
            return self.backlog().events == 0
        return self._route.flush(seconds)

    def close(self, timeout: float | None = None) -> None:
        """Flush, and stop the recorder's threads. What is not delivered stays in the spool.

        It may be called from a signal handler, and returns at most a second after `timeout`.
        """
        seconds = self._seconds_to_wait(timeout)
        if self._closed:
            return
        self._closed = True
        atexit.unregister(self.close)
        if isinstance(self._route, SpooledRoute):
            self._stop_heartbeats()
            wait_at_most(seconds + _CLOSING_SECONDS, partial(self._route.close, seconds))
        elif self._heartbeats:
            wait_at_most(max(seconds, _CLOSING_SECONDS), self._stop_heartbeats)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _stop_heartbeats(self) -> None:
        """Stop the automatic heartbeats, if there are any, and send a last one."""
        if self._heartbeats and self._heartbeats.running:
            self._heartbeats.stop()
            try:
                now = read_clock(self._clock)
                self._stamper.send(self._route.send, now, HEARTBEAT, (now,))
            except LedgerError as error:
                _log.warning("the last heartbeat failed: %s", error)

    def _through(self, route: Route) -> Self:
        """A copy that is the same recorder to the ledger, and sends its calls by another route."""
        rerouted = copy.copy(self)
        rerouted._origin = self._origin or self
        rerouted._route = route
        rerouted._heartbeats = None
        return rerouted

    def _standing_in_for(self, identity: RecorderIdentity) -> Self:
        """A copy that takes the same route, and records as a recorder in another process."""
        stand_in = self._through(self._route)
        stand_in._identity = identity
        stand_in._stamper = Stamper(identity, is_by_our_clock=False)
        return stand_in

    def _recover_at(self, at: int) -> None:
        """`recover()`, as it was called at another time than now."""
        self._send(at, RECOVER)

    def _clock_was_set_back_to(self, at: int) -> None:
        """Pass on the notice of a recorder in another process, whose `Stamper` saw the step."""
        self._send(at, CLOCK_SET_BACK)

    def _seconds_to_wait(self, timeout: float | None) -> float:
        if timeout is None:
            return self._seconds
        return checked_seconds(timeout, "timeout", zero=True)

    def _send(self, now: int, kind: str, *arguments: object) -> None:
        """Stamp and deliver a call. Spools store `arguments`, so their order must never change."""
        self._stamper.send(self._deliver, now, kind, arguments)

    def _deliver(self, call: Call) -> None:
        """Hand a stamped call to the route, unless the recorder is closed."""
        if self._closed or (self._origin and self._origin._closed):
            raise LedgerError("the recorder is closed. Make a new one with Ledger.recorder().")
        self._route.send(call)


def _checked_id(id: str) -> str:
    return checked_text(id, "the allocation id")


def _measured_values(used: object) -> dict[str, int]:
    """The known values of a caller's measurements, checked, by the fields that keep them."""
    checked = checked_measurements(used)
    if checked is None:
        return {}
    return {field: value for field, value in asdict(checked).items() if value is not None}


def _time_or_now(at: Time | None, now: int) -> int | None:
    """A call's `at`, checked. It is `None` only for a zero time, which means unknown."""
    return now if at is None else event_time(at, "at", now)
