"""What a file says: a whole allocation, as of a time."""

from typing import final

from accounting.model import events
from accounting.model.allocation import OPEN, REPORTED, UNTIMED, Allocation, Phase
from accounting.model.description import Description
from accounting.model.events import Facts, ReportedTime
from accounting.model.merge import counted_grant, merge
from accounting.model.times import known
from accounting.model.tuple_like import TupleLike


@final
class Extra(TupleLike, frozen=True):
    """What only some formats can say."""

    phases: tuple[Phase, ...] = ()
    reason: str | None = None  # The scheduler's own word on why it waits.
    scope: str | None = None  # A later snapshot of this scope lists it, unless it is gone.
    cut_start: bool = False  # Its start, or its end, may be only the edge of the export's window.
    cut_end: bool = False
    alive_until: int | None = None  # The row's own last sign of life.
    wait_unknown: bool = False  # Its start does not stand in for its grant.
    recorded: bool = False  # It is open, and comes from a master's ledger, so that may recover it.
    slots_assumed: bool = False  # The row gives no slots, so they are a default.
    start_assumed: bool = False  # The row gives no start, so its grant or its request stands in.


NO_EXTRA = Extra()


@final
class Statement(TupleLike, frozen=True):
    """One allocation as a file gives it. Zero times are welcome."""

    allocation_id: str
    description: Description
    request: int | None
    grant: int | None
    start: int | None
    end: int | None
    granted: bool
    ended: bool
    outcome: str | None = None
    detail: int = 0  # Where a format has both, a detailed row has more than a summary.
    suspended: int = 0
    slots_are_cpus: bool = False
    extra: Extra | None = None

    @property
    def last_event(self) -> int:
        """0 if it has no known time."""
        return max(
            known(self.request) or 0,
            known(self.grant) or 0,
            known(self.start) or 0,
            known(self.end) or 0,
        )


@final
class Imported(TupleLike, frozen=True):
    """A statement as it counts, or what several come to."""

    allocation: Allocation
    detail: int
    as_of: int
    extra: Extra | None = None
    # The statements that still matter, unless this is the only one and stands as it was made.
    parts: tuple["Imported", ...] = ()

    @property
    def more(self) -> Extra:
        """`extra`, or its defaults if there is none."""
        return self.extra or NO_EXTRA

    @property
    def is_final(self) -> bool:
        """Whether it reports an end that cannot be the edge of an export's window."""
        return self.allocation.ending == REPORTED and not self.more.cut_end

    @property
    def reach(self) -> int:
        """The row's own last sign of life, else its end, else 0."""
        return self.more.alive_until or self.allocation.end or 0

    @property
    def denies_hold(self) -> bool:
        """Whether it says that nothing was granted. A plain row with no start only omits that."""
        return not self.allocation.granted and bool(self.more.scope or self.detail)

    @property
    def is_refused_pod(self) -> bool:
        """Whether it is a pod that failed with no sign of having run."""
        is_pod = (self.more.scope or "").startswith("Pod/")
        return is_pod and self.denies_hold and self.allocation.outcome == "failed"

    @property
    def states_slots(self) -> bool:
        return self.allocation.description.slots is not None and not self.more.slots_assumed


def imported(statement: Statement, as_of: int) -> Imported:
    description, request, grant, start, end, granted, ended, outcome, detail = statement[1:10]
    request, grant, start, end = known(request), known(grant), known(start), known(end)
    ending = REPORTED if end is not None else UNTIMED if ended else OPEN
    seen = max(request or 0, grant or 0, start or 0, as_of if ending == OPEN else 0) or None
    extra = statement.extra
    if extra and extra.alive_until and (ending == UNTIMED or extra.cut_end):
        seen = max(request or 0, grant or 0, start or 0, extra.alive_until)
    allocation = (
        description,
        request,
        None if extra and extra.wait_unknown else counted_grant(request, grant or start, end),
        start or grant,
        seen if ending == UNTIMED else end,
        seen,
        granted,
        ending,
        outcome,
        statement.suspended,
        statement.slots_are_cpus,
    )
    return Imported(Allocation(*allocation), detail, as_of, extra)


def as_facts(statement: Imported, recorded: Facts) -> Facts:
    """The statement as events, for an allocation of which recorders have said `recorded`."""
    it = statement.allocation
    fields = {
        field: value
        for field, value, default in zip(
            Description.__struct_fields__, it.description, Description(slots=None), strict=True
        )
        if value is not None and value != default
    }
    if not statement.states_slots and any(claim.field == "slots" for claim in recorded.claims):
        fields.pop("slots", None)
    if it.granted and statement.extra and statement.extra.wait_unknown:
        facts = events.allocated(None, None, fields, recorder_made=0)
        facts = facts._replace(found_running=ReportedTime(it.start, 0) if it.start else None)
    elif it.granted:
        facts = events.allocated(it.grant, it.start, fields, recorder_made=0)
    else:
        facts = events.queued(it.request, fields)
    if it.ending != OPEN:
        end = it.end if it.ending == REPORTED else None
        facts = merge(facts, events.released(end, it.outcome, max(statement.as_of, it.seen or 0)))
    return facts._replace(request=it.request, seen=it.seen)
