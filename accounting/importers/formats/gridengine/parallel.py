"""The tasks of tightly integrated parallel jobs, which have rows of their own.

Each such row repeats all of its job's slots, so it is no hold. But the job's own row lacks what the
tasks used, and their hosts. The rows may be in different files, and a task's does not say to which
run of the job it belongs. So the runs and the tasks are kept in the source's import state, and a
job's runs are amended whenever a file has more of either.
"""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from accounting.importers.formats.gridengine.allocations import Run, used_by
from accounting.importers.formats.gridengine.rows import Row
from accounting.importers.items import Amend, Context, Item, Note, Skipped, StateEntry
from accounting.model.allocation import Allocation
from accounting.model.description import MAX_NODES, encode_checked_nodes
from accounting.model.measurements import NO_MEASUREMENTS, QUANTITIES
from accounting.model.text import checked_text
from accounting.model.times import SECOND

_MAX_UNCHECKED = 5000
_CLOCKS_OF_HOSTS = 60 * SECOND  # By so much, a task may seem to lie outside its job's run.
_LONGEST_TASK_NAME = 20  # It begins with a number that is unique on its host.


class _Task(NamedTuple):
    """One process that a job started. What is unknown of its use is 0."""

    start: int
    end: int
    host: str
    cpu_time: int
    peak_memory: int


class ParallelJobs:
    """The parallel jobs of a file whose tasks have yet to be added up.

    That is done in batches, since it reads from the database.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._unchecked: set[str] = set()  # Task ids, as in `Run`.
        self._lacking_a_run: set[str] = set()

    @property
    def is_full(self) -> bool:
        return len(self._unchecked) >= _MAX_UNCHECKED

    def add_run(self, run: Run) -> StateEntry:
        """Note the row of a parallel job itself."""
        self._unchecked.add(run.task_id)
        return StateEntry(_topic(run.task_id), json.dumps([run.start]), run.end)

    def add_task(self, row: Row, run: Run) -> list[Item]:
        """Note the row of a task, and return its items. Raises `ValueError` to reject it."""
        host = checked_text(row.host, "its hostname")
        name = checked_text((row.pe_task or "")[:_LONGEST_TASK_NAME], "its pe_taskid")
        items: list[Item] = [Skipped("tasks of parallel jobs", is_counted_elsewhere=True)]
        used = used_by(row, items) or NO_MEASUREMENTS
        for quantity, value in (("cpu", used.cpu_time), ("memory", used.peak_memory)):
            key = json.dumps([run.start, run.end, host, name, quantity], ensure_ascii=False)
            items.append(StateEntry(_topic(run.task_id), key, value or 0))
        self._unchecked.add(run.task_id)
        return items

    def add_up_tasks(self) -> Iterator[Amend]:
        """Amend the runs of the jobs that have been noted, by all of their tasks in any file."""
        state = self._context.recall(map(_topic, self._unchecked))
        for task_id in sorted(self._unchecked):
            runs, tasks = _runs_and_tasks(task_id, state.get(_topic(task_id), {}))
            self._lacking_a_run.discard(task_id)
            if not tasks:
                continue
            tasks_by_run: defaultdict[Run | None, list[_Task]] = defaultdict(list)
            for task in tasks:
                tasks_by_run[_run_of(task, runs)].append(task)
            if None in tasks_by_run:
                self._lacking_a_run.add(task_id)
            for run in runs:  # Also one with none, since an earlier file may have given it some.
                yield Amend(run.allocation_id, partial(_with_tasks, tasks_by_run[run]))
        self._unchecked.clear()

    def notes(self) -> Iterator[Note]:
        if self._lacking_a_run:
            message = "Parallel jobs whose tasks will count once the job's own row is imported: {}."
            yield Note(message, len(self._lacking_a_run), warning=False)


def _topic(task_id: str) -> str:
    return f"attempts of {task_id}"


def _runs_and_tasks(task_id: str, entries: Mapping[str, int]) -> tuple[list[Run], list[_Task]]:
    """A job's runs in the order of time, and its tasks, from its entries in the import state."""
    runs = []
    figures: defaultdict[tuple[int, int, str, str], dict[str, int]] = defaultdict(dict)
    for key, value in entries.items():
        match json.loads(key):
            case [start]:
                runs.append(Run(task_id, start, value))
            case [start, end, host, name, quantity]:
                figures[start, end, host, name][quantity] = value
    tasks = [
        _Task(start, end, host, used.get("cpu", 0), used.get("memory", 0))
        for (start, end, host, _name), used in figures.items()
    ]
    return sorted(runs), tasks


def _run_of(task: _Task, runs: list[Run]) -> Run | None:
    """The run that is nearest to the middle of a task, if any is near."""
    middle = (task.start + task.end) // 2

    def distance(run: Run) -> int:
        return max(run.start - middle, middle - run.end, 0)

    later = bisect_right(runs, middle, key=lambda run: run.start)
    nearest = min(runs[max(later - 1, 0) : later + 1], key=distance, default=None)
    return nearest if nearest and distance(nearest) <= _CLOCKS_OF_HOSTS else None


def _with_tasks(tasks: list[_Task], job: Allocation) -> Allocation:
    """A run as its own row gives it, with the use and the hosts of its tasks."""
    if not tasks:
        return job
    own = job.used or NO_MEASUREMENTS
    cpu_time = None
    if own.cpu_time is not None:
        cpu_time = _within_limit(own.cpu_time + sum(task.cpu_time for task in tasks), "cpu_seconds")
    peak_memory = _within_limit((own.peak_memory or 0) + _peak_memory(tasks), "peak_memory")
    used = replace(own, cpu_time=cpu_time, peak_memory=peak_memory or None)

    hosts = {task.host for task in tasks}.union(json.loads(job.description.nodes or "[]"))
    nodes = encode_checked_nodes(hosts) if len(hosts) <= MAX_NODES else None
    return replace(
        job,
        description=replace(job.description, nodes=nodes),
        used=None if used == NO_MEASUREMENTS else used,
    )


def _peak_memory(tasks: list[_Task]) -> int:
    """The greatest sum of the peaks of tasks that ran at one time."""
    changes = []
    for task in tasks:
        changes.append((task.start, task.peak_memory))
        changes.append((max(task.end, task.start + 1), -task.peak_memory))
    return max(accumulate(change for _time, change in sorted(changes)))


def _within_limit(total: int, name: str) -> int | None:
    quantity = QUANTITIES[name]
    return total if total <= quantity.limit * quantity.scale else None
