"""Which price, factors and weights of the rates apply to some usage."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from msgspec import structs

from accounting.model.amounts import parent_resource
from accounting.model.counting import Exact
from accounting.model.money import exact_decimal
from accounting.model.organisation import UnitPath
from accounting.model.policy import EVERY_MODEL, Rate, Weights


class Circumstances(NamedTuple):
    """All that a rate may depend on, besides the resource."""

    day: date
    source: str
    pool: str
    project: str | None = None
    units: UnitPath = ()
    labels: frozenset[str] = frozenset()  # Each as `key=value`.
    outcome: str | None = None  # As `folded_outcome` gives it.


class Prices:
    """The rates that apply in one set of circumstances.

    `service_units` has the weights of each resource that is made of others.
    """

    def __init__(self, applying: Sequence[Rate]) -> None:
        """Take the rates that apply, with the one that has precedence first."""
        self._priced = [rate for rate in applying if rate.price is not None]
        self.service_units: dict[str, Weights] = {}
        # Of the factors with the same conditions, only the latest applies.
        factors: dict[Rate, Decimal] = {}
        for rate in applying:
            if rate.weights is not None:
                self.service_units.setdefault(rate.resource, rate.weights)
            if rate.factor is not None:
                factors.setdefault(conditions_of(rate), rate.factor)
        self._factors = factors
        self._known: dict[str, Decimal | None] = {}

    def of(self, resource: str) -> Decimal | None:
        """The price for an hour of a resource, with its factors. `None` if it has no rate.

        A model that has no price of its own goes by its parent's. It has a price here only if a
        factor sets it apart from that.
        """
        if resource not in self._known:
            self._known[resource] = self._worked_out(resource)
        return self._known[resource]

    def _worked_out(self, resource: str) -> Decimal | None:
        parent = parent_resource(resource)
        every_model = f"{parent}:{EVERY_MODEL}"
        price = self._listed_price(resource, every_model)
        has_own_factor = any(conditions.resource == resource for conditions in self._factors)
        if price is None and has_own_factor:
            price = self._listed_price(parent, every_model)
        if price is None:
            return None
        product = Fraction(price)
        for conditions, factor in self._factors.items():
            if conditions.resource in ("", resource, parent, every_model):
                product *= Fraction(factor)
        return exact_decimal(product)

    def _listed_price(self, *names: str) -> Decimal | None:
        return next((rate.price for rate in self._priced if rate.resource in names), None)


class Tariff:
    """A set of rates. `cuts` are the days on which one of them begins to apply."""

    def __init__(self, rates: Iterable[Rate]) -> None:
        self.rates = tuple(rates)
        self.cuts = {rate.since for rate in self.rates}
        self.labels = frozenset(rate.label for rate in self.rates if rate.label)
        self.outcomes = frozenset(rate.outcome for rate in self.rates if rate.outcome)
        self._by_project: defaultdict[str, list[Rate]] = defaultdict(list)
        for rate in self.rates:
            self._by_project[rate.project].append(rate)
        self._prices: dict[Circumstances, Prices] = {}
        self._by_rates: dict[tuple[int, ...], Prices] = {}

    def prices(self, circumstances: Circumstances) -> Prices:
        """What everything costs in these circumstances."""
        if circumstances not in self._prices:
            candidates = self._by_project.get("", [])
            if circumstances.project:
                candidates = candidates + self._by_project.get(circumstances.project, [])
            applying = [rate for rate in candidates if _applies(rate, circumstances)]
            applying.sort(key=lambda rate: _precedence(rate, circumstances.units), reverse=True)
            # Many projects and pools have just the same rates, and share what is worked out.
            same_rates = tuple(map(id, applying))
            if same_rates not in self._by_rates:
                self._by_rates[same_rates] = Prices(applying)
            self._prices[circumstances] = self._by_rates[same_rates]
        return self._prices[circumstances]


def conditions_of(rate: Rate) -> Rate:
    """A rate with only its resource and its conditions. A later rate with the same replaces it."""
    return structs.replace(rate, since=date.min, price=None, factor=None, weights=None)


def weighted(weights: Weights, usage: Mapping[str, Exact]) -> Exact:
    """How much of a service unit was used, by holds that all had the same amounts."""

    def terms(by_resource: Mapping[str, Decimal]) -> list[Exact]:
        return [usage.get(name, 0) * Fraction(weight) for name, weight in by_resource.items()]

    return sum(terms(weights.summed)) + max(terms(weights.largest), default=0)


def _applies(rate: Rate, circumstances: Circumstances) -> bool:
    """Whether the rate's conditions are met, apart from its project."""
    return (
        rate.since <= circumstances.day
        and rate.pool in ("", circumstances.pool)
        and rate.source in ("", circumstances.source)
        and rate.unit in ("", *circumstances.units)
        and rate.label in ("", *circumstances.labels)
        and rate.outcome in ("", circumstances.outcome)
    )


def _precedence(
    rate: Rate, units: UnitPath
) -> tuple[bool, bool, int, bool, bool, bool, bool, date, str]:
    """What ranks the rates that apply. The first of these in which two differ decides."""
    depth_of_unit = units.index(rate.unit) + 1 if rate.unit else 0
    return (
        bool(rate.outcome),
        bool(rate.project),
        depth_of_unit,
        bool(rate.label),
        bool(rate.pool),
        bool(rate.source),
        not rate.resource.endswith(f":{EVERY_MODEL}"),
        rate.since,
        rate.label,  # Of two labels that an allocation has, the same one always wins.
    )
