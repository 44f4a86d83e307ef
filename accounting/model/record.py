"""All that the ledger keeps about one allocation."""

from typing import final

from accounting.model.allocation import OPEN, Allocation, Phase
from accounting.model.events import Facts
from accounting.model.life import Heartbeats
from accounting.model.merge import merge, merge_phases, resolve
from accounting.model.restating import combined
from accounting.model.statements import Imported, as_facts
from accounting.model.tuple_like import TupleLike


@final
class Record(TupleLike, frozen=True):
    """`allocation` follows from the other two, of which at least one is present."""

    allocation: Allocation
    recorded: Facts | None
    imported: Imported | None

    @property
    def watchers(self) -> tuple[str, ...] | None:
        """Whose heartbeats extend it. `None` where the record alone says how long it lasts."""
        live = self.recorded is not None and self.allocation.ending == OPEN
        return self.recorded.watchers if self.recorded and live else None

    @property
    def masters_facts(self) -> Facts | None:
        """What `recover()` goes by. An export may have brought it from the master's old ledger."""
        extra = self.imported and self.imported.extra
        return self.recorded or (
            Facts(seen=self.allocation.seen) if extra and extra.recorded else None
        )

    @property
    def phases(self) -> tuple[Phase, ...]:
        extra = self.imported and self.imported.extra
        own = self.recorded.phases if self.recorded else ()
        return merge_phases(own + extra.phases) if extra and extra.phases else own

    def alive_until(self, source: str, heartbeats: Heartbeats, now: int) -> int | None:
        """How far its wait or hold counts, if it is open."""
        seen, watchers = self.allocation.seen, self.watchers
        if seen is None or watchers is None:
            return seen
        return heartbeats.open_until(source, seen, watchers, now)


def with_facts(record: Record | None, facts: Facts) -> Record:
    """`record`, with `facts` as all that recorders have said of it."""
    statement = record.imported if record else None
    if statement is None:
        return Record(resolve(facts), facts, None)
    allocation = resolve(merge(facts, as_facts(statement, facts)))
    allocation = allocation._replace(
        # Suspension is spread over a hold's length, which heartbeats could still change.
        suspended=0 if allocation.ending == OPEN else statement.allocation.suspended,
        slots_are_cpus=statement.allocation.slots_are_cpus,
    )
    return Record(allocation, facts, statement)


def with_statement(record: Record | None, statement: Imported) -> Record:
    if record is not None and record.imported is not None:
        statement = combined(record.imported, statement)
    return restated(record, statement)


def restated(record: Record | None, statement: Imported) -> Record:
    """`record`, with `statement` as all that files have said of it."""
    if record is None or record.recorded is None:
        return Record(statement.allocation, None, statement)
    return with_facts(record._replace(imported=statement), record.recorded)
