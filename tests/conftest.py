import json
import os
import secrets
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
import pytest
from hypothesis import HealthCheck, Phase, settings

import browser
import postgres
from accounting.cli.main import accounting
from support.books import Books, at, hold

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


@pytest.fixture(scope="module")
def chromium():
    if not (browser.find_program() or os.environ.get("ACCOUNTING_REQUIRE_BROWSER")):
        pytest.skip(browser.MISSING)
    with browser.launched() as running:
        yield running


@pytest.fixture
def view(chromium, tmp_path):
    with ExitStack() as stack:

        def view(drawn, **options):
            drawn.save(tmp_path / "page.html")
            return stack.enter_context(browser.opened(chromium, tmp_path / "page.html", **options))

        yield view


@pytest.fixture
def cluster(books):
    """A parent with two retries and a fan-out of 30, a job of unknown size, and open ones."""
    rec = books.start("2024-03-03 00:00")
    rec.capacity("gpu", slots=10, at=at("00:00"))
    ada = {"username": "ada", "resource_pool": "gpu", "project": "vision", "nodes": ["n1"]}
    for n in (1, 2):
        hold(
            rec,
            f"main.{n}",
            f"0{n}:00",
            f"0{n}:10",
            f"0{n}:40",
            task_id="main",
            resources={"cpu": 2},
            **ada,
        )
    for n in range(30):
        hold(
            rec,
            f"s{n}",
            "22:00",
            "23:00",
            "2024-03-02 01:00",
            name="shard",
            parent_id="main",
            resources={"cpu": 1},
            **ada,
        )
    hold(rec, "unsized", "10:00", "10:00", "13:00", username="bo", resource_pool="cpu", slots=2)
    hold(
        rec,
        "runs",
        "2024-03-02 20:00",
        "2024-03-02 20:00",
        username="bo",
        resource_pool="gpu",
        resources={"cpu": 4},
    )
    hold(rec, "waits", "2024-03-02 21:00", username="cy", resource_pool="gpu", slots=5)
    rec.heartbeat()
    books.ledger.aggregate_day()
    return books
