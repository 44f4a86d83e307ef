"""Storing the backlog through the importer's loader, and then the positions that it has reached.

A position is saved only after all that it covers is committed. A collector that is killed in
between reads those events again, which changes nothing.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from accounting.collectors.kubernetes import positions
from accounting.collectors.kubernetes.backlog import Listed, Message, Reached
from accounting.collectors.kubernetes.journal import Journal
from accounting.collectors.kubernetes.kinds import PODS, WORKLOADS, Kind
from accounting.collectors.kubernetes.positions import Position
from accounting.importers import run
from accounting.importers.formats.kubernetes import FORMAT, batches, notes_on_missing_keys
from accounting.importers.formats.kubernetes.cluster import Cluster
from accounting.importers.inputs import OnProgress
from accounting.importers.items import CompleteListing, Context, Item, StillOpen
from accounting.model.times import Clock, read_clock
from accounting.store.engine.database import Database

# Open allocations are extended this often, which rewrites each of their records. Where that takes
# long it is done less often, so as to use at most a part of the time.
EXTEND_SECONDS = 60
_PAUSE_PER_SECOND_OF_EXTENDING = 20

ReadItems = Callable[[Context], Iterable[Item]]


class _Batch:
    """An `Input` that is some items which the collector has ready."""

    format_name = FORMAT.name
    options_taken = FORMAT.options

    def __init__(self, name: str, read_items: ReadItems) -> None:
        self.name = name
        self._read_items = read_items

    def read(self, context: Context) -> Iterator[Item]:
        return iter(self._read_items(context))

    def report_progress(self, on_progress: OnProgress) -> None:
        pass

    def damage(self) -> str | None:
        return None


class Store:
    """Writes to the ledger for one collector. A call that fails may be made again."""

    def __init__(
        self,
        database: Database,
        clock: Clock,
        request: run.ImportRequest,
        cluster: Cluster,
        journal: Journal,
    ) -> None:
        self._database = database
        self._clock = clock
        self._request = request
        self._source = request.source or FORMAT.name
        self._cluster = cluster
        self._journal = journal
        self._extending_is_due = time.monotonic() + EXTEND_SECONDS
        self._extended_to: dict[Kind, int] = {}
        self.positions: dict[Kind, Position] = {}  # As they are stored.

    def open(self) -> None:
        """Create the ledger if there is none, and read where the last collector left off."""
        self._load(lambda _context: ())
        for kind in (PODS, WORKLOADS):
            load = partial(positions.load, source=self._source, kind=kind)
            if position := self._database.read(load):
                self.positions[kind] = position

    def write(self, messages: list[Message]) -> None:
        """Store the objects among these, and then what their lists and positions imply."""
        objects = [message for message in messages if not isinstance(message, Listed | Reached)]
        if objects:
            self._load(partial(batches.items_of, objects, self._cluster))
        reached = dict(self.positions)
        for message in messages:
            if isinstance(message, Listed):
                self._close_missing(message, reached.get(message.kind))
            elif isinstance(message, Reached):
                reached[message.kind] = message.position
        if reached != self.positions:
            self._database.write(partial(positions.save, source=self._source, positions=reached))
            self.positions = reached

    def extend_if_due(self) -> None:
        began = time.monotonic()
        if began >= self._extending_is_due:
            self.extend()
            ended = time.monotonic()
            pause = max(EXTEND_SECONDS, (ended - began) * _PAUSE_PER_SECOND_OF_EXTENDING)
            self._extending_is_due = ended + pause

    def extend(self) -> None:
        """Have what is open count up to the last moment at which its watch was known good."""
        good_until = {kind: position.good_until for kind, position in self.positions.items()}
        items = [
            StillOpen(kind.scope, at)
            for kind, at in good_until.items()
            if at != self._extended_to.get(kind)
        ]
        if items:
            self._load(lambda _context: items)
        self._extended_to = good_until

    def _close_missing(self, listed: Listed, before: Position | None) -> None:
        """End what a list lacks, at the last moment before it at which the watch was good."""
        items: list[Item] = [CompleteListing(listed.kind.scope)]
        if before is not None:
            items.append(StillOpen(listed.kind.scope, before.good_until))
        if listed.kind == PODS and self._cluster.has_described_any:
            items += notes_on_missing_keys(self._request.options.mapping, self._cluster)
        self._load(lambda _context: items, as_of=listed.at)

    def _load(self, read_items: ReadItems, as_of: int | None = None) -> None:
        now = read_clock(self._clock)
        options = self._request.options._replace(as_of=as_of or now)
        request = self._request._replace(now=now, options=options)
        self._journal.add(run.load(_Batch(request.path, read_items), self._database, request))
