"""Closed months, and their charges."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, select

from accounting.model.money import in_major_units
from accounting.model.months import Month
from accounting.model.policy import Currency
from accounting.results import Charge
from accounting.store import sums
from accounting.store.engine import bulk
from accounting.store.schema import charges, closes


class Mark(Struct, frozen=True):
    """What a close knew of one month of usage. It is stored as JSON."""

    priced_in: str  # The period of the last close that priced the month.
    # A digest of all that its cost depended on then. `None` if some day was not rolled up.
    inputs: str | None
    generation: int  # Of the latest roll-up of any of its days.
    has_unrated: bool  # Whether any allocation had no rate at all.


class Close(NamedTuple):
    """One closed month."""

    period: Month
    entry: int
    timezone: str
    books_begin: Month | None  # No usage before this month is ever billed.
    overridden: Sequence[str]
    marks: Mapping[Month, Mark]  # For this month, and each earlier one that is billed.


def all_closes(connection: Connection) -> dict[Month, Close]:
    """Each closed month, in order."""
    found = {}
    for row in connection.execute(select(closes).order_by(closes.c.period)):
        marks = msgspec.json.decode(row.marks, type=dict[str, Mark])
        close = Close(
            period=Month.named(row.period),
            entry=row.entry,
            timezone=row.timezone,
            books_begin=row.books_begin and Month.named(row.books_begin),
            overridden=msgspec.json.decode(row.overridden, type=list[str]),
            marks={Month.named(month): mark for month, mark in marks.items()},
        )
        found[close.period] = close
    return found


def store(connection: Connection, close: Close, its_charges: Iterable[Charge]) -> None:
    """Close a month with these charges. Its billed holds must have been written before."""
    columns = charges.c.keys()
    rows = [[_stored(getattr(charge, name)) for name in columns] for charge in its_charges]
    bulk.insert(connection, charges, rows)
    marks = {str(month): mark for month, mark in close.marks.items()}
    connection.execute(
        closes.insert().values(
            period=str(close.period),
            entry=close.entry,
            timezone=close.timezone,
            books_begin=close.books_begin and str(close.books_begin),
            overridden=msgspec.json.encode(close.overridden).decode(),
            marks=msgspec.json.encode(marks).decode(),
        )
    )


def stored_charges(
    connection: Connection, currency: Currency, filters: sums.Filters
) -> list[Charge]:
    """The closed lines that pass filters on their columns, such as `period`, in order."""
    query = select(charges).where(*sums.wanted(connection, charges, filters))
    found = []
    for row in connection.execute(query.order_by(charges.c.period, charges.c.line)).mappings():
        numbers = {name: row[name] and Decimal(row[name]) for name in ("hours", "unit_price")}
        amount = in_major_units(row["amount_minor"], currency)
        found.append(Charge(**{**row, **numbers, "amount": amount}))
    return found


def _stored(value: object) -> object:
    return f"{value:f}" if isinstance(value, Decimal) else value
