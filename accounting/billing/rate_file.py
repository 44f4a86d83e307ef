"""Reading a file of rates: a table with a price for each resource-hour.

A bill must not rest on a guess, so any fault refuses the whole file.
"""

import re
from collections.abc import Iterable
from datetime import date
from fractions import Fraction
from typing import NamedTuple

from accounting.billing import currencies
from accounting.errors import InputError
from accounting.fileio import table
from accounting.fileio.problems import UnreadableError
from accounting.fileio.table_output import from_csv_cell
from accounting.fileio.textfile import open_text
from accounting.fileio.time_parser import TimeParser
from accounting.model.days import zone_named
from accounting.model.times import HOUR, to_datetime

_COLUMNS = ("resource", "price", "pool", "source", "from")
# Any other column might be meant to narrow a rate, so it is refused.
_IGNORED_COLUMNS = re.compile("|currency|description|(note|comment|remark)s?")
_PRICE = re.compile(r"(\d{1,15}([.,]\d{1,15})?|\.\d{1,15})([eE][-+]?\d\d?)?", re.ASCII)
_MAY_HAVE_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?P<mark>[.,])\d{3}")
_MAX_LINES = 10_000


class RateKey(NamedTuple):
    """The usage that a price applies to. An empty pool or source is any."""

    resource: str
    pool: str
    source: str
    since: date


class _Currency(NamedTuple):
    """A currency as it is written, and where."""

    mark: str
    line: int


def read_rates(path: str) -> dict[RateKey, Fraction]:
    """The prices in a file. A fault in it raises `InputError`."""
    if not path:
        raise ValueError("the name of the file of rates is empty")
    with open_text(path) as file:
        header = table.find_header(file, _header_score)
        if header is None or len(header.delimiter) > 1:
            raise InputError(f"{path} has no header with the columns resource and price.")
        reader = _RateReader(file, _checked_names(path, header.names), header.delimiter)
        for row in table.rows(file, header):
            if row.text.startswith("#") or _header_score(row.cells or []):
                continue
            try:
                reader.add(row)
            except (ValueError, UnreadableError) as error:
                # An error's advice is left out, as it names an option that only imports have.
                reason = error.reason if isinstance(error, UnreadableError) else str(error)
                raise InputError(f"{path}, line {row.line}: {reason.rstrip('.')}.") from None
        if file.damage or not reader.prices:
            raise InputError(f"{path}: {file.damage or 'it has no rates'}.")
    return reader.prices


class _RateReader:
    """Gathers the prices of one file, and checks each row against those before it."""

    def __init__(self, lines: Iterable[str], names: list[str], delimiter: str) -> None:
        self.prices: dict[RateKey, Fraction] = {}
        self._names = names
        self._delimiter = delimiter
        self._time_parser = TimeParser(lines, zone_named("UTC"))
        self._currencies: dict[frozenset[str], _Currency] = {}  # By what each can mean.

    def add(self, row: table.TableRow) -> None:
        """Take in one row. A fault in it raises `ValueError`."""
        if row.line > _MAX_LINES:
            raise ValueError(f"a file of rates has at most {_MAX_LINES:,} lines")
        if row.cells is None or any(map(str.strip, row.cells[len(self._names) :])):
            raise ValueError("it has too many fields, or a quote that is not closed")
        cells = dict(zip(self._names, map(from_csv_cell, row.cells), strict=False))
        written = currencies.split_price(cells.get("price", ""))
        for mark in filter(str.strip, (cells.get("currency", ""), *written.marks)):
            self._check_currency(_Currency(mark, row.line))
        resource = cells.get("resource", "").lower()
        if not resource:
            raise ValueError("it names no resource")
        price = self._price(written.number)
        key = RateKey(
            resource=resource,
            pool=cells.get("pool", ""),
            source=cells.get("source", ""),
            since=self._first_day(cells.get("from", "")),
        )
        if self.prices.setdefault(key, price) != price:
            raise ValueError(
                f"an earlier line gives {resource} another price for the same place and date"
            )

    def _check_currency(self, currency: _Currency) -> None:
        """Refuse a currency that cannot be the same as each one before it."""
        meanings = currencies.meanings(currency.mark)
        for other_meanings, other in self._currencies.items():
            if not meanings & other_meanings:
                raise ValueError(
                    f"its price is in {currency.mark[:20]!r}, and that on line {other.line} is in "
                    f"{other.mark[:20]!r}. Costs are added up, so give all rates in one currency"
                )
        self._currencies.setdefault(meanings, currency)

    def _price(self, text: str) -> Fraction:
        if not _PRICE.fullmatch(text):
            raise ValueError(f"the price {text[:40]!r} is not a plain number such as 1.25")
        # Semicolons are the sign of a locale in which a point marks thousands.
        ambiguous = _MAY_HAVE_THOUSANDS.fullmatch(text)
        if ambiguous and (ambiguous["mark"] == "," or self._delimiter == ";"):
            raise ValueError(
                f"the price {text} could have thousands. Add a fourth decimal, or drop the mark"
            )
        return Fraction(text.replace(",", "."))

    def _first_day(self, text: str) -> date:
        """The day from which a rate applies. With none, it always has."""
        time = self._time_parser.time(text, "from")
        # A date such as 0001-01-01 also stands for no time, but here it is more likely a mistake.
        if time is None and not any(map(str.isdigit, text)):
            return date.min
        if time is None or time % (24 * HOUR):
            raise ValueError("from must be a day in the years 1971 to 2099, as YYYY-MM-DD")
        return to_datetime(time).date()


def _checked_names(path: str, given: list[str]) -> list[str]:
    names = [table.normal_name(name).replace("resourcepool", "pool") for name in given]
    for name in names:
        if name in _COLUMNS and names.count(name) > 1:
            raise InputError(f"{path} has the column {name!r} twice.")
        if name not in _COLUMNS and not _IGNORED_COLUMNS.fullmatch(name):
            raise InputError(f"{path} has the column {name!r}. Use: {', '.join(_COLUMNS)}, note.")
    return names


def _header_score(names: list[str]) -> int:
    is_header = {"resource", "price"} <= set(map(table.normal_name, names))
    return len(names) if is_header else 0
