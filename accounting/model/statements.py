"""The merge rule for imports: a file states a whole allocation, as of a time."""

from typing import NamedTuple

from accounting.model import events
from accounting.model.allocation import OPEN, REPORTED, UNTIMED, Allocation, build
from accounting.model.description import Description
from accounting.model.events import Facts
from accounting.model.merge import counted_grant, merge
from accounting.model.times import known


class Statement(NamedTuple):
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

    @property
    def last_event(self) -> int:
        """0 if it has no known time."""
        return max(
            known(self.request) or 0,
            known(self.grant) or 0,
            known(self.start) or 0,
            known(self.end) or 0,
        )


class Imported(NamedTuple):
    allocation: Allocation
    detail: int
    as_of: int


def imported(statement: Statement, as_of: int) -> Imported:
    description, request, grant, start, end, granted, ended, outcome, detail = statement[1:10]
    request, grant, start, end = known(request), known(grant), known(start), known(end)
    ending = REPORTED if end is not None else UNTIMED if ended else OPEN
    seen = max(request or 0, grant or 0, start or 0, as_of if ending == OPEN else 0) or None
    allocation = (
        description,
        request,
        counted_grant(request, grant or start, end),
        start or grant,
        seen if ending == UNTIMED else end,
        seen,
        granted,
        ending,
        outcome,
        statement.suspended,
        statement.slots_are_cpus,
    )
    return build(Imported, (build(Allocation, allocation), detail, as_of))


def better(a: Imported, b: Imported) -> Imported:
    """Detail beats a summary, then a reported end beats none, then the newer wins."""
    return a if a == b else max(a, b, key=_rank)


def as_facts(statement: Imported) -> Facts:
    """The statement as events, for an allocation that a recorder has spoken of too."""
    it = statement.allocation
    fields = {
        field: value
        for field, value, default in zip(
            Description._fields, it.description, Description(slots=None), strict=True
        )
        if value is not None and value != default
    }
    if it.granted:
        facts = events.allocated(it.grant, it.start, fields, recorder_made=0)
    else:
        facts = events.queued(it.request, fields)
    if it.ending != OPEN:
        end = it.end if it.ending == REPORTED else None
        facts = merge(facts, events.released(end, it.outcome, max(statement.as_of, it.seen or 0)))
    return facts._replace(request=it.request, seen=it.seen)


def _rank(statement: Imported) -> tuple[int, bool, int, int, str]:
    it = statement.allocation
    # Plain values spell themselves alike in every release, so ties always break the same way.
    content = ascii((*it.description, *it[1:]))
    return statement.detail, it.ending == REPORTED, statement.as_of, it.ending, content
