"""Telling that a job is already in the ledger under another id.

Slurm reuses job numbers, so their ids hold the submit time. That moves with the zone in which
a file is read, and a file may lack it. So a source remembers each way in which it was dated.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from accounting.importers.items import IdScheme
from accounting.model.allocation import Allocation
from accounting.model.days import zone_named
from accounting.model.description import UNKNOWN
from accounting.model.statements import Imported
from accounting.model.times import HOUR, to_datetime
from accounting.store.engine.database import Transaction
from accounting.store.records import allocations, import_state, lookup

_DATED = "dated"  # The topic of memos.
_MANY_RUNS = 50
_CLOCK_CHANGES = (0, HOUR // 2, HOUR)


class Duplicates(NamedTuple):
    alike: dict[str, str]  # For ids of the batch, the stored id that has the same times.
    shifted: list[str]  # Stored ids that are jobs of the batch, read in another zone.


def remember(source: str, id_scheme: IdScheme, tx: Transaction) -> None:
    import_state.put(tx, source, {(_DATED, _name(id_scheme)): 0})


def find(
    source: str, batch: Mapping[str, Imported], id_scheme: IdScheme, tx: Transaction
) -> Duplicates:
    others = import_state.recall(tx, source, [_DATED]).get(_DATED, {}).keys() - {_name(id_scheme)}
    found = Duplicates({}, [])
    if not others:
        return found
    zones = {name.partition(" ")[0] for name in others} - {id_scheme.zone}
    stored = lookup.namesakes(tx, source, list({_job(id) for id in batch}))
    runs = Counter(map(_job, stored)) | Counter(map(_job, batch))
    for id, old, own, new in _pairs(tx, source, stored, batch, runs):
        by_submit = old.request and new.request
        if old.request == new.request if by_submit else old.start and old.start == new.start:
            found.alike[own] = id
        elif any(_shifted(old, zone, new, id_scheme.zone) for zone in zones):
            found.shifted.append(id)
    # A job that runs every hour looks shifted by an hour, so it alone proves nothing.
    proven = any(runs[_job(id)] <= 2 for id in found.shifted)
    return found._replace(shifted=sorted(set(found.shifted)) if proven else [])


def _name(id_scheme: IdScheme) -> str:
    return f"{id_scheme.zone} by {'submit' if id_scheme.has_submits else 'start'}"


def _job(id: str) -> str:
    return id.rpartition("@")[0]


def _pairs(
    tx: Transaction,
    source: str,
    stored: set[str],
    batch: Mapping[str, Imported],
    runs: Counter[str],
) -> Iterator[tuple[str, Allocation, str, Allocation]]:
    """Of one number and user: a stored job that the batch lacks, and one that is new in it."""

    def kin(id: str) -> tuple[str, int]:
        """Among very many runs, only those a whole quarter of an hour apart are compared."""
        return _job(id), int(id.rpartition("@")[2]) % 900 if runs[_job(id)] > _MANY_RUNS else 0

    new = defaultdict(list)
    for own in batch.keys() - stored:
        new[kin(own)].append(own)
    wanted = [
        id
        for id in stored.difference(batch)
        if id.rpartition("@")[2].isdecimal() and kin(id) in new
    ]
    for id, (old, *_) in allocations.stored(tx, source, wanted).items():
        for own in new[kin(id)]:
            it = batch[own].allocation
            if len({old.description.username, it.description.username} - {UNKNOWN}) < 2:
                yield id, old, own, it


def _shifted(old: Allocation, old_zone: str, new: Allocation, new_zone: str) -> bool:
    times = [(a, b) for a, b in zip(old[1:5], new[1:5], strict=True) if a and b]
    if not times or (old.end and new.end and old.outcome != new.outcome):
        return False
    if old_zone and new_zone:
        return all(_on_the_wall(a, old_zone) == _on_the_wall(b, new_zone) for a, b in times)
    # Beside Unix times the true zone is unknown, so any zone's difference may be the shift.
    shift = times[0][1] - times[0][0]
    if shift % (HOUR // 4) or abs(shift) > 26 * HOUR:
        return False
    # A requeue is submitted as the run before it ends.
    if old.end == (new.request or new.start) or new.end == (old.request or old.start):
        return False
    return all(abs(b - a - shift) in _CLOCK_CHANGES for a, b in times)


def _on_the_wall(at: int, zone: str) -> datetime:
    return to_datetime(at).astimezone(zone_named(zone)).replace(tzinfo=None)
