"""The parts of a resized job, which are allocations of their own, as they are in sacct.

The first part has the job's usual id, `JOB@SUBMIT`, and each later one `JOB@RESIZE`. But the log's
last line about such a job looks like any other, and the line that tells of the resize may be in
another file. So the times of resizes are kept in the source's import state. If that last line was
imported first, it is stored as the first part, and is moved once the resize is known.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from accounting.importers.formats.sacct import job_ids
from accounting.importers.items import Amend, Context, Item, SourceInfo, Stated, StateEntry
from accounting.model.allocation import REPORTED, Allocation
from accounting.model.statements import Statement
from accounting.model.times import SECOND

RESIZING = "resizing"  # The outcome of every part but the last.

_TOPIC = "resizes"
_ROUNDING = SECOND  # Slurm reads its clock once for the log, and again for the job.


class Run(NamedTuple):
    """One attempt of a job, from its submission or its requeue to its end."""

    task_id: str
    submit: int

    def id_of_part(self, begins: int) -> str:
        """The id of the part that begins at this resize, or at the submit time."""
        return f"{self.task_id}@{begins // SECOND}"


class Resize(NamedTuple):
    """A resize that a file tells of."""

    run: Run
    at: int
    line: int


class _Part(NamedTuple):
    """A part of a run that a resize ends."""

    resize: Resize
    allocation_id: str


class Resizes:
    """The resizes of one cluster's jobs: those in a file, and those that other files told of."""

    def __init__(self) -> None:
        self._in_file: list[Resize] = []
        self._times: defaultdict[Run, set[int]] = defaultdict(set)
        self._is_settled = False

    def add(self, resize: Resize) -> None:
        """Note a resize, in the first pass. Raises `ValueError` unless it is of a single job."""
        if job_ids.expand(resize.run.task_id).ids != [resize.run.task_id]:
            raise ValueError("a range of an array's tasks cannot have been resized")
        self._in_file.append(resize)

    def settle(self, source: SourceInfo, context: Context) -> Iterator[Item]:
        """Store the file's resizes, recall the others, and move what is stored as the wrong part.

        These items must come between `source` and its jobs. Only the first call gives any.
        """
        if self._is_settled:
            return
        self._is_settled = True
        for resize in self._in_file:
            name = f"{resize.run.task_id} {resize.run.submit} {resize.at}"
            yield StateEntry(_TOPIC, name)
        for name in context.recall([_TOPIC]).get(_TOPIC, {}):
            task_id, submit, at = name.rsplit(" ", 2)
            self._times[Run(task_id, int(submit))].add(int(at))
        if self._in_file:
            # With an id scheme, the writer would put a moved part back under the id that it had.
            yield source._replace(id_scheme=None)
            yield from self._move_later_parts(context)
            yield source

    def start_of_later_part(
        self, run: Run, start: int | None, end: int | None, outcome: str | None
    ) -> int | None:
        """When the part with these times began, unless it is the run's first."""
        if end is None or run not in self._times:
            return None
        latest_resize = end - 1 if outcome == RESIZING else end
        resizes = [at for at in self._times[run] if at <= latest_resize]
        return max(start or 0, *resizes) if resizes else None

    def _move_later_parts(self, context: Context) -> Iterator[Item]:
        """Give their own ids to the parts that are stored under that of an earlier one.

        A part is stored anew before it is removed, so that an interruption loses nothing.
        """
        misplaced: dict[_Part, Allocation] = {}

        def look_at(part: _Part, stored: Allocation) -> Allocation:
            if _outlasts(stored, part.resize.at):
                misplaced[part] = stored
            return stored

        # An amendment is the only way in which a reader gets to see a stored allocation.
        for part in self._ended_parts():
            yield Amend(part.allocation_id, partial(look_at, part))
        context.recall([_TOPIC])  # This waits until they have been applied.

        first_parts = []
        for part, stored in misplaced.items():
            run, at, line = part.resize
            start = self.start_of_later_part(run, stored.start, stored.end, stored.outcome) or at
            later = _as_statement(run.id_of_part(start), stored, start)
            yield Stated(line, later)
            yield Amend(part.allocation_id, lambda _: None, split_off=(later.allocation_id,))
            if stored.start is not None and stored.start < at:  # A listing saw it before that.
                first = _as_statement(part.allocation_id, stored, stored.start)
                first = replace(first, request=stored.request, end=at, outcome=RESIZING)
                first_parts.append(Stated(line, first))
        context.recall([_TOPIC])  # The removals must not overtake what is stated next.
        yield from first_parts

    def _ended_parts(self) -> Iterator[_Part]:
        """Every part but the last of each run that the file shows resized."""
        lines = {resize.run: resize.line for resize in self._in_file}
        for run, line in lines.items():
            for begins, ends in pairwise(sorted({run.submit, *self._times[run]})):
                yield _Part(Resize(run, ends, line), run.id_of_part(begins))


def _outlasts(stored: Allocation, resize: int) -> bool:
    """Whether what is stored must be a part that came after this resize."""
    if stored.ending != REPORTED or stored.end is None or not stored.granted:
        return False
    if stored.outcome == RESIZING:
        return stored.end > resize + _ROUNDING
    return stored.end >= resize


def _as_statement(allocation_id: str, stored: Allocation, start: int) -> Statement:
    """What is stored, under this id and from this start, with no wait."""
    return Statement(
        allocation_id=allocation_id,
        description=stored.description,
        request=None,
        grant=start,
        start=start,
        end=stored.end,
        granted=True,
        ended=True,
        outcome=stored.outcome,
        slots_are_cpus=stored.slots_are_cpus,
        used=stored.used,
    )
