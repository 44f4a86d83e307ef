"""The figures that each part of a report carries, as one list of numbers.

The list has the number of allocations at `COUNT`, the seconds held by those of unknown size at
`UNSIZED`, and from `RESOURCES` on, the seconds of each resource. A report with rates has one more,
`Costs.priced_seconds`. The page reads it the same way.
"""

from collections.abc import Iterable, Sequence
from datetime import date
from functools import lru_cache
from typing import NamedTuple

import msgspec

from accounting.billing.rates import Rates
from accounting.model import counting
from accounting.model.aliases import Aliases
from accounting.model.counting import SLOTS, HeldTime
from accounting.model.owner import Owner
from accounting.model.times import SECOND
from accounting.reports.data.costs import Costs
from accounting.results import Usage

COUNT, UNSIZED, RESOURCES = range(3)
_COST = -1

Figures = list[float]

_MAX_RESOURCES = 16
_LISTED_FIRST = (SLOTS, "cpu", "gpu", "memory", "tpu")
_NOBODY = Owner(source="", username="", resource_pool="", project=None)


class _Increment(NamedTuple):
    """What one microsecond of a hold adds to one of the figures."""

    place: int
    seconds: float


class Measures:
    """The resources that a report shows, and how holds add to their figures."""

    def __init__(
        self, totals: Sequence[Usage], aliases: Aliases, rates: Rates | None = None
    ) -> None:
        self._costs = None if rates is None else Costs(rates, aliases)
        self.aliases = aliases
        used = {SLOTS, *(total.resource for total in totals)}
        names = [name for name in _LISTED_FIRST if name in used] + sorted(used - {*_LISTED_FIRST})
        self.names = names[:_MAX_RESOURCES]
        self.notes = []
        if left_out := len(names) - len(self.names):
            self.notes.append(f"The charts leave out {left_out:,} further resources.")
        self.with_capacity = {total.resource for total in totals if total.utilisation is not None}
        self.width = RESOURCES + len(self.names) + (rates is not None)
        self.places = {name: place for place, name in enumerate(self.names, RESOURCES)}
        # Jobs come in few shapes.
        self._cached_increments = lru_cache(maxsize=4096)(self._increments_of_shape)

    def blank(self) -> Figures:
        return [0.0] * self.width

    def add_holds(self, figures: Figures, held: HeldTime) -> None:
        """Add the time of some holds to the figures, but not their number."""
        if held.suspended:
            increments = self._increments(msgspec.structs.replace(held, micros=1))
        else:
            increments = self._cached_increments(held.slots, held.resources)
        for place, seconds in increments:
            figures[place] += seconds * held.micros

    def add_cost(self, figures: Figures, held: HeldTime, owner: Owner, day: date) -> None:
        """Add what some holds cost at a day's prices, if the report has rates."""
        if self._costs:
            figures[_COST] += self._costs.priced_seconds(day, owner, held)

    def _increments_of_shape(self, slots: int, resources: str | None) -> list[_Increment]:
        """The increments of a hold that is never suspended."""
        return self._increments(
            HeldTime(_NOBODY, slots, resources, labels=None, micros=1, holds=1, starts=0)
        )

    def _increments(self, one_microsecond: HeldTime) -> list[_Increment]:
        used: dict[str, counting.Exact] = {}
        counting.add_usage(used, one_microsecond)
        increments = []
        for recorded, exact in used.items():
            name = self.aliases.resource(recorded)
            if name in self.places:
                increments.append(_Increment(self.places[name], counting.in_seconds(exact)))
        if one_microsecond.resources is None:
            increments.append(_Increment(UNSIZED, 1 / SECOND))
        return increments


def rounded(figures: Iterable[float]) -> Figures:
    """The figures made short to write. They are still good to a microsecond, or to ten digits."""
    short: Figures = []
    for figure in figures:
        figure = round(figure, 6 if figure < 1e6 else 3)
        short.append(int(figure) if figure % 1 == 0 else figure)
    return short


def bytes_in_a_page(value: object) -> int:
    """How much room a value takes in the page's JSON, where `<` is spelled in six characters."""
    written = msgspec.json.encode(value)
    return len(written) + 5 * written.count(b"<")
