"""When a job ran, and how each run ended.

A job's last ad has the start of its first run and of its last, and the length of all together. An
ad of the epoch history has the start and the end of one run.
"""

from msgspec import Struct

from accounting.importers.formats.htcondor.classad import ClassAd
from accounting.importers.items import Item, Note

# Values of `JobStatus`.
REMOVED = 3
COMPLETED = 4
HELD = 5
_WAITING = (1, HELD)
_RUNNING = (2, 6, 7)  # With its output being transferred, and suspended.

_REQUEUED = "requeued"  # The outcome of a run after which its job went back to the queue.
# Values of `HoldReasonCode`, and the subcodes of the first that stand for memory and not for disk.
_OUT_OF_RESOURCES = 34
_OVER_ITS_DURATION = (46, 47)
_OUT_OF_MEMORY = (None, 0, 102)

_WITHOUT_START = Note("Jobs that ran but have no start, so RemoteWallClockTime gives it: {}.")
_WITHOUT_LENGTH = Note("Jobs that ran but do not say for how long, and so bill nothing: {}.")
_WITHOUT_TOTAL = Note(
    "Jobs that ran several times but have no RemoteWallClockTime, so only their last run is "
    "billed: {}."
)
_NEVER_STARTED = Note("Jobs that completed with no sign of having run, and so bill nothing: {}.")


class Run(Struct, frozen=True, gc=False, kw_only=True):
    """A wait, and the hold that followed it. With no start, the wait was abandoned at `end`."""

    request: int | None
    start: int | None
    end: int | None
    outcome: str
    suspended: int = 0
    is_first: bool = False


class Life(Struct, frozen=True, gc=False, kw_only=True):
    """All that a job's last ad says of its times."""

    # The runs before the last, as one hold that begins with the first and is as long as they were.
    earlier: Run | None = None
    earlier_count: int | None = None  # How many those were, if that is known.
    last: Run | None = None
    abandoned: Run | None = None  # The wait in which the job was removed.


def run_of_epoch(ad: ClassAd) -> Run:
    """The run at whose end an ad of the epoch history was written."""
    start, end = ad.time("JobCurrentStartDate"), ad.time("EpochWriteDate")
    if start is None or end is None or end < start:
        raise ValueError("its run needs a JobCurrentStartDate, and an EpochWriteDate after that")
    is_first = (ad.time("JobStartDate") or start) >= start
    if is_first:
        request = ad.time("QDate")
        suspended = ad.duration("CumulativeSuspensionTime")
    else:
        request = _end_of_previous_run(ad, start)
        suspended = ad.duration("UncommittedSuspensionTime")
    # The attributes of an exit stay in the ad when a later run is evicted or held.
    was_stopped = (ad.time("LastVacateTime") or 0) >= start or ad.has("HoldReasonCode")
    has_exited = ad.has("ExitCode") or ad.is_true("ExitBySignal")
    return Run(
        request=request,
        start=start,
        end=end,
        outcome=_outcome_of_exit(ad) if has_exited and not was_stopped else _outcome_of_stop(ad),
        suspended=min((suspended or 0) + _unfinished_suspension(ad, start, end), end - start),
        is_first=is_first,
    )


def life_of(ad: ClassAd, notes: list[Item]) -> Life:
    """The runs and waits of a job that has left the queue. Adds to `notes` what it cannot tell."""
    submitted = ad.time("QDate")
    if submitted is None:
        raise ValueError("it has no QDate")
    completed = ad.time("CompletionDate")
    left = completed or ad.time("EnteredCurrentStatus")
    # A job that stays in the queue for its output to be fetched may be removed after it completed.
    has_completed = completed is not None or ad.number("JobStatus") == COMPLETED
    outcome = _outcome_of_exit(ad) if has_completed else "cancelled"
    total = ad.duration("RemoteWallClockTime")

    first_start = ad.time("JobStartDate")
    start = ad.time("JobCurrentStartDate") or first_start
    if start is None and total:
        if left is None or left - total < submitted:
            raise ValueError("it has no start, and its RemoteWallClockTime does not fit its times")
        start = left - total
        notes.append(_WITHOUT_START)
    if start is None:
        if has_completed:
            notes.append(_NEVER_STARTED)
        wait = Run(request=submitted, start=None, end=left, outcome=outcome, is_first=True)
        return Life(abandoned=wait)

    is_only_run = first_start is None or first_start >= start
    length = _length_of_last_run(ad, start, total, is_only_run=is_only_run)
    if length is None:
        notes.append(_WITHOUT_LENGTH)
    end = None if length is None else start + length

    abandoned = None
    if not has_completed and ad.number("LastJobStatus") in _WAITING and end and left and left > end:
        abandoned = Run(request=end, start=None, end=left, outcome=outcome)
        outcome = _outcome_of_stop(ad)

    earlier = earlier_count = None
    request: int | None = submitted
    suspended = ad.duration("CumulativeSuspensionTime") or 0
    if first_start is not None and not is_only_run:
        if total is None:
            notes.append(_WITHOUT_TOTAL)
        else:
            earlier = _earlier_runs(ad, submitted, first_start, total - (length or 0))
            suspended -= earlier.suspended
        earlier_count = _count_earlier_runs(ad, first_start)
        request = _last_request(ad, start, earlier if earlier_count == 1 else None)
    if end is not None:
        suspended = min(suspended + _unfinished_suspension(ad, start, end), end - start)
    last = Run(
        request=request,
        start=start,
        end=end,
        outcome=outcome,
        suspended=suspended,
        is_first=is_only_run,
    )
    return Life(earlier=earlier, earlier_count=earlier_count, last=last, abandoned=abandoned)


