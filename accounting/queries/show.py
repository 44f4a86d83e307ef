"""All that is known of one task: each attempt, with its wait, its phases and its hold."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from accounting.errors import LedgerError, NotFoundError
from accounting.model import members
from accounting.model.allocation import LOST, OPEN, UNTIMED
from accounting.model.amounts import UNIT, decode_resources
from accounting.model.checks import SILENT, problems_of
from accounting.model.counting import wait_outcome
from accounting.model.efficiency import shares_used
from accounting.model.life import Heartbeats, member_named
from accounting.model.measurements import NO_MEASUREMENTS, in_billionths
from accounting.model.naming import ray_task_of
from accounting.model.record import Record
from accounting.model.times import END_OF_TIME, EPOCH, SECOND, maybe_datetime, spoken, written
from accounting.queries.expiry import note_on_expired
from accounting.queries.visible_records import VisibleRecords
from accounting.results import Attempt, Step
from accounting.store.engine.database import Transaction
from accounting.store.records import allocations, clocks
from accounting.store.records import tasks as stored_tasks
from accounting.store.records.lookup import StoredRecord, Task
from accounting.store.records.record_filter import RecordFilter

# The `event_type` of the two steps that are no phases.
WAIT_STEP = "QUEUED"
HOLD_STEP = "ALLOCATED"

_MAX_TASKS = 100


def show(
    id: str, source: str | None, now: int, tx: Transaction, viewer: str | None = None
) -> tuple[Attempt, ...]:
    """Every attempt of the tasks that `id` names, oldest first within each source."""
    visible = VisibleRecords(tx, viewer, now)
    attempts = as_attempts(attempts_called(id, source, tx, visible), now, tx)
    return without_foreign_parents(attempts, visible.record_filter)


def attempts_called(
    id: str, source: str | None, tx: Transaction, visible: VisibleRecords
) -> list[StoredRecord]:
    """The records behind `show`. An id that fits too many tasks is refused."""
    tasks = tasks_called(id, source, _MAX_TASKS + 1, tx, visible)
    if len(tasks) > _MAX_TASKS:
        examples = ", ".join(repr(task.id) for task in tasks[:3])
        raise LedgerError(
            f"over {_MAX_TASKS} tasks match {id!r}, such as {examples}. Give more of an id."
        )
    found = stored_tasks.attempts(tx, tasks, visible.record_filter.narrowing)
    return sorted(map(visible.shown, found), key=_oldest_first)


def tasks_called(
    text: str, source: str | None, limit: int, tx: Transaction, visible: VisibleRecords
) -> list[Task]:
    """Up to `limit` tasks with this id, name or beginning of an id, or that made this Ray object.

    If there is none, it raises `NotFoundError`. A viewer cannot tell from that whether the task is
    someone else's.
    """
    narrowing = visible.record_filter.narrowing
    tasks = stored_tasks.tasks_called(tx, text, source, limit, narrowing)
    if not tasks and (ray_task := ray_task_of(text)):
        tasks = stored_tasks.tasks_called(tx, ray_task, source, limit, narrowing)
    if tasks:
        return tasks
    if visible.viewer is not None:
        message = "no task or allocation that you may see has that id or name."
    else:
        place = "the ledger" if source is None else f"the source {source!r}"
        message = f"{place} has no task or allocation with the id or name {text!r}."
    raise NotFoundError(f"{message} {note_on_expired(tx)}".rstrip())


def without_foreign_parents(
    attempts: Sequence[Attempt], record_filter: RecordFilter
) -> tuple[Attempt, ...]:
    """Drop the parents that the filters leave out, so that nobody else's task is named."""
    foreign = record_filter.foreign_among(
        {Task(attempt.source, attempt.parent_id) for attempt in attempts if attempt.parent_id}
    )

    def without_foreign_parent(attempt: Attempt) -> Attempt:
        if attempt.parent_id and Task(attempt.source, attempt.parent_id) in foreign:
            return replace(attempt, parent_id=None)
        return attempt

    return tuple(map(without_foreign_parent, attempts))


def as_attempts(records: Iterable[StoredRecord], now: int, tx: Transaction) -> tuple[Attempt, ...]:
    """Records in their public form, in the same order."""
    heartbeats = clocks.true_heartbeats(tx, now)
    return tuple(_attempt(stored, heartbeats, now) for stored in records)


def attempt_of(tx: Transaction, source: str, id: str, now: int) -> Attempt | None:
    """The allocation with exactly this id, if there is one."""
    record = allocations.stored(tx, source, [id]).get(id)
    if record is None:
        return None
    return _attempt(StoredRecord(source, id, record), clocks.true_heartbeats(tx, now), now)


def scheduler_reason(record: Record) -> str | None:
    """Why the allocation waited, in the scheduler's words, if an import carried that."""
    if record.imported is None or record.imported.extra is None:
        return None
    return record.imported.extra.reason


