"""Storing what the loader has gathered, a batch to a transaction, while the next is being read."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from accounting.importers import duplicates
from accounting.importers.conflicts import Conflicts
from accounting.importers.items import Amend, IdScheme, ImportState, UnreadableError
from accounting.importers.losses import Losses
from accounting.model.allocation import Capacity
from accounting.model.amounts import decode_resources
from accounting.model.record import Record, restated, with_statement
from accounting.model.restating import amended, unamended, vanished
from accounting.model.statements import Imported
from accounting.overlap import Overlap
from accounting.store.engine.database import Database, Transaction
from accounting.store.records import allocations, capacity, import_state
from accounting.store.scratch import SeenKeys

T = TypeVar("T")

SNAPSHOTS = "snapshots"  # The topic of memos that give the latest snapshot of each scope.
_BATCH = 2000


class Stored(NamedTuple):
    """What the transaction for one batch did. It is taken in only once that has committed."""

    source: str
    counts: Counter[str]
    conflicts: Conflicts
    changes: list[allocations.Change]
    added: list[str]  # Those that were stored in bulk, and so are not among `changes`.


class Writer:
    """`counts` has the kinds of row, and "resized", "twins" and "vanished".

    With `replaced`, the file overrides what was stored before it, but its own rows still compete.
    In a dry run, `database` is a throw-away one, which takes records from `real` as it needs them.
    """

    def __init__(
        self,
        database: Database,
        overlap: Overlap[Stored],
        replaced: SeenKeys | None,
        real: Database | None = None,
        losses: Losses | None = None,
    ) -> None:
        self.counts: Counter[str] = Counter()
        self.conflicts = Conflicts()
        self._database, self._overlap, self._losses = database, overlap, losses
        self._replaced, self._real = replaced, real
        self._removed: set[tuple[str, str]] = set()  # In a dry run, what not to borrow again.

    def statements(
        self, source: str, batch: dict[str, Imported], id_scheme: IdScheme | None
    ) -> None:
        """Ids in `batch` may be changed to those that their jobs are stored under."""
        new = _fresh(source, batch)
        alike, doubles = self._twins(source, batch, id_scheme) if id_scheme else ({}, [])
        if alike:
            batch.update({stored: batch.pop(own) for own, stored in alike.items()})
            new = _fresh(source, batch)
        overriding = self._replaced.add(source, batch) if self._replaced else set()
        self._borrow(source, new.ids + doubles)
        self.wait()
        work = partial(_store, new, batch, overriding, doubles)
        self._overlap.start(partial(self._database.write_part, work))

    def memos(self, source: str, values: Mapping[tuple[str, str], int]) -> None:
        seen = self._replaced
        first = {
            (topic, name)
            for topic, name in values
            if topic != import_state.LAST_TIME  # Other files add to that.
            and seen
            and seen.add(repr((source, topic)), [name])
        }
        self._write(partial(import_state.put, source=source, values=values, overriding=first))

    def recall(self, source: str, topics: list[str]) -> ImportState:
        self.wait()
        found: ImportState = {}
        for database in filter(None, (self._real, self._database)):
            for topic, own in database.read(
                partial(import_state.recall, source=source, topics=topics)
            ).items():
                known = found.setdefault(topic, {})
                known |= {name: max(value, known.get(name, value)) for name, value in own.items()}
        return found

    def amendments(self, source: str, amendments: Sequence[Amend]) -> None:
        by_id = {amendment.allocation_id: amendment.change for amendment in amendments}
        for amendment in amendments:
            if self._losses and amendment.split_off:
                self._losses.note_split(source, amendment.allocation_id, amendment.split_off)

        def amend(id: str, statement: Imported) -> Imported | None:
            statement = unamended(statement)
            changed = by_id[id](statement.allocation)
            return None if changed is None else amended(statement, changed)

        self._restate(source, list(by_id), amend)

    def close_vanished(self, source: str) -> None:
        if not (snapshots := self.recall(source, [SNAPSHOTS]).get(SNAPSHOTS)):
            return
        still_open = partial(allocations.in_snapshots, source=source)
        self._borrow(source, self._real.read(still_open) if self._real else [])
        ids = self._database.read(still_open)
        self.counts["vanished"] += self._restate(source, ids, lambda _, it: vanished(it, snapshots))

    def capacity(self, source: str, offers: Sequence[Capacity]) -> None:
        def put(tx: Transaction) -> None:
            for offer in offers:
                capacity.put(tx, source, offer, replace=self._replaced is not None)

        self._write(put)

    def _write(self, work: Callable[[Transaction], T]) -> T:
        self.wait()
        return self._database.write_part(work)

    def wait(self) -> None:
        if stored := self._overlap.wait():
            self.counts.update(stored.counts)
            self.conflicts.update(stored.conflicts)
            self._note(stored.source, stored.changes)
            if self._losses:
                self._losses.note_new(stored.source, stored.added)

    def stored(self, source: str, ids: list[str]) -> dict[str, Record]:
        return self._database.read(partial(allocations.stored, source=source, ids=ids))

    def _note(self, source: str, changes: list[allocations.Change]) -> None:
        if self._losses:
            self._losses.note(source, changes)
        if self._real:
            self._removed.update((source, each.allocation_id) for each in changes if not each.after)

    def _borrow(self, source: str, ids: list[str]) -> None:
        if self._real:
            self.wait()
            ids = [id for id in ids if (source, id) not in self._removed]
            known = self._real.read(partial(allocations.stored, source=source, ids=ids))
            self._write(
                lambda tx: allocations.change(tx, source, known, lambda id, it: it or known[id])
            )

    def _twins(
        self, source: str, batch: dict[str, Imported], id_scheme: IdScheme
    ) -> duplicates.Duplicates:
        self.wait()
        found = (self._real or self._database).read(
            partial(duplicates.find, source, batch, id_scheme)
        )
        if found.shifted and not self._replaced:
            raise UnreadableError(
                f"{len(found.shifted):,} of its jobs seem to be in the ledger already, with their "
                f"times in another zone, such as {found.shifted[0]}. Correct --timezone, or if "
                "this one is right, pass --replace to drop the earlier records"
            )
        self.counts["twins"] += len(found.shifted)
        self._write(partial(duplicates.remember, source, id_scheme))
        return found

    def _restate(
        self, source: str, ids: list[str], change: Callable[[str, Imported], Imported | None]
    ) -> int:
        def update(id: str, record: Record | None) -> Record | None:
            if record is None or record.imported is None:
                return record
            statement = change(id, record.imported)
            if statement is None:
                return record if record.recorded else None
            return restated(record, statement)

        self._borrow(source, ids)
        changed = 0
        for offset in range(0, len(ids), _BATCH):
            some = ids[offset : offset + _BATCH]
            changes = self._write(
                partial(allocations.change, source=source, ids=some, update=update)
            )
            self._note(source, changes)
            changed += len(changes)
        return changed


def _fresh(source: str, batch: dict[str, Imported]) -> allocations.Fresh:
    return allocations.fresh(source, {id: with_statement(None, it) for id, it in batch.items()})


def _store(
    new: allocations.Fresh,
    batch: dict[str, Imported],
    overriding: set[str],
    doubles: list[str],
    tx: Transaction,
) -> Stored:
    conflicts = Conflicts()
    removals = allocations.change(tx, new.source, doubles, lambda *_: None) if doubles else []
    if allocations.add(tx, new):
        return Stored(new.source, Counter(new=len(batch)), conflicts, removals, new.ids)

    def update(allocation_id: str, record: Record | None) -> Record:
        kept, stated = None if allocation_id in overriding else record, batch[allocation_id]
        if kept and kept.imported:
            conflicts.compare(allocation_id, kept.imported, stated)
        return with_statement(kept, stated)

    changes = allocations.change(tx, new.source, batch, update)
    old = [(before, after) for _, before, after in changes if before and after]
    # A row that only confirms the stored one, as of a later time, is no news to the user.
    updated = sum(_stated(before) != _stated(after) for before, after in old)
    added = len(changes) - len(old)
    resized = sum(_resized(after) for _, after in old)
    unchanged = len(batch) - added - updated
    counts = Counter(new=added, updated=updated, unchanged=unchanged, resized=resized)
    return Stored(new.source, counts, conflicts, removals + changes, [])


def _stated(record: Record) -> object:
    return record.allocation, record.phases


def _resized(record: Record) -> bool:
    parts = record.imported.parts if record.imported else ()
    shapes = {
        tuple(
            (name, amount)
            for name, amount in decode_resources(part.allocation.description.resources or "{}")
            if ":" not in name
        )
        for part in parts
        if part.extra and part.extra.scope and part.allocation.granted
    }
    return len(shapes) > 1
