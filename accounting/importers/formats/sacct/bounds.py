"""The span of time that an export covers. sacct does not print it, so it comes from the jobs."""

from dataclasses import dataclass

from accounting.importers.formats.sacct.jobs import Job
from accounting.model.times import END_OF_TIME, SECOND

_MINUTE = 60 * SECOND


@dataclass(slots=True)
class ExportBounds:
    """The first start, the last end and the last sign of life among a file's jobs.

    `sacct --truncate` cuts jobs off at the edges of the window that was asked for. Those are then
    the first start and the last end, and are taken to lie on a whole minute.
    """

    first_start: int = END_OF_TIME
    last_end: int = 0
    as_of: int | None = None  # When the export was made, as far as its jobs tell.
    has_submits: bool = False  # Whether any job has a submit time.

    def include(self, job: Job) -> None:
        """Widen the bounds to cover the job."""
        if job.start:
            self.first_start = min(self.first_start, job.start)
        if job.end:
            self.last_end = max(self.last_end, job.end)
        if job.last_sign > (self.as_of or 0):
            self.as_of = job.last_sign
        if job.submit is not None:
            self.has_submits = True

    def covers(self, start: int | None, end: int | None) -> bool:
        """Whether both times are known, in order, and inside the bounds."""
        if start is None or end is None:
            return False
        return self.first_start <= start <= end <= self.last_end

    def may_have_cut_start(self, start: int | None) -> bool:
        """Whether this start may be only the beginning of the export's window."""
        return start == self.first_start and self.first_start % _MINUTE == 0

    def may_have_cut_end(self, end: int | None) -> bool:
        """Whether this end may be only the end of the export's window."""
        return end == self.last_end and self.last_end % _MINUTE == 0
