"""What a file says about an allocation.

A recorder reports single events, but a file states a whole allocation as it stood at some time.
An importer yields a `Statement` for each one. `imported` turns that into the form in which it is
stored, and `restating.combined` merges it with what other files said.
"""

from typing import final

from msgspec import Struct
from msgspec.structs import asdict, replace

from accounting.model import events
from accounting.model.allocation import OPEN, REPORTED, UNTIMED, Allocation, Phase
from accounting.model.description import UNDESCRIBED, Description
from accounting.model.events import Facts, Fields, ReportedTime
from accounting.model.measurements import Measurements
from accounting.model.merge import counted_grant, merge
from accounting.model.times import known


@final
class Extra(Struct, frozen=True, gc=False):
    """The parts of a statement that only some formats have."""

    phases: tuple[Phase, ...] = ()
    # The scheduler's own word on why it waits.
    reason: str | None = None
    # Set if the file is a snapshot of a cluster: the part of it that was listed, as "Pod/ml" for
    # the pods of one namespace. A later snapshot of that scope lists it too, unless it is gone.
    scope: str | None = None
    # Its start, or its end, may be only the edge of the window of time that was exported.
    cut_start: bool = False
    cut_end: bool = False
    # The row's own last sign of life, for an allocation whose end is unknown or cut off.
    alive_until: int | None = None
    # Its start does not stand in for its grant, so it has no known wait.
    wait_unknown: bool = False
    # It is open, and was exported from a master's ledger, so that master may recover it.
    recorded: bool = False
    # The row gives no slots, so they are a default.
    slots_assumed: bool = False
    # The row gives no start, so its grant or its request stands in.
    start_assumed: bool = False


NO_EXTRA = Extra()


@final
class Statement(Struct, frozen=True, gc=False):
    """One allocation as an importer reads it from a file.

    Most fields mean what they do in `Allocation`. A time may be `None`, or one of the zeros and
    sentinels that files use for "not set". With no `grant`, the wait ends at the `start`. A job
    that never ran is not `granted`, and has `ended` once it has left the queue.
    """

    allocation_id: str
    description: Description
    request: int | None
    grant: int | None
    start: int | None
    end: int | None
    granted: bool
    ended: bool  # Whether it is over, even if `end` is unknown.
    outcome: str | None = None
    detail: int = 0  # Higher for a detailed row than for a summary, where a format has both.
    suspended: int = 0
    slots_are_cpus: bool = False
    extra: Extra | None = None
    used: Measurements | None = None
    eligible: int | None = None
    blocked_by: str | None = None

    @property
    def last_event(self) -> int:
        """The latest of its times, or 0 if none is known."""
        return max(
            known(self.request) or 0,
            known(self.grant) or 0,
            known(self.start) or 0,
            known(self.end) or 0,
        )


@final
class Imported(Struct, frozen=True, gc=False):
    """A statement in the form in which it is stored, or what several statements come to."""

    allocation: Allocation
    detail: int  # As in `Statement`.
    as_of: int  # The time at which the file describes the allocation.
    extra: Extra | None = None
    # The single statements that this one follows from, best first. Only those that can still
    # matter are kept. A statement that comes straight from one row has no parts.
    parts: tuple["Imported", ...] = ()

    @property
    def extra_or_default(self) -> Extra:
        return self.extra or NO_EXTRA

    @property
    def is_snapshot(self) -> bool:
        """Whether it comes from a listing of a cluster at one moment, and not from a log."""
        return self.extra is not None and bool(self.extra.scope)

    @property
    def is_final(self) -> bool:
        """Whether it reports an end that cannot be the edge of an export's window."""
        return self.allocation.ending == REPORTED and not self.extra_or_default.cut_end

    @property
    def reach(self) -> int:
        """How far in time it follows the allocation: to its `alive_until`, or its end, or 0."""
        return self.extra_or_default.alive_until or self.allocation.end or 0

    @property
    def denies_hold(self) -> bool:
        """Whether it says that nothing was granted.

        A snapshot or a detailed row would have shown a hold. A plain row with no start may just
        omit it.
        """
        return not self.allocation.granted and (self.is_snapshot or bool(self.detail))

    @property
    def is_pod(self) -> bool:
        return (self.extra_or_default.scope or "").startswith("Pod/")

    @property
    def is_refused_pod(self) -> bool:
        """Whether it is a pod that failed with no sign of having run."""
        return self.is_pod and self.denies_hold and self.allocation.outcome == "failed"

    @property
    def states_slots(self) -> bool:
        """Whether its slots come from the file, and are not a default."""
        has_slots = self.allocation.description.slots is not None
        return has_slots and not self.extra_or_default.slots_assumed


