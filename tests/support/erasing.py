"""Looking for a name in all that a database holds, and comparing a ledger across an erasure."""

import json
import re
import sqlite3
import subprocess
from contextlib import closing

from sqlalchemy import inspect

import postgres

# These differ between two ledgers that have had the same input, or are meant to change.
_NOT_COMPARED = ("accounting_erasures", "accounting_ledger", "accounting_version")


def dump(books):
    """The database as `pg_dump`, or as SQLite's `.dump`, writes it."""
    if books.is_sqlite:
        with closing(sqlite3.connect(books.engine.url.database)) as connection:
            return "\n".join(connection.iterdump())
    server = (postgres.find_programs() / "postgres").resolve()  # It may be a link from elsewhere.
    command = [server.with_name("pg_dump"), books.url]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def lines_with(name, books):
    """The lines of a dump that have a name in any case, as it is or as JSON may escape it."""
    forms = {name, json.dumps(name)[1:-1], json.dumps(name)[1:-1].replace("\\", "\\\\")}
    pattern = re.compile("|".join(map(re.escape, forms)), re.IGNORECASE)
    return [line for line in dump(books).splitlines() if pattern.search(line)]


def contents(books, names=None, without=()):
    """Every table's rows as text. `names` gives a name for each pseudonym that is to be undone."""

    def undone(row):
        text = repr([bytes(cell) if isinstance(cell, memoryview) else cell for cell in row])
        for pseudonym, name in (names or {}).items():
            text = text.replace(pseudonym, name)
        return text

    tables = set(inspect(books.engine).get_table_names()).difference(_NOT_COMPARED, without)
    return {table: sorted(map(undone, books.table(table))) for table in tables}
