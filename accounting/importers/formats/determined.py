"""A Determined master's own database."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from accounting.importers.items import Item, Note, Rejected, SourceInfo, Stated, checked_description
from accounting.model.allocation import Capacity, Phase
from accounting.model.amounts import UNIT
from accounting.model.statements import Extra, Statement
from accounting.model.text import checked_text
from accounting.model.times import instant
from accounting.store.determined import Master

_TASK_STATS_RELEASED = datetime(2022, 5, 1, tzinfo=UTC)
_STATES_OF_A_HOLD = ("PULLING", "STARTING", "RUNNING")
_NEVER_STARTED = Note(
    "Allocations that have a start time but never began, and so bill nothing: {}."
)


def read(master: Master) -> Iterator[Item]:
    cluster, heartbeat = master.cluster()
    yield SourceInfo(cluster, instant(heartbeat, "the heartbeat"))
    for pool, steps in groupby(master.slot_changes(), key=lambda step: step[0]):
        slots = 0
        for _, at, change in steps:
            slots += change
            yield Capacity(pool, instant(at, "an agent's time"), max(slots, 0) * UNIT, None)
    grants_known_since = _TASK_STATS_RELEASED
    if (upgraded := master.task_stats_added()) and heartbeat and upgraded <= heartbeat:
        grants_known_since = max(grants_known_since, upgraded)
    for number, row in enumerate(master.allocations(), 1):
        true_start = _true_start(row, grants_known_since)
        if true_start is None and row.hold_start not in (None, row.hold_end):
            yield _NEVER_STARTED
        try:
            yield Stated(number, _statement(row, true_start))
        except (ValueError, TypeError) as error:
            yield Rejected(number, f"{row.allocation_id}: {error}")
        if false_rows := row.queued_rows - (row.wait_start is not None):
            yield Note("QUEUED rows dropped, as made by a restart or from year 1: {}.", false_rows)


def _true_start(row: Any, grants_known_since: datetime) -> datetime | None:
    """When the allocation began to hold its slots, or `None` if it never did.

    A master that starts up writes its last heartbeat into every empty start, also where the
    allocation still waits, and never corrects it. Only a grant writes a `QUEUED` row.
    """
    start: datetime | None = row.hold_start
    if start is None or row.state == "PENDING":
        return None
    if row.queued_rows:
        was_waiting = row.wait_start and row.wait_end and row.wait_start <= start < row.wait_end
        if was_waiting:
            return None if row.state == "ASSIGNED" else row.wait_end
        return start
    if start == row.hold_end:
        return None
    shows_a_hold = row.state in _STATES_OF_A_HOLD or row.pull_starts
    return start if shows_a_hold or start < grants_known_since else None


def _statement(row: Any, true_start: datetime | None) -> Statement:
    times = (row.wait_start, row.wait_end, true_start, row.hold_end)
    request, grant, start, end = (instant(time, "a time") for time in times)
    # Resources were assigned but nothing began: the wait is over, and the hold is empty so far.
    idle = grant is not None and start is None
    labels = row.labels if isinstance(row.labels, list) else ()
    description = checked_description(
        None,
        slots=row.slots,
        username=row.username,
        resource_pool=row.resource_pool,
        project=row.workspace,
        labels={str(label).replace("=", ":"): "true" for label in labels if str(label).strip()}
        or None,
        task_id=row.task_id,
        parent_id=row.parent_id,
        name=row.task_type.lower(),
    )
    pulls = tuple(
        Phase("IMAGEPULL", instant(since, "a time"), instant(until, "a time"))
        for since, until in zip(row.pull_starts or (), row.pull_ends or (), strict=True)
    )
    ended = end is not None or row.state == "TERMINATED"
    return Statement(
        checked_text(row.allocation_id, "allocation_id"),
        description,
        request=request,
        grant=grant,
        start=start,
        end=None if idle else end,
        granted=(grant or start) is not None,
        ended=ended or idle,
        outcome="terminated" if ended else None,
        detail=int(start is not None),
        extra=Extra(pulls) if pulls else None,
    )
