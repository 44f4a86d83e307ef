"""A file of prices for each resource-hour, and what usage costs under them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from fractions import Fraction
from math import floor
from typing import NamedTuple

from accounting.errors import InputError
from accounting.importers.items import Choices, Unreadable
from accounting.importers.reading import table
from accounting.importers.reading.moments import Clockwork
from accounting.importers.reading.textfile import open_text
from accounting.model.days import zone_named
from accounting.model.times import to_datetime
from accounting.queries.parts import Part

_COLUMNS = ("resource", "price", "pool", "source", "from")
_MAX_RATES = 10_000


class _Rate(NamedTuple):
    pool: str
    source: str
    since: date
    price: Fraction


class Rates:
    def __init__(self, path: str) -> None:
        self._rates: defaultdict[str, dict[tuple[str, str, date], _Rate]] = defaultdict(dict)
        with open_text(path) as file:
            header = table.find_header(file, _score)
            if header is None:
                raise InputError(f"{path} has no header with the columns resource and price.")
            names = [table.plain(it).replace("resourcepool", "pool") for it in header.names]
            if unknown := [it for it in names if it not in (*_COLUMNS, "", "note")]:
                known = ", ".join(_COLUMNS)
                raise InputError(f"{path} has the column {unknown[0]!r}. Use: {known} and note.")
            clock = Clockwork(file, Choices(zone_named("UTC")))
            for number, line in enumerate(file, 1):
                cells = [it.strip() for it in table.split(line, header.delimiter)]
                if number <= header.line or not any(cells) or line[0] == "#" or _score(cells):
                    continue
                try:
                    if any(cells[len(names) :]) or number > _MAX_RATES:
                        raise ValueError(f"it has too many fields, or is past {_MAX_RATES:,} lines")
                    self._add(dict(zip(names, cells, strict=False)), clock, header.delimiter)
                except (ValueError, Unreadable) as error:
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
            if it.pool in ("", part.key[3])
            and it.source in ("", part.key[1])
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

    def _add(self, cells: dict[str, str], clock: Clockwork, delimiter: str) -> None:
        resource, price = cells.get("resource", "").lower(), cells.get("price", "")
        if not resource:
            raise ValueError("it names no resource")
        if not re.fullmatch(r"\d{1,15}([.,]\d{1,15})?|\.\d{1,15}", price, re.ASCII):
            raise ValueError(f"the price {price[:40]!r} is not a plain number such as 1.25")
        if re.fullmatch(rf"[1-9]\d{{0,2}}[,{'.' * (delimiter == ';')}]\d{{3}}", price):
            raise ValueError(
                f"the price {price} could have thousands. Add a fourth decimal, or drop the mark"
            )
        at = clock.time(cells.get("from", ""), "from")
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


def _score(names: list[str]) -> int:
    return len(names) * ({"resource", "price"} <= set(map(table.plain, names)))
