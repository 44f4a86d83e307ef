"""Telling that a job is already in the ledger under another id.

Slurm reuses job numbers, so their ids are JOB@TIME, with the submit time. That time moves with the
zone in which a file is read, and a file may lack it and give the start instead. So each source
remembers the id schemes that it was imported with, and a file with another scheme is compared
with what is stored.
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
from accounting.model.times import HOUR, SECOND, to_datetime
from accounting.store.engine.database import Transaction
from accounting.store.records import allocations, import_state, lookup

_ID_SCHEMES = "dated"  # The topic of the import state under which they are stored.
_MANY_RUNS = 50
_CLOCK_CHANGES = (0, HOUR // 2, HOUR)
# Any two zones differ by a multiple of the first, and by no more than the second.
_ZONE_STEP = HOUR // 4
_MAX_ZONE_DIFFERENCE = 26 * HOUR


class Duplicates(NamedTuple):
    """The jobs of a batch that are stored under other ids."""

    stored_ids: dict[str, str]  # For an id of the batch, the stored id that has the same times.
    shifted: list[str]  # Stored ids that are jobs of the batch, read in another zone.


class _Pair(NamedTuple):
    """A stored job and a job of the batch, which may be the same one."""

    stored_id: str
    stored: Allocation
    new_id: str
    new: Allocation


class _Bucket(NamedTuple):
    """Only ids that fall in one bucket are compared."""

    job: str
    seconds_past_step: int


class _TimePair(NamedTuple):
    """The time of one event, such as the start, in both jobs of a pair."""

    stored: int
    new: int


def remember(source: str, id_scheme: IdScheme, tx: Transaction) -> None:
    """Note that the source has been imported with this scheme."""
    import_state.put(tx, source, {import_state.StateKey(_ID_SCHEMES, _scheme_name(id_scheme)): 0})


def find(
    source: str, batch: Mapping[str, Imported], id_scheme: IdScheme, tx: Transaction
) -> Duplicates:
    """Find the batch's jobs among those that were imported with another id scheme."""
    schemes = import_state.recall(tx, source, [_ID_SCHEMES]).get(_ID_SCHEMES, {})
    other_schemes = schemes.keys() - {_scheme_name(id_scheme)}
    if not other_schemes:
        return Duplicates(stored_ids={}, shifted=[])
    other_zones = set(map(_zone_of_scheme, other_schemes)) - {id_scheme.zone}
    namesakes = lookup.namesakes(tx, source, list(set(map(_job_number, batch))))
    runs = Counter(map(_job_number, namesakes)) | Counter(map(_job_number, batch))
    stored_ids: dict[str, str] = {}
    shifted: set[str] = set()
    for pair in _pairs(tx, source, namesakes, batch, runs):
        if _have_same_time(pair.stored, pair.new):
            stored_ids[pair.new_id] = pair.stored_id
        elif any(_is_shifted(pair.stored, zone, pair.new, id_scheme.zone) for zone in other_zones):
            shifted.add(pair.stored_id)
    # A job that runs every hour looks shifted by an hour, so it alone proves nothing.
    is_proven = any(runs[_job_number(stored_id)] <= 2 for stored_id in shifted)
    return Duplicates(stored_ids, sorted(shifted) if is_proven else [])


def _scheme_name(id_scheme: IdScheme) -> str:
    return f"{id_scheme.zone} by {'submit' if id_scheme.has_submits else 'start'}"


def _zone_of_scheme(name: str) -> str:
    zone, _, _event = name.partition(" ")
    return zone


def _job_number(allocation_id: str) -> str:
    job, _, _time = allocation_id.rpartition("@")
    return job


def _time_in_id(allocation_id: str) -> str:
    _job, _, time = allocation_id.rpartition("@")
    return time


def _pairs(
    tx: Transaction,
    source: str,
    namesakes: set[str],
    batch: Mapping[str, Imported],
    runs: Counter[str],
) -> Iterator[_Pair]:
    """Pair each stored job that the batch lacks with the batch's new jobs of its number and user.

    `namesakes` are the stored ids with the batch's job numbers, and `runs` counts each number's.
    """

    def bucket(allocation_id: str) -> _Bucket:
        """Among very many runs, only those a whole quarter of an hour apart are compared."""
        job = _job_number(allocation_id)
        if runs[job] <= _MANY_RUNS:
            return _Bucket(job, 0)
        return _Bucket(job, int(_time_in_id(allocation_id)) % (_ZONE_STEP // SECOND))

    new_ids = defaultdict(list)
    for new_id in batch.keys() - namesakes:
        new_ids[bucket(new_id)].append(new_id)
    wanted = [
        stored_id
        for stored_id in namesakes.difference(batch)
        if _time_in_id(stored_id).isdecimal() and bucket(stored_id) in new_ids
    ]
    for stored_id, record in allocations.stored(tx, source, wanted).items():
        stored = record.allocation
        for new_id in new_ids[bucket(stored_id)]:
            new = batch[new_id].allocation
            known_users = {stored.description.username, new.description.username} - {UNKNOWN}
            if len(known_users) < 2:
                yield _Pair(stored_id, stored, new_id, new)


def _have_same_time(stored: Allocation, new: Allocation) -> bool:
    """Whether they have one submit time or, where either lacks that, one start."""
    if stored.request and new.request:
        return stored.request == new.request
    return bool(stored.start) and stored.start == new.start


def _is_shifted(stored: Allocation, stored_zone: str, new: Allocation, new_zone: str) -> bool:
    """Whether the two are one job whose times were read in two zones. "" is for Unix times."""
    times = _shared_times(stored, new)
    if not times or (stored.end and new.end and stored.outcome != new.outcome):
        return False
    if stored_zone and new_zone:
        return all(
            _local_time(time.stored, stored_zone) == _local_time(time.new, new_zone)
            for time in times
        )
    # Beside Unix times the true zone is unknown, so any zone's difference may be the shift.
    shifts = [time.new - time.stored for time in times]
    first_shift = shifts[0]
    if first_shift % _ZONE_STEP or abs(first_shift) > _MAX_ZONE_DIFFERENCE:
        return False
    # A requeue is submitted as the run before it ends.
    if stored.end == (new.request or new.start) or new.end == (stored.request or stored.start):
        return False
    return all(abs(shift - first_shift) in _CLOCK_CHANGES for shift in shifts)


def _shared_times(stored: Allocation, new: Allocation) -> list[_TimePair]:
    """The times that both have, from the request to the end."""
    both = (
        (stored.request, new.request),
        (stored.grant, new.grant),
        (stored.start, new.start),
        (stored.end, new.end),
    )
    return [_TimePair(stored_at, new_at) for stored_at, new_at in both if stored_at and new_at]


def _local_time(time: int, zone: str) -> datetime:
    return to_datetime(time).astimezone(zone_named(zone)).replace(tzinfo=None)
