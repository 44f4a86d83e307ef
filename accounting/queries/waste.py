"""Adding up what measured holds used and wasted of each resource, and what the waste cost."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import Protocol

from accounting.model import counting
from accounting.model.aliases import Aliases
from accounting.model.amounts import parent_resource
from accounting.model.counting import HeldTime
from accounting.model.efficiency import MEASURABLE, is_failure
from accounting.model.money import half_up, with_decimals
from accounting.model.policy import Currency
from accounting.model.times import SECOND
from accounting.queries.aliased import resource_spellings
from accounting.queries.usage import SECONDS_IN_AN_HOUR
from accounting.store.efficiency import MeasuredHolds

_EVERY_RESOURCE = "all"


class HourlyPrices(Protocol):
    """What a bill charges for the resources of some holds. `billing/waste.py` has the one kind."""

    currency: Currency  # Its code is empty if the rates name none.
    cuts: set[date]  # The days on which a price may change.
    depends_on_labels: bool

    def of(self, day: date, held: HeldTime, outcome: str | None) -> Mapping[str, float]:
        """The price for an hour of each resource that has one, by the name that answers give it."""


class MeasuredResources:
    """The resources of a question about efficiency, under the names that the aliases give.

    With none `asked`, they are CPUs, memory and GPUs. With `all`, so are their models.
    """

    def __init__(self, asked: list[str], aliases: Aliases) -> None:
        self._aliases = aliases
        self.name_of = cache(aliases.resource)
        self._kinds = {self.name_of(kind): kind for kind in MEASURABLE}
        self.named = [self.name_of(name) for name in asked if name != _EVERY_RESOURCE]
        for name in self.named:
            if self.kind_of(name) is None:
                raise ValueError(
                    f"the use of {name!r} is not measured. Choose among {', '.join(self._kinds)}, "
                    "or a model such as gpu:a100."
                )
        # `None` is all.
        self.wanted = None if _EVERY_RESOURCE in asked else self.named or list(self._kinds)

    def kind_of(self, resource: str) -> str | None:
        """The one of `MEASURABLE` that a resource is, or is a model of."""
        return self._kinds.get(parent_resource(resource))

    def has(self, resource: str) -> bool:
        if self.wanted is None:
            return self.kind_of(resource) is not None
        return resource in self.wanted

    def spellings(self, resource: str) -> list[str]:
        """The recorded names that count as this resource."""
        name = self.name_of(resource)
        candidates = resource_spellings([name], self._aliases)
        return [recorded for recorded in candidates if self.name_of(recorded) == name]


@dataclass(slots=True)
class Waste:
    """What became of some holds of one resource, in resource-seconds."""

    measured: float = 0.0
    used: float = 0.0
    wasted: float = 0.0
    overused: float = 0.0
    failed: float = 0.0
    cost: float | None = None  # Of what was wasted. `None` if no rate applies to any of it.
    energy: float | None = None  # In millijoules.

    def add(self, other: "Waste") -> None:
        self.measured += other.measured
        self.used += other.used
        self.wasted += other.wasted
        self.overused += other.overused
        self.failed += other.failed
        self.cost = known_sum(self.cost, other.cost)
        self.energy = known_sum(self.energy, other.energy)


class WasteCounter:
    """Counts groups of holds, and keeps what it could not count."""

    def __init__(self, resources: MeasuredResources, prices: HourlyPrices | None) -> None:
        self.resources, self.prices = resources, prices
        self.unpriced: set[str] = set()  # The resources with some waste that has no rate.
        # For each of `MEASURABLE`, the seconds of holds that measured it and had no amount of it.
        self.without_amount: defaultdict[str, float] = defaultdict(float)

    def add(self, tallies: defaultdict[str, Waste], day: date, holds: MeasuredHolds) -> None:
        """Add holds to the tallies of their resources. No price may change during them."""
        held_seconds = self._held_seconds(holds.held)
        for kind, time in holds.used.items():
            if self.resources.name_of(kind) not in held_seconds:
                self.without_amount[kind] += time.measured / SECOND
        prices: Mapping[str, float] = {}
        if self.prices and holds.used:
            prices = self.prices.of(day, holds.held, holds.outcome)

        for resource, seconds in held_seconds.items():
            if not self.resources.has(resource):
                continue
            tally = tallies[resource]
            tally.energy = known_sum(tally.energy, holds.energy)
            if is_failure(holds.outcome):
                tally.failed += seconds
            used_time = holds.used.get(self.resources.kind_of(resource) or "")
            if used_time is None:
                continue
            micros = holds.held.micros
            wasted = seconds * (max(used_time.measured - used_time.used, 0) / micros)
            tally.measured += seconds * (used_time.measured / micros)
            tally.used += seconds * (used_time.used / micros)
            tally.wasted += wasted
            tally.overused += seconds * (max(used_time.with_overuse - used_time.used, 0) / micros)
            if resource in prices:
                tally.cost = known_sum(tally.cost, wasted * prices[resource] / SECONDS_IN_AN_HOUR)
            elif self.prices and wasted:
                self.unpriced.add(resource)

    def money(self, cost: float | None) -> Decimal | None:
        """A cost, rounded to the currency's minor unit."""
        if cost is None or self.prices is None:
            return None
        digits = self.prices.currency.digits
        return with_decimals(half_up(Fraction(repr(rounded(cost))), digits), digits)

    @property
    def currency(self) -> str | None:
        if self.prices is None:
            return None
        return self.prices.currency.code or None

    def _held_seconds(self, held: HeldTime) -> dict[str, float]:
        """The resource-seconds of each resource that is held, as `usage` counts and names them."""
        recorded: dict[str, counting.Exact] = {}
        counting.add_usage(recorded, held)
        seconds: dict[str, float] = {}
        for name, exact in recorded.items():
            if exact:
                resource = self.resources.name_of(name)
                seconds[resource] = seconds.get(resource, 0.0) + counting.in_seconds(exact)
        return seconds


def known_sum(one: float | None, other: float | None) -> float | None:
    """The sum of those that are known. `None` if neither is."""
    if one is None:
        return other
    return one if other is None else one + other


def rounded(figure: float) -> float:
    """A figure to 12 digits, which hides the order in which a database has added its doubles."""
    return float(f"{figure:.11e}")


def in_hours(seconds: float) -> float:
    return rounded(seconds / SECONDS_IN_AN_HOUR)
