"""Which format a ledger has. Every transaction asks first, since another release may migrate it.

On PostgreSQL, asking also takes a shared lock on the version table, which an upgrade takes alone.
So no upgrade falls between a transaction's question and its commit.
"""

import re
from typing import NamedTuple

from sqlalchemy import Connection, inspect

from accounting.errors import LedgerError
from accounting.store.engine import dialects
from accounting.store.schema import REVISION, VERSION_TABLE

HOW_TO_INIT = "Run `accounting init`, or call Ledger.migrate()."

# A row has an xmax once a transaction has set out to replace it, whatever the snapshot shows.
_MAY_BE_REPLACED = (
    "CAST(xmax AS text) <> '0' AND current_setting('transaction_isolation') <> 'read committed'"
)


class Seen(NamedTuple):
    revision: str | None
    may_be_replaced: bool  # The transaction's snapshot may be older than an upgrade.


def has_table(connection: Connection, schema: str | None) -> bool:
    if dialects.is_postgresql(connection):
        return inspect(connection).has_table(VERSION_TABLE, schema)
    # Older SQLite answers has_table()'s PRAGMA from a schema that it may have read long before.
    return VERSION_TABLE in inspect(connection).get_table_names()


def read(connection: Connection, schema: str | None) -> Seen:
    replaced = _MAY_BE_REPLACED if dialects.is_postgresql(connection) else "0"
    query = f"SELECT version_num, {replaced} AS replaced FROM {table_name(schema)}"
    row = connection.exec_driver_sql(query).first()
    return Seen(row.version_num, bool(row.replaced)) if row else Seen(None, False)


def table_name(schema: str | None) -> str:
    return f'"{schema}".{VERSION_TABLE}' if schema else VERSION_TABLE


def refuse_newer(revision: str | None, database: str) -> None:
    if revision is not None and not (re.fullmatch(r"\d{4}", revision) and revision <= REVISION):
        raise LedgerError(
            f"the ledger in {database} has format {revision}, from a newer release; this one "
            f"reads up to {REVISION}. Upgrade task-accounting."
        )


def require_current(revision: str | None, database: str) -> None:
    if revision == REVISION:
        return
    refuse_newer(revision, database)
    if revision is None:
        raise LedgerError(f"there is no ledger in {database}. {HOW_TO_INIT}")
    raise LedgerError(f"the ledger in {database} has the older format {revision}. {HOW_TO_INIT}")
