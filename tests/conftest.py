import json
import os
import secrets
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
from hypothesis import HealthCheck, Phase, settings

import postgres
from accounting.cli.main import accounting
from books import Books

QUIET = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
# Shrinking against a database takes minutes, so only the long profile does it.
settings.register_profile(
    "quick", max_examples=40, derandomize=True, phases=[Phase.explicit, Phase.generate], **QUIET
)
settings.register_profile("long", max_examples=1000, derandomize=False, **QUIET)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_sessionstart():
    if os.environ.get("ACCOUNTING_REQUIRE_POSTGRES") and not postgres.find_programs():
        raise pytest.UsageError(f"{postgres.MISSING}, and this run may not skip their tests")


def pytest_terminal_summary(terminalreporter):
    if not postgres.find_programs():
        terminalreporter.write_line(f"The PostgreSQL tests were SKIPPED: {postgres.MISSING}.")


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    monkeypatch.delenv("ACCOUNTING_DB", raising=False)
    monkeypatch.delenv("ACCOUNTING_SCHEMA", raising=False)


@pytest.fixture(scope="session")
def server():
    programs = postgres.find_programs()
    if programs is None:
        pytest.skip(postgres.MISSING)
    # An odd session zone shows up any cast that depends on it.
    with postgres.server(programs, fsync="off", timezone="Pacific/Chatham") as running:
        yield running.url


@contextmanager
def new_database(server):
    name = f"test_{secrets.token_hex(4)}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield f"{server.rpartition('/')[0]}/{name}"
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def postgres_url(server):
    with new_database(server) as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'ledger.db'}"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def books(url):
    """A new ledger in UTC."""
    with Books(url) as books:
        books.ledger.migrate()
        yield books


@pytest.fixture
def pg_books(postgres_url):
    with Books(postgres_url) as books:
        books.ledger.migrate()
        yield books


@pytest.fixture
def cli(capsys):
    """Run `accounting`, and return its exit status, output and messages."""

    def run(*arguments):
        try:
            status = accounting([str(argument) for argument in arguments])
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def bring(books, tmp_path):
    """Import a path, text or JSON value, with the clock well past every sample."""

    def bring(content, **options):
        books.set("2027-01-01 00:00")
        if not isinstance(content, Path):
            text = content if isinstance(content, str) else json.dumps(content, indent=1)
            (content := tmp_path / "input").write_text(text)
        return books.ledger.import_file(content, **options)

    return bring
