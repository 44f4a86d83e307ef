"""A statement as rows that can be booked: one for each line, and one for each subtotal.

A subtotal has a column of its own and no amount, so the amounts add up to the total just once.
"""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from accounting.billing.statements import phrases
from accounting.billing.statements.outline import Project, Total, outline
from accounting.results import Statement


class Row(NamedTuple):
    """A row of the file. The fields are its columns."""

    statement: str | None
    status: str
    period: str
    line: int | None = None
    kind: str | None = None
    usage_month: str | None = None
    unit: str | None = None
    unit_path: str | None = None
    project: str | None = None
    username: str | None = None
    source: str | None = None
    resource_pool: str | None = None
    resource: str | None = None
    hours: Decimal | None = None
    unit_price: Decimal | None = None
    amount: Decimal | None = None
    amount_minor: int | None = None
    subtotal: Decimal | None = None
    currency: str | None = None
    reason: str | None = None


def rows(statement: Statement) -> Iterator[Row]:
    """The last row has the total. Its reason says who closed the month, and gives the notes."""
    for entry in outline(statement):
        unit = entry.statement
        of_unit = Row(
            statement=unit.number,
            status=phrases.status(unit),
            period=unit.period,
            unit=unit.unit,
            unit_path=unit.unit_path,
            currency=unit.currency,
        )
        match entry:
            case Project(lines=lines):
                for charge in lines.charges:
                    yield of_unit._replace(**vars(charge))
                yield of_unit._replace(
                    kind="project_total", project=lines.project, subtotal=lines.total
                )
            case Total(depth=0):
                told = " ".join([phrases.standing(unit), *phrases.remarks(unit)])
                yield of_unit._replace(kind="total", subtotal=unit.total, reason=told)
            case Total():
                yield of_unit._replace(kind="unit_total", subtotal=unit.total)
