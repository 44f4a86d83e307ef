"""Amounts, as whole billionths, and sets of named resources, as canonical JSON text."""

import json
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from numbers import Rational, Real

from accounting.model.text import checked_text

Amount = int | float | Decimal | Fraction

UNIT = 10**9
MAX_SLOTS = 10**9  # In billionths this still fits a 64-bit column.
MAX_AMOUNT = 10**18
MAX_RESOURCES = 256


def billionths(amount: object, field: str, limit: int = MAX_AMOUNT) -> int:
    """Check a caller's amount, and round it to nine decimals."""
    if type(amount) is int and 0 <= amount <= limit:
        return amount * UNIT
    if isinstance(amount, bool) or not isinstance(amount, Real | Decimal):
        raise TypeError(f"{field} must be a number, not {type(amount).__name__}")
    number: Fraction | Decimal
    if isinstance(amount, Rational):
        number = Fraction(int(amount.numerator), int(amount.denominator))
    else:
        # A float stands for the decimal that it prints as.
        number = amount if isinstance(amount, Decimal) else Decimal(repr(float(amount)))
        if not number.is_finite():
            raise ValueError(f"{field} must be finite, not {amount}")
    if number < 0:
        raise ValueError(f"{field} must not be negative")
    if number > limit:
        raise ValueError(f"{field} is over the limit of {limit:,}")
    if number < Fraction(1, 2 * UNIT):  # Never expand an exponent such as that of 1e-999999999.
        return 0
    return round(Fraction(number) * UNIT)


def encode_resources(resources: object) -> str:
    """Check a caller's resources. Names become lower case, and a parent includes its models."""
    if not isinstance(resources, Mapping):
        raise TypeError(f"resources must map names to amounts, not be {type(resources).__name__}")
    if len(resources) > MAX_RESOURCES:
        raise ValueError(f"there are {len(resources):,} resources; the limit is {MAX_RESOURCES}")
    plain = all(type(k) is str and type(v) in (int, float) for k, v in resources.items())
    return (_encode_plain if plain else _encode)(tuple(resources.items()))


def _encode(resources: tuple[tuple[object, object], ...]) -> str:
    amounts: Counter[str] = Counter()
    of_models: Counter[str] = Counter()
    for given, amount in resources:
        name = checked_text(given, "a resource's name").strip().lower()
        parent, is_model, model = name.partition(":")
        if parent == "slots":
            raise ValueError("'slots' is not a resource name. Pass it as slots=.")
        if is_model and not (parent and model):
            raise ValueError(f"the resource name {name!r} should look like 'gpu' or 'gpu:a100'")
        exact = billionths(amount, f"the amount of {name!r}")
        amounts[name] += exact
        if is_model:
            of_models[parent] += exact
    for parent, total in of_models.items():
        amounts[parent] = max(amounts[parent], total)
    pairs = (f"{json.dumps(name)}:{as_decimal(amounts[name])}" for name in sorted(amounts))
    return "{" + ",".join(pairs) + "}"


# Jobs come in few shapes. Only plain values are cached, as `True` would pass for 1.
_encode_plain = lru_cache(maxsize=1024)(_encode)


@lru_cache(maxsize=4096)
def decode_resources(text: str) -> tuple[tuple[str, int], ...]:
    return tuple(_DECODER.decode(text).items())


def as_decimal(amount: int) -> str:
    return f"{amount // UNIT}.{amount % UNIT:09d}".rstrip("0").rstrip(".")


def _from_decimal(text: str) -> int:
    whole, _, fraction = text.partition(".")
    return int(whole + fraction.ljust(9, "0"))


_DECODER = json.JSONDecoder(parse_int=_from_decimal, parse_float=_from_decimal)
