"""The queries that must be answered from indexes, and how to tell whether they are."""

import re
import sqlite3
from pathlib import Path
from typing import Any

_ROOT = Path(__file__).resolve().parents[2]
_MONITORING = """
    SELECT a.allocation_id, a.resource_pool, q.start_time, q.end_time
    FROM allocations a JOIN task_stats q ON q.allocation_id = a.allocation_id
    WHERE q.event_type = 'QUEUED' AND q.end_time >= '2024-03-10' AND q.end_time < '2024-03-11'
"""


def documented(sqlite: bool, month: str, next_month: str) -> list[str]:
    """Determined's monitoring query, then the manual's recipes, all moved to this month."""
    pages = "".join((_ROOT / name).read_text() for name in ("README.md", "docs/sql.md"))
    other = "-- PostgreSQL" if sqlite else "-- SQLite"
    recipes = [sql for sql in re.findall(r"```sql\n(.*?)```", pages, re.S) if other not in sql]
    queries = (_MONITORING, *recipes)
    return [sql.replace("2024-03", month).replace("2024-04", next_month) for sql in queries]


def uses_indexes(query: str, connection: Any, with_less_history: Any) -> bool:
    """Whether the query scans no table. Only SQLite needs the ledger with less history."""
    if not isinstance(connection, sqlite3.Connection):
        plan = str(connection.execute(f"EXPLAIN {query}").fetchall())
        # An empty table, which has no cost, is always scanned.
        return not re.search(r"Seq Scan on [^(]*\(cost=(?!0\.00\.\.0\.0\d )", plan)
    # SQLite's plan also lists scans that it never runs, so its steps are counted instead.
    return _steps(connection, query) <= 1.3 * _steps(with_less_history, query)


def _steps(connection: sqlite3.Connection, query: str) -> int:
    """How many hundreds of steps SQLite takes for the query, plus one so that it is never zero."""
    hundreds = [None]
    connection.set_progress_handler(lambda: hundreds.append(None), 100)
    connection.execute(query).fetchall()
    connection.set_progress_handler(None, 0)
    return len(hundreds)
