"""Turns one of sacct's jobs into allocations: one for a job, and several for a range of an array.

An allocation's id is `JOB@TIME`, with the submit time in Unix seconds. Slurm uses a job's id again
after a requeue or a resize, and when its counter wraps around.
"""

from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from accounting.fileio.problems import Note, UnreadCells
from accounting.importers.formats.sacct import job_ids
from accounting.importers.formats.sacct.bounds import ExportBounds
from accounting.importers.formats.sacct.eligibility import eligibility_of
from accounting.importers.formats.sacct.hostlists import nodes_in
from accounting.importers.formats.sacct.jobs import Job
from accounting.importers.formats.sacct.measurements import measurements_of
from accounting.importers.formats.sacct.revoked import revocation
from accounting.importers.formats.sacct.tres import amounts_of
from accounting.importers.items import CompleteListing, Context, Item, Stated
from accounting.model.description import MAX_NAME, UNKNOWN, Description, checked_fields
from accounting.model.statements import Extra, Statement
from accounting.model.text import optional_text
from accounting.model.times import FIRST_REAL, SECOND

_STATES_WITH_NO_END = ("pending", "running", "suspended")  # Unless `--truncate` has made one up.
_UNFINISHED_STATES = (*_STATES_WITH_NO_END, "completing", "configuring", "stopped")

_TRUNCATED = Note(
    "Rows that --truncate (-T) cut off at the end of the window: {}. Their waits and suspensions "
    "may be wrong until the other windows, or an export without -T, are imported."
)
_WITHOUT_START = Note("Jobs that ran but have no Start, so their elapsed time gives it: {}.")
_WITHOUT_END = Note("Jobs that are over but have no End, so their elapsed time gives it: {}.")
_WITHOUT_LENGTH = Note(
    "Jobs that are over but have neither an End nor an elapsed time, and so bill nothing: {}."
)
_RANGE_CUT_SHORT = Note("Array ranges that sacct cut short: {}. Export with SLURM_BITSTR_LEN=0.")


class _JobTimes(Struct, gc=False, kw_only=True):
    """What happened to a job, which its row's own times do not always say."""

    request: int | None
    start: int | None  # `None` if it has not run.
    end: int | None
    last_sign: int
    ended: bool
    # It ran and is over, with no End. Its end is then stated as inferred, so that an export which
    # has the true one corrects it.
    lacks_end: bool
    truncated: bool  # The row's End is certainly the edge of the export's window.
    ends_at_edge: bool  # The row's End may be that edge.


class _OwnerNames(NamedTuple):
    """Whom a job counts for: its `Owner`, but for the source."""

    username: str
    resource_pool: str
    project: str | None


def items_of(job: Job, bounds: ExportBounds, context: Context, unread: UnreadCells) -> list[Item]:
    """The job's allocations, after any notes about it. Raises `ValueError` to reject the row.

    A bad measurement rejects nothing, and is added to `unread`.
    """
    items: list[Item] = []
    state = job.state.partition(" ")[0].rstrip("+").lower()  # As in "CANCELLED by 0".
    timeline = _timeline(job, state, bounds, items)
    first_time = timeline.request or timeline.start
    if first_time is None:
        raise ValueError("it has neither a submit time nor a start")
    id_suffix = f"@{(job.submit_for_id or first_time) // SECOND}"

    if state == "revoked":
        ids = job_ids.expand(job.id).ids
        return [item for job_id in ids for item in revocation(job_id + id_suffix)]
    if timeline.lacks_end:
        if not context.is_plausible(timeline.last_sign):
            raise ValueError("it has no end, and its elapsed time reaches into the future")
        items.append(_WITHOUT_END if job.elapsed is not None else _WITHOUT_LENGTH)

    suspended = _time_suspended(job, state, timeline, context)
    _start_at_resize(timeline)
    scope = _array_scope(job, timeline, id_suffix) if "[" in job.id else None
    if scope and job.id.endswith("]") and "..." not in job.id:
        items.append(CompleteListing(scope))
    extra = _extra(job, timeline, bounds, scope)

    ran = timeline.start is not None
    amounts = amounts_of(job.allocated, job.requested, job.older_columns, ran)
    items += amounts.notes
    owner = _owner_names(job.user, job.partition, job.account)
    name = optional_text(job.name[:MAX_NAME], "JobName")
    labels = _labels(job.qos)
    nodes = nodes_in(job.nodes) if ran else None
    outcome = _outcome(state) if timeline.ended else None
    detail = _detail(job) if timeline.end and not timeline.ends_at_edge else 0
    named = job_ids.expand(job.id)
    if named.is_cut_short:
        items.append(_RANGE_CUT_SHORT)
    is_resized = state == "resizing" or timeline.request != job.submit
    used = measurements_of(job, ran and timeline.ended, is_resized, items, unread)
    eligibility = eligibility_of(job, timeline.request, timeline.start, items)

    for job_id in named.ids:
        description = Description(
            username=owner.username,
            resource_pool=owner.resource_pool,
            project=owner.project,
            slots=amounts.slots,
            resources=amounts.resources,
            labels=labels,
            task_id=job_id,
            parent_id=named.parent,
            name=name,
            nodes=nodes,
        )
        statement = Statement(
            job_id + id_suffix,  # With one keyword more, Python would build a dict for each call.
            description,
            request=timeline.request,
            grant=timeline.start,
            start=timeline.start,
            end=timeline.end,
            granted=ran,
            ended=timeline.ended,
            outcome=outcome,
            detail=detail,
            suspended=suspended,
            slots_are_cpus=True,
            extra=extra,
            used=used,
            eligible=eligibility.eligible,
            blocked_by=eligibility.blocked_by,
        )
        items.append(Stated(job.line, statement))
    return items


