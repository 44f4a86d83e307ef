"""Applying a recorder's calls to the stored records."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import groupby

from accounting.model import events, life
from accounting.model.allocation import LOST, OPEN, Capacity
from accounting.model.calls import (
    CAPACITY,
    CLOCK_SET_BACK,
    EVENTS,
    HEARTBEAT,
    RECOVER,
    Call,
    ends_untimed,
    event_of,
)
from accounting.model.clocks import LEAP
from accounting.model.events import NO_FACTS, Facts
from accounting.model.life import Heartbeats, RecorderIdentity, Recovery
from accounting.model.record import Record, with_facts
from accounting.model.times import latest
from accounting.store.engine.database import Transaction
from accounting.store.records import allocations, capacity, clocks, recorders
from accounting.store.records.changes import Events

_log = logging.getLogger("accounting")


def steps(calls: Sequence[Call]) -> Iterator[list[Call]]:
    """Group calls into as few transactions as have the same effect as one each.

    Only the latest heartbeat matters, and it may overtake events. It may not overtake a recovery
    or a release with no time, since those fix an end at the heartbeat before them. Heartbeats
    that are far apart are stored apart, so that a leap is on record if and only if there was one.
    """
    for _, own in groupby(calls, key=lambda call: call.by):
        beat: list[Call] = []
        said: list[Call] = []
        first_beat = 0
        for call in own:
            if call.kind == HEARTBEAT:
                if beat and abs(_heartbeat_time(call) - first_beat) > LEAP // 2:
                    yield beat
                    beat = []
                if not beat:
                    first_beat = _heartbeat_time(call)
                beat = [max([call, *beat], key=_heartbeat_time)]
            elif call.kind in EVENTS and not ends_untimed(call):
                said.append(call)
            else:
                yield from filter(None, (beat, said, [call]))
                beat, said = [], []
        yield from filter(None, (beat, said))


def apply(step: Sequence[Call], now: int, tx: Transaction) -> None:
    """Store one call, or any number of one recorder's events. `now` is the time of delivery."""
    witness, made, kind, arguments = step[0]
    if kind != CAPACITY:
        recorders.lock_source(tx, witness.source, shared=kind != RECOVER)
        if clocks.take_back_false_times(tx, step[0], now):
            _log.warning("%s: times that a wrong clock put in the future are void", witness.source)
    if kind in EVENTS:
        _events(tx, witness, [event_of(call) for call in step])
    elif kind == HEARTBEAT:
        _heartbeat(tx, witness, *arguments)
    elif kind == CAPACITY:
        capacity.put(tx, witness.source, Capacity(*arguments))
    elif kind == RECOVER:
        _recover(tx, Recovery(witness, made))
    elif kind != CLOCK_SET_BACK:
        raise ValueError(f"this release does not know the call {kind!r}")


def is_on_record(call: Call, tx: Transaction) -> bool:
    """Whether the call is an event that would change nothing."""
    if call.kind not in EVENTS:
        return False
    allocation_id, news = event_of(call)
    record = allocations.stored(tx, call.by.source, [allocation_id]).get(allocation_id)
    facts = record and record.recorded
    return facts is not None and life.with_event(facts, news, call.by) == facts


def _heartbeat_time(call: Call) -> int:
    [at] = call.arguments
    return int(at)


def _without_old_watchers(tx: Transaction, witness: RecorderIdentity, facts: Facts) -> Facts:
    recorders.note_recorder(tx, witness)
    known = recorders.times_of(tx, [id for id in facts.watchers if id != witness.id])
    made = {times.id: times.made for times in known}
    heartbeats = {times.id: times.heartbeat for times in known if times.heartbeat}
    return life.without_old_watchers(facts, made, heartbeats)


