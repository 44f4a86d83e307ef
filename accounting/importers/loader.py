"""The one loader: gathers any format's items into batches, and keeps count of them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from accounting.importers.items import (
    Amend,
    CompleteListing,
    ImportOptions,
    ImportState,
    Item,
    Note,
    Rejected,
    Skipped,
    SourceInfo,
    Stated,
    StateEntry,
    UnreadableError,
)
from accounting.importers.writer import SNAPSHOTS, Writer
from accounting.model.allocation import Capacity
from accounting.model.amounts import MAX_SLOTS, UNIT, decode_resources
from accounting.model.restating import combined
from accounting.model.statements import NO_EXTRA, Imported, Statement, imported
from accounting.model.text import checked_text
from accounting.model.times import END_OF_TIME, refuse_future, too_far_ahead
from accounting.store.records.import_state import LAST_TIME

_BATCH = 10_000
_BATCH_TEXT = 2_000_000  # Characters. A job's nodes or labels may take as much as a thousand rows.
_PHASE_TEXT = 64  # What one phase counts towards that.
_EXAMPLES = 3
_BILLED_IN = "billed in"  # The topic of memos that name each --slots which a source has had.


class LoaderSettings(NamedTuple):
    options: ImportOptions
    source: str | None
    default_source: str
    now: int
    on_reject: Callable[[Rejected], object] = id
    after_batch: Callable[[], object] = int


class _Pending:
    """What has been read for one source, and is not stored yet."""

    def __init__(self) -> None:
        self.statements: dict[str, Imported] = {}
        self.memos: dict[tuple[str, str], int] = {}
        self.amendments: list[Amend] = []
        self.offers: list[Capacity] = []


class Loader:
    """It is also the `Context` of the format that it loads."""

    def __init__(self, writer: Writer, settings: LoaderSettings) -> None:
        self.options = settings.options
        self.sources: list[str] = []
        self.examples: list[tuple[str, str]] = []
        self.skips: Counter[str] = Counter()
        self.notes: Counter[tuple[str, bool]] = Counter()
        self.latest_as_of: int | None = None
        self._writer, self._settings = writer, settings
        self._pending: defaultdict[str, _Pending] = defaultdict(_Pending)
        self._size = self._text_size = 0
        self._quoted = 0, ""
        self._touched: set[str] = set()
        self._last_times: Counter[str] = Counter()
        self._billed_any = False
        self._is_of_use = False  # It gave capacity, or rows that other allocations stand for.
        self._as_of: int | None = None
        self._bad_source: str | None  # Why the rows that are being read cannot have their source.
        self._find_as_of: Callable[[], int | None]
        self._take_origin(SourceInfo(None, None))

    @property
    def as_of(self) -> int:
        if self._as_of is None:
            found = self._find_as_of()
            self._as_of = found if found and self.is_plausible(found) else 0
        return self._as_of

    def is_plausible(self, time: int) -> bool:
        return not too_far_ahead(time, self._settings.now)

    def begin_row(self, line: int, text: str) -> None:
        self._quoted = line, text

    def recall(self, topics: Iterable[str]) -> ImportState:
        if self._bad_source or not (wanted := list(set(topics))):
            return {}
        self._flush()
        return self._writer.recall(self._source, wanted)

    def load(self, items: Iterable[Item]) -> str | None:
        """Return why the reading stopped early, if it did."""
        damage = None
        try:
            try:
                for item in items:
                    if type(item) is Stated:
                        self._take_row(item)
                    else:
                        self._take(item)
                    self._size += 1
                    if self._size >= _BATCH or self._text_size >= _BATCH_TEXT:
                        self._flush()
            except UnreadableError as error:
                damage = str(error)
            self._flush()
        except UnreadableError as error:
            return damage or str(error)
        finally:
            self._pending.clear()
        self._writer.wait()
        for source in sorted(self._touched):
            self._writer.close_vanished(source)
            if last := self._last_times[source]:
                self._writer.memos(source, {(LAST_TIME, ""): last})
        if (name := self.options.slots) and self.sources and not self._billed_any:
            self._take(Note(f"No allocation has any {name}, so --slots bills nothing."))
        if self.skips and not (self.sources or self._is_of_use or self._writer.counts["rejected"]):
            self._take(Note("Every row was skipped, so the file adds no allocation."))
        return damage

    def _take(self, item: Item) -> None:
        match item:
            case Skipped():
                self.skips[item.reason] += 1
                self._is_of_use |= item.is_counted_elsewhere
            case Note():
                self.notes[item.message, item.warning] += item.number
            case SourceInfo():
                self._take_origin(item)
            case Rejected():
                self._writer.counts["rejected"] += 1
                self._settings.on_reject(item)
            case Capacity():
                self._take_offer(item)
            case _ if self._bad_source:
                pass  # It is about rows that were rejected.
            case StateEntry():
                own = self._pending[self._source].memos
                own[item[:2]] = max(item.value, own.get(item[:2], item.value))
            case Amend():
                self._pending[self._source].amendments.append(item)
            case CompleteListing():
                self._take(StateEntry(SNAPSHOTS, item.scope, self.as_of))

    def _take_row(self, row: Stated) -> None:
        line, statement = row
        if self._bad_source:
            self._reject(line, self._bad_source)
            return
        try:
            stated = self._checked(statement)
        except ValueError as error:
            self._reject(line, f"{error}, in {statement.allocation_id}")
            return
        said = statement.description
        self._text_size += len(said.nodes or "") + len(said.labels or "") + len(said.name or "")
        self._text_size += len(said.resources or "")
        if statement.extra:
            self._text_size += _PHASE_TEXT * len(statement.extra.phases)
        batch = self._pending[self._source].statements
        if (earlier := batch.get(statement.allocation_id)) is not None:
            stated = self._again(statement.allocation_id, earlier, stated)
        batch[statement.allocation_id] = stated

    def _checked(self, statement: Statement) -> Imported:
        if self.options.slots:
            statement = self._billed(statement)
        if statement.suspended > END_OF_TIME:
            raise ValueError("its suspended time is longer than any hold can be")
        stated = imported(statement, self._as_of or self.as_of)
        allocation, now = stated.allocation, self._settings.now
        if (allocation.end or 0) > now or (allocation.seen or 0) > now:
            own_sign = statement.extra and statement.extra.alive_until
            refuse_future(max(statement.last_event, own_sign or 0), "its last event", now)
        return stated

    def _take_offer(self, offer: Capacity) -> None:
        try:
            if self._bad_source:
                raise ValueError(self._bad_source)
            slots = self._slots_in(offer.resources)
        except ValueError as error:
            line, _ = self._quoted
            if line:
                self._reject(line, str(error))
            else:
                self._take(Note(f"Capacity was left out: {error}."))
            return
        billed = offer if slots is None else offer._replace(slots=slots)
        self._pending[self._source].offers.append(billed)
        self._is_of_use = True

    def _reject(self, line: int, reason: str) -> None:
        quoted_line, text = self._quoted
        self._take(Rejected(line, reason, text if line == quoted_line else ""))

    def _again(self, allocation_id: str, earlier: Imported, stated: Imported) -> Imported:
        both = combined(earlier, stated)
        kind = "unchanged" if both.allocation == earlier.allocation else "updated"
        self._writer.counts[kind] += 1
        self._writer.conflicts.compare(allocation_id, earlier, stated)
        return both

    def _billed(self, statement: Statement) -> Statement:
        slots = self._slots_in(statement.description.resources)
        if slots is None:
            return statement
        self._billed_any |= slots > 0
        extra = statement.extra and statement.extra._replace(slots_assumed=False)
        return statement._replace(
            description=statement.description._replace(slots=slots),
            slots_are_cpus=self.options.slots == "cpu",
            extra=None if extra == NO_EXTRA else extra,
        )

    def _slots_in(self, resources: str | None) -> int | None:
        name = self.options.slots
        return None if name is None or resources is None else _amount_of(name, resources)

    def _take_origin(self, origin: SourceInfo) -> None:
        settings, stated = self._settings, origin.as_of
        self._source = settings.source or origin.source or settings.default_source
        self._bad_source = None
        try:
            checked_text(self._source, "the source's name")
        except ValueError as error:
            self._bad_source = f"{error}. Correct it, or name the source with --source"
        self._as_of, self._id_scheme = self.options.as_of, origin.id_scheme
        self._find_as_of = stated if callable(stated) else lambda: stated

    def _flush(self) -> None:
        self._size = self._text_size = 0
        while self._pending:
            source, pending = self._pending.popitem()
            self._touched.add(source)
            if batch := pending.statements:
                if source not in self.sources:
                    self._meet(source)
                try:
                    self._writer.statements(source, batch, self._id_scheme)
                except UnreadableError:
                    self._pending.clear()
                    raise
                last = max(it.allocation.end or it.allocation.seen or 0 for it in batch.values())
                self._last_times[source] = max(last, self._last_times[source])
                room = _EXAMPLES - len(self.examples)
                self.examples += ((source, id) for id in islice(batch, room))
                self.latest_as_of = max(self.latest_as_of or 0, next(iter(batch.values())).as_of)
                self._settings.after_batch()
            if pending.memos:
                self._writer.memos(source, pending.memos)
            if pending.amendments:
                self._writer.amendments(source, pending.amendments)
            if pending.offers:
                self._writer.capacity(source, pending.offers)

    def _meet(self, source: str) -> None:
        earlier = self._writer.recall(source, [_BILLED_IN]).get(_BILLED_IN, {})
        self.sources.append(source)
        name = self.options.slots or ""
        if earlier and name not in earlier:
            self._take(
                Note(
                    "The source was imported with another --slots before. Its allocations change "
                    "their unit only with --replace."
                )
            )
        self._writer.memos(source, {(_BILLED_IN, name): 0})


@lru_cache(maxsize=4096)
def _amount_of(name: str, resources: str) -> int:
    amount = dict(decode_resources(resources)).get(name, 0)
    if amount > MAX_SLOTS * UNIT:
        raise ValueError(f"--slots {name} gives over {MAX_SLOTS:,} slots, which is the limit")
    return amount
