"""Turns the row of one attempt of a Ray task into an allocation.

A task waits from when it asks for a node. The task that creates an actor stands for the actor's
whole life. A call to an actor runs inside that life, so it has neither resources nor a wait.
"""

from collections.abc import Iterator

from accounting.fileio.json_node import Node
from accounting.fileio.time_parser import TimeParser
from accounting.importers.formats.ray.lives import Lives
from accounting.importers.formats.ray.rows import amounts_in, checked_id
from accounting.importers.items import Context, Item, Skipped, Stated, checked_description
from accounting.model.allocation import Phase
from accounting.model.description import Description
from accounting.model.statements import Extra, Statement
from accounting.model.text import checked_text
from accounting.model.times import latest

_DRIVER_PREFIX = "f" * 40  # Of the id of the driver, which is the parent of tasks, and has no row.
_PROFILED_STEPS = ("task:deserialize_arguments", "task:execute", "task:store_outputs")


def items_of(
    line: int, task: Node, lives: Lives, clock: TimeParser, context: Context
) -> Iterator[Item]:
    """State the attempt, and record what it shows of its actor and its node."""
    task_type, state = task["type"].text(), task["state"].text()
    is_call, creates_actor = task_type == "ACTOR_TASK", task_type == "ACTOR_CREATION_TASK"
    ended = state in ("FINISHED", "FAILED")
    allocation_id = _allocation_id(task)
    times = _request_event(task)["created_ms"], task["start_time_ms"], task["end_time_ms"]
    readings = [clock.readings(time.text(), time.path) for time in times]
    request, start, end = clock.in_order(readings, None)

    if task["actor_id"]:
        last_sign = last_event(task, clock) or 0
        actor_id = checked_id(task, "actor_id")
        is_busy = is_call and start is not None and not ended
        yield from lives.actor_had_task(actor_id, last_sign, context.as_of, is_busy=is_busy)
        yield from lives.actor_on_node(actor_id, checked_id(task, "node_id"), since=start or 0)
    if start is None and (is_call or request is None):
        yield Skipped("tasks that never got as far as asking for a node")
        return

    outcome = (task["error_type"].text() or state).lower().removeprefix("task_")[:64]
    if creates_actor and start is not None and state != "FAILED":
        yield lives.actor_created(checked_id(task, "actor_id"), allocation_id, request or start)
        ended, end = False, None  # The row's end is only that of the actor's constructor.
    elif end is None and not creates_actor:
        yield from lives.task_without_end(allocation_id, checked_id(task, "node_id"))

    description = _description(task, is_call)
    phases = _phases(task, clock)
    statement = Statement(
        allocation_id=allocation_id,
        description=description,
        request=None if is_call else request,
        grant=start,
        start=start,
        end=end,
        granted=start is not None,
        ended=ended,
        outcome=outcome if ended else None,
        slots_are_cpus=True,
        extra=Extra(phases=phases) if phases else None,
    )
    yield Stated(line, statement)


def time_members(task: Node) -> list[Node]:
    """The members that hold the task's own times and those of its events. Any may be empty."""
    own = [task["creation_time_ms"], task["start_time_ms"], task["end_time_ms"]]
    return own + [event["created_ms"] for event in task["events"]]


def last_event(task: Node, clock: TimeParser) -> int | None:
    return latest(*(member.time(clock) for member in time_members(task)))


def _allocation_id(task: Node) -> str:
    task_id, attempt = task["task_id"].required_text(), task["attempt_number"].whole_number()
    return checked_text(f"{task_id}/{attempt}", "task_id", 200)


def _request_event(task: Node) -> Node:
    """The event at which the task asked for a node. Before it, the task waited for its inputs."""
    for event in task["events"]:
        if event["state"].text() == "PENDING_NODE_ASSIGNMENT":
            return event
    return Node(None)


def _description(task: Node, is_call: bool) -> Description:
    parent_id = task["parent_task_id"].text()
    return checked_description(
        {} if is_call else amounts_in(task["required_resources"]),
        task_id=task["task_id"].text(),
        parent_id=None if parent_id.startswith(_DRIVER_PREFIX) else parent_id,
        name=task["name"].text() or task["func_or_class_name"].text(),
        nodes=[task["node_id"].text()] if task["node_id"] else None,
        labels={key: task[key].text() for key in ("job_id", "type", "actor_id") if task[key]},
    )


def _phases(task: Node, clock: TimeParser) -> tuple[Phase, ...]:
    """The steps that Ray's profiling timed inside the task."""
    phases = []
    for event in task["profiling_data"]["events"]:
        name = event["event_name"].text()
        if name in _PROFILED_STEPS:
            phase = Phase(
                event_type=name.removeprefix("task:").upper(),
                start=event["start_time"].time(clock),
                end=event["end_time"].time(clock),
            )
            phases.append(phase)
    return tuple(phases)
