"""Turns a JOB_FINISH record into allocations: one for a run, and several for ranges of an array.

An allocation's id is `TASK@START`, in Unix seconds. LSF uses a job's number again when its counter
wraps around, and a requeued job keeps its number and its submit time.
"""

from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from accounting.importers.formats.logged_use import KIB_IN_A_GIB, measurements
from accounting.importers.formats.lsf.finishes import Finish
from accounting.importers.formats.lsf.records import HostSlots, names_in, slots_in
from accounting.importers.formats.lsf.requirements import reserved
from accounting.importers.formats.lsf.settings import SiteSettings
from accounting.importers.items import Item, Note, Stated, checked_description
from accounting.model.amounts import MAX_SLOTS, Amount
from accounting.model.description import MAX_NAME, MAX_NODES, Description, encode_nodes
from accounting.model.measurements import Measurements
from accounting.model.statements import Statement
from accounting.model.text import optional_text
from accounting.model.times import SECOND

MAX_ARRAY = 100_000  # The most elements that one record may stand for.

_DONE = 0x40  # A flag of `jStatus`.
_SUBMITTED_ON_HOLD = 0x01  # A flag of `options2`.
_ORPHANED = 27  # The `exitInfo` of a job whose dependency can never be met.
_OUTCOMES = {  # By `exitInfo`, with the names that follow TERM_ in lsbatch.h.
    1: "preempted",  # PREEMPT
    2: "preempted",  # WINDOW
    3: "preempted",  # LOAD
    4: "requeued",  # OTHER: a member of a chunk that was switched to another queue.
    5: "timeout",  # RUNLIMIT
    6: "deadline",  # DEADLINE
    8: "cancelled",  # FORCE_OWNER
    9: "cancelled",  # FORCE_ADMIN
    10: "requeued",  # REQUEUE_OWNER
    11: "requeued",  # REQUEUE_ADMIN
    12: "timeout",  # CPULIMIT
    13: "preempted",  # CHKPNT
    14: "cancelled",  # OWNER
    15: "cancelled",  # ADMIN
    16: "out_of_memory",  # MEMLIMIT
    19: "node_fail",  # ZOMBIE
    20: "out_of_memory",  # SWAP
    23: "cancelled",  # BUCKET_KILL
    26: "node_fail",  # REMOVE_HUNG_JOB
    _ORPHANED: "cancelled",  # ORPHAN_SYSTEM
}
# Units differ by a factor of 1024, so a job that is this far from its reservation hints at one.
_FACTOR_OF_A_WRONG_UNIT = 200
_GIB_OF_A_LARGE_HOST = 1024

_BAD_LATER_FIELD = Note(
    "Records with a fault in the fields after maxRSwap: {}. They were read up to the fault."
)
_NO_HOSTS = Note("Jobs that have a start but no host, and so count as never having run: {}.")
_UNCLEAR_REQUIREMENT = Note(
    "Jobs whose resource requirement has alternatives, or an amount that cannot be read: {}. "
    "They have no memory and no GPUs."
)
_DOUBTFUL_UNIT = Note(
    "Jobs whose reserved memory, read as MB, is far from what they used: {}. If the cluster has "
    "another unit, put its line LSF_UNIT_FOR_LIMITS=... above the records, and replace them."
)


class _Eligibility(NamedTuple):
    """As the fields of a `Statement`."""

    eligible: int | None
    blocked_by: str | None


def task_id_of(job: int, index: int) -> str:
    """A job or an element of an array, as LSF writes it."""
    return f"{job}[{index}]" if index else str(job)


def run_id(task_id: str, start: int) -> str:
    return f"{task_id}@{start // SECOND}"


def items_of(finish: Finish, line: int, settings: SiteSettings) -> list[Item]:
    """The record's allocations, after any notes about it. Raises `ValueError` to reject it."""
    items: list[Item] = []
    start = finish.ran_from
    if finish.end < (start or finish.submit):
        raise ValueError("it ends before it begins")
    if finish.has_bad_later_field:
        items.append(_BAD_LATER_FIELD)
    if finish.start and not start:
        items.append(_NO_HOSTS)

    request = _request(finish)
    eligibility = _eligibility(finish, request)
    used = _used(finish, items)
    description = _description(finish, settings, items)
    outcome = _outcome(finish)
    for index in _indexes(finish):
        task_id = task_id_of(finish.job, index)
        parent_id = str(finish.job) if index else None
        # A wait that was given up may follow a run, so its id must differ from any run's.
        allocation_id = run_id(task_id, start) if start else f"{run_id(task_id, finish.end)}/wait"
        statement = Statement(
            allocation_id=allocation_id,
            description=replace(description, task_id=task_id, parent_id=parent_id),
            request=request,
            grant=start,
            start=start,
            end=finish.end,
            granted=start is not None,
            ended=True,
            outcome=outcome,
            detail=finish.field_count,  # A whole record beats a copy that was cut short.
            suspended=_time_suspended(finish),
            slots_are_cpus=True,
            used=used,
            eligible=eligibility.eligible,
            blocked_by=eligibility.blocked_by,
        )
        items.append(Stated(line, statement))
    return items


def _indexes(finish: Finish) -> list[int]:
    """The elements that the record stands for. Pending ones that are killed together share one."""
    if finish.index >= 0:
        return [finish.index]
    if finish.ran_from:
        raise ValueError("its idx is negative, although it ran")
    if sum(map(len, finish.index_ranges)) > MAX_ARRAY:
        raise ValueError(f"the array {finish.job} has over {MAX_ARRAY:,} elements in one record")
    indexes = [index for indexes in finish.index_ranges for index in indexes]
    if not indexes:
        raise ValueError(f"it does not say which elements of the array {finish.job} have ended")
    return indexes


