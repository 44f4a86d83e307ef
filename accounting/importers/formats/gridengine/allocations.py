"""Turns the row of one run of a job into a statement.

An allocation's id is `TASK@START`, in Unix seconds. Grid Engine uses a job's number again for each
rerun, and when its counter wraps around.
"""

import math
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from accounting.fileio.quantities import GIB
from accounting.importers.formats.gridengine.category import Asked, asked_in
from accounting.importers.formats.gridengine.rows import Row
from accounting.importers.formats.logged_use import measurements
from accounting.importers.items import Item, Note, Skipped, checked_description
from accounting.model.amounts import Amount
from accounting.model.description import MAX_NAME, Description, encode_nodes
from accounting.model.measurements import Measurements
from accounting.model.statements import Statement
from accounting.model.text import optional_text
from accounting.model.times import CLOCK_SKEW, SECOND

# Values of `failed`, which sge_status(5) lists.
_TO_RUN_AGAIN = (24, 25)  # It was migrated, or rescheduled.
_AFTER_THE_START = (0, *range(12, 26), 30, 37, 100)

_LOST_TIMES = Note(
    "Runs that Grid Engine logged without their times, as it does after `qmod -rj` or the loss of "
    "a host: {}. What they held cannot be counted."
)
_GPUS_OF_PARALLEL_JOB = Note(
    "Jobs with GPUs and several slots: {}. Their GPUs count once, and not for each slot.",
    warning=False,
)


class Run(NamedTuple):
    """One run of a job, or of one of its parallel tasks."""

    task_id: str
    start: int
    end: int

    @property
    def allocation_id(self) -> str:
        return f"{self.task_id}@{self.start // SECOND}"


def items_without_times(row: Row) -> list[Item]:
    """The items for a row with no start or no end. Its job stays queued, and may yet run."""
    if row.start is None and row.failed not in _AFTER_THE_START:
        return [Skipped("attempts that failed before they started")]
    skipped = Skipped("runs without times")
    return [skipped] if row.pe_task else [skipped, _LOST_TIMES]


def statement_of(row: Row, run: Run, notes: list[Item]) -> Statement:
    """The run's statement. Adds to `notes`, and raises `ValueError` to reject the row."""
    asked = asked_in(row.category, row.slots)
    for what in asked.unreadable:
        notes.append(Note(f"Jobs whose request for {what} cannot be read, and is left out: {{}}."))
    if asked.gpus and row.slots > 1:
        notes.append(_GPUS_OF_PARALLEL_JOB)
    return Statement(
        allocation_id=run.allocation_id,
        description=_description(row, asked),
        request=_request(row, run),
        grant=run.start,
        start=run.start,
        end=run.end,
        granted=True,
        ended=True,
        outcome=_outcome(row, run, asked),
        detail=row.field_count,  # A whole row beats a copy that was cut short.
        suspended=_time_suspended(row, run),
        slots_are_cpus=True,
        used=used_by(row, notes, time_limit_seconds=asked.time_limit),
    )


def used_by(
    row: Row, notes: list[Item], time_limit_seconds: Fraction | None = None
) -> Measurements | None:
    """What the processes of one row have used. Adds to `notes` for a bad figure."""
    # The figures for all processes are sampled, so a short run may have only `ru_maxrss`.
    figures = (row.peak_resident_bytes or row.peak_virtual_bytes, row.largest_process_kib * 1024)
    peak_bytes = max(figures) if all(figure >= 0 for figure in figures) else math.nan
    was_never_reported = row.failed != 0 and peak_bytes == 0 and row.cpu_seconds == 0
    return measurements(
        notes,
        cpu_seconds=None if was_never_reported else row.cpu_seconds,
        peak_memory=peak_bytes / GIB,
        time_limit_seconds=time_limit_seconds,
    )


def _request(row: Row, run: Run) -> int | None:
    """The master's clock gives the submit time, and that of the job's host gives the start."""
    if row.submit is None or row.submit > run.start + CLOCK_SKEW:
        return None
    return min(row.submit, run.start)


def _time_suspended(row: Row, run: Run) -> int:
    """The part of the hold that Univa's `wallclock` leaves out."""
    if not row.running_seconds:
        return 0
    suspended = run.end - run.start - round(row.running_seconds * SECOND)
    return suspended if suspended > SECOND else 0  # The two are not measured at the same moments.


def _outcome(row: Row, run: Run, asked: Asked) -> str:
    if row.failed in _TO_RUN_AGAIN:
        return "requeued"
    if not (row.failed or row.exit_status):
        return "completed"
    # The code of a job that was killed does not say for which limit.
    if row.failed and asked.time_limit and run.end - run.start >= asked.time_limit * SECOND:
        return "timeout"
    return "cancelled" if row.was_deleted else "failed"


def _description(row: Row, asked: Asked) -> Description:
    labels = (
        ("group", row.group),
        ("department", row.department),
        ("reservation", row.reservation),
    )
    shared = _shared_description(
        row.owner, row.queue, row.project, labels, row.slots, asked.memory, asked.gpus
    )
    return replace(
        shared,
        task_id=row.task_id,
        parent_id=None if row.array_index is None else str(row.job),
        name=optional_text(row.name[:MAX_NAME], "its job_name", MAX_NAME),
        nodes=_nodes(row.host),
    )


@lru_cache(maxsize=4096)
def _shared_description(
    owner: str,
    queue: str,
    project: str | None,
    labels: tuple[tuple[str, str | None], ...],
    slots: int,
    memory: Fraction,
    gpus: Fraction,
) -> Description:
    """The part of a description that many jobs have in common, checked."""
    amounts: dict[str, Amount] = {"cpu": slots}
    if memory:
        amounts["memory"] = memory
    if gpus:
        amounts["gpu"] = gpus
    return checked_description(
        amounts,
        username=owner,
        resource_pool=queue,
        project=project,
        labels={key: value for key, value in labels if value} or None,
    )


@lru_cache(maxsize=4096)
def _nodes(host: str) -> str | None:
    return encode_nodes([host]) if host.strip() else None
