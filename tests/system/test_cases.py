"""The worked cases, whose right answers were known before the code was written."""

import csv
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import permutations

import pytest

from support.books import at, hold

ADMIN = {"username": "admin", "resource_pool": "default"}
YEAR_ONE = datetime(1, 1, 1, tzinfo=UTC)

RATES = "resource,price,currency\ncpu,0.04,USD\ngpu,1.00,USD\ngpu:a100,2.50,USD\n"
ORG = "project,unit\nphys,Physics\nbio,Biology\n"
# Each bill's lines: their kind, month of usage, project, resource and cents.
BILLS = {
    "2024-03": {
        ("usage", "2024-03", "phys", "gpu:a100", 4000),
        ("usage", "2024-03", "phys", "cpu", 128),
        ("usage", "2024-03", "bio", "gpu", 83),
        ("usage", "2024-03", "bio", "cpu", 10),
    },
    "2024-04": {
        ("usage", "2024-04", "phys", "gpu:a100", 6000),
        ("usage", "2024-04", "phys", "cpu", 192),
        ("correction", "2024-03", "bio", "gpu", 84),
        ("correction", "2024-03", "bio", "cpu", 10),
    },
    "2024-05": {
        ("refund", "2024-03", "phys", "gpu:a100", -4000),
        ("refund", "2024-03", "phys", "cpu", -128),
        ("refund", "2024-04", "phys", "gpu:a100", -6000),
        ("refund", "2024-04", "phys", "cpu", -192),
    },
    "2024-06": set(),
}
TOTALS = {
    "2024-03": {"Physics": Decimal("41.28"), "Biology": Decimal("0.93")},
    "2024-04": {"Physics": Decimal("61.92"), "Biology": Decimal("0.94")},
    "2024-05": {"Physics": Decimal("-103.20")},
    "2024-06": {},
}


def test_restarts_with_zero_request_times_add_no_wait(books):
    """The times are those of Determined's pull request 9745."""

    def on(time):
        return at(f"18:{time}", "2024-07-29")

    rec = books.start(on("06:00"))
    for id, slots, request, grant, start, end in [
        ("A1", 1, "06:29.753275", "06:30.026537", "06:30.042", "06:52.634289"),
        ("A2", 0, "06:29.753275", "06:53.072657", "06:53.125", "07:02.723819"),
        ("B1", 1, "07:36.518763", "07:36.655546", "07:36.702", "07:59.430831"),
        ("B2", 0, "07:36.518763", "07:59.991408", "08:00.062", "08:00.062"),
    ]:
        rec.queued(id, slots=slots, at=on(request), **ADMIN)
        rec.allocated(id, at=on(grant), start_time=on(start))
        for restart in ("07:43.935869", "07:47.991606") if id == "B1" else ():
            rec = books.start(on(restart))
            rec.restored(id, request_time=YEAR_ONE, slots=slots, **ADMIN)
            rec.allocated(id)
        rec.released(id, at=on(end))
    books.roll_up("2024-07-30 01:00")
    assert books.day("2024-07-29") == {
        ("username", "admin"): 45.32112,
        ("resource_pool", "default"): 45.32112,
        ("total", "total"): 45.32112,
        ("queued", "default"): 11.800518,
        ("queued", "total"): 11.800518,
    }


def test_restarts_with_fresh_request_times_do_not_lower_the_mean(books):
    rec = books.start("19:29")
    for id, grant in (("first", "14.123556"), ("second", "38.295098")):
        rec.queued(id, at=at("19:29:10.873954"), **ADMIN)
        rec.allocated(id, at=at(f"19:29:{grant}"))
    for request, grant in [
        ("18.384781", "18.387981"),
        ("23.04933", "23.052279"),
        ("27.844883", "27.849668"),
    ]:
        rec = books.start(f"19:29:{request}")
        rec.restored("first", request_time=books.now, **ADMIN)
        rec.allocated("first", at=at(f"19:29:{grant}"))
    books.roll_up()
    assert books.day()["queued", "total"] == 15.335373
    assert books.one("SELECT waits FROM queue_daily") == 2


