"""Amounts: plain numbers, and Kubernetes quantities. They are read exactly."""

import re
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

from accounting.model.amounts import Amount
from accounting.model.description import Description, checked_fields

GIB = 2**30

_QUANTITY = re.compile(
    r"\+?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})\s*(?:[eE]([-+]?[0-9]{1,2})|(\w{0,3}))"
)
_SUFFIXES = {
    **{letter: Fraction(1000) ** n for n, letter in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
    **{f"{letter}i": Fraction(1024) ** n for n, letter in enumerate("KMGTPE", 1)},
}


@lru_cache(maxsize=4096)
def quantity(text: str) -> Fraction:
    """Such as `500m`, `16Gi` or `8e9`. A `B` may follow the suffix."""
    match = _QUANTITY.fullmatch(text.strip())
    factor = match and _SUFFIXES.get(
        (match[3] or "").removesuffix("B").replace("K", "k", "i" not in text)
    )
    if not match or factor is None:
        raise ValueError(f"{text[:40]!r} is not a quantity")
    return Fraction(Decimal(match[1])) * factor * Fraction(10) ** int(match[2] or 0)


def ungrouped(number: str) -> str:
    """Without the spaces or apostrophes that mark its thousands."""
    return re.sub("(?<=\\d)[\\s'\u2019](?=\\d{3})", "", number)


def described(resources: Mapping[str, Amount] | None, **fields: object) -> Description:
    """A checked description. Unless it has slots of its own, they are its CPUs."""
    slots = (resources or {}).get("cpu", 0)
    checked: Any = checked_fields({"slots": slots, "resources": resources, **fields})
    return Description(**checked)
