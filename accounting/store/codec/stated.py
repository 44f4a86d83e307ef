"""The column `stated`: what files have said of an allocation."""

from typing import cast

import msgspec
from msgspec.structs import asdict

from accounting.model.allocation import Allocation
from accounting.model.description import Description
from accounting.model.statements import Extra, Imported
from accounting.store.codec.arrays import (
    JsonArray,
    StoredPhase,
    from_stored_phase,
    to_json,
    to_stored_phase,
)
from accounting.store.codec.observed import (
    StoredMeasurements,
    from_stored_measurements,
    to_stored_measurements,
)


class StoredDescription(JsonArray, frozen=True):
    """A `Description`."""

    username: str
    resource_pool: str
    project: str | None
    slots: int | None
    resources: str | None
    labels: str | None
    task_id: str | None
    parent_id: str | None
    name: str | None
    nodes: str | None


class StoredAllocation(JsonArray, frozen=True):
    """An `Allocation` with no observations, which is the only kind that format 0001 can read."""

    description: StoredDescription
    request: int | None
    grant: int | None
    start: int | None
    end: int | None
    seen: int | None
    granted: bool
    ending: int
    outcome: str | None
    suspended: int = 0
    slots_are_cpus: bool = False


class StoredObservedAllocation(StoredAllocation, frozen=True):
    """Any `Allocation`."""

    used: StoredMeasurements | None = None
    eligible: int | None = None
    blocked_by: str | None = None


class StoredExtra(JsonArray, frozen=True):
    """An `Extra`."""

    phases: tuple[StoredPhase, ...] = ()
    reason: str | None = None
    scope: str | None = None
    cut_start: bool = False
    cut_end: bool = False
    alive_until: int | None = None
    wait_unknown: bool = False
    recorded: bool = False
    slots_assumed: bool = False
    start_assumed: bool = False


class StoredImported(JsonArray, frozen=True):
    """An `Imported`."""

    allocation: StoredObservedAllocation
    detail: int
    as_of: int
    extra: StoredExtra | None
    parts: tuple["StoredImported", ...]


_decode_imported = msgspec.json.Decoder(StoredImported).decode


def encode_stated(imported: Imported) -> str:
    """A statement as a value of the column `stated`."""
    return to_json(_to_stored_imported(imported)).decode()


def decode_stated(text: str) -> Imported:
    """The statement in a value of the column `stated`."""
    return _from_stored_imported(_decode_imported(text))


def _to_stored_imported(imported: Imported) -> StoredImported:
    return StoredImported(
        allocation=_to_stored_allocation(imported.allocation),
        detail=imported.detail,
        as_of=imported.as_of,
        extra=None if imported.extra is None else _to_stored_extra(imported.extra),
        parts=tuple(map(_to_stored_imported, imported.parts)),
    )


def _from_stored_imported(stored: StoredImported) -> Imported:
    return Imported(
        allocation=_from_stored_allocation(stored.allocation),
        detail=stored.detail,
        as_of=stored.as_of,
        extra=None if stored.extra is None else _from_stored_extra(stored.extra),
        parts=tuple(map(_from_stored_imported, stored.parts)),
    )


def _to_stored_allocation(allocation: Allocation) -> StoredObservedAllocation:
    plain = StoredAllocation(
        description=_to_stored_description(allocation.description),
        request=allocation.request,
        grant=allocation.grant,
        start=allocation.start,
        end=allocation.end,
        seen=allocation.seen,
        granted=allocation.granted,
        ending=allocation.ending,
        outcome=allocation.outcome,
        suspended=allocation.suspended,
        slots_are_cpus=allocation.slots_are_cpus,
    )
    if not (allocation.used or allocation.eligible or allocation.blocked_by):
        return cast(StoredObservedAllocation, plain)  # Its JSON decodes as one.
    return StoredObservedAllocation(
        **asdict(plain),
        used=to_stored_measurements(allocation.used),
        eligible=allocation.eligible,
        blocked_by=allocation.blocked_by,
    )


def _from_stored_allocation(stored: StoredObservedAllocation) -> Allocation:
    return Allocation(
        description=_from_stored_description(stored.description),
        request=stored.request,
        grant=stored.grant,
        start=stored.start,
        end=stored.end,
        seen=stored.seen,
        granted=stored.granted,
        ending=stored.ending,
        outcome=stored.outcome,
        suspended=stored.suspended,
        slots_are_cpus=stored.slots_are_cpus,
        used=from_stored_measurements(stored.used),
        eligible=stored.eligible,
        blocked_by=stored.blocked_by,
    )


def _to_stored_description(description: Description) -> StoredDescription:
    return StoredDescription(
        username=description.username,
        resource_pool=description.resource_pool,
        project=description.project,
        slots=description.slots,
        resources=description.resources,
        labels=description.labels,
        task_id=description.task_id,
        parent_id=description.parent_id,
        name=description.name,
        nodes=description.nodes,
    )


def _from_stored_description(stored: StoredDescription) -> Description:
    return Description(
        username=stored.username,
        resource_pool=stored.resource_pool,
        project=stored.project,
        slots=stored.slots,
        resources=stored.resources,
        labels=stored.labels,
        task_id=stored.task_id,
        parent_id=stored.parent_id,
        name=stored.name,
        nodes=stored.nodes,
    )


def _to_stored_extra(extra: Extra) -> StoredExtra:
    return StoredExtra(
        phases=tuple(map(to_stored_phase, extra.phases)),
        reason=extra.reason,
        scope=extra.scope,
        cut_start=extra.cut_start,
        cut_end=extra.cut_end,
        alive_until=extra.alive_until,
        wait_unknown=extra.wait_unknown,
        recorded=extra.recorded,
        slots_assumed=extra.slots_assumed,
        start_assumed=extra.start_assumed,
    )


def _from_stored_extra(stored: StoredExtra) -> Extra:
    return Extra(
        phases=tuple(map(from_stored_phase, stored.phases)),
        reason=stored.reason,
        scope=stored.scope,
        cut_start=stored.cut_start,
        cut_end=stored.cut_end,
        alive_until=stored.alive_until,
        wait_unknown=stored.wait_unknown,
        recorded=stored.recorded,
        slots_assumed=stored.slots_assumed,
        start_assumed=stored.start_assumed,
    )
