"""What a log in the Standard Workload Format says of a job's measured use and its eligibility."""

from decimal import Decimal
from functools import lru_cache

from msgspec import Struct

from accounting.model.measurements import QUANTITIES, Measurements

_KILOBYTES_IN_A_GIB = 2**20
_ENDS_TO_KEEP_AT_LEAST = 10_000


class WrittenUse(Struct, frozen=True, gc=False):
    """The measurements on a job's line."""

    used: Measurements | None
    has_fault: bool  # One of them was left out, as it is no number or is past its limit.


@lru_cache(maxsize=4096)  # Many logs have only the requested time, which has few values.
def written_use(cpu_time: str, memory: str, requested_time: str, processors: int) -> WrittenUse:
    """The use of the whole job. Its CPU time and its memory are written for each processor."""
    fields = [("time_limit_seconds", requested_time, Decimal(1))]
    if processors > 0:
        fields.append(("cpu_seconds", cpu_time, Decimal(processors)))
        fields.append(("peak_memory", memory, Decimal(processors) / _KILOBYTES_IN_A_GIB))
    values = {}
    has_fault = False
    for name, text, factor in fields:
        quantity = QUANTITIES[name]
        try:
            amount = Decimal(text) * factor
        except ArithmeticError:
            has_fault = True
            continue
        if amount > quantity.limit:
            has_fault = True
        # A job may use no CPU time. But with no memory or no time limit, those were not recorded.
        elif amount > 0 or (amount == 0 and name == "cpu_seconds"):
            values[quantity.field] = round(amount * quantity.scale)
    return WrittenUse(Measurements(**values) if values else None, has_fault)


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
