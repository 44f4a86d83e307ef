"""The plugin's part in a worker's main process: following each message from receipt to its end."""

import atexit
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from celery import Task, bootsteps, signals
from celery.worker import WorkController
from celery.worker.request import Request

from accounting.contrib.celery import stamps
from accounting.contrib.celery.alerts import Alerts
from accounting.contrib.celery.attempts import Attempt, Attempts
from accounting.contrib.celery.description import Description
from accounting.contrib.celery.job import Job
from accounting.contrib.celery.settings import Settings
from accounting.contrib.celery.timing import time_functions
from accounting.contrib.text import storable

_MAX_MEMBER = 200  # The ledger's limit.
_WATCH_SECONDS = 0.2  # How soon a killed child is noticed, unless heartbeats are more frequent.


def worker_step(settings: Settings, on_start: Callable[[], None]) -> type:
    """A bootstep that starts a `WorkerObserver`, after the pool and before the first message."""

    class AccountingStep(bootsteps.StartStopStep):  # type: ignore[misc]
        requires = ("celery.worker.components:Pool",)

        def create(self, worker: WorkController) -> None:
            with Alerts().catching():
                time_functions(worker.app)

        def start(self, worker: WorkController) -> None:
            on_start()
            alerts = Alerts()
            with alerts.catching():
                WorkerObserver(worker, settings, alerts).start()

    return AccountingStep


