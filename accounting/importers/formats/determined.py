"""A Determined master's own database, with the faults that the master's restarts leave mended."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby

from accounting.importers.items import Item, Note, Rejected, SourceInfo, Stated, checked_description
from accounting.model.allocation import Capacity, Phase
from accounting.model.amounts import UNIT
from accounting.model.description import Description
from accounting.model.statements import Extra, Statement
from accounting.model.text import checked_text
from accounting.model.times import instant
from accounting.store.determined import MasterAllocation, MasterDatabase

_TASK_STATS_RELEASED = datetime(2022, 5, 1, tzinfo=UTC)
_STATES_OF_A_HOLD = ("PULLING", "STARTING", "RUNNING")
_NEVER_STARTED = Note(
    "Allocations that have a start time but never began, and so bill nothing: {}."
)


def read(master: MasterDatabase) -> Iterator[Item]:
    """The cluster's capacity and allocations, as of the master's last heartbeat."""
    cluster = master.cluster()
    yield SourceInfo(cluster.id, instant(cluster.heartbeat, "the heartbeat"))
    yield from _capacity(master)
    grants_known_since = _grants_known_since(master, cluster.heartbeat)
    for number, row in enumerate(master.allocations(), 1):
        true_start = _true_start(row, grants_known_since)
        if true_start is None and row.hold_start not in (None, row.hold_end):
            yield _NEVER_STARTED
        try:
            yield Stated(number, _statement(row, true_start))
        except (ValueError, TypeError) as error:
            yield Rejected(number, f"{row.allocation_id}: {error}")
        true_rows = 0 if row.wait_start is None else 1
        if false_rows := row.queued_rows - true_rows:
            yield Note("QUEUED rows dropped, as made by a restart or from year 1: {}.", false_rows)


def _capacity(master: MasterDatabase) -> Iterator[Capacity]:
    """Each pool's slots, whenever an agent joined or left it."""
    for pool, changes in groupby(master.slot_changes(), lambda change: change.resource_pool):
        slots = 0
        for change in changes:
            slots += change.slots
            since = instant(change.at, "an agent's time")
            yield Capacity(pool, since, slots=max(slots, 0) * UNIT, resources=None)


def _grants_known_since(master: MasterDatabase, heartbeat: datetime | None) -> datetime:
    """From when on the master has written a `QUEUED` row for each grant."""
    upgraded = master.task_stats_added()
    if upgraded and heartbeat and upgraded <= heartbeat:
        return max(_TASK_STATS_RELEASED, upgraded)
    return _TASK_STATS_RELEASED


def _true_start(row: MasterAllocation, grants_known_since: datetime) -> datetime | None:
    """When the allocation began to hold its slots, or `None` if it never did.

    A master that starts up writes its last heartbeat into every empty start, also where the
    allocation still waits, and never corrects it. Only a grant writes a `QUEUED` row.
    """
    start = row.hold_start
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


def _statement(row: MasterAllocation, true_start: datetime | None) -> Statement:
    """What one of the master's allocations says about its wait, its hold and its image pulls."""
    request = _time(row.wait_start)
    grant = _time(row.wait_end)
    start = _time(true_start)
    end = _time(row.hold_end)
    description = _description(row)
    pulls = tuple(
        Phase("IMAGEPULL", _time(since), _time(until))
        for since, until in zip(row.pull_starts or (), row.pull_ends or (), strict=True)
    )
    # Resources were assigned but nothing began: the wait is over, and the hold is empty so far.
    is_idle = grant is not None and start is None
    has_ended = end is not None or row.state == "TERMINATED"
    return Statement(
        allocation_id=checked_text(row.allocation_id, "allocation_id"),
        description=description,
        request=request,
        grant=grant,
        start=start,
        end=None if is_idle else end,
        granted=grant is not None or start is not None,
        ended=has_ended or is_idle,
        outcome="terminated" if has_ended else None,
        detail=0 if start is None else 1,
        extra=Extra(phases=pulls) if pulls else None,
    )


def _description(row: MasterAllocation) -> Description:
    words = map(str, row.labels) if isinstance(row.labels, list) else ()
    labels = {word.replace("=", ":"): "true" for word in words if word.strip()}
    return checked_description(
        None,
        slots=row.slots,
        username=row.username,
        resource_pool=row.resource_pool,
        project=row.workspace,
        labels=labels or None,
        task_id=row.task_id,
        parent_id=row.parent_id,
        name=row.task_type.lower(),
    )


def _time(moment: datetime | None) -> int | None:
    return instant(moment, "a time")