def imported(statement: Statement, as_of: int) -> Imported:
    """A statement in the form in which it is stored, given the as-of time of its file.

    Zero times become unknown, and the grant and the start stand in for each other. An allocation
    that is open was last seen at `as_of`. One that ended at no known time ends at its last sign
    of life.
    """
    request, grant = known(statement.request), known(statement.grant)
    start, end = known(statement.start), known(statement.end)
    extra = statement.extra or NO_EXTRA

    if end is not None:
        ending = REPORTED
    elif statement.ended:
        ending = UNTIMED
    else:
        ending = OPEN

    if extra.alive_until and (ending == UNTIMED or extra.cut_end):
        alive_until = extra.alive_until
    elif ending == OPEN:
        alive_until = as_of
    else:
        alive_until = 0
    seen = max(request or 0, grant or 0, start or 0, alive_until) or None

    allocation = Allocation(
        description=statement.description,
        request=request,
        grant=None if extra.wait_unknown else counted_grant(request, grant or start, end),
        start=start or grant,
        end=seen if ending == UNTIMED else end,
        seen=seen,
        granted=statement.granted,
        ending=ending,
        outcome=statement.outcome,
        suspended=statement.suspended,
        slots_are_cpus=statement.slots_are_cpus,
        used=statement.used,
        eligible=known(statement.eligible),
        blocked_by=statement.blocked_by,
    )
    return Imported(allocation, statement.detail, as_of, statement.extra)


def as_facts(statement: Imported, recorded: Facts) -> Facts:
    """The events that would say what the statement says, so that it can merge with `recorded`."""
    allocation = statement.allocation
    fields = _stated_fields(statement, recorded)

    # No recorder made these events, so they go before any recorder's at the same time.
    if not allocation.granted:
        facts = events.queued(allocation.request, fields)
    elif statement.extra_or_default.wait_unknown:
        facts = events.allocated(None, None, fields, recorder_made=0)
        if allocation.start:
            facts = replace(facts, found_running=ReportedTime(allocation.start, recorder_made=0))
    else:
        facts = events.allocated(allocation.grant, allocation.start, fields, recorder_made=0)

    if allocation.ending != OPEN:
        end = allocation.end if allocation.ending == REPORTED else None
        known_over_at = max(statement.as_of, allocation.seen or 0)
        facts = merge(facts, events.released(end, allocation.outcome, known_over_at))
    seen = allocation.seen
    if statement.extra_or_default.recorded and recorded.members and not allocation.granted:
        seen = allocation.request  # It was the waiting member's, which says nothing of a keeper.
    return replace(facts, request=allocation.request, seen=seen)


def _stated_fields(statement: Imported, recorded: Facts) -> Fields:
    """The fields of the description on which the statement makes a claim.

    A default makes none. Only default slots do, unless a recorder has given the real ones.
    """
    fields = {
        field: value
        for field, value in asdict(statement.allocation.description).items()
        if value is not None and value != getattr(UNDESCRIBED, field)
    }
    if not statement.states_slots and any(claim.field == "slots" for claim in recorded.claims):
        fields.pop("slots", None)
    return fields