class WorkerObserver:
    """Turns one worker's signals, and the jobs that it gives its pool, into attempts."""

    def __init__(self, worker: WorkController, settings: Settings, alerts: Alerts) -> None:
        self._worker = worker
        self._alerts = alerts
        self._pid = os.getpid()
        self._recorder = settings.ledger.recorder(
            settings.source,
            member=storable(worker.hostname, _MAX_MEMBER),
            spool=settings.spool_folder(),
            heartbeat_every=settings.heartbeat_every,
        )
        self._attempts = Attempts(self._recorder, node=storable(worker.hostname))
        # By the identity of a request's `delivery_info`, which the signal of a revocation has too.
        self._by_delivery: dict[int, Attempt] = {}
        self._dropped: deque[Attempt] = deque()  # Those whose requests Celery has let go of.
        self._apply_async = worker.pool.apply_async
        self._watch_seconds = min(_WATCH_SECONDS, settings.heartbeat_every)
        self._stopped = threading.Event()
        self._receivers = {
            signals.task_received: self._on_received,
            signals.task_revoked: self._on_revoked,
            signals.task_unknown: self._on_refused,
            signals.task_rejected: self._on_refused,
            signals.worker_shutdown: self._on_shutdown,
        }

    def start(self) -> None:
        """Close what an earlier worker of this name left open, and begin to observe."""
        self._recorder.recover()
        self._worker.pool.apply_async = self._apply_observed
        for signal, receiver in self._receivers.items():
            signal.connect(receiver)
        atexit.register(self._stop)  # A cold shutdown sends no signal.
        threading.Thread(target=self._watch, name="accounting-watch", daemon=True).start()

    def _stop(self) -> None:
        if self._stopped.is_set() or os.getpid() != self._pid:
            return
        self._stopped.set()
        atexit.unregister(self._stop)
        for signal, receiver in self._receivers.items():
            signal.disconnect(receiver)
        with self._alerts.catching():
            self._attempts.cut_all_short()
        with self._alerts.catching():
            self._recorder.close()

    def _watch(self) -> None:
        """Notice what no signal tells of."""
        while not self._stopped.wait(self._watch_seconds):
            with self._alerts.catching():
                self._attempts.end_those_killed()
                while self._dropped:  # As when the connection to the broker is lost.
                    attempt = self._dropped.popleft()
                    self._attempts.cut_short(attempt, "lost" if attempt.is_granted else "requeued")

    def _apply_observed(self, target: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """The pool's `apply_async`, with a `Job` between the pool and the request's callbacks."""
        with self._alerts.catching():
            request = getattr(options.get("accept_callback"), "__self__", None)
            if isinstance(request, Request):
                job = Job(self._attempt_of(request), self._attempts, self._alerts, options)
                target, options = job.timed(target), job.options()
            else:
                self._alerts.mistake("a Celery task with a strategy of its own is not counted")
        return self._apply_async(target, *arguments, **options)

    # Signals. Each comes for every worker and app in the process.

    def _on_received(self, sender: Any, request: Request, **_others: Any) -> None:
        if sender.controller is self._worker:
            with self._alerts.catching():
                self._attempt_of(request)

    def _on_revoked(
        self, sender: Task, request: Any, terminated: bool, expired: bool, **_others: Any
    ) -> None:
        if sender.app is not self._worker.app:
            return
        with self._alerts.catching():
            attempt = self._by_delivery.get(id(request.delivery_info))
            if attempt is None:  # It was discarded on receipt.
                attempt = self._new_attempt(vars(request), request.delivery_info, sender)
            if terminated:
                attempt.is_revoked = True
            else:
                self._attempts.cut_short(attempt, "expired" if expired else "revoked")

    def _on_refused(self, sender: Any, message: Any, **_others: Any) -> None:
        """The worker does not know a message's task, or cannot read the message."""
        headers = message.headers or {}
        if sender.controller is self._worker and headers.get("id") and headers.get("task"):
            with self._alerts.catching():
                # Its `eta` may be what cannot be read, and it will never be waited for.
                attempt = self._new_attempt({**headers, "eta": None}, message.delivery_info, None)
                self._attempts.cut_short(attempt, "rejected")

    def _on_shutdown(self, sender: WorkController, **_others: Any) -> None:
        if sender is self._worker:
            self._stop()

    # Messages as attempts

    def _attempt_of(self, request: Request) -> Attempt:
        """A request's attempt, which begins at the first call."""
        delivery = request.delivery_info
        attempt = self._by_delivery.get(id(delivery))
        if attempt is None:
            attempt = self._new_attempt(request.request_dict, delivery, request.task)
            self._by_delivery[id(delivery)] = attempt
            weakref.finalize(request, self._forget, delivery).atexit = False
            self._attempts.received(attempt)
        return attempt

    def _forget(self, delivery: Mapping[str, Any]) -> None:
        """Celery has let go of a request. The garbage collector may call this under any lock."""
        attempt = self._by_delivery.pop(id(delivery))
        if not attempt.is_over:
            self._dropped.append(attempt)

    def _new_attempt(
        self, headers: Mapping[str, Any], delivery: Mapping[str, Any], task: Task | None
    ) -> Attempt:
        """The attempt that a delivery stands for.

        A redelivery has the first delivery's stamp, and nothing says when it went back to the
        broker. So it is a new attempt that waits from now, as is a message with no stamp.
        """
        stamp = stamps.Stamp.read(headers)
        if stamp is None or delivery.get("redelivered"):
            stamp = stamps.Stamp(time.time(), allocation_id=None)
        return Attempt(
            id=stamp.allocation_id or stamps.new_allocation_id(headers),
            request_time=stamp.sent,
            due_time=stamps.due_time(headers),
            description=Description(headers, task, self._queue_of(delivery), self._alerts),
        )

    def _queue_of(self, delivery: Mapping[str, Any]) -> str | None:
        """The queue that a message came from, which a broker tells only by how it was routed."""
        exchange: str | None = delivery.get("exchange")
        routing_key: str | None = delivery.get("routing_key")
        if not exchange:
            return routing_key
        queues = list(self._worker.app.amqp.queues.consume_from.values())
        bound = [queue for queue in queues if queue.exchange and queue.exchange.name == exchange]
        if len(bound) > 1:
            bound = [queue for queue in bound if queue.routing_key == routing_key]
        match bound or queues:
            case [queue]:
                return str(queue.alias or queue.name)  # A broadcast queue has a random name.
        return routing_key or exchange
