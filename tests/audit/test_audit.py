"""`verify`, `explain` and `show`."""

import csv
import io
import json
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from accounting import LedgerError
from accounting.model import checks, counting
from support import oracle
from support.books import at
from support.workloads import play, troubled_runs, workloads

NEVER = datetime.min


def job(rec, id, request="09:00", start="10:00", end="11:00", **description):
    rec.queued(id, at=at(request), **{"username": "ada", "resource_pool": "gpu", **description})
    rec.allocated(id, at=at(start))
    if end:
        rec.released(id, at=at(end), outcome="completed")


@pytest.fixture
def rec(books):
    """One job, and two rolled-up days."""
    rec = books.start("2024-03-03 01:00")
    job(rec, "a", slots=2, resources={"cpu": 4})
    books.ledger.aggregate_day()
    return rec


def kinds(books, **options):
    return [(found.kind, found.allocation_id) for found in books.ledger.verify(**options).findings]


@given(workload=workloads(), data=st.data())
def test_verify_agrees_and_every_row_is_explained_by_its_jobs(books, workload, data):
    calls, jobs = data.draw(troubled_runs(workload, crashes=True))
    books.reset(workload.zone)
    play(books, calls)
    done = books.roll_up(workload.now)
    checked = books.ledger.verify()
    assert (checked.errors, checked.days) == (0, len(done.days))
    alone = {job.id: oracle.tables([job], workload.zone, workload.now) for job in jobs}
    rows = books.tables()["resource_aggregates"]
    for *key, seconds in data.draw(st.lists(st.sampled_from(rows), min_size=4, max_size=4)):
        row = books.ledger.explain(*key)
        assert row.seconds == row.stored == seconds
        parts = [share.seconds for share in row.shares]
        assert parts == sorted(parts, reverse=True)
        assert sum(parts) == pytest.approx(seconds, rel=1e-12)
        own = {
            id: value
            for id, tables in alone.items()
            for *its_key, value in tables["resource_aggregates"]
            if its_key == key and value
        }
        figure = "duration" if key[1] == "queued" else "seconds"
        assert {
            share.allocation_id: getattr(share, figure) for share in row.shares if share.seconds
        } == own


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE resource_aggregates SET seconds = seconds + 0.000001 WHERE aggregation_key = 'ada'",
        "DELETE FROM resource_aggregates WHERE aggregation_type = 'queued' AND seconds > 0",
        "INSERT INTO resource_aggregates VALUES ('2024-03-02', 'username', 'bo', 5)",
        "INSERT INTO resource_aggregates VALUES ('2020-01-01', 'total', 'total', 0)",
        "UPDATE usage_daily SET username = 'bo' WHERE resource = 'cpu'",
        "INSERT INTO usage_daily SELECT * FROM usage_daily",
        "UPDATE queue_daily SET max_wait_seconds = 1",
    ],
)
def test_verify_catches_a_hand_edit_and_its_advice_mends_it(books, rec, edit):
    assert kinds(books) == []
    books.sql(edit)
    [finding] = books.ledger.verify().findings
    assert (finding.severity, finding.kind) == ("error", "mismatch")
    books.ledger.aggregate_day(finding.date)
    assert kinds(books) == []


