"""A clock that was wrong for a moment leaves no mark on later work."""

from contextlib import contextmanager
from datetime import timedelta

import pytest

from accounting import Ledger
from support.books import at

ADA = {"username": "ada", "resource_pool": "gpu"}
HOUR = 3600

steps_ahead = pytest.mark.parametrize("days", [2, 365])


@contextmanager
def clock_off_by(books, days):
    books.now += timedelta(days)
    yield
    books.now -= timedelta(days)


def billed(books):
    """All the slot-seconds in the daily table, after a roll-up when every wrong time has passed."""
    books.roll_up("2025-04-01 01:00")
    return books.one("SELECT sum(seconds) FROM usage_daily WHERE resource = 'slots'")


def running_since_ten(books, rec=None):
    """A master whose job has run from 10:00 to its heartbeat at 11:00."""
    rec = rec or books.start("09:00")
    rec.heartbeat()
    books.set("10:00")
    rec.queued("job", **ADA)
    rec.allocated("job")
    books.set("11:00")
    rec.heartbeat()
    return rec


@steps_ahead
def test_right_heartbeats_replace_one_that_was_ahead(books, days, caplog):
    rec = books.start("09:00")
    with clock_off_by(books, days):
        rec.heartbeat()
    running_since_ten(books, rec)
    assert billed(books) == HOUR
    assert "wrong clock" in caplog.text


@steps_ahead
def test_a_successor_ends_a_lost_hold_at_the_last_true_heartbeat(books, days):
    rec = running_since_ten(books)
    for step in (days, days + 0.01, days + 30):
        with clock_off_by(books, step):
            rec.heartbeat()
    books.start("13:00").recover()
    assert books.stats("job")["ALLOCATED"] == (at("10:00"), at("11:00"), "lost")


@steps_ahead
def test_the_roll_up_takes_back_the_false_heartbeat_of_a_master_that_never_returns(books, days):
    rec = running_since_ten(books)
    with clock_off_by(books, days):
        rec.heartbeat()
        books.ledger.aggregate_day()
    books.roll_up("2024-03-02 01:00")
    assert books.sql("SELECT date, seconds FROM usage_daily") == [("2024-03-01", HOUR)]
    assert billed(books) == HOUR


def test_a_spool_that_is_delivered_after_the_false_time_still_voids_it(books, tmp_path):
    books.set("09:00")
    with Ledger(tmp_path / "gone.db", clock=lambda: books.now) as away:
        rec = running_since_ten(books, away.recorder(spool=tmp_path / "spool"))
        with clock_off_by(books, 3):
            rec.heartbeat()
        books.set("12:00")
        rec.queued("other", **ADA)
        rec.close(0)
    books.set("2024-03-10 00:00")
    with books.ledger.recorder(spool=tmp_path / "spool") as sender:
        assert sender.flush(60)
        assert sender.backlog().rejected == 0
    assert billed(books) == HOUR


@steps_ahead
@pytest.mark.parametrize("beating", [False, True])
def test_a_recovery_that_was_ahead_closes_nothing_of_later_masters(books, days, beating):
    books.set("09:00")
    with clock_off_by(books, days):
        books.ledger.recorder().recover()
    rec = books.start("10:00")
    rec.allocated("runs", **ADA)
    rec.queued("waits", **ADA)
    books.set("16:00")
    if beating:
        rec.heartbeat()
    now = books.ledger.now()
    assert (now.running, now.pending) == (1, 1)
    assert books.ledger.usage().totals[0].hours == 6