@pytest.mark.parametrize("next_run", ["15:30", "2024-03-02 01:00"])
def test_a_crash_bills_the_lost_up_to_the_last_heartbeat(books, next_run):
    rec = books.start("10:00")
    for id in "XYZ":
        rec.queued(id, **ADMIN)
        rec.allocated(id)
    books.set("11:00")
    rec.heartbeat()
    assert books.roll_up("12:00", day=date(2024, 3, 1)).provisional == (date(2024, 3, 1),)
    assert books.total() == 10_800

    rec = books.start("13:00")
    rec.restored("X", request_time=at("10:00"), start_time=at("10:00"), **ADMIN)
    rec.recover()
    books.set("14:00")
    rec.released("X")
    books.set("15:00")
    rec.released("Z", at=at("11:30"))
    books.roll_up(next_run)
    assert books.total() == 23_400
    assert books.sql("SELECT allocation_id, end_time, outcome FROM allocations ORDER BY 1") == [
        ("X", at("14:00"), None),
        ("Y", at("11:00"), "lost"),
        ("Z", at("11:30"), None),
    ]


def test_a_late_release_corrects_the_day_after_midnight(books):
    rec = books.start("22:00")
    rec.queued("a", slots=2, **ADMIN)
    rec.allocated("a", at=at("23:00"))
    books.roll_up("2024-03-03 01:00")
    assert (books.total("2024-03-01"), books.total("2024-03-02")) == (7_200, 172_800)
    assert books.day()["queued", "total"] == 3_600

    rec.released("a", at=at("2024-03-02 01:00"))
    assert books.roll_up("2024-03-03 02:00").days == (date(2024, 3, 2),)
    assert (books.total("2024-03-01"), books.total("2024-03-02")) == (7_200, 7_200)


@pytest.mark.parametrize(
    ("zone", "day", "seconds"),
    [
        ("Europe/Stockholm", "2024-10-27", 90_000),
        ("Europe/Stockholm", "2024-03-31", 82_800),
        ("America/Santiago", "2024-09-08", 82_800),
        ("America/Santiago", "2024-09-07", 86_400),
        ("America/Havana", "2024-11-03", 90_000),
        ("Australia/Lord_Howe", "2024-10-06", 84_600),
    ],
)
def test_a_day_lasts_as_long_as_its_zone_says(books, zone, day, seconds):
    books.ledger.migrate(timezone=zone, change_timezone=True)
    rec = books.start(at("00:00", day) - timedelta(days=2))
    rec.allocated("a", slots=1, **ADMIN)
    books.roll_up(at("00:00", day) + timedelta(days=3))
    assert books.total(day) == seconds


def test_a_master_with_stale_state_does_not_extend_a_hold(books):
    rec = books.start("10:00")
    rec.queued("a", **ADMIN)
    rec.allocated("a")
    rec.released("a", at=at("11:00"))
    rec = books.start("13:00")
    rec.restored("a", request_time=at("10:00"), start_time=at("10:00"), **ADMIN)
    rec.released("a", at=at("13:00:05"))
    books.roll_up()
    assert books.total() == 3_600


@pytest.mark.parametrize(
    ("known", "hold", "waits"),
    [({"running": True}, 3_600, []), ({"start_time": at("09:00")}, 14_400, [(1, 3_600)])],
)
def test_adopting_the_library_never_counts_running_as_waiting(books, known, hold, waits):
    rec = books.start("12:00")
    rec.restored("X", request_time=at("08:00"), **known, **ADMIN)
    rec.allocated("X")
    rec.released("X", at=at("13:00"))
    books.roll_up()
    assert books.total() == hold
    assert books.sql("SELECT waits, wait_seconds FROM queue_daily") == waits
    assert ("QUEUED" in books.stats("X")) == bool(waits)


@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
def test_a_start_that_is_learnt_at_the_end_moves_the_wait_and_the_hold(books, order):
    rec = books.start("11:00")
    calls = [
        partial(rec.queued, "a", at=at("10:00"), **ADMIN),
        partial(rec.allocated, "a", at=at("10:05")),
        partial(rec.released, "a", at=at("11:00"), start_time=at("10:30")),
    ]
    for number in order:
        calls[number]()
    books.roll_up()
    assert books.total() == 1_800
    assert books.one("SELECT waits, wait_seconds FROM queue_daily") == (1, 1_800)
    assert books.ledger.verify().counts == {}


