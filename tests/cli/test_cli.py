"""Exit statuses and messages."""

import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import postgres
from accounting import Ledger, LedgerError

SECRET = "s3cr3t"


def assert_one_message(result, status, pattern):
    """A command ended with this status and no output, and one message that hides the password."""
    assert (result.status, result.output) == (status, "")
    assert result.messages.count("\n") == 1
    assert re.search(pattern, result.messages), result.messages
    assert SECRET not in result.messages


def test_aggregate_day_prints_one_line_and_may_run_twice_at_once(url):
    with Ledger(url) as ledger:
        ledger.migrate()
        ledger.recorder().allocated("a", at=datetime.now(UTC) - timedelta(days=400), slots=1)
    command = [Path(sys.executable).with_name("aggregate-day"), "--db", url]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    runs = [subprocess.Popen(command, **pipes) for _ in range(2)]
    outputs = []
    for run in runs:
        output, messages = run.communicate()
        assert (messages, run.returncode) == ("", 0)
        assert re.fullmatch(r"(Rolled up \d+ days? \(.*, UTC\): .*|Nothing to roll up\.)\n", output)
        outputs.append(output)
    assert any(output.startswith("Rolled up") for output in outputs)


def test_the_database_comes_from_the_option_then_the_environment_then_the_folder(
    cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert cli("init") == (0, "The ledger is ready, and counts days in UTC.\n", "")
    monkeypatch.setenv("ACCOUNTING_DB", "env.db")
    cli("init")
    cli("init", "--db", "after.db")
    cli("--db", "before.db", "init")
    names = {path.name for path in tmp_path.glob("*.db")}
    assert names == {"accounting.db", "env.db", "after.db", "before.db"}


def test_the_schema_comes_from_the_environment(cli, postgres_url, monkeypatch):
    assert cli("init", "--db", postgres_url, "--schema", "books").status == 0
    assert_one_message(cli("aggregate-day", "--db", postgres_url), 1, "no ledger")
    monkeypatch.setenv("ACCOUNTING_SCHEMA", "books")
    assert cli("aggregate-day", "--db", postgres_url) == (0, "Nothing to roll up.\n", "")


@pytest.mark.parametrize(
    "db",
    [
        f"mysql://u:{SECRET}@127.0.0.1/db",
        f"postgresql+asyncpg://u:{SECRET}@127.0.0.1/db",
        f"postgresql://u:{SECRET}/db",
        f"postgresql://u:{SECRET}@127.0.0.1:port/db",
        f"postgresql://u:p@{SECRET}@127.0.0.1/db",
        f"postgresql:/u:{SECRET}@127.0.0.1/db",
        f"postgresql//u:{SECRET}@127.0.0.1/db",
        f"u:{SECRET}@127.0.0.1/db",
        f"host=127.0.0.1 password={SECRET}",
        f"sqlite://u:{SECRET}@x/y",
        "",
    ],
)
def test_a_wrong_url_gets_one_message_and_creates_nothing(cli, db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_one_message(cli("init", "--db", db), 2, "URL|postgresql://")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("form", ["u:{0}%25@127.0.0.1:{1}/db", "u@127.0.0.1:{1}/db?password={0}"])
def test_an_unreachable_server_is_named_without_its_password(cli, form):
    url = "postgresql://" + form.format(SECRET, postgres.free_port())
    assert_one_message(cli("init", "--db", url), 1, r"postgresql://u@127.0.0.1:\d+/db.*refused")


def test_a_wrong_password_or_database_is_explained(cli, server):
    wrong = re.sub(r":\w+@", f":{SECRET}@", server)
    assert_one_message(cli("init", "--db", wrong), 1, "authentication failed")
    assert_one_message(cli("init", "--db", f"{server}_x"), 1, "does not exist.*createdb")


def test_a_misplaced_url_is_not_echoed_with_its_password(cli):
    url = f"postgresql://u:{SECRET}@127.0.0.1/db"
    assert_one_message(cli("init", url), 2, "unrecognized")
    assert_one_message(cli("aggregate-day", url), 2, "not a date")


def test_a_missing_or_unmigrated_database_names_the_command_to_run(cli, url, tmp_path):
    assert_one_message(cli("aggregate-day", "--db", url), 1, "accounting init")
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "empty.db").touch()
    assert_one_message(cli("aggregate-day", "--db", tmp_path / "empty.db"), 1, "no ledger.*init")


def test_advice_names_flags_in_a_command_and_keywords_in_python(cli, tmp_path):
    db = tmp_path / "x.db"
    cli("init", "--db", db)
    assert_one_message(
        cli("init", "--timezone", "Asia/Tokyo", "--db", db),
        1,
        "run `accounting init --timezone Asia/Tokyo --change-timezone` and then `aggregate-day`,",
    )
    advice = '`migrate(timezone="Asia/Tokyo", change_timezone=True)` and then `aggregate_day()`,'
    with Ledger(db) as ledger, pytest.raises(LedgerError, match=re.escape(advice)):
        ledger.migrate(timezone="Asia/Tokyo")


def test_a_path_that_cannot_hold_a_ledger_is_explained(cli, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("not a database, and precious" * 10)
    assert_one_message(cli("init", "--db", notes), 1, "not a database")
    assert notes.read_text() == "not a database, and precious" * 10
    assert_one_message(cli("init", "--db", tmp_path / "no" / "x.db"), 1, "no folder")
    assert_one_message(cli("init", "--db", tmp_path), 1, "unable to open")


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        (["aggregate-day", "2024-13-01"], "not a date.*YYYY-MM-DD"),
        (["aggregate-day", "03/04/2025"], "not a date"),
        (["aggregate-day", "2999-01-01"], "future"),
        (["init", "--timezone", "europe/olso"], "Did you mean Europe/Oslo"),
        (["init", "--timezone", "../../etc/passwd"], "unknown time zone"),
        (["init", "--timezone", "Europe"], "unknown time zone"),
        (["init", "--timezone", "\x1b[2J"], r"'\\x1b\[2J'"),
        (["init", "--change-timezone"], "name the new one"),
        (["init", "--schema", "x"], "SQLite has no schemas"),
        (["import", "x", "--as-of", "12:00"], "not a time"),
        (["import", "x", "--as-of", "1970-01-01T00:00Z"], "1971 to 2099"),
        (["import", "x", "--columns", ""], "--columns is empty"),
        (["why", "x", "--at", ""], "--at '' is not a time"),
        (["timeline", "--from", ""], "--from '' is not a time"),
        (["timeline", "--to", ""], "--to '' is not a time"),
        (["usage", "--rates", ""], "file of rates is empty"),
        (["report", "--rates", ""], "file of rates is empty"),
        (["import", "x", "--format", "xls"], "invalid choice"),
        (["frobnicate"], "invalid choice"),
    ],
)
def test_wrong_usage_exits_with_2(cli, tmp_path, arguments, pattern):
    cli("init", "--db", tmp_path / "x.db")
    assert_one_message(cli(*arguments, "--db", tmp_path / "x.db"), 2, pattern)


@pytest.mark.parametrize(
    ("reading", "writing"),
    [(["import"], "--rejects"), (["report", "--rates"], "--out"), (["why", "--kai-log"], "--out")],
)
def test_no_command_writes_over_what_it_reads(cli, tmp_path, reading, writing):
    (file := tmp_path / "in.csv").write_text("resource,price\nslots,2\n")
    (link := tmp_path / "link").symlink_to(file)
    cli("init", "--db", tmp_path / "x.db")
    done = cli(*reading, file, writing, link, "--db", tmp_path / "x.db")
    assert_one_message(done, 2, f"{writing} would overwrite the input")
    assert file.read_text() == "resource,price\nslots,2\n"
