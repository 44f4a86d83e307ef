"""Storing what the loader has gathered, a batch to a transaction, while the next is being read."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

from accounting.importers import duplicates
from accounting.importers.conflicts import Conflicts
from accounting.importers.items import Amend, IdScheme, ImportState, StillOpen, UnreadableError
from accounting.importers.losses import Losses
from accounting.model import pseudonymised
from accounting.model.allocation import Capacity
from accounting.model.amounts import decode_resources
from accounting.model.pseudonyms import Pseudonyms
from accounting.model.record import Record, restated, with_statement
from accounting.model.restating import amended, combined, extended, unamended, vanished
from accounting.model.statements import Imported
from accounting.pipeline import Pipeline
from accounting.store import erasures
from accounting.store.engine.database import Database, Transaction
from accounting.store.records import allocations, capacity, import_state, state_names
from accounting.store.records.changes import Change
from accounting.store.scratch import SeenKeys
from accounting.wording import option

T = TypeVar("T")

SNAPSHOTS = "snapshots"  # The topic of the import state that has each scope's latest snapshot.

_RECORDS_TO_RESTATE_AT_ONCE = 2000


@dataclass
class Counts:
    """What became of a file's rows, and what else the summary should count."""

    new: int = 0
    updated: int = 0
    unchanged: int = 0
    expired: int = 0  # Rows that were left out, since their allocations lie in expired months.
    # The ids of changed allocations that snapshots have shown with different amounts.
    resized: set[str] = field(default_factory=set)
    shifted: int = 0  # Stored jobs that were replaced by themselves, read in another zone.
    vanished: int = 0  # Open allocations that were closed because a later snapshot lacks them.

    @property
    def loaded(self) -> int:
        return self.new + self.updated + self.unchanged

    def add(self, other: "Counts") -> None:
        self.new += other.new
        self.updated += other.updated
        self.unchanged += other.unchanged
        self.expired += other.expired
        self.resized |= other.resized
        self.shifted += other.shifted
        self.vanished += other.vanished


class _Batch(NamedTuple):
    """A batch that is ready for its transaction."""

    statements: dict[str, Imported]
    as_new: allocations.NewRecords  # Its rows, for the usual case that none of its ids is stored.
    overriding: set[str]  # The ids whose stored records are discarded, and not merged with.
    to_remove: list[str]  # The ids under which its jobs were stored in another zone.
    last_erasure: int  # The number of the last that has been applied to it, or 0.


class _BatchResult(NamedTuple):
    """What the transaction for one batch did. It is taken in only once that has committed."""

    source: str
    counts: Counts
    conflicts: Conflicts
    changes: list[Change]
    added: list[str]  # The ids that were stored in bulk, and so are not among `changes`.


