"""Tools for the tests of batch schedulers' logs."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

_TIMES = ("request", "start", "end", "eligible")

# For a module whose fixture `books` gives the fixture that its parameter names.
on_both_databases = pytest.mark.parametrize(
    "books", ["sqlite_books", "pg_books"], ids=["sqlite", "postgresql"], indirect=True
)


def stored(books, origin=0):
    """The rows of `allocations` by id, with JSON decoded, and times as seconds from `origin`."""
    rows = {}
    for row in books.sql("SELECT * FROM allocations"):
        values = row._asdict()
        for name in ("resources", "labels", "nodes"):
            if isinstance(values[name], str):
                values[name] = json.loads(values[name])
        for name in _TIMES:
            time = values[f"{name}_time"]
            values[name] = None if time is None else round(time.timestamp() - origin, 6)
        rows[row.allocation_id] = SimpleNamespace(**values)
    return rows


def by_task(books, origin=0):
    """As `stored`, by task, where each task has one allocation."""
    rows = stored(books, origin)
    tasks = {row.task_id: row for row in rows.values()}
    assert len(tasks) == len(rows)
    return tasks


def xdmod_cases(shredder, name):
    """Each line of one of Open XDMoD's samples, with the values that its own test expects."""
    checkout = os.environ.get("ACCOUNTING_XDMOD")
    if not checkout:
        pytest.skip("ACCOUNTING_XDMOD does not name a checkout of ubccr/xdmod")
    folder = Path(checkout, "tests/artifacts/xdmod/unit/shredder", shredder)
    log = folder / "input" / f"{name}.log"
    if not log.exists():
        pytest.skip(f"this checkout of ubccr/xdmod has no {log}")
    parsed = json.loads((folder / "output" / f"{name}.json").read_text())
    expected = parsed.values() if isinstance(parsed, dict) else parsed
    return list(zip(log.read_text().splitlines(keepends=True), expected, strict=True))
