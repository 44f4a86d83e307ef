"""The figures that each part of a report carries: a count, unsized seconds, and each resource's."""

from collections.abc import Iterable, MutableSequence, Sequence
from functools import lru_cache

import msgspec

from accounting.model.times import SECOND
from accounting.queries.calendar import Calendar
from accounting.results import Usage
from accounting.rollup import counting
from accounting.store.breakdown import Alike
from accounting.store.intervals import HoldGroup

COUNT, UNSIZED, RESOURCES = range(3)

_MAX_RESOURCES = 16
_FIRST = ("slots", "cpu", "gpu", "memory", "tpu")


class Measures:
    def __init__(self, calendar: Calendar, totals: Sequence[Usage]) -> None:
        self._calendar = calendar
        names = sorted(
            {"slots", *(it.resource for it in totals)},
            key=lambda it: (_FIRST.index(it) if it in _FIRST else 9, it),
        )
        self.names = names[:_MAX_RESOURCES]
        self.notes = [
            f"The charts leave out {len(names) - _MAX_RESOURCES:,} further resources."
        ] * (len(names) > _MAX_RESOURCES)
        self.with_capacity = {it.resource for it in totals if it.utilisation is not None}
        self.width = RESOURCES + len(self.names)
        self._places = {name: place for place, name in enumerate(self.names, RESOURCES)}
        self.per_microsecond = lru_cache(maxsize=4096)(self._per_microsecond)

    def live_until(self, source: str, seen: int, watchers: str | None) -> int:
        if watchers is None:
            return seen
        return self._calendar.heartbeats.open_until(
            source, seen, watchers.split(), self._calendar.now
        )

    def add_holds(self, figures: MutableSequence[float], holds: Alike, end: int) -> None:
        held, since, seen, watchers, _, number = holds
        micros = held.micros
        if watchers is not None:
            micros = number * max(min(self.live_until(held.source, seen, watchers), end) - since, 0)
        if held.suspended:
            rates = self._rates(held._replace(micros=1))
        else:
            rates = self.per_microsecond(held.slots, held.resources)
        for place, rate in rates:
            figures[place] += rate * micros

    def _per_microsecond(self, slots: int, resources: str | None) -> list[tuple[int, float]]:
        return self._rates(HoldGroup("", "", "", None, slots, resources, None, 1, 0, 0, False))

    def _rates(self, hold: HoldGroup) -> list[tuple[int, float]]:
        used = {"slots": counting.billed(hold)}
        counting.add_resources(used, hold)
        rates = [
            (self._places[name], counting.in_seconds(n))
            for name, n in used.items()
            if name in self._places
        ]
        return rates + [(UNSIZED, 1 / SECOND)] * (hold.resources is None)


def rounded(figures: Iterable[float]) -> list[float]:
    """Short to write, and still good to a microsecond or to twelve digits."""
    return [
        int(it) if (it := round(each, 6 if each < 1e6 else 3)) % 1 == 0 else it for each in figures
    ]


def bytes_in_a_page(value: object) -> int:
    written = msgspec.json.encode(value)
    return len(written) + 5 * written.count(b"<")  # Each is spelled as \u003c.
