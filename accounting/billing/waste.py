"""What wasted hours cost: the part of a bill that pays for them."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import date
from fractions import Fraction
from functools import lru_cache

from msgspec import structs

from accounting.billing.pricing import Pricer
from accounting.billing.rates import Rates
from accounting.billing.tariff import Prices
from accounting.model import counting
from accounting.model.amounts import parent_resource
from accounting.model.counting import SLOTS, Exact, HeldTime
from accounting.model.efficiency import CPU, MEASURABLE
from accounting.model.owner import Owner
from accounting.model.policy import Currency, Policy, RateTable, Weights
from accounting.queries.efficiency import efficiency
from accounting.queries.selection import EfficiencyQuestion
from accounting.results import EfficiencyRows
from accounting.store.billing import policy
from accounting.store.billing.holdings import Holding
from accounting.store.engine.database import Transaction

_OF_A_FILE = Currency(code="", digits=2)  # As `usage` gives a cost: in cents of no named currency.
_NOBODY = Owner("", "", "", None)


def priced_efficiency(
    question: EfficiencyQuestion, rates: Rates | None, now: int, tx: Transaction
) -> EfficiencyRows:
    """`efficiency`, with the waste priced by a file of rates, or else by those that are loaded."""
    in_force = policy.read(tx)
    table = in_force.rates if rates is None else RateTable(_OF_A_FILE, rates.tariff.rates)
    if table is None:
        return efficiency(question, None, now, tx)
    prices = _WastePrices(in_force._replace(rates=table), table.currency)
    answer = efficiency(question, prices, now, tx)
    if prices.unassigned:
        names = ", ".join(sorted(prices.unassigned))
        answer.notes += (
            f"What is charged for {names} is in no cost of waste, since the ledger does not know "
            "it to stand for CPUs, memory or GPUs.",
        )
    return answer


class _WastePrices:
    """The `HourlyPrices` of a policy.

    A charge for a service unit is shared among the resources that make it up, and one for slots
    goes to the CPUs if the slots are those. `unassigned` names what else has been charged for.
    """

    def __init__(self, in_force: Policy, currency: Currency) -> None:
        self._pricer = Pricer(in_force)
        self.currency = currency
        self.cuts = self._pricer.cuts
        self.depends_on_labels = self._pricer.detail.labels
        self.unassigned: set[str] = set()
        self._cpu = in_force.aliases.resource(CPU)
        self._measurable = set(map(in_force.aliases.resource, MEASURABLE))
        # Jobs come in few shapes, and many owners have the same prices.
        self._cached = lru_cache(maxsize=16_384)(self._of_shape)

    def of(self, day: date, held: HeldTime, outcome: str | None) -> Mapping[str, float]:
        prices = self._pricer.prices(Holding(held, outcome, refund=None), day)
        shape = structs.replace(held, owner=_NOBODY, labels=None, micros=1, holds=1, starts=0)
        return self._cached(prices, shape)

    def _of_shape(self, prices: Prices, shape: HeldTime) -> dict[str, float]:
        recorded: dict[str, Exact] = {}
        counting.add_usage(recorded, shape)
        used = self._pricer.with_service_units(recorded, prices)
        charges = _charges(used, prices)
        if shape.slots_are_cpus and SLOTS in charges and self._cpu in used:
            charges[self._cpu] = charges.get(self._cpu, 0) + charges.pop(SLOTS)

        hourly = {}
        for resource, charge in charges.items():
            if parent_resource(resource) in self._measurable:
                hourly[resource] = float(charge / used[resource])
            elif charge:
                self.unassigned.add(parent_resource(resource))
        return hourly


def _charges(used: Mapping[str, Exact], prices: Prices) -> dict[str, Fraction]:
    """Each resource's usage times all that it is charged for an hour. A parent has its models'."""
    through_units: defaultdict[str, Fraction] = defaultdict(Fraction)
    for service_unit, weights in prices.service_units.items():
        if (price := prices.of(service_unit)) is not None:
            for resource, weight in _weights_that_count(weights, used).items():
                through_units[resource] += weight * Fraction(price)

    # A parent's own part is what its models leave of it.
    own_parts = {name: exact for name, exact in used.items() if name not in prices.service_units}
    for resource, exact in list(own_parts.items()):
        if (parent := parent_resource(resource)) != resource:
            own_parts[parent] = own_parts.get(parent, 0) - exact

    charges: defaultdict[str, Fraction] = defaultdict(Fraction)
    for resource, exact in own_parts.items():
        parent = parent_resource(resource)
        price = prices.of(resource)
        if price is None:
            price = prices.of(parent)
        hourly = [through_units[name] for name in {resource, parent} if name in through_units]
        if price is not None:
            hourly.append(Fraction(price))
        if hourly and exact > 0:
            for name in {resource, parent}:
                charges[name] += exact * sum(hourly)
    return dict(charges)


def _weights_that_count(weights: Weights, used: Mapping[str, Exact]) -> dict[str, Fraction]:
    """Each resource's weight in a service unit. Of those under `max`, all but the largest have 0.

    Of several that are equally large, the first by name is taken.
    """
    counted = dict.fromkeys(weights.largest, Fraction(0))
    if weights.largest:
        terms = {
            name: used.get(name, 0) * Fraction(weight) for name, weight in weights.largest.items()
        }
        largest = max(sorted(terms), key=terms.__getitem__)
        counted[largest] = Fraction(weights.largest[largest])
    for name, weight in weights.summed.items():
        counted[name] = counted.get(name, 0) + Fraction(weight)
    return counted
