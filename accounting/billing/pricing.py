"""What some days of usage cost under a policy: exactly, and then rounded once for each line."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from accounting.billing.tariff import Circumstances, Prices, Tariff, weighted
from accounting.model import counting
from accounting.model.amounts import parent_resource
from accounting.model.counting import Exact
from accounting.model.days import ONE_DAY, span_of
from accounting.model.description import label_keys
from accounting.model.money import HOUR_DIGITS, half_up, in_hours
from accounting.model.organisation import UnitPath
from accounting.model.owner import Owner
from accounting.model.policy import Currency, Policy, folded_outcome
from accounting.model.times import Window
from accounting.store.billing.holdings import Detail, Holding

ReadHoldings = Callable[[Window], Iterable[Holding]]


class Item(NamedTuple):
    """What a line of a bill is for. The names are those that the aliases give."""

    units: UnitPath
    owner: Owner
    resource: str
    unit_price: Decimal


class LineKey(NamedTuple):
    """An item's usage with its corrections, or else its refunds."""

    item: Item
    is_refund: bool


class Figures(NamedTuple):
    """The rounded figures of a line, or of several together."""

    hours: int = 0  # In units of the last of `HOUR_DIGITS`.
    amount: int = 0  # In minor units.

    def plus(self, other: "Figures") -> "Figures":
        return Figures(self.hours + other.hours, self.amount + other.amount)

    def minus(self, other: "Figures") -> "Figures":
        return Figures(self.hours - other.hours, self.amount - other.amount)


class Stretch(NamedTuple):
    """Some days on all of which the policy is the same."""

    first: date
    window: Window


class UnratedKey(NamedTuple):
    """The owner and the size of some holds that have no rate."""

    owner: Owner
    slots: int
    resources: str | None


class Use(NamedTuple):
    """What some holds used, and at which prices."""

    units: UnitPath
    owner: Owner
    used: dict[str, Exact]  # Of each resource and service unit. A parent includes its models.
    priced: dict[Item, Exact]  # Here a parent is without the models that have their own price.
    unpriced: list[str]  # The resources that no price and no weight applies to.


@dataclass(slots=True)
class Tally:
    """The exact usage of one item."""

    first_day: date  # Of the first stretch in which there is any.
    used: Exact = 0
    refunded: Exact = 0  # A part of `used`.
    refunds: set[int] = field(default_factory=set)  # Their entries in the journal.


@dataclass
class Cost:
    """What some days cost, and what in them has no rate."""

    tallies: dict[Item, Tally] = field(default_factory=dict)
    # The time held by allocations that have no rate for anything, and are not refunded.
    unrated: Counter[UnratedKey] = field(default_factory=Counter)
    unpriced_resources: set[str] = field(default_factory=set)  # Of any allocation.

    def lines(self, currency: Currency) -> dict[LineKey, Figures]:
        """The rounded figures of each line.

        Refunds are what leaving their usage out takes off, so a line and its refunds add up to the
        rest of the usage, rounded once. A project that moved has its line rounded once too, and
        shared out in the order in which it was in the units.
        """
        moves: defaultdict[Item, list[Item]] = defaultdict(list)
        for item in sorted(self.tallies, key=lambda item: self.tallies[item].first_day):
            moves[item._replace(units=())].append(item)

        lines = {}
        for line, items in moves.items():
            tallies = [self.tallies[item] for item in items]
            price = Fraction(line.unit_price)
            whole = _shared_out((tally.used for tally in tallies), price, currency)
            kept = _shared_out((tally.used - tally.refunded for tally in tallies), price, currency)
            for item, of_all, of_kept in zip(items, whole, kept, strict=True):
                lines[LineKey(item, is_refund=False)] = of_all
                if of_kept != of_all:
                    lines[LineKey(item, is_refund=True)] = of_kept.minus(of_all)
        return lines