def _oldest_first(stored: StoredRecord) -> tuple[str, int, int, str]:
    allocation = stored.record.allocation
    began = allocation.request or allocation.start or allocation.end or END_OF_TIME
    return stored.source, began, allocation.start or END_OF_TIME, stored.id


def _attempt(stored: StoredRecord, heartbeats: Heartbeats, now: int) -> Attempt:
    """A stored record as `show` returns it, with its steps and notes on anything doubtful."""
    source, record = stored.source, stored.record
    description = record.allocation.description
    resources = decode_resources(description.resources or "{}")
    problems = list(problems_of(source, record, heartbeats, now))
    used = in_billionths(record.allocation.used or NO_MEASUREMENTS)
    return Attempt(
        source=source,
        allocation_id=stored.id,
        task_id=stored.task.id,
        parent_id=description.parent_id,
        name=description.name,
        username=description.username,
        resource_pool=description.resource_pool,
        project=description.project,
        slots=None if description.slots is None else description.slots / UNIT,
        resources={name: amount / UNIT for name, amount in resources},
        labels=json.loads(description.labels or "{}"),
        nodes=tuple(json.loads(description.nodes or "[]")),
        outcome=record.allocation.outcome,
        steps=_steps(record, record.alive_until(source, heartbeats, now)),
        notes=(*_notes(record), *(problem.message for problem in problems)),
        silent=any(problem.kind == SILENT for problem in problems),
        used={name: value / UNIT for name, value in used.items()},
        efficiency=shares_used(record.allocation),
        eligible_time=maybe_datetime(record.allocation.eligible),
        blocked_by=record.allocation.blocked_by,
    )


def _steps(record: Record, alive_until: int | None) -> tuple[Step, ...]:
    """The wait if it is known, and then the hold and the phases in the order of their starts.

    While the allocation is open, a step that has no end is measured up to `alive_until`.
    """
    allocation = record.allocation
    is_open = allocation.ending == OPEN
    end_is_inferred = allocation.ending in (LOST, UNTIMED)

    def step(
        event_type: str,
        start: int | None,
        end: int | None,
        outcome: str | None = None,
        end_inferred: bool = False,
    ) -> Step:
        """One step with its length. In an open allocation, it runs up to the last sign of life."""
        until = alive_until if is_open and end is None else end
        seconds = None
        if start and until and until >= start:
            seconds = (until - start) / SECOND
        return Step(
            event_type=event_type,
            start_time=maybe_datetime(start),
            end_time=maybe_datetime(end),
            seconds=seconds,
            outcome=outcome,
            end_inferred=end_inferred,
        )

    steps = []
    if allocation.start is not None:
        start, end = allocation.start, allocation.end
        steps.append(step(HOLD_STEP, start, end, allocation.outcome, end_is_inferred))
    steps += (step(phase.event_type, phase.start, phase.end) for phase in record.phases)
    steps.sort(key=lambda later_step: later_step.start_time or EPOCH)

    if allocation.request is not None and (allocation.grant is not None or not allocation.granted):
        outcome = wait_outcome(granted=allocation.granted, is_open=is_open)
        # A wait that was never granted ends with the allocation. A grant is never inferred.
        inferred = end_is_inferred and not allocation.granted
        steps.insert(0, step(WAIT_STEP, allocation.request, allocation.wait_end, outcome, inferred))
    return tuple(steps)


def _notes(record: Record) -> Iterator[str]:
    """Sentences on where a record came from, and on what in it is unknown or inferred."""
    allocation, facts = record.allocation, record.recorded
    if record.imported is not None:
        yield f"Imported from a file as of {written(record.imported.as_of)}."
        if reason := scheduler_reason(record):
            yield f"The scheduler's reason for its wait: {reason}"
        if allocation.slots_are_cpus and allocation.description.resources is None:
            yield "Its resources are unknown, so it bills nothing."
        if allocation.ending == LOST and facts is None:
            yield "A later snapshot lacks it, so it ends where it was last seen."
    if facts is not None and facts.last_restore is not None:
        yield f"Last restored at {written(facts.last_restore)}."
    if facts is not None and (keeper := members.keeper_of(facts)):
        yield f"The member {member_named(keeper)!r} advanced it last, and answers for it."
    if allocation.granted and (allocation.request is None or allocation.grant is None):
        yield "Its wait is unknown, and is in no mean."
    if allocation.ending == LOST and facts is not None and facts.declared_over is not None:
        yield f"recover() closed it at {written(facts.declared_over.at)}, at its last sign of life."
    if allocation.ending == UNTIMED and not record.is_only_observed:
        yield "It ended at an unknown time, so its last sign of life stands in."
    if allocation.suspended:
        suspended = spoken(allocation.suspended / SECOND)
        yield f"It was suspended for {suspended}, which comes off its CPUs."
