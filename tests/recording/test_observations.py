"""Measurements and eligibility from masters: kept in any order, and never part of a total."""

import io
import json
from itertools import permutations

import pytest

from accounting import Ledger, LedgerError
from support.books import at, hold
from support.serving import served

USED = {
    "cpu_seconds": 1800.5,
    "peak_memory": 1.25,
    "gpu_utilisation": 0.4,
    "energy_joules": 72_000.125,
    "time_limit_seconds": 7200,
}
LOG = "allocation_id,username,slots,request_time,start_time,end_time\n"


def measured(books, id="a"):
    """An allocation's measurements in the view `allocations`, in the order of `USED`."""
    [row] = books.sql(
        "SELECT cpu_seconds_used, peak_memory, gpu_utilisation, energy_joules, time_limit_seconds "
        f"FROM allocations WHERE allocation_id = '{id}'"
    )
    return list(row)


def eligibility(books, id="a"):
    """When an allocation became eligible, and what blocked it."""
    [row] = books.sql(
        f"SELECT eligible_us, blocked_by FROM accounting_records WHERE allocation_id = '{id}'"
    )
    return row.eligible_us and row.eligible_us / 1e6, row.blocked_by


def say_everything(rec):
    rec.queued("a", username="ada", at=at("09:00"))
    rec.blocked("a", "dependency")
    rec.eligible("a", at=at("09:30"))
    rec.allocated("a", at=at("10:00"))
    rec.released("a", at=at("11:00"), used=USED)
    rec.measured("a", {"gpu_utilisation": 0.9}, at=at("11:30"))
    rec.queued("b", at=at("09:00"))
    rec.blocked("b", "delay", until=at("2024-04-01 00:00"))


def check_everything(books):
    assert measured(books) == list(USED.values())
    assert eligibility(books) == (at("09:30").timestamp(), "dependency")
    assert measured(books, "b") == [None] * 5
    assert eligibility(books, "b") == (at("2024-04-01 00:00").timestamp(), "delay")


def test_the_view_has_what_was_said_and_null_for_the_rest(books):
    say_everything(books.start("12:00"))
    check_everything(books)


def test_observations_pass_through_a_spool(books, tmp_path):
    books.set("12:00")
    with books.ledger.recorder(spool=tmp_path / "spool") as rec:
        say_everything(rec)
        assert rec.flush(60)
    check_everything(books)


def test_observations_pass_through_a_server(sqlite_books):
    sqlite_books.set("12:00")
    with served(sqlite_books.ledger) as server:
        token = server.token(record="default")
        with Ledger(server.url, token=token, clock=lambda: sqlite_books.now) as remote:
            say_everything(remote.recorder())
    check_everything(sqlite_books)


def test_a_release_as_an_event_carries_its_measurements(sqlite_books):
    sqlite_books.set("12:00")
    event = {
        "event": "released",
        "source": "default",
        "started": "2024-03-01T08:00:00Z",
        "at": "2024-03-01T11:00:00Z",
        "id": "a",
        "used": {"cpu_seconds_used": 0, "peak_memory": None, "energy_joules": 5},
    }
    summary = sqlite_books.ledger.record(io.BytesIO(json.dumps(event).encode() + b"\n"))
    assert (summary.recorded, summary.rejected) == (1, 0)
    assert measured(sqlite_books) == [0, None, None, 5, None]


def test_no_order_or_repeat_changes_a_measurement_or_the_hold(books):
    rec = books.start("12:00")
    early = {"cpu_seconds": 10, "peak_memory": 8, "gpu_utilisation": 0.9}
    later = {"cpu_seconds": 50, "peak_memory": 2, "gpu_utilisation": 0.3}
    calls = [
        lambda id: rec.allocated(id, at=at("10:00"), username="ada", slots=2),
        lambda id: rec.measured(id, early, at=at("10:10")),
        lambda id: rec.measured(id, later, at=at("10:50")),
        lambda id: rec.released(id, at=at("11:00"), used={"time_limit_seconds": 60}),
    ]
    for number, order in enumerate(permutations(calls)):
        for call in (*order, *order[:2]):
            call(str(number))
        assert measured(books, str(number)) == [50, 8, 0.3, None, 60]
    books.roll_up()
    assert books.total() == 24 * 2 * 3600


def test_the_earliest_eligibility_stands_so_a_retry_does_not_move_it(books):
    rec = books.start("09:30")
    rec.queued("a", at=at("09:00"))
    rec.eligible("a")
    books.set("09:45")
    rec.eligible("a")
    rec.blocked("a")
    rec.blocked("a", "hold")
    assert eligibility(books) == (at("09:30").timestamp(), "hold")


def test_a_measurement_is_no_sign_of_life(books):
    first = books.start("10:00")
    first.allocated("a", username="ada", slots=1)
    books.set("11:00")
    first.heartbeat()
    second = books.start("12:00")
    books.set("12:01")
    second.measured("a", USED)
    second.heartbeat()
    second.recover()
    books.roll_up()
    assert books.total() == 3600
    assert measured(books) == list(USED.values())


