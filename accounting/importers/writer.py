"""Storing what the loader has gathered, a batch to a transaction, while the next is being read."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from accounting.importers import twins
from accounting.importers.items import Amend, Unreadable
from accounting.model.allocation import Allocation, Capacity
from accounting.model.amounts import decode_resources
from accounting.model.record import Record, restated, with_statement
from accounting.model.restating import amended, at_odds, vanished
from accounting.model.statements import Imported
from accounting.overlap import Overlap
from accounting.store import capacity, memos, records
from accounting.store.database import Database, Transaction
from accounting.store.scratch import SeenKeys

T = TypeVar("T")

SNAPSHOTS = "snapshots"  # The topic of memos that give the latest snapshot of each scope.
_BATCH = 2000
_TWINS = "{} of its jobs seem to be in the ledger already, with their times in another zone"


class Writer:
    """`counts` has the kinds of row, and "at odds", "resized", "twins" and "vanished".

    With `replaced`, the file overrides what was stored before it, but its own rows still compete.
    In a dry run, `database` is a throw-away one, which takes records from `real` as it needs them.
    """

    def __init__(
        self,
        database: Database,
        overlap: Overlap[Counter[str]],
        replaced: SeenKeys | None,
        real: Database | None = None,
    ) -> None:
        self.counts: Counter[str] = Counter()
        self._database, self._overlap = database, overlap
        self._replaced, self._real = replaced, real

    def statements(self, source: str, batch: dict[str, Imported], may_have_twins: bool) -> None:
        overriding = self._replaced.add(source, batch) if self._replaced else set()
        new = records.fresh(source, {id: with_statement(None, it) for id, it in batch.items()})
        self.wait()
        doubles = self._twins(source, batch) if may_have_twins else []
        if self._real:
            known = self._real.read(partial(records.stored, source=source, ids=new.ids))
            self.write(lambda tx: records.change(tx, source, known, lambda id, it: it or known[id]))
        work = partial(_write, new, batch, overriding, doubles)
        self._overlap.start(partial(self._database.write_part, work))

    def amendments(self, source: str, amendments: Iterable[Amend]) -> None:
        by_id: dict[str, list[Callable[[Allocation], Allocation | None]]] = {}
        for id, change in amendments:
            by_id.setdefault(id, []).append(change)

        def amend(id: str, statement: Imported) -> Imported | None:
            it: Allocation | None = statement.allocation
            for change in by_id[id]:
                it = it and change(it)
            return it and amended(statement, it)

        self._restate(source, list(by_id), amend)

    def close_vanished(self, source: str) -> None:
        snapshots = self.read(partial(memos.recall, source=source, topics=[SNAPSHOTS]))[SNAPSHOTS]
        ids = self.read(partial(records.in_snapshots, source=source))
        self.counts["vanished"] += self._restate(source, ids, lambda _, it: vanished(it, snapshots))

    def capacity(self, source: str, offers: Sequence[Capacity]) -> None:
        def put(tx: Transaction) -> None:
            for offer in offers:
                capacity.put(tx, source, offer, replace=self._replaced is not None)

        self.write(put)

    def read(self, work: Callable[[Transaction], T]) -> T:
        self.wait()
        return self._database.read(work)

    def read_real(self, work: Callable[[Transaction], T]) -> T:
        self.wait()
        return (self._real or self._database).read(work)

    def write(self, work: Callable[[Transaction], T]) -> T:
        self.wait()
        return self._database.write_part(work)

    def wait(self) -> None:
        self.counts.update(self._overlap.wait())

    def _twins(self, source: str, batch: dict[str, Imported]) -> list[str]:
        """Those to remove."""
        found = self.read_real(partial(twins.find, source, batch))
        # One among many may be a requeue that happens to fit.
        if found and not self._replaced and (len(found) > 1 or len(batch) <= 3):
            raise Unreadable(
                f"{_TWINS.format(f'{len(found):,}')}, such as {found[0]}. Correct --timezone, or "
                "if this one is right, pass --replace to drop the earlier records"
            )
        self.counts["twins"] += len(found)
        return found if self._replaced else []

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

        parts = (ids[offset : offset + _BATCH] for offset in range(0, len(ids), _BATCH))
        return sum(
            len(self.write(partial(records.change, source=source, ids=part, update=update)))
            for part in parts
        )


def _write(
    new: records.Fresh,
    batch: dict[str, Imported],
    overriding: set[str],
    doubles: list[str],
    tx: Transaction,
) -> Counter[str]:
    if doubles:
        records.change(tx, new.source, doubles, lambda *_: None)
    if records.add(tx, new):
        return Counter(new=len(batch))

    counts: Counter[str] = Counter()

    def update(allocation_id: str, record: Record | None) -> Record:
        kept, stated = None if allocation_id in overriding else record, batch[allocation_id]
        if kept and kept.imported and at_odds(kept.imported, stated):
            counts["at odds"] += 1
        return with_statement(kept, stated)

    changes = records.change(tx, new.source, batch, update)
    old = [(before, after) for _, before, after in changes if before and after]
    # A row that only confirms the stored one, as of a later time, is no news to the user.
    updated = sum(_stated(before) != _stated(after) for before, after in old)
    added = len(changes) - len(old)
    resized = sum(_resized(after) for _, after in old)
    return counts + Counter(
        new=added, updated=updated, unchanged=len(batch) - added - updated, resized=resized
    )


def _stated(record: Record) -> object:
    return record.allocation, record.phases


def _resized(record: Record) -> bool:
    parts = record.imported.parts if record.imported else ()
    shapes = {
        tuple(
            it
            for it in decode_resources(part.allocation.description.resources or "{}")
            if ":" not in it[0]
        )
        for part in parts
        if part.extra and part.extra.scope and part.allocation.granted
    }
    return len(shapes) > 1
