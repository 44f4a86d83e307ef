"""One run of the collector: start the watchers, store what they read, and stop."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from accounting.collectors.kubernetes.api import Resource
from accounting.collectors.kubernetes.backlog import Backlog, Message
from accounting.collectors.kubernetes.credentials import Credentials
from accounting.collectors.kubernetes.journal import Journal
from accounting.collectors.kubernetes.kinds import NODES, PODS, QUEUES_AND_FLAVORS, WORKLOADS, Kind
from accounting.collectors.kubernetes.readers import (
    AllocationReader,
    LookupReader,
    NodeReader,
    Reader,
)
from accounting.collectors.kubernetes.storing import Store
from accounting.collectors.kubernetes.watcher import Shared, Watcher
from accounting.errors import DatabaseUnavailableError, LedgerError
from accounting.importers.formats.kubernetes import FORMAT
from accounting.importers.formats.kubernetes.batches import BATCH
from accounting.importers.formats.kubernetes.cluster import Cluster
from accounting.importers.items import ImportOptions
from accounting.importers.run import ImportRequest
from accounting.model.times import Clock, maybe_datetime, read_clock
from accounting.results import ImportSummary
from accounting.store.engine.database import Database

_GATHER_SECONDS = 1  # Events are gathered for this long, to share their transactions.
_RETRY_SECONDS = 2
_POLL_SECONDS = 0.05
_JOIN_SECONDS = 1  # A thread that is still waiting for the server after this ends by itself.
_DRAIN_SECONDS = 10  # What is not stored within this time of a stop is read again by the next run.


class Collector:
    """Watches one cluster into one source, until `stop` is set."""

    def __init__(
        self,
        database: Database,
        clock: Clock,
        credentials: Credentials,
        source: str,
        options: ImportOptions,
        stop: threading.Event,
    ) -> None:
        self._stop = stop
        kinds = (NODES, *QUEUES_AND_FLAVORS, WORKLOADS, PODS)
        self._resources = {kind: Resource(kind, credentials) for kind in kinds}
        self._server, self._source = self._resources[PODS].server, source
        self._journal = Journal(_empty_summary(self._server, source))
        self._shared = Shared(Backlog(), self._journal, clock, stopping=threading.Event())
        self._cluster = Cluster((), options)
        request = ImportRequest(
            path=self._server,
            format=FORMAT.name,
            source=source,
            options=options,
            has_zone=False,
            replace=False,
            dry_run=False,
            now=read_clock(clock),
            on_reject=lambda row: self._journal.warn(f"Left out: {row.reason}.", about=row.reason),
            on_progress=None,
            # The end of a pod is often reported a moment after it has been counted past it.
            warn_of_losses=False,
        )
        self._store = Store(database, clock, request, self._cluster, self._journal)
        self._watchers: list[Watcher] = []
        self._unstored: list[Message] = []  # Taken from the backlog, and not yet committed.

    def run(self) -> ImportSummary:
        self._store.open()
        try:
            self._start_watchers()
            self._journal.tell(f"Watching {self._server} into {self._source!r}.")
            while not self._stop.is_set():
                self._step()
        except KeyboardInterrupt:
            self._stop_watchers()
            with suppress(LedgerError):
                self._finish()
            raise
        finally:
            self._stop_watchers()
        self._finish()
        pods = self._store.positions.get(PODS)
        as_of = maybe_datetime(pods.good_until if pods else None)
        return replace(self._journal.summary(), as_of=as_of)

    def _start_watchers(self) -> None:
        cluster = self._cluster
        nodes = self._start(NODES, NodeReader(NODES, cluster))
        lookups = [self._start(kind, LookupReader(kind, cluster)) for kind in QUEUES_AND_FLAVORS]
        workloads = self._start(WORKLOADS, AllocationReader(WORKLOADS, cluster), *lookups)
        self._start(PODS, AllocationReader(PODS, cluster), nodes, workloads)

    def _start(self, kind: Kind, reader: Reader, *after: Watcher) -> Watcher:
        position = self._store.positions.get(kind)
        watcher = Watcher(kind, self._resources[kind], reader, self._shared, position, after)
        self._watchers.append(watcher)
        watcher.start()
        return watcher

    def _stop_watchers(self) -> None:
        if self._shared.stopping.is_set():
            return
        self._shared.stopping.set()
        for watcher in self._watchers:
            watcher.interrupt()
        deadline = time.monotonic() + _JOIN_SECONDS
        for watcher in self._watchers:
            watcher.join(max(deadline - time.monotonic(), 0))
        self._shared.backlog.close()

    def _step(self) -> None:
        """Store one batch. While the database is down, keep it and let the backlog grow."""
        self._wait(_GATHER_SECONDS, until=lambda: len(self._shared.backlog) >= BATCH)
        for watcher in self._watchers:
            if watcher.failure is not None:
                raise watcher.failure
        try:
            self._write_batch()
            self._store.extend_if_due()
        except DatabaseUnavailableError as error:
            self._journal.warn(f"{error} Trying again.", about="database")
            self._wait(_RETRY_SECONDS)

    def _write_batch(self) -> None:
        self._unstored = self._unstored or self._shared.backlog.take(BATCH)
        self._store.write(self._unstored)
        self._unstored = []

    def _finish(self) -> None:
        deadline = time.monotonic() + _DRAIN_SECONDS
        while (self._unstored or len(self._shared.backlog)) and time.monotonic() < deadline:
            self._write_batch()
        self._store.extend()

    def _wait(self, seconds: float, until: Callable[[], bool] = lambda: False) -> None:
        # It polls, since a signal handler that set `stop` inside `stop.wait()` could deadlock.
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not (self._stop.is_set() or until()):
            time.sleep(_POLL_SECONDS)


def _empty_summary(server: str, source: str) -> ImportSummary:
    return ImportSummary(
        file=server,
        format=FORMAT.name,
        sources=(source,),
        new=0,
        updated=0,
        unchanged=0,
        skipped=0,
        rejected=0,
        skipped_by_rule={},
        timezone="UTC",
        as_of=None,
        notes=(),
        warnings=(),
        examples=(),
    )
