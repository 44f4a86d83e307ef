"""Many processes in one source: who answers for an allocation, and who may close it."""

import pytest

from accounting.recording.shortcut import Shortcut
from support.books import at, hold


def start(books, moment, member):
    books.set(moment)
    return books.ledger.recorder(member=member)


def test_the_hold_of_a_member_that_never_returns_ends_at_its_last_sign_of_life(books):
    submit, worker = start(books, "09:00", "submit"), start(books, "09:00", "w1")
    books.set("23:00")
    submit.queued("a", at=at("10:00"))
    worker.allocated("a", at=at("10:00"))
    worker.heartbeat(at=at("10:01"))
    submit.restored("a", request_time=at("10:00"))  # It does not know of the grant.
    submit.heartbeat()
    assert [allocation.state for allocation in books.ledger.now().allocations] == ["silent"]
    assert books.one("SELECT state FROM open_allocations") == "silent"
    [attempt] = books.ledger.show("a")
    assert "The member 'w1' advanced it last, and answers for it." in attempt.notes
    books.roll_up()
    assert books.total() == 60


def test_a_late_grant_takes_back_what_the_submitters_recovery_decided(books):
    submit, worker = start(books, "09:00", "submit"), start(books, "09:00", "w1")
    submit.queued("a", at=at("10:00"))
    submit.heartbeat(at=at("11:00"))
    start(books, "12:00", "submit").recover()
    assert books.stats("a")["QUEUED"].outcome == "abandoned"
    worker.allocated("a", at=at("10:10"))
    worker.heartbeat(at=at("10:30"))
    assert books.stats("a")["ALLOCATED"] == (at("10:10"), None, None)
    books.roll_up()
    assert books.total() == 1_200


@pytest.mark.parametrize("member", ["w2", None])
def test_a_hold_that_another_recorder_restores_is_no_longer_the_first_members(books, member):
    hold(start(books, "10:00", "w1"), "a", "10:00", "10:00")
    successor = start(books, "11:00", member)
    successor.restored("a", request_time=at("10:00"), running=True)
    start(books, "12:00", "w1").recover()
    successor.heartbeat(at=at("13:00"))
    books.roll_up()
    assert books.total() == 3 * 3_600
    assert books.stats("a")["ALLOCATED"].outcome is None


def test_a_member_takes_over_from_a_submitter_that_has_no_member(books):
    submit, worker = start(books, "09:00", None), start(books, "09:00", "w1")
    submit.queued("a", at=at("10:00"))
    worker.allocated("a", at=at("10:00"))
    worker.heartbeat(at=at("10:01"))
    submit.heartbeat(at=at("20:00"))
    books.roll_up()
    assert books.total() == 60


def test_a_recorder_with_no_member_recovers_for_the_whole_source(books):
    dead, alive = start(books, "10:00", "w1"), start(books, "10:00", "w2")
    for worker, id in ((dead, "a"), (alive, "b")):
        worker.allocated(id, slots=1)
        worker.heartbeat(at=at("11:00"))
    start(books, "12:00", None).recover()
    alive.heartbeat(at=at("12:01"))
    outcomes = books.sql("SELECT allocation_id, outcome FROM allocations ORDER BY 1")
    assert outcomes == [("a", "lost"), ("b", None)]


def test_without_heartbeats_a_lost_hold_ends_at_its_own_members_last_event(books):
    worker, other = start(books, "10:00", "w1"), start(books, "10:00", "w2")
    worker.allocated("a", slots=1)
    hold(worker, "b", "10:00", "10:00", "10:30", slots=0)
    hold(other, "c", "10:00", "10:00", "11:30", slots=0)
    start(books, "12:00", "w1").recover()
    assert books.stats("a")["ALLOCATED"] == (at("10:00"), at("10:30"), "lost")


def test_a_release_with_no_time_ends_the_hold_at_the_keepers_last_heartbeat(books):
    submit, worker = start(books, "10:00", "submit"), start(books, "10:00", "w1")
    submit.queued("a")
    worker.allocated("a")
    worker.heartbeat(at=at("10:05"))
    books.set("11:00")
    submit.heartbeat()
    submit.released("a", at=0, outcome="killed")
    assert books.stats("a")["ALLOCATED"] == (at("10:00"), at("10:05"), "killed")


@pytest.mark.parametrize("successor", ["a", "z"])
def test_a_restore_takes_over_from_a_grant_in_the_same_tick_of_the_clock(books, successor):
    start(books, "10:00", "m").allocated("x", slots=1)
    start(books, "10:00", "m").recover()
    rec = start(books, "10:00", successor)
    rec.restored("x", request_time=None, running=True)
    rec.heartbeat(at=at("11:00"))
    books.roll_up()
    assert books.total() == 3_600


def test_a_wrong_clock_does_not_keep_a_member_the_keeper(books):
    first = start(books, "10:00", "w1")
    first.allocated("a", slots=1)
    first.heartbeat(at=at("10:01"))
    books.set("2025-03-01 10:00")
    first.restored("a", request_time=None, running=True)
    first.heartbeat()
    second = start(books, "10:02", "w2")
    second.restored("a", request_time=None, running=True)
    books.set("11:00")
    second.heartbeat()
    books.roll_up()
    assert books.total() == 3_600


def test_an_export_of_a_wait_does_not_extend_the_hold_of_a_late_grant(books, tmp_path):
    submit, worker = start(books, "10:00", "submit"), start(books, "10:00", "w1")
    submit.queued("a")
    books.set("11:00")
    submit.heartbeat()
    books.ledger.export("allocations", tmp_path / "all.csv")
    books.ledger.import_file(tmp_path / "all.csv")
    worker.allocated("a", at=at("10:00"))
    worker.heartbeat(at=at("10:01"))
    books.roll_up()
    assert books.total() == 60


def test_another_members_restart_does_not_cost_a_member_the_quick_way(books, monkeypatch):
    stored, store = [], Shortcut.store

    def store_and_note(*arguments):
        stored.append(store(*arguments))
        return stored[-1]

    worker = start(books, "09:00", "w1")
    worker.heartbeat()
    monkeypatch.setattr(Shortcut, "store", store_and_note)
    start(books, "10:00", "w2").recover()
    worker.allocated("a")
    start(books, "11:00", "w1").recover()
    worker.allocated("b", at=at("10:30"))
    assert stored == [True, False]
    assert books.stats("b")["ALLOCATED"].outcome == "lost"


@pytest.mark.parametrize("name", ["celery@host 1", 'a"b\\%_', "\U0001f680" * 200])
def test_any_text_may_name_a_member(books, name):
    start(books, "10:00", name).allocated("a", slots=1)
    start(books, "10:00", name[:-1]).allocated("b", slots=1)
    start(books, "11:00", name).recover()
    outcomes = books.sql("SELECT allocation_id, outcome FROM allocations ORDER BY 1")
    assert outcomes == [("a", "lost"), ("b", None)]


@pytest.mark.parametrize(
    ("name", "error"), [("", ValueError), ("w" * 201, ValueError), (7, TypeError)]
)
def test_a_bad_name_of_a_member_is_refused(sqlite_books, name, error):
    with pytest.raises(error, match="member"):
        sqlite_books.ledger.recorder(member=name)