def test_a_submitter_does_not_keep_a_dead_workers_hold_alive(books):
    books.set("09:00")
    submit = books.ledger.recorder(member="submit")
    worker = books.ledger.recorder(member="w1")
    books.set("10:00")
    submit.queued("A", **ADMIN)
    submit.queued("B", **ADMIN)
    worker.allocated("A")
    worker.heartbeat(at=at("10:01"))
    books.set("12:00")
    submit.heartbeat(at=at("11:59"))
    books.ledger.recorder(member="w1").recover()
    submit.heartbeat(at=at("23:59"))
    books.roll_up()
    assert books.total() == 60
    assert books.stats("A")["ALLOCATED"] == (at("10:00"), at("10:01"), "lost")
    assert books.stats("B") == {"QUEUED": (at("10:00"), None, None)}


def check_bill(books, month):
    """The month is closed as it should be, and J1's hours are still in `usage`."""
    columns = "kind, usage_month, project, resource, amount_minor"
    lines = books.sql(f"SELECT {columns} FROM charges WHERE period = '{month}'")
    assert sorted(lines) == sorted(BILLS[month])
    statement = books.ledger.billing.statement(month)
    assert not statement.is_draft
    assert {unit.unit: unit.total for unit in statement.units} == TOTALS[month]
    assert statement.total == sum(TOTALS[month].values())
    [used] = books.ledger.usage(resource="gpu:a100", from_day="2024-03-01", to_day="2024-04-01")
    assert used.hours == 40


def test_recorded_months_close_with_a_correction_and_a_refund(books, tmp_path):
    billing = books.ledger.billing
    (tmp_path / "rates.csv").write_text(RATES)
    (tmp_path / "org.csv").write_text(ORG)
    billing.load(rates=tmp_path / "rates.csv", org=tmp_path / "org.csv")
    rec = books.start("2024-04-02 00:00")

    def close(month, when):
        books.set(when)
        rec.heartbeat()
        books.ledger.aggregate_day()
        billing.close(month)
        check_bill(books, month)

    ada = {"username": "ada", "project": "phys", "resources": {"cpu": 8, "gpu:a100": 4}}
    bo = {"username": "bo", "project": "bio", "resources": {"cpu": 3, "gpu": 1}}
    hold(rec, "J1", "2024-03-31 20:00", "2024-03-31 20:00", "2024-04-01 06:00", **ada)
    hold(rec, "J2", "2024-03-10 10:00", "2024-03-10 10:00", "2024-03-10 10:50", **bo)
    close("2024-03", "2024-04-02 00:00")
    hold(rec, "J3", "2024-03-12 10:00", "2024-03-12 10:00", "2024-03-12 10:50", **bo)
    check_bill(books, "2024-03")
    close("2024-04", "2024-05-02 00:00")
    billing.refund(["J1"], reason="a node failed")
    close("2024-05", "2024-06-02 00:00")
    close("2024-06", "2024-07-02 00:00")
    for month in BILLS:
        check_bill(books, month)
    assert books.ledger.verify().errors == 0


def test_imported_months_close_alike_through_the_commands(books, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    books.set(datetime.now(UTC))  # As the commands' clock is.

    def run(*command):
        result = cli(*command, "--db", books.url)
        assert result.status == 0, result.messages
        return result.output

    def bring(*rows):
        header = "allocation_id,username,project,start_time,elapsed,cpu,gpu,gpu:a100"
        (tmp_path / "jobs.csv").write_text("\n".join([header, *rows, ""]))
        run("import", "jobs.csv", "--source", "lab")
        run("retire", "lab")
        run("aggregate-day")

    def close(month):
        run("billing", "close", month)
        check_bill(books, month)
        table = run("billing", "statement", month)
        assert all(str(total) in table for total in TOTALS[month].values())
        rows = csv.DictReader(run("billing", "statement", month, "--format", "csv").splitlines())
        assert sum(Decimal(row["amount"] or 0) for row in rows) == sum(TOTALS[month].values())

    (tmp_path / "rates.csv").write_text(RATES)
    (tmp_path / "org.csv").write_text(ORG)
    run("billing", "load", "--rates", "rates.csv", "--org", "org.csv")
    j1 = "J1,ada,phys,2024-03-31 20:00,10h,8,,4"
    bring(j1, "J2,bo,bio,2024-03-10 10:00,50m,3,1,")
    close("2024-03")
    bring("J3,bo,bio,2024-03-12 10:00,50m,3,1,")
    check_bill(books, "2024-03")
    close("2024-04")
    run("billing", "refund", "J1", "--reason", "a node failed")
    close("2024-05")
    bring(j1)  # The refund survives it.
    close("2024-06")
    for month in BILLS:
        check_bill(books, month)
    run("verify")
