"""All that the ledger keeps about one allocation."""

from typing import NamedTuple

from accounting.model.allocation import OPEN, Allocation, Phase, build
from accounting.model.events import Facts
from accounting.model.life import Heartbeats
from accounting.model.merge import merge, resolve
from accounting.model.statements import Imported, as_facts, better


class Record(NamedTuple):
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
    def phases(self) -> tuple[Phase, ...]:
        return self.recorded.phases if self.recorded else ()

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
    allocation = resolve(merge(facts, as_facts(statement)))._replace(
        suspended=statement.allocation.suspended,
        slots_are_cpus=statement.allocation.slots_are_cpus,
    )
    return Record(allocation, facts, statement)


def with_statement(record: Record | None, statement: Imported) -> Record:
    if record is not None and record.imported is not None:
        statement = better(record.imported, statement)
    if record is None or record.recorded is None:
        return build(Record, (statement.allocation, None, statement))
    return with_facts(record._replace(imported=statement), record.recorded)