def _events(tx: Transaction, witness: RecorderIdentity, said: list[tuple[str, Facts]]) -> None:
    source = witness.source
    times = [events.time_of(news) for _, news in said]
    judge = _Judge(tx, witness, times)
    by_id: defaultdict[str, list[tuple[Facts, int | None]]] = defaultdict(list)
    for (allocation_id, news), at in zip(said, times, strict=True):
        by_id[allocation_id].append((news, at))

    def update(allocation_id: str, record: Record | None) -> Record:
        facts = (record and record.recorded) or NO_FACTS
        for news, at in by_id[allocation_id]:
            before, facts = facts, life.with_event(facts, news, witness)
            if life.has_outgrown(before, facts):
                facts = _without_old_watchers(tx, witness, facts)
            if judge.successors:
                facts = judge.overtaken(at, facts)
            if facts.declared_over is not None:
                facts = life.settled(facts, judge.heartbeats)
        return with_facts(record, facts)

    allocations.change(tx, source, by_id, update, Events(witness, times))
    for recovery in sorted(
        filter(None, set(map(judge.overtaker, times if judge.successors else ())))
    ):
        if judge.last_event(recovery):
            # The source lived longer than the recovery knew, and so did all that it closed.
            _revise(
                tx, source, allocations.unended(tx, source, LOST), partial(judge.closed, recovery)
            )


def _heartbeat(tx: Transaction, witness: RecorderIdentity, at: int) -> None:
    source = witness.source
    previous = recorders.note_heartbeat(tx, witness, at)
    recovered = recorders.last_recovery_time(tx, source)
    # Open records read heartbeats where they lie. Only lost ones have to be told, and a recorder
    # watches none of those once it has sent a heartbeat after the last recovery.
    if recovered is None or (previous or 0) > recovered:
        return
    judge = _Judge(tx, witness)
    for recovery in judge.successors if previous is None else ():
        # It may have taken the source for one that sends no heartbeats.
        _revise(tx, source, allocations.unended(tx, source, LOST), partial(judge.closed, recovery))
    lost = allocations.unended(tx, source, LOST, watcher=witness.id)
    _revise(tx, source, lost, lambda it: judge.overtaken(at, life.settled(it, judge.heartbeats)))


def _recover(tx: Transaction, recovery: Recovery) -> None:
    source = recovery.by.source
    recorders.note_recovery(tx, recovery)
    judge = _Judge(tx, recovery.by)
    ids = {*allocations.unended(tx, source, OPEN), *allocations.in_snapshots(tx, source)}
    if judge.successors:
        ids.update(allocations.unended(tx, source, LOST))
    _revise(tx, source, sorted(ids), partial(judge.closed, recovery))


class _Judge:
    """Applies recoveries to facts, and reads what that takes from the store at most once.

    A recorder's successors may have recovered before its calls arrive. Each is owed what it would
    have done, had they come in time. `times` are those of the events that are being stored.
    """

    def __init__(
        self, tx: Transaction, witness: RecorderIdentity, times: Sequence[int | None] = ()
    ) -> None:
        self._tx, self._source, self._times = tx, witness.source, times
        self._last_events: dict[Recovery, int | None] = {}
        self.successors = recorders.recoveries_after(tx, witness)

    @cached_property
    def heartbeats(self) -> Heartbeats:
        return recorders.heartbeats(self._tx, self._source)

    def overtaker(self, at: int | None) -> Recovery | None:
        return next((each for each in self.successors if each.by.made >= (at or 0)), None)

    def overtaken(self, at: int | None, facts: Facts) -> Facts:
        recovery = self.overtaker(at) if self.successors else None
        return facts if recovery is None else self.closed(recovery, facts)

    def closed(self, recovery: Recovery, facts: Facts) -> Facts:
        return life.recovered(facts, recovery, self.heartbeats, self.last_event(recovery))

    def last_event(self, recovery: Recovery) -> int | None:
        if recovery not in self._last_events:
            self._last_events[recovery] = None
            if not recorders.beat_before(self._tx, recovery.by):
                own = (at for at in self._times if at and at <= recovery.by.made)
                stored = recorders.last_event_before(self._tx, recovery.by)
                self._last_events[recovery] = latest(stored, *own)
        return self._last_events[recovery]


def _revise(tx: Transaction, source: str, ids: list[str], revise: Callable[[Facts], Facts]) -> None:
    def update(_: str, record: Record | None) -> Record | None:
        if record is None or (facts := record.masters_facts) is None:
            return record  # It is an import's, or has been forgotten since it was listed.
        revised = revise(facts)
        return record if revised == facts else with_facts(record, revised)

    allocations.change_in_batches(tx, source, ids, update)