class Writer:
    """Does all of an import's work on the database, in the order in which it is asked for.

    A batch of statements is stored on the pipeline's thread. All other work first waits for it.

    With `replaced`, the file overrides what was stored before it, but its own rows still compete.
    That set remembers what has been overridden so far.

    In a dry run, `database` is a throw-away one, into which records are copied from `real_ledger`
    as they are needed.

    Each transaction replaces the names that have been erased by then.
    """

    def __init__(
        self,
        database: Database,
        pipeline: Pipeline,
        *,
        replaced: SeenKeys | None = None,
        real_ledger: Database | None = None,
        losses: Losses | None = None,
    ) -> None:
        self.counts = Counts()
        self.conflicts = Conflicts()
        self._database = database
        self._pipeline = pipeline
        self._replaced = replaced
        self._real_ledger = real_ledger
        self._dry_run_pseudonyms = (
            real_ledger.read(erasures.readable_pseudonyms) if real_ledger else None
        )
        self._losses = losses
        self._batch_under_way: Future[_BatchResult] | None = None
        self._removed: dict[
            str, set[str]
        ] = {}  # In a dry run: each source's ids not to copy again.

    def store_statements(
        self, source: str, statements: dict[str, Imported], id_scheme: IdScheme | None
    ) -> None:
        """Begin to store a batch.

        The keys of `statements` are changed where a job is stored under another id already, and
        where they hold an erased name.
        """
        pseudonyms = self._present_pseudonyms()
        if pseudonyms:
            replacing = _pseudonymised(statements, pseudonyms)
            statements.clear()
            statements.update(replacing)
        # This is done first, since it can overlap with the batch before.
        as_new = _as_new(source, statements)
        to_remove: list[str] = []
        if id_scheme is not None:
            found = self._find_duplicates(source, statements, id_scheme)
            to_remove = found.shifted
            if found.stored_ids:
                renamed = {stored: statements.pop(own) for own, stored in found.stored_ids.items()}
                statements.update(renamed)
                as_new = _as_new(source, statements)
        overriding = self._replaced.add(source, statements) if self._replaced else set()
        self._copy_for_dry_run(source, as_new.ids + to_remove)
        self.wait()
        batch = _Batch(statements, as_new, overriding, to_remove, pseudonyms.last_number)

        def work(tx: Transaction) -> _BatchResult:
            return _store_batch(_up_to_date(batch, self._pseudonyms_in(tx)), tx)

        self._batch_under_way = self._pipeline.submit(partial(self._database.write_part, work))

    def store_state(self, source: str, values: Mapping[import_state.StateKey, int]) -> None:
        """Store entries of the import state, by topic and name."""
        overriding = set()
        if self._replaced:
            for key in values:
                is_shared = key.topic == import_state.LAST_TIME  # Other files add to that.
                if not is_shared and self._replaced.add(repr((source, key.topic)), [key.name]):
                    overriding.add(key)

        def put(tx: Transaction) -> None:
            state_names.put(tx, source, values, overriding, self._pseudonyms_in(tx))

        self._write(put)

    def store_amendments(self, source: str, amendments: Sequence[Amend]) -> None:
        """Apply amendments to the stored records. Of several for one id, the last counts."""
        if pseudonyms := self._present_pseudonyms():
            amendments = [_with_stored_ids(amendment, pseudonyms) for amendment in amendments]
        changes = {amendment.allocation_id: amendment.change for amendment in amendments}
        for amendment in amendments:
            if self._losses and amendment.split_off:
                self._losses.note_split(source, amendment.allocation_id, amendment.split_off)

        def amend(allocation_id: str, statement: Imported) -> Imported | None:
            statement = unamended(statement)
            changed = changes[allocation_id](statement.allocation)
            return None if changed is None else amended(statement, changed)

        self._restate(source, list(changes), amend, self._originals(source, amendments))
        # Where a copy has the new amounts, the resize is followed.
        self.counts.resized -= {amendment.copy_of for amendment in amendments}

    def store_capacity(self, source: str, offers: Sequence[Capacity]) -> None:
        def put(tx: Transaction) -> None:
            pseudonyms = self._pseudonyms_in(tx)
            for offer in offers:
                pool = pseudonyms.optional(offer.resource_pool, "pool")
                in_pool = offer._replace(resource_pool=pool)
                capacity.put(tx, source, in_pool, replace=self._replaced is not None)

        self._write(put)

    def extend_open(self, source: str, still_open: StillOpen) -> None:
        """Move up the last sighting of the source's open allocations in a scope."""
        scope = self._present_pseudonyms().apply(still_open.scope)

        def extend(_allocation_id: str, stated: Imported) -> Imported:
            return extended(stated, scope, still_open.at)

        self._restate(source, self._open_ids(source), extend)

    def close_vanished(self, source: str, among: Set[str] | None = None) -> None:
        """Close the source's open allocations that the latest snapshot of their scope lacks.

        With `among`, only the allocations with those ids are looked at.
        """
        snapshots = self.recall(source, [SNAPSHOTS]).get(SNAPSHOTS)
        if not snapshots:
            return
        if among is None:
            ids = self._open_ids(source)
        else:
            ids = sorted(set(map(self._present_pseudonyms().apply, among)))
        closed = self._restate(source, ids, lambda _, stated: vanished(stated, snapshots))
        self.counts.vanished += closed

    def recall(self, source: str, topics: list[str]) -> ImportState:
        """The source's import state on these topics. A dry run sees the real ledger's too."""
        self.wait()

        def read_state(tx: Transaction) -> ImportState:
            return state_names.recall(tx, source, topics, self._pseudonyms_in(tx))

        state = self._real_ledger.read(read_state) if self._real_ledger else {}
        for topic, values in self._database.read(read_state).items():
            merged = state.setdefault(topic, {})
            for name, value in values.items():
                merged[name] = max(value, merged.get(name, value))
        return state

    def find_records(self, source: str, ids: list[str]) -> dict[str, Record]:
        """Those of these records that are stored."""
        return self._database.read(partial(allocations.stored, source=source, ids=ids))

    def wait(self) -> None:
        """Wait for the batch that is being stored, and take in its result or raise its error."""
        under_way = self._batch_under_way
        if under_way is None:
            return
        self._batch_under_way = None
        result = under_way.result()
        self.counts.add(result.counts)
        self.conflicts.update(result.conflicts)
        self._note_changes(result.source, result.changes)
        if self._losses:
            self._losses.note_new(result.source, result.added)

    def _present_pseudonyms(self) -> Pseudonyms:
        return self._database.read(self._pseudonyms_in)

    def _pseudonyms_in(self, tx: Transaction) -> Pseudonyms:
        """The erasures that a transaction goes by. In a dry run they are the real ledger's."""
        if self._dry_run_pseudonyms is not None:
            return self._dry_run_pseudonyms
        return erasures.pseudonyms(tx)

    def _write(self, work: Callable[[Transaction], T]) -> T:
        self.wait()
        return self._database.write_part(work)

    def _open_ids(self, source: str) -> list[str]:
        """The ids of the source's open allocations that a snapshot may have shown."""
        find_open = partial(allocations.in_snapshots, source=source)
        if self._real_ledger:
            self._copy_for_dry_run(source, self._real_ledger.read(find_open))
        return self._database.read(find_open)

    def _originals(self, source: str, amendments: Sequence[Amend]) -> dict[str, Imported]:
        """By the id of each copy among these, what files have stated of its original."""
        original_ids = {
            amendment.allocation_id: amendment.copy_of
            for amendment in amendments
            if amendment.copy_of is not None
        }
        if not original_ids:
            return {}
        self.wait()
        records = self.find_records(source, list(set(original_ids.values())))
        originals = {}
        for copy_id, original_id in original_ids.items():
            record = records.get(original_id)
            if record is not None and record.imported is not None:
                originals[copy_id] = unamended(record.imported)
        return originals

    def _note_changes(self, source: str, changes: list[Change]) -> None:
        if self._losses:
            self._losses.note(source, changes)
        if self._real_ledger:
            removed = self._removed.setdefault(source, set())
            removed.update(change.allocation_id for change in changes if change.after is None)

    def _copy_for_dry_run(self, source: str, ids: Iterable[str]) -> None:
        """Copy records from the real ledger, but not those that the dry run has touched."""
        if self._real_ledger is None:
            return
        self.wait()
        removed = self._removed.get(source, set())
        wanted = [allocation_id for allocation_id in ids if allocation_id not in removed]
        real = self._real_ledger.read(partial(allocations.stored, source=source, ids=wanted))

        def copy(allocation_id: str, record: Record | None) -> Record:
            return record or real[allocation_id]

        self._write(lambda tx: allocations.change(tx, source, real, copy))

    def _find_duplicates(
        self, source: str, statements: dict[str, Imported], id_scheme: IdScheme
    ) -> duplicates.Duplicates:
        """The batch's jobs that have other ids. Those in another zone stop a plain import."""
        self.wait()
        ledger = self._real_ledger or self._database
        found = ledger.read(partial(duplicates.find, source, statements, id_scheme))
        if found.shifted and not self._replaced:
            raise UnreadableError(
                f"{len(found.shifted):,} of its jobs seem to be in the ledger already, with their "
                f"times in another zone, such as {found.shifted[0]}. Correct {option('timezone')}, "
                f"or if this one is right, pass {option('replace', True)} to drop the earlier "
                "records"
            )
        self.counts.shifted += len(found.shifted)
        self._write(partial(duplicates.remember, source, id_scheme))
        return found

    def _restate(
        self,
        source: str,
        ids: list[str],
        change: Callable[[str, Imported], Imported | None],
        added: Mapping[str, Imported] = {},
    ) -> int:
        """Change what files have stated of these allocations, and return how many changed.

        Where `change` gives `None`, the record is removed, unless a recorder has spoken of it too.
        `added` has statements by id, which are merged in first.
        """

        def update(allocation_id: str, record: Record | None) -> Record | None:
            if allocation_id in added:
                record = with_statement(record, added[allocation_id])
            if record is None or record.imported is None:
                return record
            statement = change(allocation_id, record.imported)
            if statement is None:
                return record if record.recorded else None
            return restated(record, statement)

        def restate(some_ids: list[str], tx: Transaction) -> list[Change]:
            pseudonyms = self._pseudonyms_in(tx)
            if not pseudonyms:
                return allocations.change(tx, source, some_ids, update)
            # A name may have been erased since the ids were listed, and `change` may bring one in.
            listed_ids = {pseudonyms.apply(listed): listed for listed in some_ids}

            def update_stored(stored_id: str, record: Record | None) -> Record | None:
                updated = update(listed_ids[stored_id], record)
                return updated and pseudonymised.record(updated, pseudonyms)

            return allocations.change(tx, source, listed_ids, update_stored)

        self._copy_for_dry_run(source, ids)
        changed = 0
        for offset in range(0, len(ids), _RECORDS_TO_RESTATE_AT_ONCE):
            some_ids = ids[offset : offset + _RECORDS_TO_RESTATE_AT_ONCE]
            changes = self._write(partial(restate, some_ids))
            self._note_changes(source, changes)
            changed += len(changes)
        return changed


