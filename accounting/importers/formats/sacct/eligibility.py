"""When a job became eligible, and what blocked it until then, from `Eligible` and `Reason`.

`Reason` is the last one that the job ever had, so only `Eligible` says whether it was blocked.
"""

from msgspec import Struct

from accounting.fileio.problems import Note
from accounting.importers.formats.sacct.jobs import Job
from accounting.importers.items import Item
from accounting.model.times import SECOND

# Slurm makes a job eligible when its scheduler first looks at it, which is not quite at once.
_SCHEDULER_LAG = 5 * SECOND

# By how the reason begins. No other reason keeps a job from being eligible in a way that we name.
_BLOCKERS = {
    "dependency": "dependency",  # Also DependencyNeverSatisfied.
    "jobheld": "hold",
    "jobhold": "hold",  # JobHoldMaxRequeue.
    "begintime": "delay",  # Also the pause that Slurm makes after a requeue.
    "jobarraytasklimit": "limit",
}

_AFTER_START = Note("Jobs whose Eligible is after their Start, and is left unknown: {}.")


class Eligibility(Struct, frozen=True, gc=False):
    """The fields `eligible` and `blocked_by` of a statement."""

    eligible: int | None = None
    blocked_by: str | None = None


_UNKNOWN = Eligibility()


def eligibility_of(
    job: Job, request: int | None, start: int | None, notes: list[Item]
) -> Eligibility:
    """The eligibility of the job's wait, from `request` to any `start`. May add to `notes`."""
    if request is None:
        return _UNKNOWN
    if job.eligible is None:
        if not job.is_ineligible:
            return _UNKNOWN
        blocker = _blocker(job.reason)
        if blocker is None and start is None:
            blocker = "other"
        return Eligibility(blocked_by=blocker)
    if job.eligible <= request:
        return Eligibility(request)

    blocker = _blocker(job.reason)
    if blocker is None and job.eligible - request <= _SCHEDULER_LAG:
        return Eligibility(request)
    if start is not None and job.eligible > start:
        notes.append(_AFTER_START)
        return _UNKNOWN
    return Eligibility(job.eligible, blocker)


def _blocker(reason: str) -> str | None:
    reason = reason.lower()
    for beginning, blocker in _BLOCKERS.items():
        if reason.startswith(beginning):
            return blocker
    return None
