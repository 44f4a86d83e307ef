"""Applying a recorder's calls to the stored records, inside a transaction.

A recorder never reads the archive. What concerns an archived allocation is kept as a late call, for
`apply_late`.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain

from accounting.model import events, life, pseudonymised
from accounting.model.allocation import LOST, OPEN, Capacity
from accounting.model.calls import (
    ABOUT_AN_ALLOCATION,
    CAPACITY,
    CLOCK_SET_BACK,
    EVENTS,
    HEARTBEAT,
    RECOVER,
    Call,
    observation_of,
)
from accounting.model.events import NO_FACTS, Facts
from accounting.model.life import RecorderIdentity, Recovery
from accounting.model.members import NO_MEMBER
from accounting.model.observations import Observations
from accounting.model.pseudonyms import Pseudonyms
from accounting.model.record import Record, with_facts, with_observations
from accounting.recording.recoveries import Recoveries
from accounting.store import erasures
from accounting.store.archive import catalogue, late_calls
from accounting.store.archive import records as archived
from accounting.store.archive.late_calls import LateCall
from accounting.store.engine.database import Transaction
from accounting.store.records import allocations, capacity, changes, clocks, recorders

NAME_IS_TAKEN = "another source has a `recorder` with these digits. Draw new ones for each source."

Said = Facts | Observations  # What one call says of an allocation.

_log = logging.getLogger("accounting")


def apply(calls: Sequence[Call], now: int, tx: Transaction) -> Pseudonyms:
    """Store one call, or any number of one recorder's events. `now` is the time of delivery.

    Returns the ledger's erasures, which have been applied to the calls.
    """
    pseudonyms = erasures.pseudonyms(tx)
    apply_with(pseudonyms, calls, now, tx)
    return pseudonyms


def apply_with(pseudonyms: Pseudonyms, calls: Sequence[Call], now: int, tx: Transaction) -> None:
    """`apply`, in a transaction that has read the erasures itself."""
    call = calls[0]
    recorder = call.by
    if call.kind == CAPACITY:
        _store_capacity(tx, call, pseudonyms)
        return

    recorders.lock_source(tx, recorder.source, shared=call.kind != RECOVER)
    if call.kind not in ABOUT_AN_ALLOCATION and recorders.has_other_source(tx, recorder):
        raise ValueError(NAME_IS_TAKEN)
    if clocks.take_back_false_times(tx, call, now):
        _log.warning("%s: times that a wrong clock put in the future are void", recorder.source)

    if call.kind in ABOUT_AN_ALLOCATION:
        _store_events(tx, recorder, calls, pseudonyms)
    elif call.kind == HEARTBEAT:
        [at] = call.arguments
        _store_heartbeat(tx, recorder, at)
    elif call.kind == RECOVER:
        _recover(tx, Recovery(by=recorder, at=call.made))
    elif call.kind != CLOCK_SET_BACK:  # That one is sent only to have false times taken back.
        raise ValueError(f"this release does not know the call {call.kind!r}")


def apply_late(calls: Sequence[LateCall], tx: Transaction) -> None:
    """Apply calls that were kept for archived allocations. This reads the archive."""
    events_by_recorder: defaultdict[RecorderIdentity, defaultdict[str, list[Said]]]
    events_by_recorder = defaultdict(lambda: defaultdict(list))
    for source in sorted({call.by.source for call in calls}):
        recorders.lock_source(tx, source, shared=True)
    for call in calls:
        if call.allocation_id is not None and call.said is not None:
            events_by_recorder[call.by][call.allocation_id].append(call.said)
    for recorder, events_by_id in events_by_recorder.items():
        _merge_events(tx, recorder, events_by_id, if_archived=None)

    for call in dict.fromkeys(calls):
        if call.at is None:
            continue
        source, recoveries = call.by.source, Recoveries(tx, call.by)
        revise: Callable[[Facts], Facts]
        if call.kind == HEARTBEAT:
            mention, revise = call.by.id, partial(_with_heartbeat, recoveries, call.at)
        else:
            mention, revise = call.by.member, partial(recoveries.apply, Recovery(call.by, call.at))
        lost = allocations.unended(tx, source, LOST, mention) + archived.lost_ids(
            tx, source, mention
        )
        _revise(tx, source, sorted(lost), revise, if_archived=None)


def is_on_record(call: Call, tx: Transaction) -> bool:
    """Whether the call is an event or an observation that would change nothing."""
    if call.kind not in ABOUT_AN_ALLOCATION:
        return False
    allocation_id, said = _said_by(call, erasures.pseudonyms(tx))
    record = allocations.in_database(tx, call.by.source, [allocation_id]).get(allocation_id)
    if isinstance(said, Observations):
        return with_observations(record, said) == record
    if record is None or record.recorded is None:
        return False
    return life.with_event(record.recorded, said, call.by) == record.recorded


def _said_by(call: Call, pseudonyms: Pseudonyms) -> tuple[str, Said]:
    """The id of the allocation that a call is about, and what it says, with no erased names."""
    if call.kind in EVENTS:
        return pseudonymised.event(call, pseudonyms)
    allocation_id, observed = observation_of(call)
    return pseudonyms.apply(allocation_id), observed


def _store_capacity(tx: Transaction, call: Call, pseudonyms: Pseudonyms) -> None:
    resource_pool, since, slots, resources = call.arguments  # Spools store them in this order.
    resource_pool = pseudonyms.apply(resource_pool, "pool")
    offer = Capacity(resource_pool=resource_pool, since=since, slots=slots, resources=resources)
    capacity.put(tx, call.by.source, offer)


def _store_events(
    tx: Transaction, recorder: RecorderIdentity, calls: Sequence[Call], pseudonyms: Pseudonyms
) -> None:
    events_by_id: defaultdict[str, list[Said]] = defaultdict(list)
    for call in calls:
        allocation_id, said = _said_by(call, pseudonyms)
        events_by_id[allocation_id].append(said)

    def keep_for_later(archived_ids: list[str]) -> None:
        late = (
            late_calls.about(recorder, allocation_id, said)
            for allocation_id in archived_ids
            for said in events_by_id[allocation_id]
        )
        late_calls.add(tx, late)

    _merge_events(tx, recorder, events_by_id, if_archived=keep_for_later)


def _merge_events(
    tx: Transaction,
    recorder: RecorderIdentity,
    events_by_id: Mapping[str, list[Said]],
    *,
    if_archived: allocations.IfArchived | None,
) -> None:
    """Merge one recorder's events and observations into their records. Each is written once."""
    all_said = chain.from_iterable(events_by_id.values())
    times = [events.time_of(said) for said in all_said if isinstance(said, Facts)]
    recoveries = Recoveries(tx, recorder, times)

    def with_event(before: Facts, event: Facts) -> Facts:
        facts = life.with_event(before, event, recorder)
        if life.has_outgrown(before, facts):
            facts = _without_old_watchers(tx, recorder, facts)
        if recoveries.later:
            facts = recoveries.apply_after(events.time_of(event), facts)
        if facts.declared_over is not None:
            facts = life.settled(facts, recoveries.heartbeats)
        return facts

    def update(allocation_id: str, record: Record | None) -> Record | None:
        facts = old_facts = record.recorded if record else None
        for said in events_by_id[allocation_id]:
            if isinstance(said, Facts):
                facts = with_event(facts or NO_FACTS, said)
            else:
                record = with_observations(record, said)
        return record if facts is None or facts is old_facts else with_facts(record, facts)

    reported = changes.Events(recorder, times) if times else None
    allocations.change(tx, recorder.source, events_by_id, update, reported, if_archived=if_archived)

    if recoveries.later:
        following = {recoveries.first_after(at) for at in times}
        for recovery in sorted(filter(None, following)):
            if recoveries.last_event_before(recovery):
                # The source lived longer than the recovery knew, and so did all that it closed.
                _recover_lost_again(tx, recoveries, recovery)


