"""Pricing the parts of one answer by a file of rates, and rounding their costs to cents."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from fractions import Fraction
from math import floor
from typing import NamedTuple

from accounting.billing.files.rates import read_prices
from accounting.billing.tariff import Circumstances, Tariff
from accounting.model.policy import EVERY_MODEL
from accounting.queries.parts import Part


class PricedPart(NamedTuple):
    """Some usage, and its price for an hour. That is `None` if no rate applies."""

    part: Part
    price: Fraction | None


class Rates:
    """The prices in a file of rates, for one answer.

    `cuts` are the days on which a price changes. No part that is priced may run across one.
    """

    def __init__(self, path: str) -> None:
        self.tariff = Tariff(read_prices(path))
        self.cuts = self.tariff.cuts

    def price(self, part: Part, resource: str) -> Fraction | None:
        """The price for an hour of a resource, in the part's pool and source and on its day."""
        circumstances = Circumstances(
            day=part.day or date.max,
            source=part.key.source or "",
            pool=part.key.resource_pool or "",
        )
        price = self.tariff.prices(circumstances).of(resource)
        return None if price is None else Fraction(price)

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
        rates = self.tariff.rates
        resources = {rate.resource.removesuffix(f":{EVERY_MODEL}") for rate in rates}
        by_kind = {
            "pool": {rate.pool for rate in rates} - {part.key.resource_pool for part in used},
            "resource": resources - {part.resource for part in used},
            "source": {rate.source for rate in rates} - {part.key.source for part in used},
        }
        return [
            f"the {kind} {name!r}"
            for kind, names in by_kind.items()
            for name in sorted(names)
            if name
        ]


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