def _pseudonymised(statements: dict[str, Imported], pseudonyms: Pseudonyms) -> dict[str, Imported]:
    """Statements by id, without erased names. A file may have an id with and without the name."""
    by_stored_id: dict[str, Imported] = {}
    for allocation_id, given in statements.items():
        stored_id = pseudonyms.apply(allocation_id)
        stated = pseudonymised.statement(given, pseudonyms)
        if stored_id in by_stored_id:
            stated = combined(by_stored_id[stored_id], stated)
        by_stored_id[stored_id] = stated
    return by_stored_id


def _with_stored_ids(amendment: Amend, pseudonyms: Pseudonyms) -> Amend:
    return amendment._replace(
        allocation_id=pseudonyms.apply(amendment.allocation_id),
        split_off=tuple(map(pseudonyms.apply, amendment.split_off)),
        copy_of=pseudonyms.optional(amendment.copy_of),
    )


def _up_to_date(batch: _Batch, pseudonyms: Pseudonyms) -> _Batch:
    """The batch, without the names that have been erased since it was made ready."""
    if pseudonyms.last_number == batch.last_erasure:
        return batch
    statements = _pseudonymised(batch.statements, pseudonyms)
    return _Batch(
        statements=statements,
        as_new=_as_new(batch.as_new.source, statements),
        overriding=set(map(pseudonyms.apply, batch.overriding)),
        to_remove=list(map(pseudonyms.apply, batch.to_remove)),
        last_erasure=pseudonyms.last_number,
    )


