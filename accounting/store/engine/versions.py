"""Checking which format a ledger has.

Every transaction checks first, since another release may migrate the ledger at any time. On
PostgreSQL the check also takes a shared lock on the version table, which an upgrade takes alone.
So no upgrade falls between a transaction's check and its commit.
"""

import re
from typing import NamedTuple

from sqlalchemy import Connection, inspect

from accounting.errors import UnusableDatabaseError
from accounting.store.engine import dialects
from accounting.store.schema import REVISION, VERSION_TABLE
from accounting.wording import call

# A row has an xmax once a transaction has set out to replace it, whatever the snapshot shows.
MAY_BE_REPLACED = (
    "CAST(xmax AS text) <> '0' AND current_setting('transaction_isolation') <> 'read committed'"
)


class VisibleVersion(NamedTuple):
    """The ledger's format, as one transaction sees it."""

    revision: str | None  # `None` if the version table is empty.
    may_be_replaced: bool  # The transaction's snapshot may be older than an upgrade.


def has_table(connection: Connection, schema: str | None) -> bool:
    """Whether the database has the ledger's version table."""
    if dialects.is_postgresql(connection):
        return inspect(connection).has_table(VERSION_TABLE, schema)
    # Older SQLite answers has_table()'s PRAGMA from a schema that it may have read long before.
    return VERSION_TABLE in inspect(connection).get_table_names()


def read(connection: Connection, schema: str | None) -> VisibleVersion:
    """Read the version table, which must exist."""
    replaced = MAY_BE_REPLACED if dialects.is_postgresql(connection) else "0"
    query = f"SELECT version_num, {replaced} AS replaced FROM {table_name(schema)}"
    row = connection.exec_driver_sql(query).first()
    if row is None:
        return VisibleVersion(revision=None, may_be_replaced=False)
    return VisibleVersion(revision=row.version_num, may_be_replaced=bool(row.replaced))


def table_name(schema: str | None) -> str:
    """The version table's name, for SQL that is written as text."""
    return f'"{schema}".{VERSION_TABLE}' if schema else VERSION_TABLE


def how_to_init() -> str:
    """The advice for a ledger that does not exist, or has an older format."""
    return f"Run {call('migrate')}."


def refuse_newer(revision: str | None, database: str) -> None:
    """Raise if a ledger has a format that this release does not know."""
    if revision is None:
        return
    is_known = re.fullmatch(r"\d{4}", revision) and revision <= REVISION
    if not is_known:
        raise UnusableDatabaseError(
            f"the ledger in {database} has format {revision}, from a newer release; this one "
            f"reads up to {REVISION}. Upgrade task-accounting."
        )


def require_current(revision: str | None, database: str) -> None:
    """Raise unless a ledger has this release's format. The error says what to do."""
    if revision == REVISION:
        return
    refuse_newer(revision, database)
    if revision is None:
        raise UnusableDatabaseError(f"there is no ledger in {database}. {how_to_init()}")
    raise UnusableDatabaseError(
        f"the ledger in {database} has the older format {revision}. {how_to_init()}"
    )
