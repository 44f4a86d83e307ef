"""A job's measured use and its time limit. CPU time and peak memory are as `seff` defines them.

Slurm writes 0 where it has measured nothing: for a step that still runs, with `--allocations`, and
on a cluster that lacks the plugin. So each of its zeros is unknown here.

`gres/gpuutil` is not read. It is the sum of the tasks' highest readings, and gives no mean.
"""

import re
from collections.abc import Callable
from functools import lru_cache

from msgspec import structs

from accounting.fileio.problems import Note, UnreadCells
from accounting.fileio.quantities import ungrouped
from accounting.fileio.time_parser import MISSING_VALUES, duration
from accounting.importers.formats.sacct import jobstats
from accounting.importers.formats.sacct.jobs import Job, UsageCells
from accounting.importers.formats.sacct.tres import UNSET_COUNTS, count_in
from accounting.importers.items import Item
from accounting.model.measurements import NO_MEASUREMENTS, QUANTITIES, Measurements
from accounting.model.times import SECOND

_GIB = 2**30
# sacct prints two decimals at most. Three would be a spreadsheet's thousands.
_NUMBER = re.compile(
    r"(?P<number>\d{1,20}(?:[.,]\d\d?)?|\d(?:[.,]\d{1,20})?e\+?\d\d?) ?(?P<prefix>[kmgtp]?)"
)
_MINUTES = re.compile(r"(?P<whole>\d+)(?:[.,]00?)?")
_POWERS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4, "p": 5}
_NO_TIME_LIMIT = ("unlimited", "partition")  # Fixed-width output cuts `Partition_Limit` short.
_LONGEST_TIME_LIMIT_TEXT = 40

_FROM_MAX_RSS = Note(
    "Jobs whose peak memory is MaxRSS, which is that of only their largest task: {}. Export "
    "TRESUsageInTot for that of all tasks.",
    warning=False,
)
_RESIZED = Note(
    "Rows of resized jobs, whose measured use cannot be divided at the resize, and is left "
    "unknown: {}."
)


def measurements_of(
    job: Job, has_finished: bool, is_resized: bool, notes: list[Item], unread: UnreadCells
) -> Measurements | None:
    """What is known of the job's use. Adds warnings to `notes`, and bad cells to `unread`.

    Until a run has finished, sacct has figures only for its finished steps, so those are left out.
    """
    limit = None
    if job.time_limit:
        try:
            limit = _time_limit(job.time_limit[:_LONGEST_TIME_LIMIT_TEXT])
        except ValueError as error:
            unread.add("time limit", job.line, str(error))
    if not has_finished or (job.usage is None and "energy=" not in job.allocated):
        return limit

    used = _measured_use(job, notes, unread)
    if used == NO_MEASUREMENTS:
        return limit
    if is_resized:
        notes.append(_RESIZED)
        return limit
    return used if limit is None else structs.replace(used, time_limit=limit.time_limit)


@lru_cache(maxsize=1024)
def _time_limit(text: str) -> Measurements | None:
    """The measurements of a job of which only this is known. A plain number is of minutes."""
    if text.lower().startswith(_NO_TIME_LIMIT):
        return None
    seconds: float
    if minutes := _MINUTES.fullmatch(ungrouped(text)):
        seconds = int(minutes["whole"]) * 60
    elif ":" not in text and text[-1].isdigit():
        raise ValueError(f"{text!r} is not a whole number of minutes")
    else:
        seconds = (duration(text, "Timelimit") or 0) / SECOND
    return Measurements(time_limit=_scaled(seconds, "time_limit_seconds")) if seconds else None


