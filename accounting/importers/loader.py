"""The one loader: checks any format's items, gathers them into batches, and keeps count of them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from accounting.importers.items import (
    Amend,
    CompleteListing,
    IdScheme,
    ImportOptions,
    ImportState,
    Item,
    Note,
    Rejected,
    Skipped,
    SourceInfo,
    Stated,
    StateEntry,
    StillOpen,
    UnreadableError,
)
from accounting.importers.writer import SNAPSHOTS, Writer
from accounting.model.allocation import Capacity
from accounting.model.amounts import MAX_SLOTS, UNIT, decode_resources
from accounting.model.restating import combined
from accounting.model.statements import NO_EXTRA, Imported, Statement, imported
from accounting.model.text import checked_text
from accounting.model.times import END_OF_TIME, refuse_future, too_far_ahead
from accounting.store.records.import_state import LAST_TIME, StateKey
from accounting.wording import option

_BATCH = 10_000  # Items.
_BATCH_TEXT = 2_000_000  # Characters. A job's nodes or labels may take as much as a thousand rows.
_PHASE_TEXT = 64  # What one phase counts towards that.
_EXAMPLES = 3
_MAX_TOUCHED = 10_000  # Beyond so many ids, it is as quick to look at all open allocations.
_BILLED_IN = "billed in"  # The topic of the import state that names each `slots` option used.


class LoaderSettings(NamedTuple):
    """How to load one file, and whom to tell about it."""

    options: ImportOptions
    source: str | None  # The user's, which overrides the file's.
    default_source: str  # For when neither names one.
    now: int
    on_reject: Callable[[Rejected], object] | None = None
    after_batch: Callable[[], object] | None = None


class Example(NamedTuple):
    """One of the file's first allocations, which a dry run shows."""

    source: str
    allocation_id: str


class _NoteKey(NamedTuple):
    """What makes two notes the same one."""

    message: str
    is_warning: bool


class _Unstored:
    """What has been read for one source, and is not stored yet."""

    def __init__(self) -> None:
        self.statements: dict[str, Imported] = {}
        self.state: dict[StateKey, int] = {}
        self.amendments: list[Amend] = []
        self.offers: list[Capacity] = []


class _Stored:
    """What has been stored for one source, as far as the end of the load must know."""

    def __init__(self) -> None:
        self.last_time = 0  # How far the file's records reach.
        self.still_open: list[StillOpen] = []
        # The ids of the allocations that may have to be closed as vanished. `None` is any.
        self.may_have_vanished: set[str] | None = set()

    def note_touched(self, ids: Iterable[str]) -> None:
        """Note allocations that were stated or amended, and so may outlast a later snapshot."""
        if self.may_have_vanished is None:
            return
        self.may_have_vanished.update(ids)
        if len(self.may_have_vanished) > _MAX_TOUCHED:
            self.may_have_vanished = None


