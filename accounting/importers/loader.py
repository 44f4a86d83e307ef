"""The one loader: takes any format's items to the store, a batch to a transaction."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, suppress
from functools import cache, partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

from accounting.errors import InputError
from accounting.importers.items import Format, Item, Origin, Rejected, Row, Skipped, Unreadable
from accounting.importers.textfile import TextFile
from accounting.model.allocation import Capacity
from accounting.model.record import Record, with_statement
from accounting.model.statements import Imported, better, imported
from accounting.model.text import checked_text
from accounting.model.times import refuse_future, too_far_ahead
from accounting.overlap import Overlap
from accounting.results import ImportSummary
from accounting.store import capacity, records
from accounting.store.database import Database, Transaction
from accounting.store.scratch import SeenKeys

OnReject = Callable[[int, str], object]
OnProgress = Callable[[int, int], object]

_BATCH = 10_000


class Options(NamedTuple):
    source: str | None
    as_of: int | None
    zone: ZoneInfo
    now: int
    on_reject: OnReject
    replace: bool


class Loaded(NamedTuple):
    counts: Counter[str]
    sources: tuple[str, ...]
    damage: str | None


def load(
    database: Database,
    file: TextFile,
    format: Format,
    options: Options,
    on_progress: OnProgress | None,
) -> ImportSummary:
    counts, sources, damage = load_items(
        database,
        format.read(file, options.zone),
        options,
        format.name,
        cache(partial(_last_event, file, format, options)),
        lambda: on_progress and on_progress(*file.progress()),
    )
    if damage := damage or file.damage:
        loaded = counts["new"] + counts["updated"] + counts["unchanged"]
        rest = f" The {loaded:,} rows before that are in the ledger; importing again is safe."
        raise InputError(f"{file.name}: {damage}.{rest if loaded else ''}")
    kinds = ("new", "updated", "unchanged", "skipped", "rejected")
    return ImportSummary(format.name, sources, *(counts[kind] for kind in kinds))


def load_items(
    database: Database,
    items: Iterable[Item],
    options: Options,
    default_source: str = "",
    last_event: Callable[[], int] = int,
    after_batch: Callable[[], object] = int,
) -> Loaded:
    with ExitStack() as stack:
        # The file overrides what was stored before it, but its own rows still compete.
        replaced = stack.enter_context(closing(SeenKeys())) if options.replace else None
        writer = _Writer(
            database, stack.enter_context(Overlap(database.takes_threads)), replaced, after_batch
        )
        loader = _Loader(writer, options, default_source, last_event)
        damage = None
        try:
            for item in items:
                if type(item) is Row:
                    loader.take_row(item)
                else:
                    loader.take(item)
        except Unreadable as error:
            damage = str(error)
        loader.flush()
        writer.wait()
    return Loaded(writer.counts, tuple(writer.sources), damage)


def _last_event(file: TextFile, format: Format, options: Options) -> int:
    """The as-of time of a file that does not state one. Finding it takes a reading of its own."""
    last = 0
    with suppress(Unreadable), file.set_aside():
        for item in format.read(file, options.zone):
            if isinstance(item, Row) and not too_far_ahead(item.statement.last_event, options.now):
                last = max(last, item.statement.last_event)
    return last


class _Writer:
    """Stores each batch while the next is being read."""

    def __init__(
        self,
        database: Database,
        overlap: Overlap[Counter[str]],
        replaced: SeenKeys | None,
        after_batch: Callable[[], object],
    ) -> None:
        self.counts: Counter[str] = Counter()
        self.sources: dict[str, None] = {}
        self._database, self._overlap = database, overlap
        self._replaced, self._after_batch = replaced, after_batch

    def statements(self, source: str, batch: dict[str, Imported]) -> None:
        overriding = self._replaced.add(source, batch) if self._replaced else set()
        new = records.fresh(source, {id: with_statement(None, it) for id, it in batch.items()})
        self.wait()
        self._overlap.start(
            partial(self._database.write_part, partial(_write, new, batch, overriding))
        )
        self.sources[source] = None
        self._after_batch()

    def capacity(self, source: str, offer: Capacity) -> None:
        self.wait()
        replace = self._replaced is not None
        self._database.write(lambda tx: capacity.put(tx, source, offer, replace=replace))

    def wait(self) -> None:
        self.counts.update(self._overlap.wait())


def _write(
    new: records.Fresh, batch: dict[str, Imported], overriding: set[str], tx: Transaction
) -> Counter[str]:
    if records.add(tx, new):
        return Counter(new=len(batch))

    def update(allocation_id: str, record: Record | None) -> Record:
        return with_statement(None if allocation_id in overriding else record, batch[allocation_id])

    changes = records.change(tx, new.source, batch, update)
    old = [(before, after) for _, before, after in changes if before and after]
    # A row that only confirms the stored one, as of a later time, is no news to the user.
    updated = sum(before.allocation != after.allocation for before, after in old)
    added = len(changes) - len(old)
    return Counter(new=added, updated=updated, unchanged=len(batch) - added - updated)


class _Loader:
    """Turns items into batches, each of one source."""

    def __init__(
        self, writer: _Writer, options: Options, default_source: str, last_event: Callable[[], int]
    ) -> None:
        self._writer = writer
        self._options = options
        self._last_event = last_event
        self._default_source = self._source = options.source or default_source
        self._as_of = options.as_of
        self._batch: dict[str, Imported] = {}

    def take(self, item: Item) -> None:
        match item:
            case Origin():
                self._take_origin(item)
            case Capacity():
                self._writer.capacity(self._source, item)
            case Skipped():
                self._writer.counts["skipped"] += 1
            case Rejected():
                self._writer.counts["rejected"] += 1
                self._options.on_reject(item.line, item.reason)

    def take_row(self, row: Row) -> None:
        line, statement = row
        stated = imported(statement, self._as_of or self._last_event())
        it, now = stated.allocation, self._options.now
        if (it.end or 0) > now or (it.seen or 0) > now:
            try:
                refuse_future(statement.last_event, "its last event", now)
            except ValueError as error:
                self.take(Rejected(line, str(error)))
                return
        if (earlier := self._batch.get(statement.allocation_id)) is not None:
            stated = better(earlier, stated)
            self._writer.counts["unchanged" if stated == earlier else "updated"] += 1
        self._batch[statement.allocation_id] = stated
        if len(self._batch) >= _BATCH:
            self.flush()

    def flush(self) -> None:
        if self._batch:
            self._writer.statements(self._source, self._batch)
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
