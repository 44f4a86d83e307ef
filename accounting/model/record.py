"""All that the ledger keeps about one allocation, and how events and files combine in it."""

from typing import final

from msgspec import Struct
from msgspec.structs import replace

from accounting.model.allocation import OPEN, UNTIMED, Allocation, Phase
from accounting.model.counting import open_end
from accounting.model.events import NO_FACTS, Facts
from accounting.model.life import Heartbeats
from accounting.model.merge import merge, merge_phases, resolve
from accounting.model.observations import (
    NO_OBSERVATIONS,
    Observations,
    merge_observations,
    observed_in,
    with_observed,
)
from accounting.model.restating import combined
from accounting.model.statements import Imported, as_facts

# What is known of an allocation that has only been observed. It must not pass for an open one.
_ONLY_OBSERVED = replace(resolve(NO_FACTS), ending=UNTIMED)


@final
class Record(Struct, frozen=True, gc=False):
    """One allocation, with the evidence for it. It is stored as one row.

    At least one of `recorded`, `imported` and `observed` is present, and `allocation` follows from
    them. The functions of this module keep that so.
    """

    allocation: Allocation
    recorded: Facts | None  # The sum of recorders' events.
    imported: Imported | None  # What the statements of files come to.
    observed: Observations | None = None  # What recorders have said of its use and eligibility.

    @property
    def is_only_observed(self) -> bool:
        """Whether nothing but its use or its eligibility is known, so that it is no allocation yet.

        `lookup.IS_AN_ALLOCATION` is the opposite in SQL.
        """
        return self.recorded is None and self.imported is None

    @property
    def watchers(self) -> tuple[str, ...] | None:
        """The recorders whose heartbeats extend it.

        This is `None` where the record alone says how long it lasts: it has ended, or only files
        have spoken of it.
        """
        if self.recorded is None or self.allocation.ending != OPEN:
            return None
        return self.recorded.watchers

    @property
    def masters_facts(self) -> Facts | None:
        """The facts that `recover()` goes by, or `None` if it must leave this record alone.

        An imported allocation has some only if it was exported, still open, from the master's
        old ledger.
        """
        if self.recorded is not None:
            return self.recorded
        if self.imported is not None and self.imported.extra_or_default.recorded:
            return Facts(seen=self.allocation.seen)
        return None

    @property
    def phases(self) -> tuple[Phase, ...]:
        """Its phases, from events and from files together."""
        recorded = self.recorded.phases if self.recorded else ()
        extra = self.imported.extra if self.imported else None
        if extra is None or not extra.phases:
            return recorded
        return merge_phases(recorded + extra.phases)

    def alive_until(self, source: str, heartbeats: Heartbeats, now: int) -> int | None:
        """How far its wait or hold counts, if it is open. `None` if it has no known time."""
        if self.allocation.seen is None:
            return None
        return open_end(source, self.allocation.seen, self.watchers, heartbeats, now)


def with_facts(record: Record | None, facts: Facts) -> Record:
    """`record`, or a new one, with `facts` as all that recorders' events have said of it."""
    if record is None:
        return Record(resolve(facts), recorded=facts, imported=None)
    return _from_evidence(facts, record.imported, record.observed)


def with_observations(record: Record | None, observed: Observations) -> Record:
    """`record`, or a new one, with these observations added to its own."""
    if record is None:
        return _from_evidence(None, None, observed)
    both = merge_observations(record.observed or NO_OBSERVATIONS, observed)
    return _from_evidence(record.recorded, record.imported, both)


def with_statement(record: Record | None, statement: Imported) -> Record:
    """`record`, or a new one, with `statement` added to what files have said of it."""
    if record is not None and record.imported is not None:
        statement = combined(record.imported, statement)
    return restated(record, statement)


def restated(record: Record | None, statement: Imported) -> Record:
    """`record`, or a new one, with `statement` as all that files have said of it."""
    if record is None:
        return Record(statement.allocation, recorded=None, imported=statement)
    return _from_evidence(record.recorded, statement, record.observed)


def _from_evidence(
    facts: Facts | None, statement: Imported | None, observed: Observations | None
) -> Record:
    """The record that follows from all that has been said of an allocation."""
    allocation = _wait_and_hold(facts, statement)
    if observed is not None:
        both = merge_observations(observed_in(allocation), observed)
        allocation = with_observed(allocation, both)
    return Record(allocation, recorded=facts, imported=statement, observed=observed)


def _wait_and_hold(facts: Facts | None, statement: Imported | None) -> Allocation:
    """The allocation by events and files alone. A statement merges in as further events."""
    if facts is None:
        return _ONLY_OBSERVED if statement is None else statement.allocation
    if statement is None:
        return resolve(facts)
    allocation = resolve(merge(facts, as_facts(statement, facts)))
    # Events cannot carry these fields, so they come straight from the statement.
    allocation = replace(
        allocation,
        # Suspension is spread over a hold's length, which heartbeats could still change.
        suspended=0 if allocation.ending == OPEN else statement.allocation.suspended,
        slots_are_cpus=statement.allocation.slots_are_cpus,
    )
    return with_observed(allocation, observed_in(statement.allocation))
