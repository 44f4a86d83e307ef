"""The marks that people write beside a price, and whether two of them can mean one currency."""

import re
import unicodedata
from typing import NamedTuple

# The currencies that each mark can stand for. Any other mark stands only for itself.
_CODES = {
    "$": "USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP BRL",
    "US$": "USD",
    "C$": "CAD",
    "CA$": "CAD",
    "A$": "AUD",
    "AU$": "AUD",
    "R$": "BRL",
    "€": "EUR",
    "EURO": "EUR",
    "EUROS": "EUR",
    "£": "GBP",
    "¥": "JPY CNY",
    "RMB": "CNY",
    "₹": "INR",
    "₩": "KRW",
    "₪": "ILS",
    "₺": "TRY",
    "₽": "RUB",
    "KR": "NOK SEK DKK ISK",
    "FR": "CHF",
    "ZŁ": "PLN",
    "KČ": "CZK",
    "FT": "HUF",
}
_MEANINGS = {mark: frozenset(codes.split()) for mark, codes in _CODES.items()}
_KNOWN = frozenset(_MEANINGS).union(*_MEANINGS.values(), {"AED", "SAR", "ZAR", "RON", "THB"})
_MARKED = re.compile(r"(?P<before>[^\d.,+-]*\.(?= )|[^\d.,+-]*)(?P<number>.*\d)(?P<after>\D*)")


class WrittenPrice(NamedTuple):
    """A price in its parts. `$1.25 USD` has the number `1.25`, and the marks `$` and `USD`."""

    number: str
    marks: list[str]


def split_price(text: str) -> WrittenPrice:
    """Part a price's number from its marks of currency.

    A text with anything else beside its number, such as `5 cents`, is given back whole.
    """
    parts = _MARKED.fullmatch(text) if len(text) < 100 else None
    if parts is None:
        return WrittenPrice(text, [])
    marks = [mark.strip() for mark in (parts["before"], parts["after"]) if mark.strip()]
    if all(map(_is_mark, marks)):
        return WrittenPrice(parts["number"].strip(), marks)
    return WrittenPrice(text, [])


def meanings(mark: str) -> frozenset[str]:
    """The currencies that a symbol, a code or a name can stand for."""
    normal = _normal_mark(mark)
    return _MEANINGS.get(normal, frozenset({normal}))


def _is_mark(text: str) -> bool:
    """Whether it is a known name or any currency's sign. The cent's would change the price."""
    normal = _normal_mark(text)
    if normal in _KNOWN:
        return True
    return len(normal) == 1 and unicodedata.category(normal) == "Sc" and normal != "¢"


def _normal_mark(mark: str) -> str:
    return unicodedata.normalize("NFKC", mark).strip().upper().rstrip(".")
