"""A master that restarts without end costs the same each time, and loses nothing by it."""

from datetime import timedelta

import pytest

from support.books import at

ADA = {"username": "ada", "resource_pool": "gpu"}


def restart(books, *, recovers=True, beats=True):
    books.now += timedelta(seconds=30)
    rec = books.ledger.recorder()
    rec.restored("job", request_time=at("00:00"), start_time=at("00:00"), **ADA)
    if recovers:
        rec.recover()
    if beats:
        rec.heartbeat()
    return rec


@pytest.mark.parametrize("beats", [False, True])
@pytest.mark.parametrize("recovers", [False, True])
def test_a_record_stops_growing(books, recovers, beats):
    sizes = []
    for _ in range(40):
        restart(books, recovers=recovers, beats=beats)
        sizes.append(books.one("SELECT length(facts) + length(watchers) FROM accounting_records"))
    assert sizes[-1] == sizes[20]


def test_a_recorder_that_keeps_sending_heartbeats_outlasts_any_number_of_others(books):
    steady = restart(books)
    for _ in range(30):
        restart(books)
        steady.heartbeat()
    books.set("10:00")
    steady.heartbeat()
    books.roll_up()
    assert books.total() == 10 * 3600


def test_a_late_call_of_an_old_master_does_not_displace_one_that_has_just_started(books):
    forgotten = [restart(books) for _ in range(30)][:12]
    newest = restart(books, recovers=False, beats=False)
    for old in forgotten:
        old.restored("job", request_time=None, at=at("00:01"))
    books.set("10:00")
    newest.heartbeat()
    books.roll_up()
    assert books.total() == 10 * 3600
