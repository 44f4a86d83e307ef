"""What budgets read in place of all the records: the totals of closed months."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import BigInteger, Connection, cast, func, select

from accounting.model.months import Month
from accounting.store import sums
from accounting.store.schema import charges


class BookedTotal(NamedTuple):
    """What is booked for one user's usage in one project, with its corrections and refunds."""

    unit_path: str | None
    project: str | None
    username: str
    amount_minor: int


def booked_totals(
    connection: Connection, usage_month: Month, filters: sums.Filters
) -> Iterator[BookedTotal]:
    """The totals of all closed lines for one month of usage. Adjustments are left out."""
    keys = (charges.c.unit_path, charges.c.project, charges.c.username)
    query = (
        select(*keys, cast(func.sum(charges.c.amount_minor), BigInteger))
        .where(charges.c.usage_month == str(usage_month), charges.c.kind != "adjustment")
        .where(*sums.wanted(connection, charges, filters))
        .group_by(*keys)
    )
    return map(BookedTotal._make, connection.execute(query).all())
