"""Applying a recorder's calls to the stored records, each inside a transaction."""

from collections.abc import Callable
from functools import cache

from accounting.model import events, life
from accounting.model.allocation import LOST, OPEN
from accounting.model.events import Facts
from accounting.model.life import Recovery, Witness
from accounting.model.record import Record, with_facts
from accounting.store import recorders, records
from accounting.store.changes import Event
from accounting.store.database import Transaction

_BATCH = 2000


def event(tx: Transaction, witness: Witness, allocation_id: str, news: Facts) -> None:
    source, at = witness.source, events.time_of(news)
    recorders.lock_source(tx, source, shared=True)
    heartbeats = cache(lambda: recorders.heartbeats(tx, source))
    # A successor may have recovered already. It is owed what it would have done with this event.
    overtaken = recorders.recovery_after(tx, witness, at or 0)
    trusted = overtaken is not None and source not in heartbeats().sources

    def update(_: str, record: Record | None) -> Record:
        facts = life.witnessed((record and record.recorded) or Facts(), news, witness)
        if overtaken is not None:
            last_event = recorders.last_event_before(tx, overtaken.by) if trusted else None
            facts = life.recovered(facts, overtaken, heartbeats(), last_event)
        if facts.closure is not None:
            facts = life.settled(facts, heartbeats())
        return with_facts(record, facts)

    records.change(tx, source, [allocation_id], update, Event(witness, at))
    if overtaken is not None and trusted:
        # The source lived longer than the recovery knew, and so did all that it closed.
        lost = records.unended(tx, source, LOST)
        _revise(tx, source, lost, lambda facts: life.recovered(facts, overtaken, heartbeats(), at))


def heartbeat(tx: Transaction, witness: Witness, at: int) -> None:
    source = witness.source
    recorders.lock_source(tx, source, shared=True)
    previous = recorders.note_heartbeat(tx, witness, at)
    recovered = recorders.last_recovery_time(tx, source)
    # Open records read heartbeats where they lie. Only lost ones have to be told, and a recorder
    # watches none of those once it has sent a heartbeat after the last recovery.
    if recovered is not None and (previous or 0) <= recovered:
        heartbeats = recorders.heartbeats(tx, source)
        lost = records.unended(tx, source, LOST, watcher=witness.id)
        _revise(tx, source, lost, lambda facts: life.settled(facts, heartbeats))


def recover(tx: Transaction, recovery: Recovery) -> None:
    source = recovery.by.source
    recorders.lock_source(tx, source, shared=False)
    recorders.note_recovery(tx, recovery)
    heartbeats = recorders.heartbeats(tx, source)
    trusted = source not in heartbeats.sources
    last_event = recorders.last_event_before(tx, recovery.by) if trusted else None
    ids = records.unended(tx, source, OPEN)
    _revise(tx, source, ids, lambda facts: life.recovered(facts, recovery, heartbeats, last_event))


def _revise(tx: Transaction, source: str, ids: list[str], revise: Callable[[Facts], Facts]) -> None:
    def update(_: str, record: Record | None) -> Record:
        assert record is not None
        assert record.recorded is not None
        return with_facts(record, revise(record.recorded))

    for offset in range(0, len(ids), _BATCH):
        records.change(tx, source, ids[offset : offset + _BATCH], update)
