"""Jobs that grew or shrank while they ran, whose holds become one allocation for each size.

A JOB_RESIZE record gives the size that a job had until then, but not its queue or its project. The
JOB_FINISH record has those, and the last size. The two may be in different files, so the sizes are
kept in the source's import state, and the hold is cut up whichever comes last.

The last part keeps the run's id. An earlier one is `TASK@START/END`, with the end of that part.
"""

import json
from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from accounting.importers.formats.lsf.allocations import run_id, task_id_of
from accounting.importers.formats.lsf.finishes import Finish
from accounting.importers.formats.lsf.records import Fields, names_in, slots_in
from accounting.importers.items import Amend, Context, Item, Note, Skipped, StateEntry
from accounting.model.allocation import Allocation
from accounting.model.amounts import MAX_SLOTS, UNIT, canonical_text, decode_resources
from accounting.model.measurements import NO_MEASUREMENTS, Measurements
from accounting.model.times import SECOND

_MAX_UNCHECKED = 5000
_LAG = 10 * SECOND  # By so much, two records may differ on the time of one resize.

_MISSING_SIZES = Note(
    "Resized jobs that lack some of their JOB_RESIZE records: {}. Until the files with those are "
    "imported, the time in question counts at the next size that is known."
)


class _Size(NamedTuple):
    """What a job held up to a resize. They sort by time."""

    until: int
    since: int
    slots: int
    hosts: int


class _History(NamedTuple):
    """The sizes of one run, and what its parts need to know of each other."""

    sizes: list[_Size]
    slot_time_between: int  # The slots times the time, from the first resize to the last.
    billed: str  # The resource that the slots stand for.


class ResizedJobs:
    """The resized runs of a file that have yet to be cut into parts.

    That is done in batches, since it reads from the database.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        # By a run's id, how long it ran before its last size. That is 0 until it is known.
        self._time_before_last_size: dict[str, int] = {}

    @property
    def is_full(self) -> bool:
        return len(self._time_before_last_size) >= _MAX_UNCHECKED

    def add_finish(self, finish: Finish) -> None:
        """Note a run that has ended. Unless it was resized, `lastResizeTime` is its start."""
        start = finish.ran_from
        if start and finish.last_resize and finish.last_resize > start:
            allocation_id = run_id(task_id_of(finish.job, finish.index), start)
            self._time_before_last_size[allocation_id] = finish.last_resize - start

    def add_resize(self, fields: Fields) -> list[Item]:
        """Note a JOB_RESIZE record, and return its items. Raises `ValueError` to reject it."""
        until = fields.required_time("event time")
        task_id = task_id_of(fields.count("jobId"), fields.count("idx"))
        start = fields.required_time("startTime")
        fields.skip(1)
        fields.text("userName")
        fields.skip(1)
        since = fields.time("lastResizeTime") or start
        length = fields.count("numExecHosts")
        if length and fields.next_is_number():  # LSF's API has two times for the resize before.
            length = fields.count("numExecHosts")
        hosts = fields.hosts(length, "execHosts")
        fields.skip(fields.count("numResizeHosts"))
        slots = hosts
        if fields.next_is_number():
            slots = fields.hosts(fields.count("numAllocSlots"), "allocSlots") or hosts
        if slots_in(slots) > MAX_SLOTS:
            raise ValueError(f"it has over {MAX_SLOTS:,} slots, which is the limit")

        items: list[Item] = [Skipped("changes of a job's size", is_counted_elsewhere=True)]
        if until > max(since, start):
            allocation_id = run_id(task_id, start)
            self._time_before_last_size.setdefault(allocation_id, 0)
            name = json.dumps([until, since, len(names_in(hosts))])
            items.append(StateEntry(_topic(allocation_id), name, slots_in(slots)))
        return items

    def cut_into_parts(self) -> Iterator[Item]:
        """Amend the runs that have been noted. One that has not ended yet is left alone."""
        state = self._context.recall(map(_topic, self._time_before_last_size))
        for allocation_id, time_to_cover in self._time_before_last_size.items():
            sizes = _sizes_in(state.get(_topic(allocation_id), {}))
            covered = sum(size.until - size.since + _LAG for size in sizes)
            if covered + _LAG < time_to_cover:
                yield _MISSING_SIZES
            if sizes:
                yield from _amendments(allocation_id, sizes, self._context.options.slots or "cpu")
        self._time_before_last_size.clear()


def _topic(allocation_id: str) -> str:
    return f"sizes of {allocation_id}"


def _sizes_in(entries: Mapping[str, int]) -> list[_Size]:
    """The stored sizes in the order of time, with one for each end."""
    sizes = []
    for name, slots in entries.items():
        until, since, hosts = json.loads(name)
        sizes.append(_Size(until, since, slots, hosts))
    return list({size.until: size for size in sorted(sizes)}.values())


def _amendments(allocation_id: str, sizes: list[_Size], billed: str) -> Iterator[Amend]:
    slot_time = sum(size.slots * (size.until - before.until) for before, size in pairwise(sizes))
    history = _History(sizes, slot_time, billed)
    part_ids = tuple(f"{allocation_id}/{size.until // SECOND}" for size in sizes)
    for number, part_id in enumerate(part_ids):
        yield Amend(part_id, partial(_earlier_part, history, number), copy_of=allocation_id)
    yield Amend(allocation_id, partial(_last_part, history), split_off=part_ids)


def _earlier_part(history: _History, number: int, run: Allocation) -> Allocation | None:
    """The part of a whole run that had one of the earlier sizes."""
    size = history.sizes[number]
    since = history.sizes[number - 1].until if number else run.start
    if since is None or run.end is None or since >= run.end:
        return None
    part = _between(run, since, min(size.until, run.end), size.slots, history)

    amounts = dict(decode_resources(run.description.resources or "{}"))
    resized = {"cpu": size.slots * UNIT, "node": size.hosts * UNIT}
    description = replace(
        run.description,
        slots=resized.get(history.billed, run.description.slots),
        resources=canonical_text(amounts | resized),
        nodes=None,
    )
    cpu_time = (part.used or NO_MEASUREMENTS).cpu_time
    used = None if cpu_time is None else Measurements(cpu_time=cpu_time)
    return replace(part, description=description, outcome="resizing", used=used)


def _last_part(history: _History, run: Allocation) -> Allocation:
    if run.end is None:
        return run
    return _between(run, min(history.sizes[-1].until, run.end), run.end, _last_slots(run), history)


def _between(run: Allocation, since: int, until: int, slots: int, history: _History) -> Allocation:
    """A stretch of a run. Suspension is shared out by time, and CPU time by slots times time."""
    start, end = run.start or since, run.end or until
    suspended = run.suspended * (until - since) // max(end - start, 1)
    part = replace(run, end=until, suspended=suspended)
    if since > start:  # The wait belongs to the first part.
        part = replace(part, request=None, grant=since, start=since, seen=since)
        part = replace(part, eligible=None, blocked_by=None)
    if run.used is None or run.used.cpu_time is None:
        return part

    first, last = history.sizes[0], history.sizes[-1]
    slot_time = (
        first.slots * (first.until - start)
        + history.slot_time_between
        + _last_slots(run) * max(end - last.until, 0)
    )
    share = Fraction(slots * (until - since), max(slot_time, 1))
    return replace(part, used=replace(run.used, cpu_time=round(run.used.cpu_time * share)))


def _last_slots(run: Allocation) -> int:
    return dict(decode_resources(run.description.resources or "{}")).get("cpu", 0) // UNIT