class Pricer:
    """Prices holds by one policy. `cuts` are the days on which a part of that changes."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.tariff = Tariff(policy.rate_rows)
        self.detail = Detail(labels=bool(self.tariff.labels), outcomes=bool(self.tariff.outcomes))
        self.cuts = self.tariff.cuts | policy.organisation.cuts | policy.aliases.cuts
        self._units_of = lru_cache(maxsize=None)(policy.organisation.path_of)
        self._resource_named = lru_cache(maxsize=None)(policy.aliases.resource)

    def stretches(self, first: date, last: date, zone: ZoneInfo) -> Iterator[Stretch]:
        """An inclusive range of days, cut wherever a rate, a place or an alias changes."""
        cuts = sorted(cut for cut in self.cuts if first < cut <= last)
        for begins, next_begins in pairwise([first, *cuts, last + ONE_DAY]):
            yield Stretch(begins, span_of(begins, next_begins - ONE_DAY, zone))

    def cost(self, first: date, last: date, zone: ZoneInfo, read: ReadHoldings) -> Cost:
        """What the holds that `read` gives for an inclusive range of days cost."""
        cost = Cost()
        for stretch in self.stretches(first, last, zone):
            for holding in read(stretch.window):
                use = self.use(holding, stretch.first)
                cost.unpriced_resources.update(use.unpriced)
                if use.used and not use.priced and holding.refund is None:
                    held = holding.held
                    cost.unrated[UnratedKey(use.owner, held.slots, held.resources)] += held.micros
                for item, exact in use.priced.items():
                    tally = cost.tallies.get(item)
                    if tally is None:
                        tally = cost.tallies[item] = Tally(stretch.first)
                    tally.used += exact
                    if holding.refund is not None:
                        tally.refunded += exact
                        tally.refunds.add(holding.refund)
        return cost

    def use(self, holding: Holding, day: date) -> Use:
        """What a holding used in the stretch that begins on `day`."""
        owner = self.policy.aliases.owner(holding.held.owner, day)
        units = self._units_of(owner.project, day)
        prices = self._prices(holding, day, owner, units)
        recorded: dict[str, Exact] = {}
        counting.add_usage(recorded, holding.held)
        used = self.with_service_units(recorded, prices)

        billable = dict(used)
        for resource, exact in used.items():
            parent = parent_resource(resource)
            if parent == resource:
                continue
            if prices.of(resource) is None:
                del billable[resource]  # It is billed as a part of its parent.
            else:
                billable[parent] = billable.get(parent, 0) - exact

        priced, unpriced = {}, []
        for resource, exact in billable.items():
            price = prices.of(resource)
            if exact > 0 and price is not None:
                priced[Item(units, owner, resource, price)] = exact
            elif exact > 0 and not _is_weighed(resource, prices):
                unpriced.append(resource)
        return Use(units, owner, used, priced, unpriced)

    def prices(self, holding: Holding, day: date) -> Prices:
        """The rates that apply to a holding in the stretch that has this day."""
        owner = self.policy.aliases.owner(holding.held.owner, day)
        return self._prices(holding, day, owner, self._units_of(owner.project, day))

    def _prices(self, holding: Holding, day: date, owner: Owner, units: UnitPath) -> Prices:
        labels = holding.held.labels
        return self.tariff.prices(
            Circumstances(
                day=day,
                source=owner.source,
                pool=owner.resource_pool,
                project=owner.project,
                units=units,
                labels=self.tariff.labels.intersection(label_keys(labels) if labels else ()),
                outcome=holding.outcome and folded_outcome(holding.outcome),
            )
        )

    def with_service_units(self, recorded: Mapping[str, Exact], prices: Prices) -> dict[str, Exact]:
        """Some recorded usage under the resources' aliases, with its service units added."""
        used: dict[str, Exact] = {}
        for name, exact in recorded.items():
            resource = self._resource_named(name)
            used[resource] = used.get(resource, 0) + exact
        used |= {name: weighted(weights, used) for name, weights in prices.service_units.items()}
        return {name: exact for name, exact in used.items() if exact}


def _is_weighed(resource: str, prices: Prices) -> bool:
    """Whether a resource counts towards a service unit."""
    return any(
        resource in weights.summed or resource in weights.largest
        for weights in prices.service_units.values()
    )


def _shared_out(parts: Iterable[Exact], price: Fraction, currency: Currency) -> list[Figures]:
    """The figures of the parts of one line, such that they add up to its own rounded figures."""
    shares = []
    exact_so_far: Exact = 0
    rounded_so_far = Figures()
    for part in parts:
        exact_so_far += part
        hours = in_hours(exact_so_far)
        rounded = Figures(half_up(hours, HOUR_DIGITS), half_up(hours * price, currency.digits))
        shares.append(rounded.minus(rounded_so_far))
        rounded_so_far = rounded
    return shares


def differences(
    due: Mapping[LineKey, Figures], booked: Mapping[LineKey, Figures]
) -> dict[LineKey, Figures]:
    """What must be added to the booked lines for them to come to what is due."""
    nothing = Figures()
    by_line = {
        key: due.get(key, nothing).minus(booked.get(key, nothing)) for key in {*due, *booked}
    }
    return {key: figures for key, figures in by_line.items() if figures != nothing}