@steps_ahead
def test_a_whole_start_under_a_wrong_clock_is_undone_by_the_next(books, days):
    first = running_since_ten(books)
    for id in ("dies next", "survives"):
        first.allocated(id, at=at("10:00"), **ADA)
    books.set("12:00")
    with clock_off_by(books, days):
        wrong = books.ledger.recorder()
        for id in ("dies next", "survives"):
            wrong.restored(id, request_time=None, running=True)
            wrong.allocated(id)
        wrong.recover()
        wrong.heartbeat()
    right = books.start("13:00")
    for id in ("job", "survives"):  # The wrong master had overlooked the first.
        right.restored(id, request_time=None, running=True)
    right.recover()
    books.set("15:00")
    right.heartbeat()
    right.released("survives")
    assert books.stats("dies next")["ALLOCATED"] == (at("10:00"), at("11:00"), "lost")
    assert books.stats("job")["ALLOCATED"] == (at("10:00"), None, None)
    books.roll_up()
    assert "revived" not in books.ledger.verify().counts
    assert billed(books) == (1 + 5 + 5) * HOUR


@steps_ahead
def test_a_master_that_was_started_ahead_counts_rightly_once_its_clock_is_set(books, days):
    running_since_ten(books)
    books.set("12:00")
    with clock_off_by(books, days):
        rec = books.ledger.recorder()
        rec.restored("job", request_time=None, running=True)
        rec.heartbeat()
    rec.recover()
    rec.allocated("new", **ADA)
    books.set("14:00")
    rec.heartbeat()
    books.start("16:00").recover()
    assert books.stats("new")["ALLOCATED"] == (at("12:00"), at("14:00"), "lost")
    assert billed(books) == (4 + 2) * HOUR


def test_a_roll_up_that_was_ahead_leaves_no_future_rows(books):
    rec = books.start("00:00")
    rec.allocated("job", **ADA)
    with clock_off_by(books, 400):
        books.ledger.aggregate_day()
    books.set("01:00")
    assert books.ledger.usage().totals[0].hours == 1
    books.ledger.aggregate_day()
    assert books.sql("SELECT date, seconds FROM usage_daily") == [("2024-03-01", HOUR)]
    assert books.one("SELECT max(date) FROM resource_aggregates") == "2024-03-01"
    rec.released("job")
    assert billed(books) == HOUR
    assert books.ledger.usage(from_day="2024-01-01", to_day="2024-12-31").totals[0].hours == 1
    assert books.sql("SELECT * FROM aggregate_revisions") == []
    assert books.ledger.verify().counts == {}


@pytest.mark.parametrize("days", [-0.3, -3, -4000])
@pytest.mark.parametrize("call", ["heartbeat", "recover", "roll up"])
def test_a_clock_that_is_behind_takes_nothing_back(books, call, days):
    rec = books.start("2024-02-20 00:00")
    rec.allocated("long", **ADA)
    for _ in range(21):
        books.now += timedelta(hours=12)
        rec.heartbeat()
    books.roll_up(books.now)
    with clock_off_by(books, days):
        if call == "heartbeat":
            rec.heartbeat()
        elif call == "recover":
            books.ledger.recorder().recover()
        else:
            books.ledger.aggregate_day()
    books.start("18:00").recover()
    assert billed(books) == 21 * 12 * HOUR


def test_a_clock_that_is_behind_the_whole_of_a_young_source_takes_nothing_back(books):
    running_since_ten(books)
    books.set("12:00")
    with clock_off_by(books, -3):
        behind = books.ledger.recorder()
        behind.recover()
        behind.heartbeat()
        books.ledger.aggregate_day()
    books.start("13:00").recover()
    assert books.stats("job")["ALLOCATED"] == (at("10:00"), at("11:00"), "lost")


def test_work_between_rare_heartbeats_shows_that_their_gap_was_lived(books):
    rec = running_since_ten(books)
    books.set("2024-03-08 11:00")
    rec.allocated("short", at=at("2024-03-06 10:00"), **ADA)
    rec.released("short", at=at("2024-03-06 11:00"))
    rec.heartbeat()
    with clock_off_by(books, -4):
        books.ledger.aggregate_day()
    assert billed(books) == (7 * 24 + 1 + 1) * HOUR