def _without_old_watchers(tx: Transaction, recorder: RecorderIdentity, facts: Facts) -> Facts:
    """Let go of the watchers that have been silent longest, but never of `recorder`."""
    recorders.note_recorder(tx, recorder)
    others = [watcher for watcher in facts.watchers if watcher != recorder.id]
    known = recorders.times_of(tx, others)
    made = {times.id: times.made for times in known}
    heartbeats = {times.id: times.heartbeat for times in known if times.heartbeat}
    return life.without_old_watchers(facts, made, heartbeats)


def _store_heartbeat(tx: Transaction, recorder: RecorderIdentity, at: int) -> None:
    """Store a heartbeat, and move on or reopen the lost allocations that it covers."""
    previous = recorders.note_heartbeat(tx, recorder, at)
    recovered = recorders.last_recovery_time(tx, recorder)
    # Open records need no change, since readers look their heartbeats up. Only lost ones do, and a
    # recorder watches none of those once it has sent a heartbeat after the last recovery.
    if recovered is None or (previous or 0) > recovered:
        return

    recoveries = Recoveries(tx, recorder)
    if previous is None:
        # These may have taken the source for one that sends no heartbeats.
        for recovery in recoveries.later:
            _recover_lost_again(tx, recoveries, recovery)

    with _kept_for_the_archive(
        tx, LateCall(recorder, HEARTBEAT, at), is_late=bool(recoveries.later)
    ):
        watched = allocations.unended(tx, recorder.source, LOST, mention=recorder.id)
        _revise(tx, recorder.source, watched, partial(_with_heartbeat, recoveries, at))