def _measured_use(job: Job, notes: list[Item], unread: UnreadCells) -> Measurements:
    """Slurm's own figures, and those of Jobstats where it has none."""
    held = job.end - job.start if job.start and job.end else None
    try:
        summary = jobstats.figures_in(job.admin_comment, held)
    except ValueError as error:
        unread.add("AdminComment", job.line, str(error))
        summary = jobstats.NO_FIGURES

    def measured(name: str, label: str, read: Callable[[], float | None]) -> int | None:
        try:
            amount = read()
            return None if amount is None else _scaled(amount, name)
        except ValueError as error:
            unread.add(label, job.line, str(error))
            return None

    def peak_gib() -> float | None:
        peak = _peak_bytes(job, notes) or summary.memory_bytes
        return None if peak is None else peak / _GIB

    return Measurements(
        cpu_time=measured("cpu_seconds", "CPU time", lambda: _cpu(job) or summary.cpu_seconds),
        peak_memory=measured("peak_memory", "peak memory", peak_gib),
        gpu_utilisation=measured("gpu_utilisation", "GPU use", lambda: summary.gpu_utilisation),
        energy=measured("energy_joules", "energy", lambda: _joules(job) or None),
    )


def _scaled(amount: float, name: str) -> int:
    """An amount of one of `QUANTITIES`, as `Measurements` keeps it."""
    quantity = QUANTITIES[name]
    if amount > quantity.limit:
        raise ValueError(f"{amount:.3g} is over the limit of {quantity.limit:,} for {name}")
    return round(amount * quantity.scale)


def _cpu(job: Job) -> float:
    """The seconds on the job's own row, or else the sum of its steps'."""
    if job.usage is not None and (own := _cpu_time(job.usage)):
        return own / SECOND
    by_step: dict[str, int] = {}
    for step in job.steps:  # Exports that were joined may repeat a step.
        by_step[step.id] = max(_cpu_time(step), by_step.get(step.id, 0))
    return sum(by_step.values()) / SECOND


def _cpu_time(cells: UsageCells) -> int:
    if cells.total_cpu and (total := duration(cells.total_cpu, "TotalCPU")):
        return total
    if not (cells.user_cpu and cells.system_cpu):
        return 0
    user, system = duration(cells.user_cpu, "UserCPU"), duration(cells.system_cpu, "SystemCPU")
    return 0 if user is None or system is None else user + system


def _peak_bytes(job: Job, notes: list[Item]) -> float:
    """The memory of the largest step. Before Slurm 22.05, a job's only step may be on its row."""
    if job.usage is None:
        return 0
    of_all_tasks = of_one_task = 0.0
    for cells in (job.usage, *job.steps):
        if total := _number(count_in(cells.totals, "mem"), "mem in TRESUsageInTot"):
            of_all_tasks = max(of_all_tasks, total)
        else:
            of_one_task = max(of_one_task, _number(cells.max_rss, "MaxRSS"))
    if of_one_task > of_all_tasks:
        notes.append(_FROM_MAX_RSS)
    return max(of_all_tasks, of_one_task)


def _joules(job: Job) -> float:
    """The job's own energy, or else its largest step's. Steps that overlap each count the node."""
    if job.usage is not None and (own := _consumed_energy(job.usage)):
        return own
    if own := _number(count_in(job.allocated, "energy"), "energy in AllocTRES"):
        return own
    return max(map(_consumed_energy, job.steps), default=0)


def _consumed_energy(cells: UsageCells) -> float:
    consumed = _number(cells.energy, "ConsumedEnergy", base=1000)
    return consumed or _number(count_in(cells.totals, "energy"), "energy in TRESUsageInTot")


def _number(text: str, column: str, base: int = 1024) -> float:
    """A number such as `3112K`, in which `K` stands for `base`. It is 0 if there is none."""
    if not text:
        return 0
    if text.isdigit() and text.isascii() and len(text) < 16:
        return int(text)
    tidy = ungrouped(text.strip().lower())
    if tidy in MISSING_VALUES or tidy in UNSET_COUNTS:
        return 0
    match = _NUMBER.fullmatch(tidy)
    if not match:
        raise ValueError(f"{column} is {text[:40]!r}, which is not an amount")
    factor: int = base ** _POWERS[match["prefix"]]
    return float(match["number"].replace(",", ".")) * factor
