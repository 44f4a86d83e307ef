"""Turns one job of a listing into allocations: several for a range of an array, or a resize."""

from msgspec.structs import replace

from accounting.fileio.json_node import Node
from accounting.fileio.problems import UnreadCells
from accounting.importers.formats.sacct.eligibility import Eligibility, eligibility_of
from accounting.importers.formats.sacct.jobs import Job
from accounting.importers.formats.slurmctld import statements
from accounting.importers.formats.slurmctld.resizes import RESIZING, Run
from accounting.importers.formats.squeue.amounts import ListedAmounts, amounts_of
from accounting.importers.formats.squeue.timelines import Timeline, time_suspended, timeline_of
from accounting.importers.formats.squeue.values import Stage, State, instant, number, state_of
from accounting.importers.items import CompleteListing, Context, Item, Note, Skipped, Stated
from accounting.model.statements import Extra, Statement
from accounting.model.text import optional_text
from accounting.model.times import SECOND

# The scope of all open jobs. Below it, each job has one, and so have an array's unstarted tasks.
ALL_JOBS = "job/"

# While a job is pending for one of these reasons, nobody knows when it will be eligible.
_BLOCKED_UNTIL_FURTHER_NOTICE = ("Dependency", "JobHeld", "JobHold", "JobArrayTaskLimit")

_REQUEUING = Skipped("jobs that are between two runs")
_REST_OF_AN_ARRAY = Skipped("ends of arrays that name no task", is_counted_elsewhere=True)
_NO_USER = Note("Jobs that have a user_id but no user_name, and so count for `unknown`: {}.")
_RESIZED = Note(
    "Resized jobs, whose time before the resize counts only as far as another file shows it: {}."
)


def task_id_of(job: Node) -> str:
    """The job's id as sacct's column JobID gives it."""
    if array := number(job["array_job_id"]):
        if (task := number(job["array_task_id"])) is not None:
            return f"{array}_{task}"
        if tasks := job["array_task_string"].text():
            return f"{array}_[{tasks}]"
    if leader := number(job["het_job_id"]):
        return f"{leader}+{number(job['het_job_offset']) or 0}"
    job_id = number(job["job_id"])
    if job_id is None:
        raise ValueError("job_id is missing")
    return str(job_id)


def items_of(line: int, job: Node, as_of: int, context: Context, unread: UnreadCells) -> list[Item]:
    """The job's allocations, and any notes about it. Raises `ValueError` to reject it."""
    task_id, state = task_id_of(job), state_of(job)
    if state.stage is Stage.REQUEUING:
        return [_REQUEUING]
    timeline = timeline_of(job, state)
    items: list[Item] = []

    scope = _array_scope(job, timeline)
    if scope is None:
        scope = ALL_JOBS + task_id
        if timeline.resize or number(job["restart_cnt"]):
            items.append(CompleteListing(scope))  # Its earlier runs and parts are over.
    elif "..." not in task_id:
        items.append(CompleteListing(scope))
        if "[" not in task_id and state.stage is Stage.ENDED:
            return [*items, _REST_OF_AN_ARRAY]  # Once cancelled, the tasks are no longer named.

    amounts = amounts_of(job, ran=timeline.start is not None)
    items += amounts.notes
    row = _row(line, job, task_id, state, timeline, amounts)
    row = _with_time_limit(_with_eligibility(row, job, state, unread), job, unread)
    if not row.user and job["user_id"].value is not None:
        items.append(_NO_USER)

    stated: dict[str, object] = {
        "detail": statements.LISTED if timeline.end else 0,
        "suspended": time_suspended(timeline, state, as_of),
    }
    if state.stage is not Stage.ENDED:
        reason = job["state_reason"].text()
        stated["extra"] = Extra(
            reason=None if reason == "None" else optional_text(reason, "state_reason"),
            scope=scope,
            alive_until=max(as_of, timeline.last_event),
        )
    for item in statements.items_of(row, context, unread, **stated):
        if type(item) is not Stated:
            items.append(item)
            continue
        statement = _without_nodes(item.statement) if state.is_completing else item.statement
        items.append(Stated(line, statement))
        if timeline.resize and timeline.submit:
            first_id = Run(task_id, timeline.submit).id_of_part(timeline.submit)
            eligibility = eligibility_of(row, timeline.submit, timeline.start, items)
            first = _first_part(first_id, statement, timeline, eligibility)
            items += [_RESIZED, Stated(line, first)]
    return items


def _array_scope(job: Node, timeline: Timeline) -> str | None:
    """The scope of an array's unstarted tasks, if this is the one record that they share.

    It names all that still waits of them, so it ends the other tasks' waits.
    """
    array = number(job["array_job_id"])
    if not array or number(job["array_task_id"]) is not None:
        return None
    return f"{ALL_JOBS}{array}@{(timeline.submit or 0) // SECOND}"


def _row(
    line: int, job: Node, task_id: str, state: State, timeline: Timeline, amounts: ListedAmounts
) -> Job:
    """The job as sacct would give it, or its last part if it was resized."""
    return Job(
        line=line,
        id=task_id,
        # With no submit time, the part after a resize has no wait, and its id has its start.
        submit=None if timeline.resize else timeline.submit,
        start=timeline.resize or timeline.start,
        end=timeline.end,
        elapsed=None,
        suspended=None,
        user=job["user_name"].text().strip(),
        account=job["account"].text().strip(),
        partition=job["partition"].text().strip(),
        qos=job["qos"].text().strip(),
        state=state.outcome if state.stage is Stage.ENDED else state.stage.value,
        allocated=amounts.allocated,
        requested=amounts.requested,
        nodes=job["nodes"].text().strip() if timeline.start else statements.NEVER_RAN,
        name=job["name"].text(),
        reason=job["state_reason"].text(),
    )


def _with_eligibility(row: Job, job: Node, state: State, unread: UnreadCells) -> Job:
    """The row with when it became eligible, and with what blocks it as its reason."""
    try:
        if state.stage is Stage.PENDING:
            if job["dependency"].text() not in ("", "(null)"):  # It lists only those not yet met.
                return replace(row, is_ineligible=True, reason="Dependency")
            if row.reason.startswith(_BLOCKED_UNTIL_FURTHER_NOTICE):
                return replace(row, is_ineligible=True)
        if job["eligible_time"].value is None:
            return row
        eligible = instant(job["eligible_time"])
    except ValueError as error:
        unread.add("eligibility", row.line, str(error))
        return row
    return replace(row, eligible=eligible, is_ineligible=eligible is None)


def _with_time_limit(row: Job, job: Node, unread: UnreadCells) -> Job:
    try:
        minutes = number(job["time_limit"])
    except ValueError as error:
        unread.add("time limit", row.line, str(error))
        return row
    return replace(row, time_limit=str(minutes)) if minutes else row


def _without_nodes(statement: Statement) -> Statement:
    return replace(statement, description=replace(statement.description, nodes=None))


def _first_part(
    allocation_id: str, last_part: Statement, timeline: Timeline, eligibility: Eligibility
) -> Statement:
    """What a listing knows of a job before its resizes: its wait, and that this part is over.

    It has neither the earlier amounts nor the time of the first resize.
    """
    return Statement(
        allocation_id=allocation_id,
        description=replace(last_part.description, slots=0, resources=None, nodes=None),
        request=timeline.submit,
        grant=timeline.start,
        start=timeline.start,
        end=None,
        granted=True,
        ended=True,
        outcome=RESIZING,
        slots_are_cpus=True,
        extra=Extra(slots_assumed=True),
        used=last_part.used,
        eligible=eligibility.eligible,
        blocked_by=eligibility.blocked_by,
    )