def test_a_measurement_that_comes_first_is_not_lost_by_a_recovery(books):
    rec = books.start("12:00")
    rec.measured("a", USED)
    rec.recover()
    assert books.ledger.now().allocations == ()
    [finding] = books.ledger.verify().findings
    assert (finding.kind, finding.severity) == ("unmatched", "warning")
    [attempt] = books.ledger.show("a")
    assert attempt.notes == ("Only its use or its eligibility has been reported.",)

    rec.allocated("a", at=at("11:00"), username="ada", slots=1)
    assert books.ledger.now().running == 1
    assert measured(books) == list(USED.values())


def test_a_recorder_that_remembers_a_record_keeps_what_another_has_measured(books):
    master, epilogue = books.start("12:00"), books.start("12:00")
    hold(master, "a", "09:00", "10:00")
    epilogue.measured("a", USED)
    master.released("a", at=at("11:00"))
    assert measured(books) == list(USED.values())


def test_measuring_an_imported_job_leaves_it_an_import(books, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text(LOG + "a,ada,2,2024-03-01T09:00Z,2024-03-01T10:00Z,\n")
    rec = books.start("12:00", source="hpc")
    books.ledger.import_file(log, source="hpc", as_of=at("11:00"))
    rec.measured("a", USED)
    books.start("13:00", source="hpc").recover()
    assert books.sql("SELECT outcome, end_time FROM allocations") == [(None, None)]

    log.write_text(LOG + "a,ada,2,2024-03-01T09:00Z,2024-03-01T10:00Z,2024-03-01T12:30Z\n")
    books.ledger.import_file(log, source="hpc")
    books.roll_up()
    assert books.total() == 2 * 2.5 * 3600
    assert measured(books) == list(USED.values())


def test_a_job_that_was_measured_first_is_new_to_an_import(sqlite_books, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text(LOG + "a,ada,2,2024-03-01T09:00Z,2024-03-01T10:00Z,2024-03-01T11:00Z\n")
    sqlite_books.start("12:00", source="hpc").measured("a", USED)
    summary = sqlite_books.ledger.import_file(log, source="hpc")
    assert (summary.new, summary.updated) == (1, 0)
    assert measured(sqlite_books) == list(USED.values())


def test_a_measurement_does_not_hide_that_its_job_is_stored_in_another_zone(books, tmp_path):
    export = tmp_path / "sacct.txt"
    export.write_text(
        "JobID|User|Partition|Submit|Start|End|State|AllocTRES\n"
        "7|ada|cpu|2024-03-01T06:00:00|2024-03-01T07:00:00|2024-03-01T08:00:00|COMPLETED|cpu=1\n"
    )
    rec = books.start("12:00", source="hpc")
    books.ledger.import_file(export, source="hpc", timezone="Europe/Oslo")
    rec.measured(f"7@{at('06:00').timestamp():.0f}", USED)
    with pytest.raises(LedgerError, match="times in another zone"):
        books.ledger.import_file(export, source="hpc", timezone="UTC")


def test_a_late_measurement_makes_no_day_stale(books):
    rec = books.start("12:00")
    hold(rec, "a", "09:00", "10:00", "11:00")
    books.roll_up()
    rec.measured("a", USED)
    assert list(books.roll_up("2024-03-02 02:00").days) == []


def test_measurements_go_into_the_archive_and_late_ones_follow(books, tmp_path):
    rec = books.start("12:00")
    hold(rec, "a", "09:00", "10:00")
    rec.released("a", at=at("11:00"), used=USED | {"energy_joules": None})
    books.roll_up("2024-05-01 12:00")
    books.ledger.archive(before="2024-04", to=tmp_path / "archive")
    assert books.sql("SELECT 1 FROM allocations") == []

    rec.measured("a", {"energy_joules": USED["energy_joules"]})
    books.ledger.aggregate_day()
    assert measured(books) == list(USED.values())
    assert books.total() == 3600


@pytest.mark.parametrize(
    ("used", "error", "cause"),
    [
        ({"gpu_utilisation": 40}, ValueError, "gpu_utilisation is over the limit of 1"),
        ({"cpu_seconds": -1}, ValueError, "cpu_seconds must not be negative"),
        ({"cpu_seconds": float("nan")}, ValueError, "must be finite"),
        ({"cpu": 3}, ValueError, "no measurement 'cpu'. There are: cpu_seconds, "),
        ({"cpu_seconds": 1, "cpu_seconds_used": 2}, ValueError, "Give only one"),
        ({"peak_memory": "2G"}, TypeError, "peak_memory must be a number"),
        (12, TypeError, "used must map names to amounts"),
    ],
)
def test_a_release_with_a_bad_measurement_writes_nothing(sqlite_books, used, error, cause):
    with pytest.raises(error, match=cause):
        sqlite_books.start("12:00").released("a", used=used)
    assert sqlite_books.sql("SELECT 1 FROM allocations") == []


def test_an_unknown_reason_is_refused_with_the_known_ones(sqlite_books):
    with pytest.raises(ValueError, match="reason must be one of dependency, hold, "):
        sqlite_books.start().blocked("a", "weather")
