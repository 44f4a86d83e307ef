"""What has happened to a listed job, as opposed to what the scheduler expects of it."""

from typing import NamedTuple

from accounting.fileio.json_node import Node
from accounting.importers.formats.squeue.values import Stage, State, instant, number
from accounting.model.times import SECOND


class Timeline(NamedTuple):
    """A job's times. Those of events that have not happened are `None`."""

    submit: int | None
    start: int | None
    end: int | None
    resize: int | None = None  # The last one of this run.
    last_suspend_or_resume: int | None = None
    suspended: int = 0  # For how long it had been suspended by then.

    @property
    def last_event(self) -> int:
        events = (self.submit, self.start, self.end, self.resize, self.last_suspend_or_resume)
        return max(at or 0 for at in events)


def timeline_of(job: Node, state: State) -> Timeline:
    """Read the times that are true in the job's state. Raises `ValueError` if one is missing."""
    submit = instant(job["submit_time"])
    if state.stage in (Stage.PENDING, Stage.REQUEUING, Stage.REVOKED):
        return Timeline(submit, start=None, end=None)

    start, end = instant(job["start_time"]), None
    if state.stage is Stage.ENDED:
        end = instant(job["end_time"])
        # A job that leaves the queue without running gets that moment as its start and its end.
        if start is None or not (job["nodes"] or (end is not None and start < end)):
            return Timeline(submit, start=None, end=end)
    elif start is None:
        raise ValueError(f"it is {state.stage.value}, but has no start_time")

    resize = instant(job["resize_time"])
    if resize is not None and (resize < start or resize == submit or submit is None):
        resize = None  # The time of a resize outlives a requeue.
    changed = instant(job["suspend_time"])
    if changed is None or changed < start:
        return Timeline(submit, start, end, resize)
    ran_by_then = (number(job["pre_sus_time"]) or 0) * SECOND
    return Timeline(submit, start, end, resize, changed, max(changed - start - ran_by_then, 0))


def time_suspended(timeline: Timeline, state: State, as_of: int) -> int:
    """For how long the job has been suspended, since its last resize if it had one."""
    changed, resize = timeline.last_suspend_or_resume, timeline.resize
    if changed is None:
        return 0
    suspended = timeline.suspended
    if resize is not None:
        suspended = min(suspended, max(changed - resize, 0))
    if state.stage is Stage.SUSPENDED:
        suspended += max(as_of - changed, 0)
    return suspended
