"""`usage` and `waits` over months that have been archived, or have expired."""

from datetime import date

import pytest

from accounting.errors import ExpiredError
from accounting.store.archive import pieces, staging
from support.books import at, hold, ids

OF_RECORDS = [
    {"by": "label:team,user"},
    {"by": "hour", "from_day": "2024-01-20"},
    {"by": "outcome,month"},
    {"label": "team=red", "by": "week", "to_day": "2024-03-10"},
]
OF_SUMS = [{}, {"by": "pool,month"}, {"by": "user", "from_day": "2024-01-16"}, {"month": "2024-01"}]


def answers(ledger, questions):
    """All that `usage` and `waits` say to each of the questions."""
    return [
        (list(rows), rows.totals, rows.first_day, rows.last_day, rows.notes)
        for question in questions
        for rows in (ledger.usage(**question), ledger.waits(**question))
    ]


def test_archived_records_are_read_piece_by_piece_and_give_the_same_answers(spring, monkeypatch):
    ledger = spring.ledger
    spring.sql("UPDATE accounting_days SET stale = true WHERE date < '2024-02-15'")
    questions = [*OF_RECORDS, {"by": "pool"}]
    before = answers(ledger, questions), list(ledger.waits(by="size"))
    ledger.aggregate_day()
    ledger.archive(before="2024-04", to=spring.folder)
    spring.sql("UPDATE accounting_days SET stale = true WHERE date < '2024-02-15'")

    emptied, unstage = [], staging.unstage
    monkeypatch.setattr(staging, "unstage", lambda tx: emptied.append(unstage(tx)))
    monkeypatch.setattr(pieces, "_MOST_STAGED", 20)
    monkeypatch.setattr(pieces, "_SHORTEST_PIECE", 12 * pieces._SHORTEST_PIECE)
    assert (answers(ledger, questions), list(ledger.waits(by="size"))) == before
    assert emptied


def test_waits_from_eligibility_reach_into_the_archive_and_not_into_expired_time(spring):
    ledger = spring.ledger
    rec = ledger.recorder("late")
    hold(rec, "a", "2024-02-10 09:00", "2024-02-10 10:00", "2024-02-10 11:00")
    rec.blocked("a", "dependency", until=at("2024-02-10 09:59"))
    ledger.aggregate_day()
    ledger.archive(before="2024-04", to=spring.folder)
    assert "a" not in ids(spring)
    assert [row.wait_seconds for row in ledger.waits(source="late", from_eligible=True)] == [60]

    ledger.expire(before="2024-03")
    assert "begins on 2024-03-01" in " ".join(ledger.waits(from_eligible=True).notes)
    with pytest.raises(ExpiredError, match="from 2024-03-01 on"):
        ledger.waits(month="2024-02", from_eligible=True)


def test_sums_outlive_their_allocations_and_other_questions_say_what_has_expired(spring):
    ledger = spring.ledger
    of_sums = answers(ledger, OF_SUMS)
    since_march = {
        ask: list(ask(by="outcome", from_day="2024-03-01")) for ask in (ledger.usage, ledger.waits)
    }
    ledger.expire(before="2024-03")

    assert answers(ledger, OF_SUMS) == of_sums
    for ask, expected in since_march.items():
        rows = ask(by="outcome")
        assert (list(rows), rows.first_day) == (expected, date(2024, 3, 1))
        assert "begins on 2024-03-01" in " ".join(rows.notes)
        for days in ({"from_day": "2023-01-01"}, {"to_day": "2024-02-29"}, {"last": "6m"}):
            with pytest.raises(ExpiredError, match="from 2024-03-01 on"):
                ask(by="hour", **days)


def test_a_ledger_that_has_wholly_expired_keeps_its_range_and_utilisation(books, tmp_path):
    books.set("2024-05-01 12:00")
    files = {
        "jobs.csv": "allocation_id,username,resource_pool,slots,request_time,start_time,end_time\n"
        "a,ada,gpu,1,2024-01-05T10:00Z,2024-01-05T11:00Z,2024-01-05T12:00Z\n"
        "b,bo,gpu,2,2024-02-20T10:00Z,2024-02-20T11:00Z,2024-02-20T15:00Z\n",
        "capacity.csv": "resource_pool,slots,capacity_since\ngpu,4,2024-01-01T00:00Z\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        books.ledger.import_file(tmp_path / name, source="old")
    books.ledger.aggregate_day()
    questions = [*OF_SUMS, {"username": ["ada", "bo"]}]
    before = answers(books.ledger, questions)

    books.ledger.expire(before="2024-04")

    assert answers(books.ledger, questions) == before
    [row] = books.ledger.usage()
    assert (row.hours, row.capacity_hours) == (9, 4 * (46 * 24 + 15))


def test_an_expired_day_whose_capacity_is_known_in_part_is_left_out_of_utilisation(books):
    recorder = books.start("2024-05-01 12:00")
    recorder.capacity("gpu", slots=10, at=at("2024-01-10 18:00"))
    times = "2024-01-09 06:00", "2024-01-09 06:00", "2024-01-12 00:00"
    hold(recorder, "a", *times, resource_pool="gpu")
    recorder.heartbeat()
    books.ledger.aggregate_day()
    books.ledger.expire(before="2024-03")

    rows = books.ledger.usage(to_day="2024-01-12")

    [row] = rows
    assert (row.hours, row.capacity_hours, row.utilisation) == (66, 10 * 48, 24 / 480)
    assert "utilisation leave out 2024-01-10" in " ".join(rows.notes)
    assert books.ledger.usage(from_day="2024-01-11", to_day="2024-01-12").notes == ()
