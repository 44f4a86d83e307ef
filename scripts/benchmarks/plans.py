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
    recipes = [it for it in re.findall(r"```sql\n(.*?)```", pages, re.S) if other not in it]
    queries = (_MONITORING, *recipes)
    return [it.replace("2024-03", month).replace("2024-04", next_month) for it in queries]


def uses_indexes(query: str, connection: Any, with_less_history: Any) -> bool:
    if not isinstance(connection, sqlite3.Connection):
        plan = str(connection.execute(f"EXPLAIN {query}").fetchall())
        # An empty table, which has no cost, is always scanned.
        return not re.search(r"Seq Scan on [^(]*\(cost=(?!0\.00\.\.0\.0\d )", plan)
    # SQLite's plan also lists scans that it never runs, so its steps are counted instead.
    return _steps(connection, query) <= 1.3 * _steps(with_less_history, query)


def _steps(connection: sqlite3.Connection, query: str) -> int:
    hundreds = [None]
    connection.set_progress_handler(lambda: hundreds.append(None), 100)
    connection.execute(query).fetchall()
    connection.set_progress_handler(None, 0)
    return len(hundreds)
