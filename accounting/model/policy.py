"""The policy: rates, organisation, aliases and budgets, as plain values.

The ledger stores these as JSON, so their fields are part of its format.
"""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from typing import Literal, NamedTuple

from msgspec import Struct

from accounting.model.aliases import Aliases
from accounting.model.organisation import Organisation

PolicyKind = Literal["rates", "org", "aliases", "budgets"]

EVERY_MODEL = "*"  # As in `gpu:*`, which is every model of `gpu`, and what has no model.


class Currency(Struct, frozen=True):
    """A currency, and how many decimals its minor unit has: 2 for USD, and 0 for JPY."""

    code: str
    digits: int


class Weights(Struct, frozen=True):
    """How much of a service unit an allocation holds, for each unit of a resource.

    That is the sum of the `summed` resources, plus the largest of the `largest`, each times its
    weight. The amount of a parent such as `gpu` includes its models.
    """

    summed: Mapping[str, Decimal] = {}
    largest: Mapping[str, Decimal] = {}


class Rate(Struct, frozen=True, omit_defaults=True):
    """One row of the rates: a price, a factor or weights, and the usage to which that applies.

    An empty condition is met by all usage. Only a factor may leave out the resource. A row with
    weights defines its resource as a service unit, and may also give it a price.
    """

    resource: str = ""
    pool: str = ""
    source: str = ""
    project: str = ""
    unit: str = ""  # It includes the units under it.
    label: str = ""  # As `key=value`.
    outcome: str = ""  # As `folded_outcome` gives it.
    since: date = date.min
    price: Decimal | None = None  # For one resource-hour.
    factor: Decimal | None = None
    weights: Weights | None = None


class RateTable(Struct, frozen=True):
    """All the rates, and their one currency."""

    currency: Currency
    rates: tuple[Rate, ...]


class Budget(Struct, frozen=True, omit_defaults=True):
    """What a unit, a project or a user is granted for some days. All that it names must match."""

    granted: Decimal
    first: date
    last: date
    resource: str = ""  # The resource or service unit whose hours are granted. Empty for money.
    unit: str = ""  # It includes the units under it.
    project: str = ""
    username: str = ""


class Policy(NamedTuple):
    """All four parts of the policy, as they stood at one time."""

    rates: RateTable | None  # `None` until some are loaded.
    organisation: Organisation
    aliases: Aliases
    budgets: tuple[Budget, ...]

    @property
    def rate_rows(self) -> tuple[Rate, ...]:
        """Every price, factor and weight. There are none until some are loaded."""
        return self.rates.rates if self.rates else ()


def folded_outcome(outcome: str) -> str:
    """An outcome as rates and refunds compare it: with A to Z in lower case.

    Those are the only letters that Python and both databases are sure to fold alike.
    """
    return outcome.encode().lower().decode()
