"""The story of one task: each attempt, with its wait, its phases and its hold."""

import json
from collections.abc import Iterable, Iterator

from accounting.errors import LedgerError
from accounting.model.allocation import LOST, OPEN, UNTIMED
from accounting.model.amounts import UNIT, decode_resources
from accounting.model.checks import problems_of
from accounting.model.life import Heartbeats
from accounting.model.naming import ray_task_of
from accounting.model.record import Record
from accounting.model.times import END_OF_TIME, SECOND, maybe_datetime, spoken, written
from accounting.results import Attempt, Step
from accounting.store.engine.database import Transaction
from accounting.store.records import allocations, clocks, lookup

_MAX_TASKS = 100


def show(id: str, source: str | None, now: int, tx: Transaction) -> tuple[Attempt, ...]:
    return as_attempts(attempts_called(id, source, tx), now, tx)


def attempts_called(id: str, source: str | None, tx: Transaction) -> list[tuple[str, str, Record]]:
    """Oldest first."""
    tasks = tasks_called(id, source, _MAX_TASKS + 1, tx)
    if len(tasks) > _MAX_TASKS:
        some = ", ".join(repr(task) for _, task in tasks[:3])
        raise LedgerError(
            f"over {_MAX_TASKS} tasks match {id!r}, such as {some}. Give more of an id."
        )
    return sorted(lookup.attempts(tx, tasks), key=_order)


def tasks_called(text: str, source: str | None, limit: int, tx: Transaction) -> list[lookup.Task]:
    """Some that have this id, name or beginning of an id, or that made this Ray object."""
    tasks = lookup.tasks_called(tx, text, source, limit)
    if not tasks and (maker := ray_task_of(text)):
        tasks = lookup.tasks_called(tx, maker, source, limit)
    if not tasks:
        place = "the ledger" if source is None else f"the source {source!r}"
        raise LedgerError(f"{place} has no task or allocation with the id or name {text!r}.")
    return tasks


def as_attempts(
    found: Iterable[tuple[str, str, Record]], now: int, tx: Transaction
) -> tuple[Attempt, ...]:
    heartbeats = clocks.true_heartbeats(tx, now)
    return tuple(_attempt(*each, heartbeats, now) for each in found)


def attempt_of(tx: Transaction, source: str, id: str, now: int) -> Attempt | None:
    record = allocations.stored(tx, source, [id]).get(id)
    return record and _attempt(source, id, record, clocks.true_heartbeats(tx, now), now)


def _order(found: tuple[str, str, Record]) -> tuple[str, int, int, str]:
    source, id, (it, *_) = found
    began = it.request or it.start or it.end or END_OF_TIME
    return source, began, it.start or END_OF_TIME, id


def _attempt(source: str, id: str, record: Record, heartbeats: Heartbeats, now: int) -> Attempt:
    said = record.allocation.description
    odd = (problem.message for problem in problems_of(source, record, heartbeats, now))
    return Attempt(
        source=source,
        allocation_id=id,
        task_id=said.task_id or id,
        parent_id=said.parent_id,
        name=said.name,
        username=said.username,
        resource_pool=said.resource_pool,
        project=said.project,
        slots=None if said.slots is None else said.slots / UNIT,
        resources={name: n / UNIT for name, n in decode_resources(said.resources or "{}")},
        labels=json.loads(said.labels or "{}"),
        nodes=tuple(json.loads(said.nodes or "[]")),
        outcome=record.allocation.outcome,
        steps=tuple(_steps(record, record.alive_until(source, heartbeats, now))),
        notes=(*_notes(record), *odd),
    )


def _steps(record: Record, alive_until: int | None) -> Iterator[Step]:
    it = record.allocation
    inferred = it.ending in (LOST, UNTIMED)

    def step(kind: str, start: int | None, end: int | None, outcome: str | None, own: bool) -> Step:
        until = end or (alive_until if it.ending == OPEN else None)
        seconds = (until - start) / SECOND if start and until and until >= start else None
        start_time, end_time = maybe_datetime(start), maybe_datetime(end)
        return Step(kind, start_time, end_time, seconds, outcome, inferred and own)

    if it.request is not None and (it.grant is not None or not it.granted):
        outcome = "granted" if it.granted else None if it.ending == OPEN else "abandoned"
        yield step("QUEUED", it.request, it.wait_end, outcome, own=not it.granted)
    later = [(start, step(kind, start, end, None, False)) for kind, start, end in record.phases]
    if it.start is not None:
        later.insert(0, (it.start, step("ALLOCATED", it.start, it.end, it.outcome, own=True)))
    yield from (each for _, each in sorted(later, key=lambda pair: pair[0] or 0))


def _notes(record: Record) -> Iterator[str]:
    it, facts = record.allocation, record.recorded
    if record.imported is not None:
        yield f"Imported from a file as of {written(record.imported.as_of)}."
        if record.imported.extra and record.imported.extra.reason:
            yield f"The scheduler's reason for its wait: {record.imported.extra.reason}"
        if it.slots_are_cpus and it.description.resources is None:
            yield "Its resources are unknown, so it bills nothing."
        if it.ending == LOST and facts is None:
            yield "A later snapshot lacks it, so it ends where it was last seen."
    if facts is not None and facts.last_restore is not None:
        yield f"Last restored at {written(facts.last_restore)}."
    if it.granted and (it.request is None or it.grant is None):
        yield "Its wait is unknown, and is in no mean."
    if it.ending == LOST and facts is not None and facts.declared_over is not None:
        yield f"recover() closed it at {written(facts.declared_over.at)}, at its last sign of life."
    if it.ending == UNTIMED:
        yield "It ended at an unknown time, so its last sign of life stands in."
    if it.suspended:
        yield f"It was suspended for {spoken(it.suspended / SECOND)}, which comes off its CPUs."
