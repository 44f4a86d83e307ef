"""The marks that people write beside a price, and whether two of them can mean one currency."""

import re
import unicodedata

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


def split_price(text: str) -> tuple[str, list[str]]:
    """A price without its marks of currency, and those: `$1.25 USD` gives `1.25`, `$` and `USD`.

    A text with anything else beside its number, such as `5 cents`, is given back whole.
    """
    parts = _MARKED.fullmatch(text) if len(text) < 100 else None
    if parts is None:
        return text, []
    marks = [mark.strip() for mark in (parts["before"], parts["after"]) if mark.strip()]
    if all(map(_is_mark, marks)):
        return parts["number"].strip(), marks
    return text, []


def meanings(mark: str) -> frozenset[str]:
    """The currencies that a symbol, a code or a name can stand for."""
    plain = _plain(mark)
    return _MEANINGS.get(plain, frozenset({plain}))


def _is_mark(text: str) -> bool:
    plain = _plain(text)
    if plain in _KNOWN:
        return True
    return len(plain) == 1 and unicodedata.category(plain) == "Sc" and plain != "¢"


def _plain(mark: str) -> str:
    return unicodedata.normalize("NFKC", mark).strip().upper().rstrip(".")
