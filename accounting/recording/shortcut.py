"""Recording an ordinary event in one round trip, by remembering the records that are open."""

from collections import OrderedDict
from contextlib import suppress

from accounting.model import events, life
from accounting.model.allocation import OPEN
from accounting.model.calls import Call, event_of
from accounting.model.events import NO_FACTS
from accounting.model.record import Record, with_facts
from accounting.store import codec
from accounting.store.engine.database import Database
from accounting.store.engine.deadline import Deadline
from accounting.store.records import changes
from accounting.store.records.conditional_write import ConditionalWrite, Outcome

Row = tuple[object, ...]

ORDINARY = frozenset(("queued", "allocated", "released", "restored"))

_REMEMBERED = 10_000  # One that has been dropped costs a second round trip.


class Shortcut:
    """What it remembers is only a guess, which the database checks. So it needs no lock."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._open: OrderedDict[str, tuple[Record, Row]] = OrderedDict()

    def store(self, call: Call, within: Deadline) -> bool:
        """Return whether the event is committed. If not, it must go the long way."""
        id, news = event_of(call)
        witness = call.by
        said = changes.Events(witness, [events.time_of(news)])
        before, old_row = self._open.pop(id, (None, None))
        for _ in range(2):
            known = (before and before.recorded) or NO_FACTS
            facts = life.with_event(known, news, witness)
            # An inferred end, and which watchers to let go, depend on the stored heartbeats.
            if facts.declared_over is not None or life.has_outgrown(known, facts):
                return False
            after = with_facts(None, facts)
            row = codec.to_row(witness.source, id, after).values()
            made = [] if after == before else [(id, before, after)]
            notes = changes.rows_for(witness.source, made, said)
            outcome = self._database.attempt(ConditionalWrite(witness, old_row, row, notes), within)
            if outcome is Outcome.STORED and after.allocation.ending == OPEN:
                self._remember(id, after, row)
            if isinstance(outcome, Outcome):
                return outcome is Outcome.STORED
            before = with_facts(None, codec.decode_facts(outcome))
            old_row = (*codec.to_row(witness.source, id, before).values()[:-1], outcome)
        return False

    def _remember(self, id: str, record: Record, stored: Row) -> None:
        self._open[id] = record, stored
        if len(self._open) > _REMEMBERED:
            with suppress(KeyError):
                self._open.popitem(last=False)
