"""The plugin that users register: its settings, and how it starts on a scheduler."""

import asyncio
import os
import pickle
from typing import Any

from distributed import Scheduler, SchedulerPlugin

from accounting import Ledger, Recorder
from accounting.contrib.arguments import checked_heartbeat_every, checked_name
from accounting.contrib.dask.observer import Observer
from accounting.contrib.spools import spool_folder

# A scheduler that cannot load a plugin, as when it lacks this package, logs this many bytes of it.
_LOGGED_BYTES = 10_000


class LedgerPlugin(SchedulerPlugin):
    """Records a Dask cluster's tasks and capacity in a ledger, from within its scheduler.

    `db` is a URL or a path, or a `Ledger` that was made from one. `source` names the cluster, and
    `resource_pool` its workers. `spool` is a folder on the scheduler's machine, in which events
    wait for the database. `heartbeat_every` is the seconds between signs of life, which is about
    the most that a crash leaves unbilled.

    A cluster that has the plugin of this source already keeps that one.
    """

    idempotent = True

    def __init__(
        self,
        db: str | os.PathLike[str] | Ledger,
        *,
        source: str = "dask",
        resource_pool: str = "default",
        spool: str | os.PathLike[str] | None = None,
        heartbeat_every: float = 1,
    ) -> None:
        # The scheduler gets a ledger of its own, which it may close, even in the caller's process.
        self._pickled_ledger = pickle.dumps(db if isinstance(db, Ledger) else Ledger(db))
        self._source = checked_name(source, "source")
        self._resource_pool = checked_name(resource_pool, "resource_pool")
        self._spool = None if spool is None else os.fspath(spool)
        self._heartbeat_every = checked_heartbeat_every(heartbeat_every)
        self._scheduler_id: str | None = None  # Of the scheduler on which it has started.
        self.name = f"accounting-{source}"

    def __getstate__(self) -> dict[str, Any]:
        """The settings, behind enough padding that Dask cannot log a password or a token."""
        return {"_padding": " " * _LOGGED_BYTES, **self.__dict__}

    async def start(self, scheduler: Scheduler) -> None:
        """Begin to record. It returns once the workers report, so that no later task is missed."""
        if self._scheduler_id == scheduler.id:
            return  # Dask starts a preloaded plugin a second time.
        ledger = pickle.loads(self._pickled_ledger)
        recorder = await asyncio.to_thread(self._open_recorder, ledger)
        self._scheduler_id = scheduler.id
        observer = Observer(
            scheduler, ledger, recorder, self._source, self._resource_pool, self._heartbeat_every
        )
        await observer.begin(is_wanted=lambda: self._is_source_registered(scheduler))

    def _open_recorder(self, ledger: Ledger) -> Recorder:
        """A new recorder, which has closed what a killed scheduler left open."""
        try:
            folder = spool_folder(ledger, self._source, self._spool)
            recorder = ledger.recorder(
                self._source, spool=folder, heartbeat_every=self._heartbeat_every
            )
            recorder.recover()  # A scheduler remembers no task, so there is none to restore.
        except Exception:
            ledger.close()
            raise
        return recorder

    def _is_source_registered(self, scheduler: Scheduler) -> bool:
        """Whether Dask has a plugin of this source. Of two that come at once, it keeps either."""
        return any(
            isinstance(plugin, LedgerPlugin) and plugin._source == self._source
            for plugin in scheduler.plugins.values()
        )