@steps_ahead
@pytest.mark.parametrize("rolled_up", [False, True])
def test_questions_pass_over_a_false_heartbeat_that_is_still_stored(books, days, rolled_up):
    rec = running_since_ten(books)
    with clock_off_by(books, days):
        rec.heartbeat()
        if rolled_up:
            books.ledger.aggregate_day()
    books.set("2024-03-02 08:00")
    assert books.ledger.usage().totals[0].hours == 1
    assert books.ledger.now(at=at("13:00")).running == 0
    found = books.ledger.verify().counts
    assert "future-recorder" in found
    assert not found.keys() & {"long-hold", "mismatch"}


def test_a_start_that_is_stated_ahead_of_time_does_not_hinder_the_repair(books):
    rec = running_since_ten(books)
    rec.allocated("booked", start_time=at("20:00"), **ADA)
    with clock_off_by(books, 365):
        rec.heartbeat()
    books.start("13:00").recover()
    assert books.stats("job")["ALLOCATED"] == (at("10:00"), at("11:00"), "lost")


@steps_ahead
@pytest.mark.parametrize("rolled_up", [False, True])
def test_a_false_restore_is_not_the_last_event_of_a_source_without_heartbeats(
    books, days, rolled_up
):
    books.start("08:00").allocated("job", **ADA)
    wrong = books.start("09:00")
    with clock_off_by(books, days):
        wrong.restored("job", request_time=None, running=True)
        wrong.recover()
    if rolled_up:
        books.ledger.aggregate_day()
    right = books.start("10:00")
    right.restored("job", request_time=None, running=True)
    right.recover()
    books.set("11:00")
    right.queued("last event", **ADA)
    books.roll_up()
    books.start("2024-03-09 00:00").recover()
    assert billed(books) == 3 * HOUR


def restored_after_a_weekend(books):
    """The master of `running_since_ten` is down for three days, and its job survives."""
    running_since_ten(books)
    rec = books.start("2024-03-04 10:00")
    rec.restored("job", request_time=None, running=True)
    rec.recover()
    return rec


@pytest.mark.parametrize("hours", [1, 12])
@pytest.mark.parametrize("call", ["recover", "roll up"])
def test_a_clock_that_is_hours_behind_after_an_outage_takes_nothing_back(books, call, hours):
    rec = restored_after_a_weekend(books)
    books.now += timedelta(minutes=30)
    rec.heartbeat()
    with clock_off_by(books, -hours / 24):
        if call == "recover":
            books.ledger.recorder().recover()
        else:
            books.ledger.aggregate_day()
    assert billed(books) == 72.5 * HOUR


@pytest.mark.parametrize("call", ["heartbeat", "recover", "roll up"])
def test_a_clock_that_reads_a_time_in_an_outage_leaves_days_of_steady_heartbeats(books, call):
    rec = restored_after_a_weekend(books)
    for _ in range(4):
        books.now += timedelta(hours=12)
        rec.heartbeat()
    with clock_off_by(books, -4):
        if call == "heartbeat":
            rec.heartbeat()
        elif call == "recover":
            books.ledger.recorder().recover()
        else:
            books.ledger.aggregate_day()
    books.start(books.now + timedelta(hours=1)).recover()
    assert billed(books) == (72 + 48) * HOUR


def test_later_work_counts_rightly_after_days_of_heartbeats_under_a_wrong_clock(books):
    rec = books.start("2024-02-28 00:00")
    rec.heartbeat()
    for step in (365, 365.5, 366, 366.5):
        with clock_off_by(books, step):
            rec.heartbeat()
    books.set("09:00")
    running_since_ten(books, rec)
    books.start("13:00").recover()
    assert billed(books) == HOUR


def test_steady_heartbeats_that_waited_in_a_spool_make_no_leap(books, tmp_path):
    books.set("00:00")
    with Ledger(tmp_path / "gone.db", clock=lambda: books.now) as away:
        rec = away.recorder(spool=tmp_path / "spool")
        rec.allocated("job", **ADA)
        for _ in range(72):
            books.now += timedelta(hours=1)
            rec.heartbeat()
        rec.close(0)
    with books.ledger.recorder(spool=tmp_path / "spool") as sender:
        assert sender.flush(60)
    books.roll_up("06:00")
    assert billed(books) == 72 * HOUR
