"""Warning of stored usage that an import lowered, or gave to another payer, in any format.

An allocation is compared as it was before the file and as it is after it, since one file may
change it several times. What is remembered for that lies on disk.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from heapq import nsmallest
from typing import NamedTuple

import msgspec

from accounting.model import counting
from accounting.model.amounts import UNIT
from accounting.model.counting import SLOTS
from accounting.model.life import Heartbeats
from accounting.model.owner import Owner
from accounting.model.record import Record
from accounting.model.text import counted
from accounting.model.times import HOUR
from accounting.store.records.changes import Change
from accounting.store.scratch import FirstValues, FlaggedValue

MAX_NAMED = 10  # How many allocations, and how many resources, a warning names.

_UsageByResource = Counter[str]  # Of each resource: its amount in billionths, times microseconds.
FindRecords = Callable[[str, list[str]], dict[str, Record]]  # Given a source and some ids.


class _CostedHold(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """All about an allocation that bears on what it costs, and whom."""

    owner: Owner
    slots: int
    resources: str | None
    length: int
    suspended: int
    slots_are_cpus: bool


_decode_hold = msgspec.json.Decoder(_CostedHold | None).decode


class _Ranked(NamedTuple):
    """An allocation in a warning. Those with the most usage sort first."""

    minus_slots: int
    minus_total: int
    label: str


class _ChangeTally:
    """The sum of one kind of change, and the allocations that have the most of it."""

    def __init__(self) -> None:
        self.allocations = 0
        self._usage: _UsageByResource = Counter()
        self._largest: list[_Ranked] = []

    def add(self, label: str, usage: _UsageByResource) -> None:
        self.allocations += 1
        self._usage.update(usage)
        ranked = _Ranked(-usage[SLOTS], -usage.total(), label)
        self._largest = nsmallest(MAX_NAMED, [*self._largest, ranked])

    def in_words(self) -> str:
        """Such as "6 slot-hours, 12 gpu-hours, in 1 allocation: a"."""
        # Slots come first, and models such as `gpu:a100` last.
        resources = sorted(self._usage, key=lambda name: (name != SLOTS, ":" in name, name))
        hours = ", ".join(_in_hours(name, self._usage[name]) for name in resources[:MAX_NAMED])
        labels = ", ".join(ranked.label for ranked in self._largest)
        if self.allocations > MAX_NAMED:
            labels += f" and {self.allocations - MAX_NAMED:,} more"
        return f"{hours}, in {counted(self.allocations, 'allocation')}: {labels}"


class Losses:
    """Notes one file's changes, and warns of the usage that they lowered or moved.

    `before` keeps each changed allocation's hold as it was before the file. `heartbeats` is called
    only if a recorder still has one of them open.
    """

    def __init__(self, before: FirstValues, heartbeats: Callable[[], Heartbeats], now: int) -> None:
        self._before = before
        self._heartbeats = heartbeats
        self._now = now
        # By source and allocation, the ids of those that were split off from it.
        self._split_off: defaultdict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)

    def note_new(self, source: str, ids: list[str]) -> None:
        """Note allocations that the file added, which so had no usage before it."""
        self._before.put_blank(source, ids)

    def note_split(self, source: str, allocation_id: str, split_off: tuple[str, ...]) -> None:
        """Note that what this allocation gives up to those others is not lost."""
        self._split_off[source][allocation_id] = split_off

    def note(self, source: str, changes: Iterable[Change]) -> None:
        """Note committed changes, and flag for a closer look those that may have lost usage."""
        entries = []
        for change in changes:
            old = self._hold_of(source, change.before)
            new = self._hold_of(source, change.after)
            encoded = msgspec.json.encode(old)
            entries.append(FlaggedValue(change.allocation_id, encoded, _may_lose(old, new)))
        self._before.put(source, entries)

    def warnings(self, find_records: FindRecords) -> Iterator[str]:
        """The warnings for the summary. `find_records` gives records as the file has left them."""
        lowered = _ChangeTally()
        moved = _ChangeTally()
        for flagged in self._before.flagged():
            source = flagged.group
            records = find_records(source, list(flagged.values))
            for allocation_id, encoded in flagged.values.items():
                old = _decode_hold(encoded)
                new = self._hold_of(source, records.get(allocation_id))
                passed_on = self._passed_on(source, allocation_id, find_records)
                if lost := _usage(old) - _usage(new) - passed_on:
                    removed = "" if allocation_id in records else " (removed)"
                    lowered.add(allocation_id + removed, lost)
                if old and new and old.owner != new.owner:
                    kept = _usage(old) & _usage(new)
                    if kept:
                        moved.add(f"{allocation_id} ({_owner_change(old.owner, new.owner)})", kept)
        if lowered.allocations:
            yield f"Stored usage went down by {lowered.in_words()}."
        if moved.allocations:
            yield f"Stored usage changed its payer: {moved.in_words()}."

    def _passed_on(
        self, source: str, allocation_id: str, find_records: FindRecords
    ) -> _UsageByResource:
        """The usage that the allocations which were split off from this one have gained."""
        gained: _UsageByResource = Counter()
        before = self._before.values(source, self._split_off[source].get(allocation_id, ()))
        records = find_records(source, list(before)) if before else {}
        for part_id, encoded in before.items():
            old = _decode_hold(encoded) if encoded else None
            gained += _usage(self._hold_of(source, records.get(part_id))) - _usage(old)
        return gained

    def _hold_of(self, source: str, record: Record | None) -> _CostedHold | None:
        """The record's hold so far, or `None` if it bills nothing."""
        if record is None:
            return None
        allocation = record.allocation
        end = allocation.held_until
        if end is None or allocation.start is None:
            return None
        watchers = record.watchers
        if watchers is not None and allocation.seen is not None:
            heartbeats = self._heartbeats()
            end = counting.open_end(source, allocation.seen, watchers, heartbeats, self._now)
        description = allocation.description
        return _CostedHold(
            owner=description.owner(source),
            slots=description.slots or 0,
            resources=description.resources,
            length=end - allocation.start,
            suspended=allocation.suspended,
            slots_are_cpus=allocation.slots_are_cpus,
        )


