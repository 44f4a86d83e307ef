"""Prices, factors and amounts as people write them, read exactly."""

import re
from decimal import Decimal
from fractions import Fraction

from accounting.fileio.quantities import ungrouped
from accounting.model.money import exact_decimal

_PLAIN = re.compile(r"(\d{1,15}([.,]\d{1,15})?|\.\d{1,15})([eE][-+]?\d\d?)?", re.ASCII)
_MAY_HAVE_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?P<mark>[.,])\d{3}")
_WITH_THOUSANDS = re.compile(
    r"[1-9]\d{0,2}(?P<mark>[.,])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?", re.ASCII
)


def number(text: str, field: str, delimiter: str) -> Decimal:
    """A number that is not negative, with a decimal point or comma, and maybe marked thousands.

    `delimiter` is that of its file. A `ValueError` names the `field`.
    """
    digits = ungrouped(text[:100])
    if ambiguous := _MAY_HAVE_THOUSANDS.fullmatch(text):
        # Semicolons are the sign of a locale in which a point marks thousands.
        if ambiguous["mark"] == "," or delimiter == ";":
            raise ValueError(
                f"the {field} {text} could have thousands or decimals. Write it as "
                f"{text.replace(ambiguous['mark'], '')}, or as {text}0"
            )
    elif grouped := _WITH_THOUSANDS.fullmatch(text[:100]):
        digits = grouped.group().replace(grouped["mark"], "")
    if not _PLAIN.fullmatch(digits):
        raise ValueError(f"the {field} {text[:40]!r} is not a plain number such as 1.25")
    return exact_decimal(Fraction(digits.replace(",", ".")))
