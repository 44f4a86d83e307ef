"""A Determined master's own database."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from accounting.importers.items import Item, Note, Origin, Rejected, Row
from accounting.importers.reading.quantities import described
from accounting.model.allocation import Capacity, Phase
from accounting.model.amounts import UNIT
from accounting.model.statements import Extra, Statement
from accounting.model.text import checked_text
from accounting.model.times import instant
from accounting.store.determined import Master


def read(master: Master) -> Iterator[Item]:
    cluster, heartbeat = master.cluster()
    yield Origin(cluster, instant(heartbeat, "the heartbeat"))
    for pool, steps in groupby(master.slot_changes(), key=lambda step: step[0]):
        slots = 0
        for _, at, change in steps:
            slots += change
            yield Capacity(pool, instant(at, "an agent's time"), max(slots, 0) * UNIT, None)
    for number, row in enumerate(master.allocations(), 1):
        try:
            yield Row(number, _statement(row))
        except (ValueError, TypeError) as error:
            yield Rejected(number, f"{row.allocation_id}: {error}")
        if false_rows := row.queued_rows - (row.wait_start is not None):
            yield Note("QUEUED rows dropped, as made by a restart or from year 1: {}.", false_rows)


def _statement(row: Any) -> Statement:
    times = (row.wait_start, row.wait_end, row.hold_start, row.hold_end)
    request, grant, start, end = (instant(time, "a time") for time in times)
    if not row.queued_rows and start == end:
        start = None  # A master that starts up gives these times to what never began.
    # Resources were assigned but nothing began: the wait is over, and the hold is empty so far.
    idle = grant is not None and start is None
    labels = row.labels if isinstance(row.labels, list) else ()
    description = described(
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
        *(description, request, grant, start, None if idle else end),
        *((grant or start) is not None, ended or idle, "terminated" if ended else None),
        detail=int(start is not None),
        extra=Extra(pulls) if pulls else None,
    )