class Loader:
    """Takes one file's items to a `Writer`. It is also the `Context` of the file's reader."""

    def __init__(self, writer: Writer, settings: LoaderSettings) -> None:
        self.options = settings.options
        self._writer = writer
        self._settings = settings

        # For the summary.
        self.sources: list[str] = []  # Those that were given allocations.
        self.examples: list[Example] = []
        self.skips: Counter[str] = Counter()
        self.rejected = 0
        self.latest_as_of: int | None = None
        self._notes: Counter[_NoteKey] = Counter()
        self._billed_any = False
        self._is_of_use = False  # It gave capacity, or rows that other allocations stand for.

        # The batch that is being gathered.
        self._pending: defaultdict[str, _Unstored] = defaultdict(_Unstored)
        self._pending_items = 0
        self._pending_text = 0

        self._stored: defaultdict[str, _Stored] = defaultdict(_Stored)  # By source.

        # What the reader has said about the items that it is yielding.
        self._row_line = 0
        self._row_text = ""
        self._source: str
        self._source_fault: str | None  # Why they cannot have that source, if they cannot.
        self._id_scheme: IdScheme | None
        self._files_as_of: int | Callable[[], int | None] | None
        self._as_of: int | None  # `None` until it is first needed.
        self._take_source_info(SourceInfo(source=None, as_of=None))

    # The reader's `Context`, which describes these.

    @property
    def as_of(self) -> int:
        if self._as_of is None:
            stated = self._files_as_of() if callable(self._files_as_of) else self._files_as_of
            self._as_of = stated if stated and self.is_plausible(stated) else 0
        return self._as_of

    def is_plausible(self, time: int) -> bool:
        return not too_far_ahead(time, self._settings.now)

    def begin_row(self, line: int, text: str) -> None:
        self._row_line = line
        self._row_text = text

    def recall(self, topics: Iterable[str]) -> ImportState:
        if self._source_fault:
            return {}
        wanted = list(set(topics))
        if not wanted:
            return {}
        self._flush()
        return self._writer.recall(self._source, wanted)

    # Loading.

    def load(self, items: Iterable[Item]) -> str | None:
        """Store a file's items. Return why that stopped early, if it did."""
        reason_to_stop = None
        try:
            self._take_all(items)
        except UnreadableError as error:
            reason_to_stop = str(error)
        try:
            self._flush()  # What came before a fault is stored too.
        except UnreadableError as error:
            return reason_to_stop or str(error)
        self._finish()
        return reason_to_stop

    def add_note(self, note: Note) -> None:
        self._notes[_NoteKey(note.message, note.warning)] += note.number

    def notes(self, *, warnings: bool) -> Iterator[str]:
        """The summary's warnings, or else its other notes, each with its number filled in."""
        for note, number in self._notes.items():
            if note.is_warning == warnings:
                yield note.message.replace("{}", f"{number:,}")

    def _take_all(self, items: Iterable[Item]) -> None:
        for item in items:
            if type(item) is Stated:  # Nearly all are, and this is quicker than `match`.
                self._take_stated(item)
            else:
                self._take_other(item)
            self._pending_items += 1
            if self._pending_items >= _BATCH or self._pending_text >= _BATCH_TEXT:
                self._flush()

    def _finish(self) -> None:
        """Do what has to wait until the whole file is stored."""
        self._writer.wait()
        for source, stored in sorted(self._stored.items()):
            for still_open in stored.still_open:
                self._writer.extend_open(source, still_open)
                stored.last_time = max(stored.last_time, still_open.at)
            self._writer.close_vanished(source, stored.may_have_vanished)
            if stored.last_time:
                self._writer.store_state(source, {StateKey(LAST_TIME, ""): stored.last_time})
        billed = self.options.slots
        if billed and self.sources and not self._billed_any:
            message = f"No allocation has any {billed}, so {option('slots')} bills nothing."
            self.add_note(Note(message))
        if self.skips and not (self.sources or self._is_of_use or self.rejected):
            self.add_note(Note("Every row was skipped, so the file adds no allocation."))

    # Taking one item.

    def _take_stated(self, row: Stated) -> None:
        """Check a row's statement, and add it to the batch or reject it.

        It is combined with any earlier statement in the batch about the same allocation.
        """
        if self._source_fault:
            self._reject_row(row.line, self._source_fault)
            return
        statement = row.statement
        allocation_id = statement.allocation_id
        try:
            stated = self._checked(statement, row.as_of)
        except ValueError as error:
            self._reject_row(row.line, f"{error}, in {allocation_id}")
            return
        self._pending_text += _text_size(statement)
        statements = self._pending[self._source].statements
        earlier = statements.get(allocation_id)
        if earlier is not None:
            stated = self._combine_repeated(allocation_id, earlier, stated)
        statements[allocation_id] = stated

    def _take_other(self, item: Item) -> None:
        """Count, note or queue any item that is not a statement, according to its type."""
        match item:
            case Skipped():
                self.skips[item.reason] += 1
                self._is_of_use |= item.is_counted_elsewhere
            case Note():
                self.add_note(item)
            case SourceInfo():
                self._take_source_info(item)
            case Rejected():
                self._reject(item)
            case Capacity():
                self._take_capacity(item)
            case _ if self._source_fault:
                pass  # It is about rows that were rejected.
            case StateEntry():
                self._take_state(item)
            case Amend():
                self._pending[self._source].amendments.append(item)
            case CompleteListing():
                self._take_state(StateEntry(SNAPSHOTS, item.scope, self.as_of))
                self._stored[self._source].may_have_vanished = None
            case StillOpen():
                self._stored[self._source].still_open.append(item)

    def _take_source_info(self, info: SourceInfo) -> None:
        self._source = self._settings.source or info.source or self._settings.default_source
        self._source_fault = None
        try:
            checked_text(self._source, "the source's name")
        except ValueError as error:
            self._source_fault = f"{error}. Correct it, or name the source with {option('source')}"
        self._id_scheme = info.id_scheme
        self._files_as_of = info.as_of
        self._as_of = self.options.as_of

    def _take_state(self, entry: StateEntry) -> None:
        state = self._pending[self._source].state
        key = StateKey(entry.topic, entry.name)
        state[key] = max(entry.value, state.get(key, entry.value))

    def _take_capacity(self, offer: Capacity) -> None:
        if self._source_fault:
            self._reject_capacity(self._source_fault)
            return
        try:
            slots = self._billed_slots(offer.resources)
        except ValueError as error:
            self._reject_capacity(str(error))
            return
        if slots is not None:
            offer = offer._replace(slots=slots)
        self._pending[self._source].offers.append(offer)
        self._is_of_use = True

    def _checked(self, statement: Statement, as_of: int | None) -> Imported:
        """The statement as it counts. Raises `ValueError` if it cannot be stored."""
        if self.options.slots:
            statement = self._with_billed_slots(statement)
        if statement.suspended > END_OF_TIME:
            raise ValueError("its suspended time is longer than any hold can be")
        # Reading `_as_of` first spares a call for each row.
        stated = imported(statement, as_of or self._as_of or self.as_of)
        allocation = stated.allocation
        now = self._settings.now
        if (allocation.end or 0) > now or (allocation.seen or 0) > now:
            alive_until = statement.extra.alive_until if statement.extra else None
            refuse_future(max(statement.last_event, alive_until or 0), "its last event", now)
        return stated

    def _combine_repeated(
        self, allocation_id: str, earlier: Imported, stated: Imported
    ) -> Imported:
        """Merge a row into an earlier one of its batch, and count it, as the writer will not."""
        both = combined(earlier, stated)
        if both.allocation == earlier.allocation:
            self._writer.counts.unchanged += 1
        else:
            self._writer.counts.updated += 1
        self._writer.conflicts.compare(allocation_id, earlier, stated)
        return both

    def _with_billed_slots(self, statement: Statement) -> Statement:
        """The statement, with the resource that the user wants to bill as its slots."""
        slots = self._billed_slots(statement.description.resources)
        if slots is None:
            return statement
        self._billed_any |= slots > 0
        extra = statement.extra
        if extra is not None:
            extra = replace(extra, slots_assumed=False)
        return replace(
            statement,
            description=replace(statement.description, slots=slots),
            slots_are_cpus=self.options.slots == "cpu",
            extra=None if extra == NO_EXTRA else extra,
        )

    def _billed_slots(self, resources: str | None) -> int | None:
        """The amount of the resource that the user wants to bill. `None` leaves the slots alone."""
        if self.options.slots is None or resources is None:
            return None
        return _amount_as_slots(self.options.slots, resources)

    def _reject(self, row: Rejected) -> None:
        self.rejected += 1
        if self._settings.on_reject is not None:
            self._settings.on_reject(row)

    def _reject_row(self, line: int, reason: str) -> None:
        self._reject(Rejected(line, reason, self._row_text if line == self._row_line else ""))

    def _reject_capacity(self, reason: str) -> None:
        if self._row_line:
            self._reject_row(self._row_line, reason)
        else:
            self.add_note(Note(f"Capacity was left out: {reason}."))

    # Handing a batch to the writer.

    def _flush(self) -> None:
        """Hand over all that is pending. If the writer refuses a part, the rest is dropped."""
        batch = self._pending
        self._pending = defaultdict(_Unstored)
        self._pending_items = 0
        self._pending_text = 0
        while batch:
            source, pending = batch.popitem()
            stored = self._stored[source]
            if pending.statements:
                self._flush_statements(source, pending.statements)
                stored.note_touched(pending.statements)
            if pending.state:
                self._writer.store_state(source, pending.state)
            if pending.amendments:
                self._writer.store_amendments(source, pending.amendments)
                stored.note_touched(amendment.allocation_id for amendment in pending.amendments)
            if pending.offers:
                self._writer.store_capacity(source, pending.offers)

    def _flush_statements(self, source: str, statements: dict[str, Imported]) -> None:
        if source not in self.sources:
            self.sources.append(source)
            self._check_billed_resource(source)
        self._writer.store_statements(source, statements, self._id_scheme)
        last_time = max(
            stated.allocation.end or stated.allocation.seen or 0 for stated in statements.values()
        )
        stored = self._stored[source]
        stored.last_time = max(last_time, stored.last_time)
        for allocation_id in islice(statements, _EXAMPLES - len(self.examples)):
            self.examples.append(Example(source, allocation_id))
        as_of = max(map(attrgetter("as_of"), statements.values()))
        self.latest_as_of = max(self.latest_as_of or 0, as_of)
        if self._settings.after_batch is not None:
            self._settings.after_batch()

    def _check_billed_resource(self, source: str) -> None:
        """Remember what this file bills as slots, and warn if the source has had only others."""
        earlier = self._writer.recall(source, [_BILLED_IN]).get(_BILLED_IN, {})
        billed = self.options.slots or ""
        if earlier and billed not in earlier:
            message = (
                f"The source was imported with another {option('slots')} before. Its allocations "
                f"change their unit only with {option('replace', True)}."
            )
            self.add_note(Note(message))
        self._writer.store_state(source, {StateKey(_BILLED_IN, billed): 0})


def _text_size(statement: Statement) -> int:
    """About how many characters its parts of no fixed size take."""
    description = statement.description
    size = (
        len(description.nodes or "")
        + len(description.labels or "")
        + len(description.name or "")
        + len(description.resources or "")
    )
    if statement.extra:
        size += _PHASE_TEXT * len(statement.extra.phases)
    return size


@lru_cache(maxsize=4096)
def _amount_as_slots(name: str, resources: str) -> int:
    amount = dict(decode_resources(resources)).get(name, 0)
    if amount > MAX_SLOTS * UNIT:
        raise ValueError(
            f"{option('slots', name)} gives over {MAX_SLOTS:,} slots, which is the limit"
        )
    return amount
