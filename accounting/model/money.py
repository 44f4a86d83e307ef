"""Exact money and hours, and the one place where each is rounded.

Plain arithmetic on decimals would round by the host's own context, so bills do none.
"""

from collections.abc import Iterable
from decimal import MAX_PREC, Context, Decimal, localcontext
from fractions import Fraction
from math import floor

from accounting.model.amounts import UNIT
from accounting.model.counting import Exact
from accounting.model.policy import Currency
from accounting.model.times import HOUR

HOUR_DIGITS = 9  # The decimals to which the hours of a charge are kept.


def in_hours(exact: Exact) -> Fraction:
    """An exact sum of usage as resource-hours."""
    return Fraction(exact, UNIT * HOUR)


def half_up(value: Fraction, digits: int) -> int:
    """A value in units of its last decimal, rounded so that a half goes away from zero."""
    size: int = floor(abs(value) * 10**digits + Fraction(1, 2))
    return size if value >= 0 else -size


def with_decimals(units: int, digits: int) -> Decimal:
    """The number that is so many units of its last decimal: 4128 and 2 give 41.28."""
    return Decimal(f"{units}e-{digits}")


def in_major_units(minor: int, currency: Currency) -> Decimal:
    """An amount in cents, or the currency's like, as people write it."""
    return with_decimals(minor, currency.digits)


def whole_percent(part: Decimal, whole: Decimal) -> int:
    """A share in percent. It is rounded down, so that only all of the whole gives 100."""
    return floor(100 * Fraction(part) / Fraction(whole))


def exact_decimal(value: Fraction) -> Decimal:
    """A sum or a product of decimals, as a decimal with no needless zeros."""
    digits = 0
    while (value * 10**digits).denominator > 1:
        digits += 1
    return with_decimals(int(value * 10**digits), digits)


def added(amounts: Iterable[Decimal]) -> Decimal:
    """The exact sum of some amounts, with as many decimals as the finest of them."""
    with localcontext(Context(prec=MAX_PREC)):
        return sum(amounts, Decimal(0))
