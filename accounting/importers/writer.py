"""Storing what the loader has gathered, a batch to a transaction, while the next is being read."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from accounting.importers import twins
from accounting.importers.items import Amend, Dating, Memos, Unreadable
from accounting.model.allocation import Capacity
from accounting.model.amounts import decode_resources
from accounting.model.record import Record, restated, with_statement
from accounting.model.restating import amended, at_odds, unamended, vanished
from accounting.model.statements import Imported
from accounting.overlap import Overlap
from accounting.store import capacity, memos, records
from accounting.store.database import Database, Transaction
from accounting.store.scratch import SeenKeys

T = TypeVar("T")

SNAPSHOTS = "snapshots"  # The topic of memos that give the latest snapshot of each scope.
_BATCH = 2000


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

    def statements(self, source: str, batch: dict[str, Imported], dating: Dating | None) -> None:
        """Ids in `batch` may be changed to those that their jobs are stored under."""
        new = _fresh(source, batch)
        alike, doubles = self._twins(source, batch, dating) if dating else ({}, [])
        if alike:
            batch.update({stored: batch.pop(own) for own, stored in alike.items()})
            new = _fresh(source, batch)
        overriding = self._replaced.add(source, batch) if self._replaced else set()
        self._borrow(source, new.ids)
        self.wait()
        work = partial(_store, new, batch, overriding, doubles)
        self._overlap.start(partial(self._database.write_part, work))

    def memos(self, source: str, values: Mapping[tuple[str, str], int]) -> None:
        seen = self._replaced
        stated = (it for it in values if it[0] != memos.LAST_TIME)  # Other files add to that.
        first = {it for it in stated if seen and seen.add(repr((source, it[0])), [it[1]])}
        self._write(partial(memos.put, source=source, values=values, overriding=first))

    def recall(self, source: str, topics: list[str]) -> Memos:
        self.wait()
        found: Memos = {}
        for database in filter(None, (self._real, self._database)):
            for topic, own in database.read(
                partial(memos.recall, source=source, topics=topics)
            ).items():
                known = found.setdefault(topic, {})
                known |= {name: max(it, known.get(name, it)) for name, it in own.items()}
        return found

    def amendments(self, source: str, amendments: Iterable[Amend]) -> None:
        by_id = dict(amendments)

        def amend(id: str, statement: Imported) -> Imported | None:
            statement = unamended(statement)
            it = by_id[id](statement.allocation)
            return it and amended(statement, it)

        self._restate(source, list(by_id), amend)

    def close_vanished(self, source: str) -> None:
        if not (snapshots := self.recall(source, [SNAPSHOTS]).get(SNAPSHOTS)):
            return
        still_open = partial(records.in_snapshots, source=source)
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
        self.counts.update(self._overlap.wait())

    def _borrow(self, source: str, ids: list[str]) -> None:
        if self._real:
            known = self._real.read(partial(records.stored, source=source, ids=ids))
            self._write(
                lambda tx: records.change(tx, source, known, lambda id, it: it or known[id])
            )

    def _twins(self, source: str, batch: dict[str, Imported], dating: Dating) -> twins.Twins:
        self.wait()
        found = (self._real or self._database).read(partial(twins.find, source, batch, dating))
        if found.shifted and not self._replaced:
            raise Unreadable(
                f"{len(found.shifted):,} of its jobs seem to be in the ledger already, with their "
                f"times in another zone, such as {found.shifted[0]}. Correct --timezone, or if "
                "this one is right, pass --replace to drop the earlier records"
            )
        self.counts["twins"] += len(found.shifted)
        self._write(partial(twins.remember, source, dating))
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
        parts = (ids[offset : offset + _BATCH] for offset in range(0, len(ids), _BATCH))
        return sum(
            len(self._write(partial(records.change, source=source, ids=part, update=update)))
            for part in parts
        )


def _fresh(source: str, batch: dict[str, Imported]) -> records.Fresh:
    return records.fresh(source, {id: with_statement(None, it) for id, it in batch.items()})


def _store(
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
