"""Tools for the tests of batch schedulers' logs."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

_TIMES = ("request", "start", "end", "eligible")

on_both_databases = pytest.mark.parametrize("books", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture
def sqlite_unless_asked(request):
    """As a module's `books`: a ledger on SQLite, unless the test is `on_both_databases`."""
    kind = getattr(request, "param", "sqlite")
    return request.getfixturevalue("sqlite_books" if kind == "sqlite" else "pg_books")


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


def xdmod_file(name):
    """A file of Open XDMoD's unit tests. The test is skipped if that is not at hand."""
    checkout = os.environ.get("ACCOUNTING_XDMOD")
    if not checkout:
        pytest.skip("ACCOUNTING_XDMOD does not name a checkout of ubccr/xdmod")
    path = Path(checkout, "tests/artifacts/xdmod/unit", name)
    if not path.exists():
        pytest.skip(f"this checkout of ubccr/xdmod has no {path}")
    return path


def xdmod_cases(shredder, name):
    """Each line of one of Open XDMoD's samples, with the values that its own test expects."""
    log = xdmod_file(f"shredder/{shredder}/input/{name}.log")
    parsed = json.loads(xdmod_file(f"shredder/{shredder}/output/{name}.json").read_text())
    expected = parsed.values() if isinstance(parsed, dict) else parsed
    return list(zip(log.read_text().splitlines(keepends=True), expected, strict=True))
