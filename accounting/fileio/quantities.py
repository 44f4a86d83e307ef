"""Amounts: plain numbers, and Kubernetes quantities. They are read exactly."""

import re
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

from accounting.fileio.problems import UnreadableError

GIB = 2**30

_QUANTITY = re.compile(
    r"\+?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})\s*(?:[eE]([-+]?[0-9]{1,2})|(\w{0,3}))"
)
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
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


def amount_in_cell(text: str, name: str, delimiter: str, mark: str | None) -> Fraction:
    """`mark` is the decimal mark, if it is known. Memory is in GiB, unless it has a unit."""
    number, unit = re.fullmatch(r"(.*?)([a-zA-Z]{0,3})", text[:80], re.DOTALL).groups()  # type: ignore[union-attr]
    number = ungrouped(number.strip())
    grouped = None if mark else _GROUPED.fullmatch(number)
    if grouped and (grouped[1] == "," or delimiter == ";"):
        raise UnreadableError(
            f"{name} is {text}, in which {grouped[1]!r} could mark thousands or decimals. "
            "Say which is the decimal mark with --decimal-mark . or --decimal-mark ,"
        )
    if mark is None:
        last = max(".,", key=number.rfind)
        mark = last if number.count(last) == 1 else ".,".replace(last, "")
    whole, _, fraction = number.partition(mark)
    if re.fullmatch(r"\d{1,3}([.,]\d{3})+", whole):
        whole = re.sub("[.,]", "", whole)
    if name.lower() == "memory":  # Nobody means thousandths of a byte.
        unit = unit.upper().replace("I", "i")
    try:
        amount = quantity(f"{whole}.{fraction}{unit}" if fraction else f"{whole}{unit}")
    except ValueError:
        raise ValueError(f"{name} is {text[:40]!r}, which is not an amount") from None
    return amount / GIB if unit and name.lower() == "memory" else amount


def ungrouped(number: str) -> str:
    """Without the spaces or apostrophes that mark its thousands."""
    return re.sub("(?<=\\d)[\\s'\u2019](?=\\d{3})", "", number)
