"""The manual's examples run, and its queries give the right answers."""

import builtins
import re
import shlex
from datetime import UTC, datetime, timedelta

import pytest

import accounting
from accounting.cli import (
    aggregate,
    explain,
    export,
    forget,
    now,
    report,
    show,
    timeline,
    usage,
    verify,
    waits,
    why,
)
from support.books import ROOT, Books, at

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    """The page's code blocks in this language."""
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


PAGES_WITH_PYTHON = [page for page in PAGES if blocks(page, "python")]


@pytest.mark.parametrize("page", PAGES_WITH_PYTHON, ids=lambda page: page.name)
def test_the_python_examples_record_an_allocation(page, url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks(page, "python"):
        block = block.replace("sqlite:///accounting.db", url.replace("ql:", "ql+psycopg:", 1))
        exec(block.replace('"accounting.db"', repr(url)), names)
    names["ledger"].close()
    with Books(url) as books:
        assert books.one("SELECT username, slots FROM allocations") == ("ada", 2)
        assert books.one("SELECT outcome FROM task_stats WHERE event_type = 'QUEUED'") == "granted"


def test_the_sql_recipes_give_the_right_answers(books, tmp_path):
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    # The server's zone may be in the next month already, so the recent job runs in that month.
    next_month = (today.replace(day=1) + timedelta(days=32)).replace(day=1)
    rec = books.start(next_month + timedelta(days=1))
    for id, user, request, wait, slots in [
        ("a", "ada", at("10:00"), 30, 3),
        ("b", "bo", at("2024-03-02 10:00"), 90, 1),
        ("c", "bo", next_month, 0, 1),
    ]:
        rec.queued(id, at=request, username=user, resource_pool="gpu", slots=slots)
        rec.allocated(id, at=request + timedelta(seconds=wait))
        rec.released(id, at=request + timedelta(seconds=wait + 3600))
    books.ledger.aggregate_day()
    (tmp_path / "rates.csv").write_text("resource,price,currency\nslots,0.5,USD\n")
    books.ledger.billing.load(rates=tmp_path / "rates.csv")
    books.ledger.billing.close("2024-03")

    other = "-- PostgreSQL" if books.is_sqlite else "-- SQLite"
    queries = [sql for page in PAGES for sql in blocks(page, "sql") if not sql.startswith(other)]
    assert [books.sql(sql) for sql in queries] == [
        [("ada", 3), ("bo", 1)],
        [(None, 2)],
        [("bo", 1)],
        [("gpu", 2, 60)],
        [("b", "bo", 90), ("a", "ada", 30)],
    ]


def test_the_init_and_roll_up_examples_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs/commands.md"
    first_block, *_ = blocks(page, "sh")
    lines = [line.removeprefix("accounting ") for line in first_block.splitlines()]
    lines += re.findall(r"^\| `(aggregate-day.*?)`", page.read_text(), re.MULTILINE)
    for line in lines + aggregate.EXAMPLES.splitlines():
        done = cli(*shlex.split(line))
        assert (done.status, done.messages) == (0, ""), line


def test_the_examples_of_each_query_run(cli, books, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rates.csv").write_text(blocks(ROOT / "docs/queries.md", "csv")[0])
    rec = books.start("2024-03-01 10:00", "prod")
    rec.queued(
        "train-7.1", username="ada", task_id="train-7", resource_pool="gpu", resources={"gpu": 1}
    )
    rec.allocated("train-7.1")
    rec.released("train-7.1", at=at("11:00"))
    cli("aggregate-day", "--db", books.url)
    examples = "\n".join(
        command.EXAMPLES
        for command in (usage, waits, now, export, report, timeline, verify, explain, show, forget)
    )
    for line in [*why.EXAMPLES.splitlines()[:2], *examples.splitlines()]:
        _program, *arguments = shlex.split(line)
        done = cli(*arguments, "--db", books.url)
        assert (done.status, bool(done.output)) == (0, True), line


def test_the_errors_that_the_manual_names_can_be_imported():
    named = {name for page in PAGES for name in re.findall(r"`(\w+Error)`", page.read_text())}
    assert named - set(dir(builtins)) == {name for name in accounting.__all__ if "Error" in name}


def test_the_page_on_embedding_lists_every_public_name():
    text = (ROOT / "docs/embedding.md").read_text()
    assert [name for name in accounting.__all__ if f"{name}`" not in text] == []


def anchor_of(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / target if target else page).read_text("latin-1")
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        assert anchor in ["", *map(anchor_of, headings)]
