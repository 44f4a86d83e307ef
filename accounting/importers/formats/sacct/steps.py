"""Finds the steps of each job in sacct's text output, for the use that was measured on them.

sacct prints a job's steps right below it, so they need not be remembered for long. In a file that
was sorted afterwards they may be anywhere. Such *strays* are gathered in the first pass.

The runs of a requeued job share an id, so a step belongs to the run during which it began.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct, structs

from accounting.fileio.problems import Note
from accounting.fileio.time_parser import Readings, TimeParser
from accounting.importers.formats.sacct.columns import Cells
from accounting.importers.formats.sacct.jobs import Job, UsageCells
from accounting.importers.formats.sacct.layout import SacctRow
from accounting.model.times import END_OF_TIME

MAX_STRAYS = 200_000

_WITHOUT_JOB = "Steps whose job has no row in the file, so that their measured use is left out: {}."
_TOO_MANY_STRAYS = Note(
    f"Over {MAX_STRAYS:,} steps are not below their jobs, so no step's measured use was read. "
    "Import the rows in the order in which sacct printed them."
)


class _JobKey(NamedTuple):
    cluster: str
    id: str


class _Stray(Struct, frozen=True, gc=False):
    start: int
    usage: UsageCells


_start_of = attrgetter("start")


def usage_cells(cells: Cells) -> UsageCells:
    """The cells of a job's or a step's row that say what it used."""
    return UsageCells(
        id=cells.id.strip(),
        total_cpu=cells.total_cpu,
        user_cpu=cells.user_cpu,
        system_cpu=cells.system_cpu,
        totals=cells.usage_totals,
        max_rss=cells.max_rss,
        energy=cells.energy,
    )


class StepFinder:
    """One file's steps. Give `survey` every row that has usage, and then call `end_survey`.

    `clock` must be its own, as a parser counts the odd times that it reads.
    """

    def __init__(self, clock: TimeParser) -> None:
        self._clock = clock
        self._last_job: SacctRow | None = None
        self._strays: defaultdict[_JobKey, list[_Stray]] = defaultdict(list)
        self._stray_count = 0
        self._without_job: Counter[_JobKey] = Counter()

    def survey(self, row: SacctRow) -> None:
        """Remember the row if it is a step that does not follow its job."""
        if not row.is_step:
            self._last_job = row
            return
        if self._last_job is not None and self.belongs_to(row, self._last_job):
            return
        self._stray_count += 1
        if self._stray_count > MAX_STRAYS:
            return
        key = _job_key(row.cells)
        self._without_job[key] += 1
        for start in filter(None, self._readings(row.cells.start)):
            self._strays[key].append(_Stray(start, usage_cells(row.cells)))

    def end_survey(self) -> None:
        for strays in self._strays.values():
            strays.sort(key=_start_of)

    def belongs_to(self, step: SacctRow, job: SacctRow) -> bool:
        """Whether a step is of this run of this job. Where a time is unknown, the id decides."""
        job_id, _, _ = step.cells.id.partition(".")
        if job_id.strip() != job.cells.id.strip() or step.cells.cluster != job.cells.cluster:
            return False
        if step.cells.start == job.cells.start:
            return True
        first = self._readings(job.cells.submit or job.cells.start)[0] or 0
        last = self._readings(job.cells.end)[-1] or END_OF_TIME
        starts = self._readings(step.cells.start)
        return any(start is None or first <= start <= last for start in starts)

    def with_steps(self, job: Job, following: list[UsageCells]) -> Job:
        """The job with the steps that followed its row, and with its strays."""
        if self._stray_count > MAX_STRAYS:
            return job  # Some of its steps may have been dropped, and the rest would mislead.
        strays = self._take_strays(job) if self._stray_count else []
        return structs.replace(job, steps=(*following, *strays))

    def notes(self) -> Iterator[Note]:
        """Warnings about the steps that went to no job, once all jobs have been read."""
        if self._stray_count > MAX_STRAYS:
            yield _TOO_MANY_STRAYS
        elif self._without_job:
            yield Note(_WITHOUT_JOB, self._without_job.total())

    def _take_strays(self, job: Job) -> list[UsageCells]:
        key = _JobKey(job.cluster or "", job.id)
        self._without_job.pop(key, None)
        strays = self._strays.get(key)
        if not strays or job.end is None:  # A later row may show the same run with its end.
            return []
        first = bisect_left(strays, job.submit or job.start or 0, key=_start_of)
        last = bisect_right(strays, job.end, key=_start_of)
        taken = [stray.usage for stray in strays[first:last]]
        del strays[first:last]
        return taken

    def _readings(self, text: str) -> Readings:
        try:
            return self._clock.readings(text, "")
        except ValueError:
            return (None,)


def _job_key(step: Cells) -> _JobKey:
    job_id, _, _ = step.id.partition(".")
    return _JobKey(step.cluster.strip(), job_id.strip())