def _timeline(job: Job, state: str, bounds: ExportBounds, notes: list[Item]) -> _JobTimes:
    """Work out whether and when the job ran and ended. Adds to `notes` where it has to infer."""
    start, end, last_sign = job.start, job.end, job.last_sign
    if state == "pending" or job.nodes.lower() == "none assigned":
        ran = False
    else:
        if start is None and end and job.elapsed:
            start = end - job.elapsed - (job.suspended or 0)
            if start < (job.submit or FIRST_REAL):
                raise ValueError("it has no start, and its elapsed time reaches back too far")
            notes.append(_WITHOUT_START)
        ran = start is not None
    if state == "cancelled" and start == end and not job.nodes:
        ran = False  # Older releases give such a job a start, and only its nodes could tell.

    ends_at_edge = bounds.may_have_cut_end(end)
    truncated = False
    if end is not None:
        starts_later = start is not None and start > end  # That is, after the window.
        if state in _STATES_WITH_NO_END or (ends_at_edge and starts_later):
            truncated = True
            ran = ran and not starts_later
            last_sign, end = end, None
            notes.append(_TRUNCATED)

    ended = end is not None or (
        state != "" and state not in _UNFINISHED_STATES and not ends_at_edge
    )
    return _JobTimes(
        request=job.submit,
        start=start if ran else None,
        end=end,
        last_sign=last_sign,
        ended=ended,
        lacks_end=ran and ended and end is None,
        truncated=truncated,
        ends_at_edge=ends_at_edge,
    )


def _time_suspended(job: Job, state: str, timeline: _JobTimes, context: Context) -> int:
    """How long the job was suspended: the part of its hold that its elapsed time leaves out."""
    if timeline.start is None:
        return 0
    if job.elapsed is None:
        suspended = job.suspended or 0
    else:
        held = (timeline.end or timeline.last_sign) - timeline.start
        suspended = max(held - job.elapsed, 0)
    if state == "suspended" and not timeline.truncated:
        suspended += max(context.as_of - timeline.last_sign, 0)  # It is suspended still.
    return suspended


def _start_at_resize(timeline: _JobTimes) -> None:
    """Correct the second row of a resized job, which starts at the resize and has no wait.

    In that row, Submit is the time of the resize, and Start is still that of the first part.
    """
    request, start = timeline.request, timeline.start
    if start and request and start < request <= (timeline.end or timeline.last_sign):
        timeline.request, timeline.start = None, request


def _array_scope(job: Job, timeline: _JobTimes, id_suffix: str) -> str | None:
    """The scope that a range of an array's tasks lists, if they are pending.

    Such a range names all that still waits of its array, so it ends the other tasks' waits.
    """
    if timeline.start is not None or timeline.ended or timeline.truncated:
        return None
    return job.id[:40].partition("_")[0] + id_suffix


def _extra(job: Job, timeline: _JobTimes, bounds: ExportBounds, scope: str | None) -> Extra | None:
    """What the row says beyond a plain statement. For most finished jobs that is nothing."""
    cut_start = bounds.may_have_cut_start(timeline.start) and timeline.start != timeline.request
    reason = "" if job.reason == "None" else job.reason  # Slurm keeps it once the wait is over.
    end_is_unknown = timeline.lacks_end or not timeline.ended
    if not (cut_start or timeline.ends_at_edge or reason or end_is_unknown):
        return None
    return Extra(
        reason=optional_text(reason, "Reason"),
        scope=scope,
        cut_start=cut_start,
        cut_end=timeline.truncated or timeline.ends_at_edge,
        alive_until=timeline.last_sign if end_is_unknown else None,
    )


def _detail(job: Job) -> int:
    """How many of the optional columns the row has.

    Of two exports that both know a job's end, the one with more columns is the detailed one.
    """
    has_column = (
        job.user != "",
        job.account != "",
        job.partition != "",
        job.submit is not None,
        job.older_columns is None,
        job.elapsed is not None,
    )
    return sum(has_column)


@lru_cache(maxsize=4096)
def _owner_names(user: str, partitions: str, account: str) -> _OwnerNames:
    """The checked names. A pending job may list several partitions, and is put under the first."""
    return _OwnerNames(
        username=optional_text(user, "User") or UNKNOWN,
        resource_pool=optional_text(partitions.partition(",")[0], "Partition") or UNKNOWN,
        project=optional_text(account, "Account"),
    )


@lru_cache(maxsize=256)
def _labels(qos: str) -> str | None:
    """A job's labels, of which its QOS is the only one."""
    if qos in ("", "Unknown"):  # JSON has that where Slurm cannot find the name.
        return None
    return str(checked_fields({"labels": {"qos": qos}})["labels"])


@lru_cache(maxsize=64)
def _outcome(state: str) -> str | None:
    return optional_text(state, "State")
