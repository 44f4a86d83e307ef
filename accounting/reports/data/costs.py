"""What the holds in a report cost under a file of rates, as `billing.bill` prices their usage."""

from collections.abc import Iterator
from datetime import date
from functools import lru_cache

from msgspec import structs

from accounting.billing.rates import Rates
from accounting.model import counting
from accounting.model.aliases import Aliases
from accounting.model.counting import HeldTime
from accounting.model.owner import Owner
from accounting.queries.parts import Part
from accounting.queries.scope import GroupKey


class Costs:
    """Prices holds. All their resources count, also those that a report has no room to show."""

    def __init__(self, rates: Rates, aliases: Aliases) -> None:
        self._rates, self._aliases = rates, aliases
        # Jobs come in few shapes, and prices change on few days.
        self._cached_price = lru_cache(maxsize=16_384)(self._price)
        self._prices_since = lru_cache(maxsize=4096)(self._latest_cut)

    def priced_seconds(self, day: date, owner: Owner, held: HeldTime) -> float:
        """The seconds of each resource times its hourly price, summed: 3,600 times the cost.

        `owner` is as the aliases name it. No price may change during the holds.
        """
        one_microsecond = structs.replace(
            held,
            owner=Owner(owner.source, "", owner.resource_pool, None),
            labels=None,
            micros=1,
            holds=1,
            starts=0,
        )
        return self._cached_price(self._prices_since(day), one_microsecond) * held.micros

    def _latest_cut(self, day: date) -> date:
        return max((cut for cut in self._rates.cuts if cut <= day), default=date.min)

    def _price(self, day: date, held: HeldTime) -> float:
        priced = self._rates.priced(self._parts(day, held), asked=None)
        return sum(part.seconds * float(price) for part, price in priced if price is not None)

    def _parts(self, day: date, held: HeldTime) -> Iterator[Part]:
        place = GroupKey(source=held.owner.source, resource_pool=held.owner.resource_pool)
        used: dict[str, counting.Exact] = {}
        counting.add_usage(used, held)
        for recorded, exact in used.items():
            yield Part(day, place, self._aliases.resource(recorded), counting.in_seconds(exact))
