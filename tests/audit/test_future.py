"""What `verify` and `metrics` make of the marks of a wrong clock."""

import re
from datetime import timedelta

import pytest

from support.books import at

NOW = at("2024-03-03 01:00")
HOUR, YEAR = timedelta(hours=1), timedelta(days=365)
ADA = {"username": "ada"}

CALLS = {
    "request": lambda rec, late: rec.queued("x", at=late, **ADA),
    "grant": lambda rec, late: rec.allocated("x", at=late, start_time=NOW, **ADA),
    "start": lambda rec, late: rec.allocated("x", start_time=late, **ADA),
    "end": lambda rec, late: (rec.allocated("x", **ADA), rec.released("x", at=late)),
    "phase PULL": lambda rec, late: (
        rec.allocated("x", **ADA),
        rec.phase("x", "PULL", start_time=NOW, end_time=late),
    ),
    "last sign of life": lambda rec, late: rec.restored("x", request_time=NOW, at=late, **ADA),
}


def findings(books, **options):
    books.set(NOW)
    return books.ledger.verify(**options).findings


def gauge(books, name):
    return float(re.search(rf"^accounting_{name}\S* (.*)", books.ledger.metrics(), re.MULTILINE)[1])


@pytest.mark.parametrize("time", CALLS)
def test_a_time_on_a_record_is_reported_once_it_is_past_ordinary_skew(books, time):
    CALLS[time](books.start(NOW, "skewed"), NOW + timedelta(minutes=10))
    assert findings(books) == ()
    CALLS[time](books.start(NOW, "wrong"), NOW + 23.5 * HOUR)
    [finding] = findings(books)
    assert (finding.kind, finding.source, finding.allocation_id) == ("future", "wrong", "x")
    assert finding.message == (
        f"Its {time} is timed 2024-03-04 00:30:00 UTC, 23h 30m ahead of the clock."
    )
    assert findings(books, to_day="2024-03-01") == ()


def test_a_whole_job_from_next_year_is_found_with_no_range(books):
    rec = books.start(NOW + YEAR)
    rec.allocated("x", **ADA)
    rec.released("x", at=books.now + HOUR)
    assert [(found.kind, str(found.date)) for found in findings(books)] == [
        ("future", "2025-03-03")
    ]


def test_an_imports_as_of_time_and_phases_are_looked_at(books, bring):
    head, job = (
        "allocation_id,username,start_time,end_time",
        "ada,2024-03-03 00:00,2024-03-03 00:30",
    )
    bring(f"{head}\nx,{job}\n", as_of=NOW + YEAR)
    phases = '"[[""PULL"", ""2025-01-01T00:00:00+00:00"", null]]"'
    bring(f"{head},phases\ny,{job},{phases}\n", as_of=NOW)
    assert [(found.allocation_id, found.message.split(" is ")[0]) for found in findings(books)] == [
        ("x", "Its import"),
        ("y", "Its phase PULL"),
    ]


@pytest.mark.parametrize(
    ("call", "words"), [("heartbeat", "sent a heartbeat"), ("recover", "called recover()")]
)
def test_a_recorders_call_under_a_wrong_clock_is_reported(books, call, words):
    rec = books.start(NOW, "prod")
    books.set(NOW + YEAR)
    getattr(rec, call)()
    [finding] = findings(books)
    assert (finding.kind, finding.source) == ("future-recorder", "prod")
    assert f"{words} at 2025-03-03 01:00:00 UTC" in finding.message
    successor = books.start(NOW, "prod")
    successor.recover()
    successor.heartbeat()
    assert findings(books) == ()


def test_capacity_from_the_future_is_reported(books):
    books.start(NOW + YEAR).capacity("gpu", slots=4)
    [finding] = findings(books)
    assert (finding.kind, str(finding.date)) == ("future-capacity", "2025-03-03")


def test_days_rolled_up_before_their_time_are_one_error_and_delay_no_alert(books):
    books.start("2024-03-01 00:00").allocated("x", **ADA)
    books.roll_up("2024-03-02 01:00")
    books.roll_up("2024-04-01 01:00")
    [ahead] = (found for found in findings(books) if found.kind == "future-day")
    assert "29 days 2024-03-03 to 2024-03-31" in ahead.message
    assert "mismatch" not in books.ledger.verify().counts
    ended = gauge(books, "last_rolled_up_day_timestamp_seconds")
    assert ended == at("2024-03-02 00:00").timestamp()
    books.ledger.aggregate_day()
    assert books.ledger.verify().errors == 0


def test_a_provisional_today_and_a_day_just_finished_elsewhere_are_in_order(books):
    books.start("10:00").allocated("x", **ADA)
    books.roll_up("12:00", day="2024-03-01")
    assert books.ledger.verify().findings == ()
    books.roll_up("2024-03-02 00:01")
    books.set("23:58")
    assert books.ledger.verify().findings == ()


def test_a_future_heartbeat_does_not_hide_a_dead_master(books):
    def age():
        return gauge(books, "heartbeat_age_seconds")

    books.start(NOW + timedelta(seconds=20)).heartbeat()
    books.set(NOW)
    assert age() == 0
    books.start(NOW + YEAR).heartbeat()
    books.set(NOW + HOUR)
    assert age() == 3580
    books.sql("DELETE FROM accounting_recorders WHERE made_us < 1720000000000000")
    assert age() == (YEAR - HOUR).total_seconds()


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize(("days", "kinds"), [(90, []), (91, ["long-hold"])])
def test_a_hold_of_over_90_days_is_reported(books, days, kinds, is_open):
    rec = books.start(NOW)
    rec.allocated("x", at=NOW - timedelta(days), **ADA)
    rec.heartbeat()
    if not is_open:
        rec.released("x")
    assert [found.kind for found in findings(books) if found.allocation_id] == kinds
