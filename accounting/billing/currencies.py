"""The marks that people write beside a price, and which currency those in a file stand for."""

import re
import unicodedata
from typing import NamedTuple

from accounting.model.policy import Currency

# ISO 4217 as of January 2026, by the decimals of each minor unit. XXX is its code for no currency,
# and serves for a centre's own credits.
_CODES_BY_DIGITS = {
    0: "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF",
    2: """
        AED AFN ALL AMD AOA ARS AUD AWG AZN BAM BBD BDT BMD BND BOB BOV BRL BSD BTN BWP BYN BZD CAD
        CDF CHE CHF CHW CNY COP COU CRC CUP CVE CZK DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS
        GIP GMD GTQ GYD HKD HNL HTG HUF IDR ILS INR IRR JMD KES KGS KHR KPW KYD KZT LAK LBP LKR LRD
        LSL MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MXV MYR MZN NAD NGN NIO NOK NPR NZD PAB
        PEN PGK PHP PKR PLN QAR RON RSD RUB SAR SBD SCR SDG SEK SGD SHP SLE SOS SRD SSP STN SVC SYP
        SZL THB TJS TMT TOP TRY TTD TWD TZS UAH USD USN UYU UZS VED VES WST XAD XCD XCG YER ZAR ZMW
        ZWG XXX
    """,
    3: "BHD IQD JOD KWD LYD OMR TND",
    4: "CLF UYW",
}
_DIGITS = {code: digits for digits, codes in _CODES_BY_DIGITS.items() for code in codes.split()}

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
_KNOWN = frozenset(_MEANINGS).union(_DIGITS)
_MARKED = re.compile(r"(?P<before>[^\d.,+-]*\.(?= )|[^\d.,+-]*)(?P<number>.*\d)(?P<after>\D*)")


class WrittenPrice(NamedTuple):
    """A price in its parts. `$1.25 USD` has the number `1.25`, and the marks `$` and `USD`."""

    number: str
    marks: list[str]


class Mark(NamedTuple):
    """A currency as it is written, and where."""

    text: str
    line: int


class Marks:
    """The marks of currency in one file, which must all be able to mean the same one."""

    def __init__(self) -> None:
        self._by_meanings: dict[frozenset[str], Mark] = {}

    def add(self, text: str, line: int) -> None:
        """Take in a mark. Raises `ValueError` if it cannot mean the same as each one before it."""
        if not text.strip():
            return
        meanings = _meanings(text)
        for other_meanings, other in self._by_meanings.items():
            if not meanings & other_meanings:
                raise ValueError(
                    f"it is in {text[:20]!r}, and that on line {other.line} is in "
                    f"{other.text[:20]!r}. Costs are added up, so give all in one currency"
                )
        self._by_meanings.setdefault(meanings, Mark(text, line))

    def currency(self) -> Currency:
        """The one currency that the marks stand for. Raises `ValueError` if they leave it open."""
        advice = "Write its code, such as EUR, on any row of a column named currency"
        if not self._by_meanings:
            raise ValueError(f"it names no currency. {advice}")
        codes = set(_DIGITS).intersection(*self._by_meanings)
        mark = next(iter(self._by_meanings.values()))
        written = f"{mark.text[:20]!r} on line {mark.line}"
        if not codes:
            raise ValueError(
                f"{written} is no currency that is known here. {advice}. For credits that are not "
                "money, the code is XXX"
            )
        if len(codes) > 1:
            raise ValueError(f"{written} could be any of {', '.join(sorted(codes))}. {advice}")
        [code] = codes
        return Currency(code, _DIGITS[code])

    def other_than(self, currency: Currency) -> Mark | None:
        """The first mark that cannot stand for this currency, if there is one."""
        for meanings, mark in self._by_meanings.items():
            if currency.code not in meanings:
                return mark
        return None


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


def _meanings(mark: str) -> frozenset[str]:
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
