"""The one loader: takes any format's items to the store, a batch to a transaction."""

from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache, partial
from zoneinfo import ZoneInfo

from accounting.errors import InputError
from accounting.importers.items import Format, Item, Origin, Rejected, Row, Skipped, Unreadable
from accounting.importers.textfile import TextFile
from accounting.model.allocation import Capacity
from accounting.model.record import Record, with_statement
from accounting.model.statements import Imported, better, imported
from accounting.model.text import checked_text
from accounting.model.times import refuse_future, too_far_ahead
from accounting.results import ImportSummary
from accounting.store import capacity, records
from accounting.store.database import Database, Transaction
from accounting.store.scratch import SeenKeys

OnReject = Callable[[int, str], object]

_BATCH = 5000


@dataclass(frozen=True)
class Options:
    source: str | None
    as_of: int | None
    zone: ZoneInfo
    now: int
    on_reject: OnReject
    replace: bool


def load(database: Database, file: TextFile, format: Format, options: Options) -> ImportSummary:
    last_event = cache(partial(_last_event, file, format, options))
    with closing(_Loader(database, format, options, last_event)) as loader:
        try:
            for item in format.read(file, options.zone):
                loader.take(item)
            damage = file.damage
        except Unreadable as error:
            damage = str(error)
        loader.flush()
    counts = loader.counts
    if damage:
        loaded = counts["new"] + counts["updated"] + counts["unchanged"]
        rest = f" The {loaded:,} rows before that are in the ledger; importing again is safe."
        raise InputError(f"{file.name}: {damage}.{rest if loaded else ''}")
    kinds = ("new", "updated", "unchanged", "skipped", "rejected")
    return ImportSummary(format.name, tuple(loader.sources), *(counts[kind] for kind in kinds))


def _last_event(file: TextFile, format: Format, options: Options) -> int:
    """The as-of time of a file that does not state one. Finding it takes a reading of its own."""
    last = 0
    with suppress(Unreadable), file.set_aside():
        for item in format.read(file, options.zone):
            if isinstance(item, Row) and not too_far_ahead(item.statement.last_event, options.now):
                last = max(last, item.statement.last_event)
    return last


class _Loader:
    def __init__(
        self, database: Database, format: Format, options: Options, last_event: Callable[[], int]
    ) -> None:
        self.counts: Counter[str] = Counter()
        self.sources: dict[str, None] = {}
        self._database = database
        self._options = options
        self._last_event = last_event
        self._default_source = self._source = options.source or format.name
        self._as_of = options.as_of
        self._batch: dict[str, Imported] = {}
        # The file overrides what was stored before it, but its own rows still compete.
        self._replaced = SeenKeys() if options.replace else None

    def close(self) -> None:
        if self._replaced:
            self._replaced.close()

    def take(self, item: Item) -> None:
        match item:
            case Row():
                self._take_row(item)
            case Origin():
                self._take_origin(item)
            case Capacity():
                source, replace = self._source, self._options.replace
                self._database.write(lambda tx: capacity.put(tx, source, item, replace=replace))
            case Skipped():
                self.counts["skipped"] += 1
            case Rejected():
                self.counts["rejected"] += 1
                self._options.on_reject(item.line, item.reason)

    def flush(self) -> None:
        if not self._batch:
            return
        overriding = self._replaced.add(self._source, self._batch) if self._replaced else set()
        changes = self._database.write(partial(self._write, overriding))
        new = sum(before is None for _, before, _ in changes)
        # A row that only confirms the stored one, as of a later time, is no news to the user.
        updated = sum(
            bool(before and after and before.allocation != after.allocation)
            for _, before, after in changes
        )
        self.counts.update(new=new, updated=updated, unchanged=len(self._batch) - new - updated)
        self.sources[self._source] = None
        self._batch = {}

    def _take_origin(self, origin: Origin) -> None:
        self.flush()
        options = self._options
        self._source = options.source or origin.source or self._default_source
        try:
            checked_text(self._source, "the cluster's name")
        except ValueError as error:
            raise Unreadable(f"{error}. Name the source with --source") from None
        plausible = origin.as_of is not None and not too_far_ahead(origin.as_of, options.now)
        self._as_of = options.as_of or (origin.as_of if plausible else None)

    def _take_row(self, row: Row) -> None:
        line, statement = row
        try:
            refuse_future(statement.last_event, "its last event", self._options.now)
        except ValueError as error:
            self.take(Rejected(line, str(error)))
            return
        stated = imported(statement, self._as_of or self._last_event())
        if (earlier := self._batch.get(statement.allocation_id)) is not None:
            stated = better(earlier, stated)
            self.counts["unchanged" if stated == earlier else "updated"] += 1
        self._batch[statement.allocation_id] = stated
        if len(self._batch) >= _BATCH:
            self.flush()

    def _write(self, overriding: set[str], tx: Transaction) -> list[records.Change]:
        def update(allocation_id: str, record: Record | None) -> Record:
            kept = None if allocation_id in overriding else record
            return with_statement(kept, self._batch[allocation_id])

        return records.change(tx, self._source, self._batch, update)