def _length_of_last_run(
    ad: ClassAd, start: int, total: int | None, *, is_only_run: bool
) -> int | None:
    """HTCondor's own count if it has one, and otherwise the time until the run's end."""
    if is_only_run and total:
        return total
    length = ad.duration("LastRemoteWallClockTime") if total else None
    if length is None:
        ends = [ad.time("CompletionDate"), ad.time("LastVacateTime")]
        if ad.number("JobStatus") == COMPLETED or ad.number("LastJobStatus") in _RUNNING:
            ends.append(ad.time("EnteredCurrentStatus"))
        length = next((end - start for end in ends if end and end >= start), None)
    if length is None:
        return None if total is None else 0  # The earlier runs then have all of the total.
    return min(length, total) if total else length


def _earlier_runs(ad: ClassAd, submitted: int, first_start: int, length: int) -> Run:
    length = max(length, 0)
    # Suspension is committed when a run completes or checkpoints. The rest fell in evicted runs.
    in_all = ad.duration("CumulativeSuspensionTime") or 0
    uncommitted = max(in_all - (ad.duration("CommittedSuspensionTime") or 0), 0)
    return Run(
        request=submitted,
        start=first_start,
        end=first_start + length,
        outcome=_REQUEUED,
        suspended=min(uncommitted, length),
        is_first=True,
    )


def _count_earlier_runs(ad: ClassAd, first_start: int) -> int | None:
    previous_start = ad.time("JobLastStartDate")
    if previous_start == first_start:
        return 1
    starts = int(ad.amount("NumShadowStarts") or 0)
    least = 2 if previous_start else 1
    return starts - 1 if least < starts < 2**31 else None


def _last_request(ad: ClassAd, start: int, previous_run: Run | None) -> int | None:
    """When a job went back to the queue before its last run, if its ad still shows that."""
    if previous_run is not None and previous_run.end is not None:
        return min(previous_run.end, start)
    vacated, previous_start = ad.time("LastVacateTime"), ad.time("JobLastStartDate")
    if vacated and previous_start and previous_start <= vacated <= start:
        return vacated
    return None


def _end_of_previous_run(ad: ClassAd, start: int) -> int | None:
    """While a job runs, the attributes that are called `Last` are those of the run before."""
    previous_start, length = ad.time("JobLastStartDate"), ad.duration("LastRemoteWallClockTime")
    if previous_start is None or length is None or previous_start + length > start:
        return None
    return previous_start + length


def _unfinished_suspension(ad: ClassAd, start: int, end: int) -> int:
    """How long a run that ended in suspension had been in it. No total includes that."""
    since = ad.time("LastSuspensionTime")
    return end - since if since and start <= since <= end else 0


def _outcome_of_stop(ad: ClassAd) -> str:
    """The outcome of a run that was evicted, or that put its job on hold."""
    code = ad.number("HoldReasonCode")
    if code == _OUT_OF_RESOURCES and ad.number("HoldReasonSubCode") in _OUT_OF_MEMORY:
        return "out_of_memory"
    return "timeout" if code in _OVER_ITS_DURATION else _REQUEUED


def _outcome_of_exit(ad: ClassAd) -> str:
    success = ad.number("JobSuccessExitCode") or 0
    has_failed = ad.is_true("ExitBySignal") or ad.number("ExitCode") not in (None, success)
    return "failed" if has_failed else "completed"
