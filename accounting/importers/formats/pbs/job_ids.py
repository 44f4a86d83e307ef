"""The ids of jobs, and of the allocations that are made of them.

A job is `7.server`. The array `7[].server` has subjobs such as `7[2].server`. Older releases of
Torque call those `7.server` and `7-2.server`. The server's name may be left out.

PBS uses a job's number again, so each allocation's id has a time in seconds too.
"""

import re

from msgspec import Struct

from accounting.model.text import checked_text
from accounting.model.times import SECOND

MAX_ARRAY = 100_000  # The most subjobs that one record may stand for.

_MAX_ID = 200  # Characters. This leaves room for what an allocation's id adds.
_ID = re.compile(
    r"(?P<number>[0-9]+)(?:\[(?P<indices>[-0-9,:]*)\]|-(?P<index>[0-9]+))?(?P<server>[.@]\S+)?"
)
_RESERVATION = re.compile(r"[RSM][0-9]")  # An advance, a standing or a maintenance one.
_RANGE = re.compile(r"(?P<first>[0-9]{1,10})(?:-(?P<last>[0-9]{1,10})(?::(?P<step>[0-9]{1,10}))?)?")


class JobId(Struct, frozen=True, gc=False):
    """A job's id, and its place in an array."""

    text: str
    array: str | None = None  # The id of the array that it is a subjob of.
    indices: str | None = None  # What stands in its square brackets, if it has any.

    @property
    def is_whole_array(self) -> bool:
        return self.indices == ""

    @property
    def is_range(self) -> bool:
        """Whether it names several subjobs, as `qdel '7[2-5]'` does."""
        return bool(self.indices) and not str(self.indices).isdigit()

    @property
    def has_plain_array(self) -> bool:
        """Whether it is a subjob whose array's id looks like that of any other job."""
        return self.array is not None and self.indices is None


def is_reservation(text: str) -> bool:
    return _RESERVATION.match(text) is not None


def job_id(text: str) -> JobId:
    """Raises `ValueError` if the text is no job's id."""
    match = _ID.fullmatch(checked_text(text, "the job's id", _MAX_ID))
    if match is None:
        raise ValueError(f"the job's id is {text[:40]!r}, which is not of a form that PBS uses")
    number, indices, server = match["number"], match["indices"], match["server"] or ""
    if match["index"]:
        return JobId(text, array=number + server)
    return JobId(text, array=f"{number}[]{server}" if indices else None, indices=indices)


def subjobs(job: JobId, indices: str) -> list[JobId]:
    """The subjobs of a job's array that have these indices, such as `1-9:2` or `1,4-6%2`."""
    ranges = []
    for part in indices.partition("%")[0].split(","):  # A limit on running subjobs may follow.
        match = _RANGE.fullmatch(part)
        if match:
            first, step = int(match["first"]), max(int(match["step"] or 1), 1)
            ranges.append(range(first, int(match["last"] or first) + 1, step))
        if not (match and ranges[-1]):
            raise ValueError(f"the array's indices {indices[:40]!r} are not a range such as 1-9:2")
    if sum(map(len, ranges)) > MAX_ARRAY:
        raise ValueError(f"the array has over {MAX_ARRAY:,} subjobs in one record")
    array = job.array or job.text
    return [
        JobId(array.replace("[]", f"[{index}]", 1), array, str(index))
        for some_indices in ranges
        for index in some_indices
    ]


def run_id(job: str, start: int) -> str:
    """The allocation of a run, with the wait before it."""
    return f"{job}@{start // SECOND}"


def queued_id(job: str, time: int) -> str:
    """The allocation of a job that has never run. It gives way to the job's first run."""
    return f"{job}@{time // SECOND}/queued"


def restarted_id(job: str, stamp: int) -> str:
    """The allocation of a run from a checkpoint, for as long as no record describes that run."""
    return f"{job}@{stamp // SECOND}/restarted"


def requeued_id(run: str) -> str:
    """The allocation of the wait after a run. It gives way to the next run."""
    return f"{run}/requeued"


def resized_id(run: str, number: int) -> str:
    """The allocation of a run after it has given up nodes so many times."""
    return f"{run}/resized/{number}"
