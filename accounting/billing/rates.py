"""A file of prices for each resource-hour, and what usage costs under them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from fractions import Fraction
from math import floor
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
from accounting.queries.parts import Part

_COLUMNS = ("resource", "price", "pool", "source", "from")
# Any other column might be meant to narrow a rate, so it is refused.
_IGNORED = re.compile("|currency|description|(note|comment|remark)s?")
_PRICE = re.compile(r"(\d{1,15}([.,]\d{1,15})?|\.\d{1,15})([eE][-+]?\d\d?)?", re.ASCII)
_MAX_RATES = 10_000


class _Rate(NamedTuple):
    pool: str
    source: str
    since: date
    price: Fraction


class _Mark(NamedTuple):
    """A currency as it is written, and where."""

    text: str
    line: int


class Rates:
    def __init__(self, path: str) -> None:
        self._rates: defaultdict[str, dict[tuple[str, str, date], _Rate]] = defaultdict(dict)
        self._currencies: dict[frozenset[str], _Mark] = {}
        if not path:
            raise ValueError("the name of the file of rates is empty")
        with open_text(path) as file:
            header = table.find_header(file, _score)
            if header is None or len(header.delimiter) > 1:
                raise InputError(f"{path} has no header with the columns resource and price.")
            names = _checked_names(path, header.names)
            clock = TimeParser(file, zone_named("UTC"))
            for number, cells, line in table.rows(file, header):
                if line[0] == "#" or _score(cells or []):
                    continue
                try:
                    if number > _MAX_RATES:
                        raise ValueError(f"a file of rates has at most {_MAX_RATES:,} lines")
                    if cells is None or any(map(str.strip, cells[len(names) :])):
                        raise ValueError("it has too many fields, or a quote that is not closed")
                    own = dict(zip(names, map(from_csv_cell, cells), strict=False))
                    own["price"], marks = currencies.split_price(own.get("price", ""))
                    for mark in filter(str.strip, (own.get("currency", ""), *marks)):
                        self._check_currency(_Mark(mark, number))
                    self._add(own, clock, header.delimiter)
                except (ValueError, UnreadableError) as error:
                    reason = str(error).partition(" Say which with")[0].rstrip(".")
                    raise InputError(f"{path}, line {number}: {reason}.") from None
            if file.damage or not self._rates:
                raise InputError(f"{path}: {file.damage or 'it has no rates'}.")
        self.cuts = {it.since for own in self._rates.values() for it in own.values()}

    def price(self, part: Part, resource: str) -> Fraction | None:
        """A pool's rate beats a source's, which beats the general one. Then the latest applies."""
        fitting = (
            it
            for it in self._rates.get(resource, {}).values()
            if it.pool in ("", part.key.resource_pool)
            and it.source in ("", part.key.source)
            and it.since <= (part.day or date.max)
        )
        best = max(fitting, default=None)
        return best and best.price

    def priced(
        self, used: Iterable[Part], asked: list[str] | None
    ) -> Iterator[tuple[Part, Fraction | None]]:
        """The lines of a bill. A model with a rate of its own is taken out of its parent."""
        for part in used:
            parent, is_model, _ = part.resource.partition(":")
            price, with_parent = self.price(part, part.resource), asked is None or parent in asked
            if not is_model and with_parent:
                yield part, price
            elif is_model and with_parent and price is not None:
                yield part, price
                yield (
                    part._replace(resource=parent, seconds=-part.seconds),
                    self.price(part, parent),
                )
            elif not with_parent and part.resource in (asked or ()):
                yield part, self.price(part, parent) if price is None else price

    def unmet(self, used: Sequence[Part]) -> list[str]:
        """The names in the file that none of this usage has. A misspelt one is among them."""
        named = {("resource", name) for name in self._rates}
        for own in self._rates.values():
            for it in own.values():
                named |= {("pool", it.pool), ("source", it.source)}
        for part in used:
            named -= {
                ("resource", part.resource),
                ("pool", part.key.resource_pool),
                ("source", part.key.source),
            }
        return [f"the {kind} {name!r}" for kind, name in sorted(named) if name]

    def _check_currency(self, mark: _Mark) -> None:
        """Costs are added up, so each currency that is named must fit all those before it."""
        meanings = currencies.meanings(mark.text)
        for other_meanings, other in self._currencies.items():
            if not meanings & other_meanings:
                raise ValueError(
                    f"its price is in {mark.text[:20]!r}, and that on line {other.line} is in "
                    f"{other.text[:20]!r}. Costs are added up, so give all rates in one currency"
                )
        self._currencies.setdefault(meanings, mark)

    def _add(self, cells: dict[str, str], clock: TimeParser, delimiter: str) -> None:
        resource, price = cells.get("resource", "").lower(), cells.get("price", "")
        if not resource:
            raise ValueError("it names no resource")
        if not _PRICE.fullmatch(price):
            raise ValueError(f"the price {price[:40]!r} is not a plain number such as 1.25")
        if re.fullmatch(rf"[1-9]\d{{0,2}}[,{'.' * (delimiter == ';')}]\d{{3}}", price):
            raise ValueError(
                f"the price {price} could have thousands. Add a fourth decimal, or drop the mark"
            )
        at = clock.time(cells.get("from", ""), "from")
        if (at % (24 * HOUR)) if at else any(map(str.isdigit, cells.get("from", ""))):
            raise ValueError("from must be a day in the years 1971 to 2099, as YYYY-MM-DD")
        since = to_datetime(at).date() if at else date.min
        rate = _Rate(
            cells.get("pool", ""), cells.get("source", ""), since, Fraction(price.replace(",", "."))
        )
        if self._rates[resource].setdefault(rate[:3], rate) != rate:
            raise ValueError(
                f"an earlier line gives {resource} another price for the same place and date"
            )


def in_cents(amounts: Sequence[Fraction]) -> list[Decimal]:
    """Rounded so that they add up to their rounded total: the largest remainders go up."""
    cents = [floor(it * 100) for it in amounts]
    spare = floor(sum(amounts, Fraction(0)) * 100 + Fraction(1, 2)) - sum(cents)
    for number in sorted(range(len(cents)), key=lambda n: cents[n] - amounts[n] * 100)[:spare]:
        cents[number] += 1
    return [Decimal(f"{it}e-2") for it in cents]


def added(costs: Iterable[Decimal | None]) -> Decimal:
    """The exact sum of some costs. Adding decimals would round by the host's own context."""
    return in_cents([sum((Fraction(cost or 0) for cost in costs), Fraction(0))])[0]


def _checked_names(path: str, given: list[str]) -> list[str]:
    names = [table.normal_name(it).replace("resourcepool", "pool") for it in given]
    for name in names:
        if name in _COLUMNS and names.count(name) > 1:
            raise InputError(f"{path} has the column {name!r} twice.")
        if name not in _COLUMNS and not _IGNORED.fullmatch(name):
            raise InputError(f"{path} has the column {name!r}. Use: {', '.join(_COLUMNS)}, note.")
    return names


def _score(names: list[str]) -> int:
    return len(names) * ({"resource", "price"} <= set(map(table.normal_name, names)))
