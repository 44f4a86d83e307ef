"""Databases for one test each: empty, or a copy of a ledger that was migrated once."""

import secrets
from contextlib import contextmanager

import psycopg

from accounting import Ledger

# Copying the files takes about half as long as the default that PostgreSQL 15 brought in.
_FIRST_VERSION_WITH_STRATEGIES = 150_000


@contextmanager
def new_database(server, template="template1"):
    """The URL of a copy of the database `template` on this server. It is dropped afterwards."""
    name = f"test_{secrets.token_hex(4)}"
    with psycopg.connect(server, autocommit=True) as admin:
        statement = f"CREATE DATABASE {name} TEMPLATE {template}"
        if admin.info.server_version >= _FIRST_VERSION_WITH_STRATEGIES:
            statement += " STRATEGY FILE_COPY"
        admin.execute(statement)
        try:
            yield f"{server.rpartition('/')[0]}/{name}"
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def migrate(url):
    """Make an empty ledger, and leave no connection open, so that it can be copied."""
    with Ledger(url) as ledger:
        ledger.migrate()
