"""What a log in the Standard Workload Format says of a job's measured use and its eligibility."""

from functools import lru_cache

from msgspec import Struct

from accounting.importers.formats.logged_use import KIB_IN_A_GIB, figure, measurements
from accounting.importers.items import Note
from accounting.model.measurements import Measurements

_ENDS_TO_KEEP_AT_LEAST = 10_000


class WrittenUse(Struct, frozen=True, gc=False):
    """The measurements on a job's line."""

    used: Measurements | None
    notes: tuple[Note, ...] = ()  # Warnings of those that were left out.


@lru_cache(maxsize=4096)  # Many logs have only the requested time, which has few values.
def written_use(cpu_time: str, memory: str, requested_time: str, processors: int) -> WrittenUse:
    """The use of the whole job. Its CPU time and its memory are written for each processor."""
    notes: list[Note] = []
    used = measurements(
        notes,
        cpu_seconds=_multiplied(cpu_time, processors),
        peak_memory=_multiplied(memory, processors / KIB_IN_A_GIB),
        time_limit_seconds=_multiplied(requested_time, 1),
    )
    return WrittenUse(used, tuple(notes))


def _multiplied(text: str, factor: float) -> float | None:
    """A field times a factor. A negative field is unknown, and so is any with no processors."""
    amount = figure(text)
    return None if amount < 0 or factor <= 0 else amount * factor


class JobEnds:
    """When the jobs of one log ended, as far as a later job may have had to wait for that.

    A log is in the order of its submit times, so an end that lies before one is of no more use.
    """

    def __init__(self) -> None:
        self._by_job_number: dict[int, int] = {}
        self._size_to_prune_at = _ENDS_TO_KEEP_AT_LEAST

    def add(self, job_number: int, submit: int, end: int) -> None:
        ends = self._by_job_number
        ends[job_number] = end
        if len(ends) > self._size_to_prune_at:
            self._by_job_number = {number: time for number, time in ends.items() if time > submit}
            self._size_to_prune_at = max(2 * len(self._by_job_number), _ENDS_TO_KEEP_AT_LEAST)

    def end_during(self, job_number: int, submit: int, start: int) -> int | None:
        """When this job ended, if that was during another's wait from `submit` to `start`."""
        end = self._by_job_number.get(job_number)
        return end if end is not None and submit < end <= start else None