def _as_new(source: str, statements: dict[str, Imported]) -> allocations.NewRecords:
    records = {
        allocation_id: with_statement(None, statement)
        for allocation_id, statement in statements.items()
    }
    return allocations.encode_new(source, records)


def _store_batch(batch: _Batch, tx: Transaction) -> _BatchResult:
    """Insert the batch in bulk if all of it is new. Otherwise merge it record by record."""
    source = batch.as_new.source
    conflicts = Conflicts()
    removals = []
    if batch.to_remove:
        removals = allocations.change(tx, source, batch.to_remove, lambda _id, _record: None)
    if allocations.add(tx, batch.as_new):
        counts = Counts(new=len(batch.statements))
        return _BatchResult(source, counts, conflicts, changes=removals, added=batch.as_new.ids)

    unknown_ids = set()

    def merge(allocation_id: str, record: Record | None) -> Record:
        if record is None or record.is_only_observed:
            unknown_ids.add(allocation_id)
        kept = None if allocation_id in batch.overriding else record
        stated = batch.statements[allocation_id]
        if kept and kept.imported:
            conflicts.compare(allocation_id, unamended(kept.imported), stated)
        return with_statement(kept, stated)

    changes = allocations.change(tx, source, batch.statements, merge)
    # The store adds each record that it lacks, unless that is old enough to have expired.
    expired = len(unknown_ids.difference(change.allocation_id for change in changes))
    counts = _count_changes(changes, rows=len(batch.statements) - expired)
    counts.expired = expired
    return _BatchResult(source, counts, conflicts, changes=removals + changes, added=[])


def _count_changes(changes: list[Change], rows: int) -> Counts:
    counts = Counts()
    for change in changes:
        before, after = change.before, change.after
        if before is None or before.is_only_observed or after is None:
            counts.new += 1
            continue
        # A row that only confirms the stored one, as of a later time, is no news to the user.
        if before.allocation != after.allocation or before.phases != after.phases:
            counts.updated += 1
        if _was_resized(after):
            counts.resized.add(change.allocation_id)
    counts.unchanged = rows - counts.new - counts.updated
    return counts


def _was_resized(record: Record) -> bool:
    """Whether snapshots have shown its hold with different amounts. Models are left aside."""
    sizes = set()
    for part in record.imported.parts if record.imported else ():
        if part.extra and part.extra.scope and part.allocation.granted:
            amounts = decode_resources(part.allocation.description.resources or "{}")
            sizes.add(tuple((name, amount) for name, amount in amounts if ":" not in name))
    return len(sizes) > 1