def _with_heartbeat(recoveries: Recoveries, at: int, facts: Facts) -> Facts:
    return recoveries.apply_after(at, life.settled(facts, recoveries.heartbeats))


def _recover(tx: Transaction, recovery: Recovery) -> None:
    """Store a recovery, and close the allocations that it finds dead."""
    source, member = recovery.by.source, recovery.by.member
    recorders.note_recovery(tx, recovery)
    recoveries = Recoveries(tx, recovery.by)
    ids = set(allocations.unended(tx, source, OPEN, mention=member))
    if member == NO_MEMBER:
        ids.update(allocations.in_snapshots(tx, source))
    is_late = recorders.has_later_recovery(tx, recovery.by)
    with _kept_for_the_archive(tx, LateCall(recovery.by, RECOVER, recovery.at), is_late=is_late):
        if is_late:
            # What a later recovery has closed may have been dead before this one.
            ids.update(allocations.unended(tx, source, LOST, mention=member))
        _revise(tx, source, sorted(ids), partial(recoveries.apply, recovery))


def _recover_lost_again(tx: Transaction, recoveries: Recoveries, recovery: Recovery) -> None:
    """Apply a stored recovery to the lost allocations again, with what has arrived since."""
    source = recovery.by.source
    with _kept_for_the_archive(tx, LateCall(recovery.by, RECOVER, recovery.at), is_late=True):
        lost = allocations.unended(tx, source, LOST, mention=recovery.by.member)
        _revise(tx, source, lost, partial(recoveries.apply, recovery))


@contextmanager
def _kept_for_the_archive(tx: Transaction, call: LateCall, *, is_late: bool) -> Iterator[None]:
    """Keep a late call for the archive's lost allocations, while the block applies it to the rest.

    Those may move into the archive or out of it meanwhile, so it is asked both before and after.
    """
    had_lost = is_late and catalogue.has_lost(tx, call.by.source)
    yield
    if had_lost or (is_late and catalogue.has_lost(tx, call.by.source)):
        late_calls.add(tx, [call])


def _revise(
    tx: Transaction,
    source: str,
    ids: list[str],
    revise: Callable[[Facts], Facts],
    if_archived: allocations.IfArchived | None = allocations.leave_alone,
) -> None:
    """Replace the recorded facts of these allocations by what `revise` makes of them."""

    def update(_allocation_id: str, record: Record | None) -> Record | None:
        facts = None if record is None else record.masters_facts
        if facts is None:
            return record  # It is an import's, or has been forgotten since it was listed.
        revised = revise(facts)
        return record if revised == facts else with_facts(record, revised)

    allocations.change_in_batches(tx, source, ids, update, if_archived)
