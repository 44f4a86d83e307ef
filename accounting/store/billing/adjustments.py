"""Adjustments: amounts that are added to a bill by hand."""

from typing import NamedTuple

from sqlalchemy import Connection, select

from accounting.store.schema import adjustments


class Adjustment(NamedTuple):
    """A row of `accounting_adjustments`. The first close after its entry has it as a line."""

    entry: int
    usage_month: str | None  # `None` for the month of that close.
    unit: str | None  # With none, it goes to the unit that the project is in.
    project: str | None
    username: str | None
    amount_minor: int


def add(connection: Connection, adjustment: Adjustment) -> None:
    connection.execute(adjustments.insert().values(adjustment._asdict()))


def all_adjustments(connection: Connection) -> list[Adjustment]:
    """Every adjustment, the oldest first."""
    rows = connection.execute(select(adjustments).order_by(adjustments.c.entry))
    return [Adjustment(*row) for row in rows]
