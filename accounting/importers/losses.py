"""The net under every format: stored usage that an import lowered, or gave to another payer.

An allocation is compared as it was before the file and as it is after it, since one file may
change it several times. What is remembered for that lies on disk.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from heapq import nsmallest
from typing import NamedTuple

import msgspec

from accounting.model.amounts import UNIT, decode_resources
from accounting.model.description import Description
from accounting.model.record import Record
from accounting.model.restating import PAYER
from accounting.model.text import counted
from accounting.model.times import HOUR
from accounting.store.records.allocations import Change
from accounting.store.scratch import FirstValues

NAMED = 10  # How many allocations, and how many resources, a warning names.

_PAYER_WORDS = {"username": "user", "project": "project", "resource_pool": "pool"}

_Lookup = Callable[[str, list[str]], dict[str, Record]]


class Bill(NamedTuple):
    """What one allocation costs, and whom."""

    payer: tuple[str | None, ...]  # In the order of `PAYER`.
    slots: int
    resources: str | None
    length: int
    suspended: int
    slots_are_cpus: bool

    def usage(self) -> Counter[str]:
        """Billionths of each resource, times microseconds."""
        running = max(self.length - self.suspended, 0)
        used = Counter(slots=self.slots * (running if self.slots_are_cpus else self.length))
        for name, amount in decode_resources(self.resources or "{}"):
            used[name] = amount * (running if name == "cpu" else self.length)
        return +used


_NO_BILL = Bill((), 0, None, 0, 0, False)


class _Tally:
    """The sum of one kind of change, and the allocations that have the most of it."""

    def __init__(self) -> None:
        self.number = 0
        self.usage: Counter[str] = Counter()
        self._largest: list[tuple[int, int, str]] = []

    def add(self, name: str, usage: Counter[str]) -> None:
        self.number += 1
        self.usage.update(usage)
        self._largest = nsmallest(NAMED, [*self._largest, (-usage["slots"], -usage.total(), name)])

    def hours(self) -> str:
        names = sorted(self.usage, key=lambda name: (name != "slots", ":" in name, name))
        return ", ".join(_in_hours(name, self.usage[name]) for name in names[:NAMED])

    def names(self) -> str:
        rest = f" and {self.number - NAMED:,} more" if self.number > NAMED else ""
        return ", ".join(name for *_, name in self._largest) + rest


class Losses:
    """Notes one file's changes, and warns of the usage that they lowered or moved.

    `alive_until` says how far a source's open record counts.
    """

    def __init__(
        self, before: FirstValues, alive_until: Callable[[str, Record], int | None]
    ) -> None:
        self._before, self._alive_until = before, alive_until
        self._split_off: dict[tuple[str, str], tuple[str, ...]] = {}

    def note_new(self, source: str, ids: list[str]) -> None:
        self._before.put_blank(source, ids)

    def note_split(self, source: str, allocation_id: str, split_off: tuple[str, ...]) -> None:
        """What this allocation gives up to those others is not lost."""
        self._split_off[source, allocation_id] = split_off

    def note(self, source: str, changes: Iterable[Change]) -> None:
        entries = []
        for change in changes:
            old, new = self._bill(source, change.before), self._bill(source, change.after)
            entries.append((change.allocation_id, msgspec.json.encode(old), _may_lose(old, new)))
        self._before.put(source, entries)

    def warnings(self, stored: _Lookup) -> Iterator[str]:
        """`stored` gives a source's records as they are now."""
        lowered, moved = _Tally(), _Tally()
        for source, bills in self._before.flagged():
            records = stored(source, list(bills))
            for allocation_id, encoded in bills.items():
                old = msgspec.json.decode(encoded, type=Bill)
                new = self._bill(source, records.get(allocation_id))
                passed_on = self._passed_on(source, allocation_id, stored)
                if lost := old.usage() - new.usage() - passed_on:
                    gone = "" if allocation_id in records else " (removed)"
                    lowered.add(allocation_id + gone, lost)
                if old.payer != new.payer and (kept := old.usage() & new.usage()):
                    moved.add(f"{allocation_id} ({_move(old, new)})", kept)
        if lowered.number:
            yield (
                f"Stored usage went down by {lowered.hours()}, "
                f"in {counted(lowered.number, 'allocation')}: {lowered.names()}."
            )
        if moved.number:
            yield (
                f"Stored usage changed its payer: {moved.hours()}, "
                f"in {counted(moved.number, 'allocation')}: {moved.names()}."
            )

    def _passed_on(self, source: str, allocation_id: str, stored: _Lookup) -> Counter[str]:
        """The usage that the allocations which were split off from this one have gained."""
        gained: Counter[str] = Counter()
        before = self._before.values(source, self._split_off.get((source, allocation_id), ()))
        records = stored(source, list(before)) if before else {}
        for part_id, encoded in before.items():
            old = msgspec.json.decode(encoded, type=Bill) if encoded else _NO_BILL
            gained += self._bill(source, records.get(part_id)).usage() - old.usage()
        return gained

    def _bill(self, source: str, record: Record | None) -> Bill:
        if record is None:
            return _NO_BILL
        allocation, said = record.allocation, record.allocation.description
        until = allocation.held_until
        if until is None or allocation.start is None:
            return _NO_BILL
        if record.watchers is not None:
            until = self._alive_until(source, record) or until
        return Bill(
            _payer(said),
            said.slots or 0,
            said.resources,
            until - allocation.start,
            allocation.suspended,
            allocation.slots_are_cpus,
        )


def _payer(description: Description) -> tuple[str | None, ...]:
    return tuple(getattr(description, field) for field in PAYER)


def _may_lose(old: Bill, new: Bill) -> bool:
    """False for the usual change, in which a hold only began or grew."""
    only_grew = new.length >= old.length and new._replace(length=old.length) == old
    return bool(old.length) and not only_grew


def _move(old: Bill, new: Bill) -> str:
    return ", ".join(
        f"{_PAYER_WORDS[field]} {before or 'none'} -> {after or 'none'}"
        for field, before, after in zip(PAYER, old.payer, new.payer, strict=True)
        if before != after
    )


def _in_hours(resource: str, usage: int) -> str:
    hours = usage / (UNIT * HOUR)
    figure = f"{hours:,.2f}".rstrip("0").rstrip(".") if hours >= 1 else f"{hours:.2g}"
    return f"{figure} {'slot' if resource == 'slots' else resource}-hours"