def _request(finish: Finish) -> int:
    """When the wait began. The record of a run may also have the requeue that ended that run."""
    wait_end = finish.ran_from or finish.end
    if finish.requeue is not None and finish.submit < finish.requeue <= wait_end:
        return finish.requeue
    return min(finish.submit, wait_end)


def _eligibility(finish: Finish, request: int) -> _Eligibility:
    """When it became eligible. For a dependency or a hold, only `ineligiblePendTime` tells."""
    if finish.exit_info == _ORPHANED and not finish.ran_from:
        return _Eligibility(None, "dependency")
    is_delayed = finish.begin is not None and finish.begin > request
    is_tracked = finish.ineligible_seconds >= 0
    if not (is_delayed or is_tracked):
        return _Eligibility(None, None)

    wait_end = finish.ran_from or finish.end
    tracked_until = request + max(finish.ineligible_seconds, 0) * SECOND
    eligible = min(max(tracked_until, finish.begin or 0), wait_end)
    if tracked_until > max(request, finish.begin or 0):
        if finish.dependency.strip():
            return _Eligibility(eligible, "dependency")
        if finish.options2 & _SUBMITTED_ON_HOLD:
            return _Eligibility(eligible, "hold")
    return _Eligibility(eligible, "delay" if is_delayed else None)


def _time_suspended(finish: Finish) -> int:
    """The part of the hold that `runTime` leaves out. LSF writes 0 for a time that it lacks."""
    if finish.ran_from is None or finish.run_seconds <= 0:
        return 0
    return max(finish.end - finish.ran_from - finish.run_seconds * SECOND, 0)


def _outcome(finish: Finish) -> str:
    if finish.status & _DONE:
        return "completed"
    if finish.exit_info == 0 and not finish.ran_from:
        return "cancelled"
    return _OUTCOMES.get(finish.exit_info, "failed")


def _used(finish: Finish, notes: list[Item]) -> Measurements | None:
    time_limit = None if finish.run_limit_seconds <= 0 else finish.run_limit_seconds
    if finish.ran_from is None:
        return measurements(notes, time_limit_seconds=time_limit)
    lacks_cpu_time = finish.user_seconds < 0 or finish.system_seconds < 0
    return measurements(
        notes,
        cpu_seconds=None if lacks_cpu_time else finish.user_seconds + finish.system_seconds,
        peak_memory=_peak_memory(finish),
        time_limit_seconds=time_limit,
    )


def _peak_memory(finish: Finish) -> float | None:
    """In GiB. `maxRMem` is sampled, so a job that ends before the first sample lacks it."""
    kib = finish.largest_process_kib if finish.peak_memory_kib <= 0 else finish.peak_memory_kib
    return None if kib <= 0 else kib / KIB_IN_A_GIB


def _description(finish: Finish, settings: SiteSettings, notes: list[Item]) -> Description:
    """The description, but for its ids. A job that never ran has the amounts that it asked for."""
    # Which hosts such a job would have had is unknown, so it is taken to ask for one.
    tasks = finish.tasks if finish.ran_from else [HostSlots("", finish.processors)]
    cpus = slots_in(finish.slots or tasks)
    if finish.last_resize in (None, finish.start):  # Only a resize takes a job below its minimum.
        cpus = max(cpus, finish.processors)
    amounts: dict[str, Amount] = {"cpu": cpus, **_memory_and_gpus(finish, tasks, settings, notes)}

    nodes = None
    if finish.ran_from:
        hosts = names_in(tasks)
        amounts["node"] = len(hosts)
        nodes = encode_nodes(hosts) if len(hosts) <= MAX_NODES else None
    shared = _shared_description(
        finish.user, finish.queue, finish.project, finish.reservation, tuple(amounts.items())
    )
    name = optional_text(finish.name[:MAX_NAME], "its jobName", MAX_NAME)
    return replace(shared, name=name, nodes=nodes)


def _memory_and_gpus(
    finish: Finish, tasks: list[HostSlots], settings: SiteSettings, notes: list[Item]
) -> dict[str, Fraction]:
    try:
        amounts = reserved(finish.requirement, tasks, settings)
    except ValueError:
        notes.append(_UNCLEAR_REQUIREMENT)
        return {}
    if any(amount > MAX_SLOTS for amount in amounts.values()):
        notes.append(_UNCLEAR_REQUIREMENT)
        return {}
    if "gpu" in amounts and len(finish.gpu_models) == 1:
        [model] = finish.gpu_models
        amounts[f"gpu:{model[:100]}"] = amounts["gpu"]
    may_have_other_unit = "memory" in amounts and settings.memory_unit is None
    if may_have_other_unit and _hints_at_other_unit(float(amounts["memory"]), finish):
        notes.append(_DOUBTFUL_UNIT)
    return amounts


def _hints_at_other_unit(reserved_gib: float, finish: Finish) -> bool:
    peak = _peak_memory(finish)
    if peak is None:
        return False
    if reserved_gib > _GIB_OF_A_LARGE_HOST * len(names_in(finish.tasks)):
        return reserved_gib > peak * _FACTOR_OF_A_WRONG_UNIT
    return peak > reserved_gib * _FACTOR_OF_A_WRONG_UNIT


@lru_cache(maxsize=4096)
def _shared_description(
    user: str, queue: str, project: str, reservation: str, amounts: tuple[tuple[str, Amount], ...]
) -> Description:
    """The part of a description that many jobs have in common, checked."""
    return checked_description(
        dict(amounts),
        username=user,
        resource_pool=queue,
        project=project,
        labels={"reservation": reservation} if reservation else None,
    )
