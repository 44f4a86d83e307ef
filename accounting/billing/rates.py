"""Which price applies to which usage, and rounding costs to cents."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from fractions import Fraction
from math import floor
from typing import NamedTuple

from accounting.billing.rate_file import RateKey, read_rates
from accounting.queries.parts import Part


class PricedPart(NamedTuple):
    """Some usage, and its price for an hour. That is `None` if no rate applies."""

    part: Part
    price: Fraction | None


class Rates:
    """The prices in a file of rates.

    `cuts` are the days on which a price changes. No part that is priced may run across one.
    """

    def __init__(self, path: str) -> None:
        self._prices = read_rates(path)
        self.cuts = {key.since for key in self._prices}
        self._keys_by_resource: defaultdict[str, list[RateKey]] = defaultdict(list)
        for key in sorted(self._prices, key=_precedence, reverse=True):
            self._keys_by_resource[key.resource].append(key)

    def price(self, part: Part, resource: str) -> Fraction | None:
        """The price for an hour of a resource, in the part's pool and source and on its day."""
        day = part.day or date.max
        for key in self._keys_by_resource.get(resource, ()):
            if (
                key.pool in ("", part.key.resource_pool)
                and key.source in ("", part.key.source)
                and key.since <= day
            ):
                return self._prices[key]
        return None

    def priced(self, used: Iterable[Part], asked: list[str] | None) -> Iterator[PricedPart]:
        """The usage of the resources that were asked for, or of all, each part with its price.

        The usage of a parent such as `gpu` includes that of its models, such as `gpu:a100`. So a
        model with a rate of its own is taken out of its parent, by a part with negative seconds.
        A model that is asked for without its parent may go by the parent's rate.
        """
        for part in used:
            parent, colon, _model = part.resource.partition(":")
            price = self.price(part, part.resource)
            if asked is not None and parent not in asked:
                if part.resource in asked:
                    yield PricedPart(part, self.price(part, parent) if price is None else price)
            elif not colon:
                yield PricedPart(part, price)
            elif price is not None:
                yield PricedPart(part, price)
                taken_out = part._replace(resource=parent, seconds=-part.seconds)
                yield PricedPart(taken_out, self.price(part, parent))

    def unmet(self, used: Sequence[Part]) -> list[str]:
        """The names in the file that none of this usage has. A misspelt one is among them."""
        keys = self._prices.keys()
        by_kind = {
            "pool": {key.pool for key in keys} - {part.key.resource_pool for part in used},
            "resource": {key.resource for key in keys} - {part.resource for part in used},
            "source": {key.source for key in keys} - {part.key.source for part in used},
        }
        return [
            f"the {kind} {name!r}"
            for kind, names in by_kind.items()
            for name in sorted(names)
            if name
        ]


def _precedence(key: RateKey) -> tuple[bool, bool, date]:
    """A pool's rate beats a source's, which beats the general one. Then the latest applies."""
    return bool(key.pool), bool(key.source), key.since


def in_cents(amounts: Sequence[Fraction]) -> list[Decimal]:
    """Round amounts to cents so that they add up to their rounded total.

    All are rounded down, and then those with the largest remainders get the spare cents.
    """
    exact = [amount * 100 for amount in amounts]
    cents = [floor(amount) for amount in exact]
    spare = floor(sum(exact) + Fraction(1, 2)) - sum(cents)
    by_remainder = sorted(range(len(cents)), key=lambda index: cents[index] - exact[index])
    for index in by_remainder[:spare]:
        cents[index] += 1
    return [Decimal(f"{amount}e-2") for amount in cents]


def added(costs: Iterable[Decimal | None]) -> Decimal:
    """The exact sum of some costs. Adding decimals would round by the host's own context."""
    total = sum((Fraction(cost or 0) for cost in costs), Fraction(0))
    [rounded] = in_cents([total])
    return rounded
