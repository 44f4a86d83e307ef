"""Telling that a job is already in the ledger under an id from another time zone.

Slurm reuses job numbers, so their ids hold the submit time, which a wrong zone moves.
"""

from collections import defaultdict
from collections.abc import Mapping

from accounting.model.allocation import Allocation
from accounting.model.statements import Imported
from accounting.model.times import HOUR
from accounting.store import lookup, records
from accounting.store.database import Transaction

_CLOCK_CHANGES = (0, HOUR // 2, HOUR)


def find(source: str, batch: Mapping[str, Imported], tx: Transaction) -> list[str]:
    """The stored ids that are jobs of this batch under another time."""
    by_job = defaultdict(list)
    for id in batch:
        by_job[id.rpartition("@")[0]].append(id)
    stored = lookup.namesakes(tx, source, list(by_job))
    others = records.stored(tx, source, list(stored.difference(batch)))
    return sorted(
        id
        for id, record in others.items()
        if any(
            own not in stored and _same_job(record.allocation, batch[own].allocation)
            for own in by_job[id.rpartition("@")[0]]
        )
    )


def _same_job(old: Allocation, new: Allocation) -> bool:
    if old.description.username != new.description.username:
        return False
    if old.request and new.request:
        shift = new.request - old.request
    elif old.start and new.start:
        shift = new.start - old.start
    else:
        return False
    if shift % (HOUR // 4) or abs(shift) > 26 * HOUR:
        return False
    # A requeue is submitted as the run before it ends, and starts afresh.
    requeued = old.end == (new.request or new.start) or new.end == (old.request or old.start)
    if requeued or (old.start and not new.start):
        return False
    if old.end and new.end and old.outcome != new.outcome:
        return False
    pairs = (old.start, new.start), (old.end, new.end)
    return all(abs(b - a - shift) in _CLOCK_CHANGES for a, b in pairs if a and b)
