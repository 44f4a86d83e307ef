"""The part of the plugin that runs in the scheduler, from its registration to its end."""

import asyncio
import atexit
import secrets
from collections.abc import Callable
from contextlib import suppress
from time import time
from typing import Any
from weakref import WeakKeyDictionary

from dask.typing import Key
from distributed import Scheduler, SchedulerPlugin

from accounting import Ledger, LedgerError, Recorder
from accounting.contrib.dask.alerts import Alerts
from accounting.contrib.dask.attempts import Attempts
from accounting.contrib.dask.description import Capacity, capacity_of
from accounting.contrib.dask.reporter import Reporter, read_report
from accounting.contrib.dask.writer import Writer

# The states in which a task has its inputs. `processing` means only that a worker has been sent it.
_READY = frozenset(("queued", "no-worker", "processing"))
_WRITES_PER_TURN = 100  # Between turns, the event loop does the scheduler's own work.
_PATIENCE_SECONDS = 10  # For workers to answer a registration, and for the event loop at exit.

# When each source's last observer on a scheduler stopped. Its successor bills only what follows.
_last_stops: WeakKeyDictionary[Scheduler, dict[str, float]] = WeakKeyDictionary()


class Observer(SchedulerPlugin):
    """Follows the scheduler's tasks and workers, and hears the workers' reports.

    It is a plugin apart from `LedgerPlugin`, because Dask calls a plugin only after its `start()`
    has returned, and does not tell one that it has been unregistered.

    All of it runs in the scheduler's event loop, where a recorder only appends to its spool.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        ledger: Ledger,
        recorder: Recorder,
        source: str,
        resource_pool: str,
        interval: float,
    ) -> None:
        self.name = f"accounting-observer-{secrets.token_hex(4)}"  # Also the topic of the reports.
        self._source = source
        self._stopped_at: float | None = None
        self._scheduler = scheduler
        self._ledger = ledger
        self._recorder = recorder
        self._interval = interval
        self._alerts = Alerts(scheduler)
        self._writer = Writer(recorder, resource_pool, self._alerts.mistake)
        self._capacity: Capacity | None = None  # As last written.
        self._is_delivery_failing = False
        self._is_wanted: Callable[[], bool] = lambda: True  # Until the registration is complete.
        self._loop = asyncio.get_running_loop()
        self._stopping = asyncio.Event()

    async def begin(self, is_wanted: Callable[[], bool]) -> None:
        """Take up what the cluster is doing, and go on until `is_wanted` returns false."""
        for plugin in list(self._scheduler.plugins.values()):
            if isinstance(plugin, Observer) and plugin._source == self._source:
                plugin._stop()
        billed_until = _last_stops.get(self._scheduler, {}).get(self._source, 0)
        self._attempts = Attempts(self._writer, billed_until)
        self._write_capacity()
        for task in self._scheduler.tasks.values():
            if task.state in _READY:
                self._attempts.ready(task, at=None)
        self._scheduler.add_plugin(self, name=self.name)
        atexit.register(self._stop_at_exit)
        self._running = asyncio.create_task(self._run())
        # A worker that is too busy to answer gets its reporter when it does.
        self._installing = asyncio.create_task(self._install_reporters())
        await asyncio.wait([self._installing], timeout=_PATIENCE_SECONDS)
        self._is_wanted = is_wanted

    def _stop(self) -> None:
        """End all that is open as of now, and hear no more. The rest follows in the background."""
        if self._stopped_at is not None:
            return
        self._stopped_at = time()
        _last_stops.setdefault(self._scheduler, {})[self._source] = self._stopped_at
        self._stopping.set()
        atexit.unregister(self._stop_at_exit)
        try:
            self._attempts.end_all(self._stopped_at, "stopped")
            self._writer.capacity(capacity_of([]), self._stopped_at)
        except Exception as error:
            self._alerts.failed(error)

    # Dask's hooks. It goes on calling them after `close`.

    def transition(
        self, key: Key, start: str, finish: str, *args: Any, stimulus_id: str, **kwargs: Any
    ) -> None:
        if self._stopped_at is not None:
            return
        try:
            if finish in _READY:
                self._attempts.ready(self._scheduler.tasks[key], time(), stimulus_id)
            elif finish == "memory":
                self._attempts.computed(key, time())
            elif start in _READY:
                outcome = "failed" if finish == "erred" else "cancelled"
                self._attempts.withdraw(key, time(), outcome, stimulus_id)
        except Exception as error:
            self._alerts.failed(error)

    def log_event(self, topic: str, msg: Any) -> None:
        if topic != self.name or self._stopped_at is not None:
            return
        try:
            report = read_report(msg)
            # What ran on a worker that has been removed has been ended already.
            if worker := self._scheduler.workers.get(report["worker"]):
                self._attempts.reported(report, worker, time())
        except Exception as error:
            self._alerts.failed(error)

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self._write_capacity()

    def remove_worker(self, scheduler: Scheduler, worker: str, **kwargs: Any) -> None:
        self._write_capacity()
        try:
            self._attempts.worker_left(worker)
        except Exception as error:
            self._alerts.failed(error)

    def restart(self, scheduler: Scheduler) -> None:
        try:
            self._attempts.withdraw_all(time(), "cancelled")
        except Exception as error:
            self._alerts.failed(error)

    async def close(self) -> None:
        self._stop()
        await self._running

    # In the background

    async def _install_reporters(self) -> None:
        """Give a reporter to each worker, and to each that joins later."""
        try:
            reporter = Reporter(self.name, self._interval).pickled()
            answers = await self._scheduler.register_worker_plugin(
                None, reporter, self.name, idempotent=False
            )
        except Exception as error:
            self._alerts.failed(LedgerError(f"some worker's tasks may not be counted: {error!r}"))
            return
        for address, answer in answers.items():
            if answer["status"] != "OK":
                problem = f"the tasks of {address} are not counted. Its log says why."
                self._alerts.failed(LedgerError(problem))

    async def _run(self) -> None:
        """Write what is due at each interval, and clear up once stopped."""
        while self._stopped_at is None:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), self._interval)
            if not self._is_wanted():
                self._stop()
            self._write_capacity()  # No hook tells of a change in a worker's resources.
            self._check_delivery()
            await self._write_due(time() - self._interval)
        await self._write_due(self._stopped_at)
        await self._clear_up()

    async def _write_due(self, before: float) -> None:
        while self._write_some_due(before):
            await asyncio.sleep(0)

    def _write_some_due(self, before: float) -> bool:
        """Write as much as may hold up the event loop. Return whether more may be due."""
        try:
            return all(self._attempts.write_one_due(before) for _ in range(_WRITES_PER_TURN))
        except Exception as error:
            self._alerts.failed(error)
            return False

    def _write_capacity(self) -> None:
        """Write the capacity if it has changed."""
        if self._stopped_at is not None:
            return
        try:
            capacity = capacity_of(self._scheduler.workers.values())
            if capacity != self._capacity:
                self._writer.capacity(capacity, time())
                self._capacity = capacity
        except Exception as error:
            self._alerts.failed(error)

    def _check_delivery(self) -> None:
        """Tell the clients when the database begins to fail. The recorder logs that by itself."""
        try:
            error = self._recorder.backlog().error
        except Exception as failure:
            self._alerts.failed(failure)
            return
        if error is not None and not self._is_delivery_failing:
            self._alerts.tell_clients(f"events are kept in the spool until this ends: {error}")
        self._is_delivery_failing = error is not None

    async def _clear_up(self) -> None:
        """Deliver what is left, and leave the scheduler and the workers."""
        with suppress(RuntimeError):  # Python is exiting, and has closed the recorder itself.
            await asyncio.to_thread(self._ledger.close)
        self._scheduler.remove_plugin(self.name)
        if self._scheduler.status.name == "running":
            with suppress(Exception):  # A reporter that is left behind does no harm.
                await self._scheduler.unregister_worker_plugin(None, self.name)

    def _stop_at_exit(self) -> None:
        """Stop before the recorder closes, in a program that never closed its local cluster."""

        async def stop_and_write() -> None:
            self._stop()
            await self._write_due(time())

        if self._loop.is_running():
            with suppress(TimeoutError):
                stopping = asyncio.run_coroutine_threadsafe(stop_and_write(), self._loop)
                stopping.result(_PATIENCE_SECONDS)