def _usage(hold: _CostedHold | None) -> _UsageByResource:
    """What a whole hold uses of each resource, by the rules that the roll-up counts with."""
    if hold is None:
        return Counter()
    held = counting.HeldTime(
        owner=hold.owner,
        slots=hold.slots,
        resources=hold.resources,
        labels=None,
        micros=hold.length,
        holds=1,
        starts=1,
        suspended=hold.suspended,
        length=hold.length,
        slots_are_cpus=hold.slots_are_cpus,
    )
    totals: dict[str, counting.Exact] = {}
    counting.add_usage(totals, held)
    # Over a whole hold these are whole numbers.
    return Counter({name: int(used) for name, used in totals.items() if used > 0})


def _may_lose(old: _CostedHold | None, new: _CostedHold | None) -> bool:
    """Whether a change is other than the usual one, in which a hold only began or grew."""
    if old is None or not old.length:
        return False
    if new is None or new.length < old.length:
        return True
    return msgspec.structs.replace(new, length=old.length) != old


def _owner_change(old: Owner, new: Owner) -> str:
    """Such as "user ada -> bo, project bio -> phys"."""
    fields = (
        ("user", old.username, new.username),
        ("project", old.project, new.project),
        ("pool", old.resource_pool, new.resource_pool),
    )
    return ", ".join(
        f"{word} {before or 'none'} -> {after or 'none'}"
        for word, before, after in fields
        if before != after
    )


def _in_hours(resource: str, usage: int) -> str:
    hours = usage / (UNIT * HOUR)
    figure = f"{hours:,.2f}".rstrip("0").rstrip(".") if hours >= 1 else f"{hours:.2g}"
    return f"{figure} {'slot' if resource == SLOTS else resource}-hours"
