"""A retired source keeps its history, and raises no alert until it shows life again."""

import pytest

from accounting import LedgerError, NotFoundError
from support.books import at, hold


@pytest.fixture
def abandoned(books):
    """The recorder of the source "old", which died with a hold open. "live" has one too."""
    recorders = {source: books.start("10:00", source) for source in ("live", "old")}
    for rec in recorders.values():
        hold(rec, "a", "10:00", "10:00", resource_pool="gpu")
        rec.heartbeat(at=at("11:00"))
    books.roll_up()
    return recorders["old"]


def alerted_sources(books):
    """The sources that `metrics` speaks of, which must be those that `verify` finds silent."""
    silent = {found.source for found in books.ledger.verify().findings if found.kind == "silent"}
    metrics = books.ledger.metrics()
    assert {name for name in ("live", "old") if f'source="{name}"' in metrics} == silent
    return silent


def test_retiring_stops_the_alerts_and_changes_no_figure(books, abandoned):
    before = books.records(), books.tables()
    assert alerted_sources(books) == {"live", "old"}
    books.ledger.retire("old")
    books.ledger.retire("old")
    assert alerted_sources(books) == {"live"}
    books.roll_up(rebuild=True)
    assert (books.records(), books.tables()) == before
    assert [row.seconds for row in books.ledger.usage(source="old")] == [3_600]


def test_only_life_after_the_retirement_puts_a_source_in_use_again(books, abandoned):
    books.ledger.retire("old")
    abandoned.heartbeat(at=at("12:00"))  # From a spool that is delivered late.
    assert alerted_sources(books) == {"live"}
    abandoned.heartbeat(at=at("2024-03-02 02:00"))
    books.set("2024-03-02 05:00")
    assert alerted_sources(books) == {"live", "old"}


def test_a_wrong_clock_does_not_make_a_retirement_last(books, abandoned):
    books.set("2025-03-01 10:00")
    abandoned.heartbeat()
    books.set("2024-03-02 01:00")
    books.ledger.retire("old")
    books.set("2024-03-02 02:00")
    abandoned.heartbeat()
    books.set("2024-03-02 05:00")
    assert alerted_sources(books) == {"live", "old"}


def test_a_retired_source_that_is_forgotten_stays_retired(books, abandoned):
    books.ledger.retire("old")
    books.ledger.forget(source="old")
    assert alerted_sources(books) == {"live"}


def test_a_source_that_has_only_capacity_can_be_retired(books):
    books.start("10:00", "old").capacity("gpu", slots=4)
    assert 'source="old"' in books.ledger.metrics()
    books.ledger.retire("old")
    assert 'source="old"' not in books.ledger.metrics()


def test_a_source_that_is_still_billed_on_trust_is_not_retired(books):
    rec = books.start("10:00", "old")
    hold(rec, "a", "10:00", "10:00")
    with pytest.raises(LedgerError, match="1 open hold and sends no heartbeats"):
        books.ledger.retire("old")
    books.start("11:00", "old").recover()
    books.ledger.retire("old")


def test_an_imported_source_is_retired_until_a_newer_file_comes(books, bring):
    table = (
        "allocation_id,username,request_time,start_time\n{},ada,2024-03-01 10:00,2024-03-01 10:00\n"
    )
    bring(table.format("a"), source="old", as_of=at("11:00"))
    books.set("2024-03-10 00:00")
    assert alerted_sources(books) == {"old"}
    books.ledger.retire("old")
    assert alerted_sources(books) == set()
    bring(table.format("b"), source="old", as_of=at("2024-03-11 00:00"))
    assert alerted_sources(books) == {"old"}


def test_the_command_retires_a_source_and_names_the_nearest_for_a_typo(books, abandoned, cli):
    wrong = cli("retire", "olf", "--db", books.url)
    assert wrong.status == 1
    assert "The nearest are 'old'" in wrong.messages
    assert cli("retire", "old", "--db", books.url).status == 0
    assert alerted_sources(books) == {"live"}


def test_an_empty_ledger_has_no_source_to_retire(books):
    with pytest.raises(NotFoundError, match="no source 'old'"):
        books.ledger.retire("old")
