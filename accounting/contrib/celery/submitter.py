"""The plugin's part in a process that sends tasks: stamping messages, and recording requests."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from celery import Celery

from accounting import Recorder
from accounting.contrib.celery import description, stamps
from accounting.contrib.celery.alerts import Alerts
from accounting.contrib.celery.settings import Settings

# All submitters are one member, which sends no heartbeats: none can know a sent message's fate.
_MEMBER = "submitters"
# The longest that a process waits at its exit. The worker records the request too.
_CLOSING_SECONDS = 2
# These brokers mark a message that they deliver again, so a worker can tell its first delivery.
_MARKING_BROKERS = ("amqp", "redis")


class Submitter:
    """Stands between an app and its broker.

    Celery's signals for publishing would not do. They do not say which app is sending, and they
    swallow the exception by which a soft time limit reaches a task.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._alerts = Alerts()
        self._recorder: Recorder | None = None
        self._worker_pid: int | None = None
        self._records = True

    def attach(self, app: Celery) -> None:
        """Take part in all that the app sends, without making it load its configuration yet."""
        replaced = vars(app).get("send_task")
        wrapped_amqp = None

        def send_task(*arguments: Any, **options: Any) -> Any:
            nonlocal wrapped_amqp
            if wrapped_amqp is not app.amqp:
                app.amqp.send_task_message = _Publisher(self, app)
                wrapped_amqp = app.amqp
            if replaced:
                return replaced(*arguments, **options)
            return type(app).send_task(app, *arguments, **options)

        app.send_task = send_task

    def leave_children_out(self) -> None:
        """Let this process's children only stamp, or each would take a database connection."""
        self._worker_pid = os.getpid()

    def record_nothing(self) -> None:
        """Only stamp from now on, as befits a worker's child."""
        self._records = False

    @contextmanager
    def publishing(
        self, app: Celery, producer: Any, message: Any, options: dict[str, Any]
    ) -> Iterator[None]:
        """Stamp the message that the block sends, and record its request once the broker has it."""
        record_request = None
        with self._alerts.catching():
            record_request = self._stamp(app, producer, message.headers, options)
        yield
        if record_request:
            with self._alerts.catching():
                record_request()

    def _stamp(
        self,
        app: Celery,
        producer: Any,
        standard_headers: Mapping[str, Any],
        options: dict[str, Any],
    ) -> Callable[[], None] | None:
        """Add to the headers in `options`. Return the call that records the request, if any."""
        if "id" not in standard_headers:  # Version 1 of Celery's protocol.
            return None
        headers = dict(options.get("headers") or {})  # The caller may use its own again.
        payer = description.with_inherited(headers.get(description.HEADER), app.current_worker_task)
        if payer is not None:
            headers[description.HEADER] = payer
        all_headers = {**standard_headers, **headers}

        now, due = time.time(), stamps.due_time(all_headers)
        queue = _only_queue(options)
        allocation_id = None
        if queue and self._may_record(producer):
            allocation_id = stamps.new_allocation_id(all_headers)
        headers[stamps.HEADER] = stamps.Stamp(now, allocation_id).as_header(all_headers)
        options["headers"] = headers
        if allocation_id is None:
            return None
        task = app._tasks.get(all_headers["task"])  # Reading `tasks` would finalize the app.
        described = description.Description(all_headers, task, queue, self._alerts)
        return partial(self._record_request, allocation_id, now, due, described)

    def _may_record(self, producer: Any) -> bool:
        if not self._records or self._worker_pid not in (None, os.getpid()):
            return False
        return producer.connection.transport.driver_type in _MARKING_BROKERS

    def _record_request(
        self, allocation_id: str, sent: float, due: float, described: description.Description
    ) -> None:
        # Threads that race here each make a recorder. That is harmless, and a lock could be held
        # during a fork.
        if self._recorder is None:
            settings = self._settings
            self._recorder = settings.ledger.recorder(
                settings.source,
                member=_MEMBER,
                spool=settings.spool_folder(),
                timeout=_CLOSING_SECONDS,
            )
        # Without slots, the request makes no claim on them, and the worker's task may.
        described.record(self._recorder.queued, allocation_id, at=sent, slots=None)
        if due > sent:
            self._recorder.blocked(allocation_id, "delay", until=due)


class _Publisher:
    """An app's `send_task_message`, by way of a `Submitter`."""

    def __init__(self, submitter: Submitter, app: Celery) -> None:
        self._submitter = submitter
        self._app = app
        send = app.amqp.send_task_message
        # Two threads may both have found the app's own unwrapped.
        self._send: Callable[..., Any] = send._send if isinstance(send, _Publisher) else send

    def __call__(self, producer: Any, name: str, message: Any, **options: Any) -> Any:
        with self._submitter.publishing(self._app, producer, message, options):
            return self._send(producer, name, message, **options)


def _only_queue(options: Mapping[str, Any]) -> str | None:
    """The queue of a message that Celery sends straight to one. An exchange may copy to many."""
    queue = options.get("queue")
    if queue is None or (options.get("exchange") and options.get("routing_key")):
        return None
    exchange_type = options.get("exchange_type") or getattr(queue.exchange, "type", "direct")
    return str(queue.name) if exchange_type == "direct" else None