def test_verify_catches_a_fault_in_the_roll_up_or_in_its_index(books, rec, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(counting, "billed", lambda hold: hold.micros)
        books.ledger.aggregate_day(rebuild=True)
        assert {kind for kind, _ in kinds(books)} == {"mismatch"}
    books.sql("UPDATE accounting_records SET hold_class = NULL")
    books.ledger.aggregate_day(rebuild=True)
    assert {kind for kind, _ in kinds(books)} == {"mismatch"}


def test_stale_and_missing_days_are_errors_and_no_mismatch(books, rec):
    job(rec, "late")
    books.set("2024-03-06 01:00")
    missing, stale = books.ledger.verify().findings
    assert (missing.kind, stale.kind, str(stale.date)) == ("missing", "stale", "2024-03-01")
    assert "3 days 2024-03-03 to 2024-03-05" in missing.message
    assert kinds(books, from_day="2024-03-02", to_day="2024-03-02") == []
    books.ledger.aggregate_day()
    books.ledger.aggregate_day("2024-03-06")
    assert kinds(books) == []


def test_a_heartbeat_that_extends_a_rolled_up_day_makes_it_stale(books):
    rec = books.start("10:00")
    rec.allocated("a", username="ada")
    rec.heartbeat(at=at("11:00"))
    books.roll_up()
    rec.heartbeat()
    assert kinds(books) == [("stale", None)]


ODD = {
    "backward hold": lambda rec: (
        rec.allocated("x", at=at("10:00"), username="ada"),
        rec.released("x", at=at("09:30")),
    ),
    "revived by a late grant": lambda rec: job(rec, "x", end="09:30"),
    "backward wait": lambda rec: job(rec, "x", request="10:30"),
    "undescribed": lambda rec: rec.released("x", at=at("10:00")),
    "untimed": lambda rec: rec.allocated("x", at=NEVER, username="ada"),
    "reused": lambda rec: (job(rec, "x"), job(rec, "x", "12:00", "13:00", "14:00", slots=9)),
    "revived": lambda rec: (job(rec, "x"), rec.restored("x", request_time=None, at=at("12:00"))),
    "conflicting": lambda rec: (job(rec, "x"), job(rec, "x", username="bo")),
    "silent": lambda rec: (job(rec, "x", end=None), rec.heartbeat(at=at("2024-03-02 23:00"))),
    "long-wait": lambda rec: job(rec, "x", request="2024-01-01 00:00"),
    "long-wait open": lambda rec: rec.queued("x", at=at("2024-01-01 00:00")),
}


@pytest.mark.parametrize("name", ODD)
def test_verify_lists_an_odd_record_and_only_certain_harm_is_an_error(books, rec, name):
    kind = name.split()[0]
    ODD[name](rec)
    books.ledger.aggregate_day()
    assert kinds(books) == [(kind, "x")]
    assert books.ledger.verify().errors == (kind in ("backward", "undescribed", "untimed"))
    assert kinds(books, to_day="2023-01-01") == []
    assert kind == "untimed" or kinds(books, from_day="2024-03-01") == [(kind, "x")]


def test_advice_names_pythons_calls_or_the_commands(cli, books, rec):
    ODD["conflicting"](rec)
    books.ledger.aggregate_day()
    [finding] = books.ledger.verify().findings
    assert finding.advice == (
        "The earlier stands, as `show()` prints it. If that is wrong, `forget()` it and record it "
        "again, or correct it with `import_file(replace=True)`."
    )
    assert (
        "The earlier stands, as `accounting show` prints it. If that is wrong, `accounting forget` "
        "it and record it again, or correct it with `import --replace`."
    ) in cli("verify", "--db", books.url, "--to", "2024-03-02")[1]


def test_a_check_of_records_works_once_it_is_listed(books, rec, monkeypatch):
    kind = checks.Kind("two-slots", "warning", "Use {forget}.")

    def has_two_slots(record, context):
        if record.allocation.description.slots == 2 * 10**9:
            yield checks.Problem(kind, record.allocation.start, "It has two slots.")

    monkeypatch.setattr(checks, "CHECKS", (*checks.CHECKS, has_two_slots))
    assert kinds(books) == [("two-slots", "a")]
    assert books.ledger.verify().findings[0].advice == "Use `forget()`."


def test_a_trusted_hold_is_unconfirmed_after_two_days_and_still_runs(books, rec):
    job(rec, "x", end=None)
    books.roll_up("2024-03-03 09:00")
    assert kinds(books) == []
    books.set("2024-03-03 11:00")
    assert kinds(books) == [("unconfirmed", "x")]
    assert "is still billed" in books.ledger.verify().findings[0].message
    assert books.ledger.now().running == 1


def test_usage_above_capacity_is_a_warning_at_its_worst_moment(books, rec):
    rec.capacity("gpu", slots=3, resources={"cpu": 4}, at=at("00:00"))
    job(rec, "after", start="11:00", end="12:00", slots=3)
    books.ledger.aggregate_day()
    assert kinds(books) == []
    rec.capacity("gpu", slots=1, at=at("11:30"))
    checked = books.ledger.verify()
    assert (checked.errors, checked.warnings) == (0, 1)
    assert "held 3 of its 1 slots at 2024-03-01 11:30" in checked.findings[0].message


def test_sources_that_bill_different_units_get_a_warning(books):
    for source, resources in (("a", {"cpu": 2, "gpu": 2}), ("b", {"cpu": 2}), ("c", {"gpu": 2})):
        job(books.start(source=source), "x", slots=2, resources=resources)
        books.roll_up()
        assert kinds(books) == ([("mixed-units", None)] if source == "c" else [])


def test_the_verify_command_counts_all_lists_some_and_exits_1_only_on_errors(cli, books, rec):
    verify = ("verify", "--db", books.url, "--to", "2024-03-02")
    ODD["conflicting"](rec)
    books.ledger.aggregate_day()
    status, out, _ = cli(*verify)
    assert (status, out.splitlines()[-1]) == (0, "Recounted 2 days: 0 errors, 1 warning.")
    for number in range(5):
        rec.released(f"u{number}", at=at("10:00"))
    status, out, _ = cli(*verify, "--limit", 2)
    assert (status, out.count("What to do:"), out.count("default/u")) == (1, 2, 2)
    assert "And 3 more" in out
    assert json.loads(cli(*verify, "--format", "json")[1])["counts"]["undescribed"] == 5
    assert len(list(csv.DictReader(io.StringIO(cli(*verify, "--format", "csv")[1])))) == 6
    assert cli(*verify, "--from", "2024-04-01")[0] == 2


def test_explain_prints_shares_and_says_when_they_no_longer_add_up(cli, books, rec):
    explain = ("explain", "--db", books.url, "2024-03-01", "username", "ada")
    job(rec, "b", slots=6)
    status, _, message = cli(*explain)
    assert status == 1
    assert "says 7200.0, but the records now give 28800.0" in message
    books.ledger.aggregate_day()
    status, out, _ = cli(*explain)
    assert [line.split()[-2:] for line in out.splitlines()[1:3]] == [
        ["21,600", "75.0%"],
        ["7,200", "25.0%"],
    ]
    assert (status, out.split()[-1]) == (0, "28,800")
    assert "nearest keys are 'ada'" in cli(*explain[:-1], "adda")[2]
    assert "Run `aggregate-day 2024-02-01`" in cli(*explain[:3], "2024-02-01", "total", "total")[2]


def test_a_provisional_row_is_explained_as_it_was_counted(books):
    books.start("10:00").allocated("a", username="ada")
    books.roll_up("12:00", day="2024-03-01")
    books.set("15:00")
    assert books.ledger.explain("2024-03-01", "total", "total").seconds == 7200


def test_show_gives_every_attempt_and_which_ends_were_inferred(cli, books):
    rec = books.start("08:00")
    job(rec, "try-z", end=None, task_id="train")
    rec.phase("try-z", "IMAGEPULL", start_time=at("10:00"), end_time=at("10:05"))
    rec.heartbeat(at=at("10:30"))
    rec = books.start("12:00")
    rec.recover()
    rec.queued("try-a", task_id="train")
    rec.queued("other")
    rec.heartbeat(at=at("12:10"))
    first, second = books.ledger.show("train")
    assert books.ledger.show("try-a") == (first, second)
    assert [(s.event_type, s.seconds, s.outcome, s.end_inferred) for s in first.steps] == [
        ("QUEUED", 3600, "granted", False),
        ("ALLOCATED", 1800, "lost", True),
        ("IMAGEPULL", 300, None, False),
    ]
    assert [(s.end_time, s.seconds) for s in second.steps] == [(None, 600)]
    out = cli("show", "train", "--db", books.url)[1]
    assert "try-a: attempt 2 of 2" in out
    assert "2024-03-01 10:30:00 (inferred)" in out
    with pytest.raises(LedgerError, match="no task or allocation"):
        books.ledger.show("train", source="elsewhere")


def test_users_text_stays_text_in_every_format(cli, books):
    name = '=cmd("\x1b[2J\n; DROP'
    job(books.start(), name, username=name)
    books.roll_up()
    for command in (("show", name), ("explain", "2024-03-01", "username", name)):
        table, rows, data = (
            cli(*command, "--db", books.url, "--format", format)[1]
            for format in ("table", "csv", "json")
        )
        assert "\x1b" not in table + data
        assert "\\x1b[2J\\n; DROP" in table
        assert next(csv.DictReader(io.StringIO(rows)))["username"] == f"'{json.dumps(name)}"
        assert json.dumps(name) in data
