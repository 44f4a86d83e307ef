"""What schedulers have at hand: a start known only at the end, Unix seconds, numbers, pickles."""

import copy
import json
import pickle
from decimal import Decimal

import pytest

from accounting import Ledger
from support.books import at, engine_of, hold, ids, python


def times(books, id="a"):
    """When an allocation's wait ended, and when its hold began and ended."""
    stats = books.stats(id)
    return stats["QUEUED"].end_time, stats["ALLOCATED"].start_time, stats["ALLOCATED"].end_time


def test_a_start_given_with_the_end_leaves_a_wait_whose_end_was_stated_apart(books):
    rec = books.start("11:00")
    rec.queued("a", at=at("10:00"))
    rec.allocated("a", at=at("10:05"), start_time=at("10:10"))
    rec.released("a", start_time=at("10:30"))
    assert times(books) == (at("10:05"), at("10:30"), at("11:00"))


def test_a_start_given_with_the_end_stands_for_a_missing_grant(books):
    rec = books.start("11:00")
    rec.queued("a", at=at("10:00"))
    rec.released("a", start_time=at("10:30"))
    assert times(books) == (at("10:30"), at("10:30"), at("11:00"))
    assert books.stats("a")["QUEUED"].outcome == "granted"


def test_a_start_given_with_the_end_holds_though_a_fast_clock_put_the_grant_after_the_end(books):
    rec = books.start("11:00")
    hold(rec, "a", "10:00", "10:32")
    rec.released("a", at=at("10:31"), start_time=at("10:30"))
    assert times(books) == (at("10:30"), at("10:30"), at("10:31"))
    assert books.ledger.verify().errors == 0


@pytest.mark.parametrize("first_start", [None, "10:30"])
@pytest.mark.parametrize("stale_start", ["12:00", "13:00"])
def test_a_later_release_cannot_move_the_start_past_the_end(books, first_start, stale_start):
    rec = books.start("13:00")
    hold(rec, "a", "10:00", "10:05")
    rec.released("a", start_time=at(stale_start))
    rec.released("a", at=at("11:00"), start_time=first_start and at(first_start))
    start = at(first_start or "10:05")
    assert times(books) == (start, start, at("11:00"))


def test_a_restarted_master_does_not_move_a_start_that_was_given_with_the_end(books):
    rec = books.start("11:00")
    hold(rec, "a", "10:00", "10:05")
    rec.released("a", start_time=at("10:30"))
    rec = books.start("13:00")
    rec.restored("a", request_time=at("10:00"), start_time=at("10:05"))
    rec.released("a", start_time=at("10:05"))
    assert times(books) == (at("10:30"), at("10:30"), at("11:00"))


def test_a_start_after_its_own_end_counts_for_nothing_and_is_listed(books):
    rec = books.start("11:00")
    hold(rec, "a", "10:00", "10:05")
    rec.released("a", at=at("10:20"), start_time=at("10:30"))
    books.roll_up()
    assert books.total() == 0
    assert books.ledger.verify().counts == {"backward": 1}


def test_a_later_start_corrects_a_day_that_was_rolled_up(books):
    rec = books.start("2024-03-02 02:00")
    hold(rec, "a", "22:00", "23:00")
    books.roll_up("2024-03-02 02:00")
    assert books.total() == 3_600
    rec.released("a", start_time=at("2024-03-02 01:00"))
    books.roll_up("2024-03-03 01:00")
    assert (books.total(), books.total("2024-03-02")) == (0, 3_600)
    assert books.one("SELECT date, wait_seconds FROM queue_daily") == ("2024-03-02", 10_800)


def test_unix_seconds_are_times(books):
    ten = 1_709_287_200  # 2024-03-01 10:00 UTC.
    rec = books.start("12:00")
    rec.capacity("gpu", slots=1, at=ten)
    rec.restored("a", request_time=ten, at=ten + 1)
    rec.allocated("a", at=ten + 60.000001, start_time=Decimal(ten + 120))
    rec.phase("a", "PULL", start_time=ten + 60, end_time=0)
    rec.heartbeat(at=ten + 180.5)
    rec.released("a", at=ten + 3600.25)
    assert times(books) == (at("10:01:00.000001"), at("10:02"), at("11:00:00.25"))
    assert books.stats("a")["PULL"] == (at("10:01"), None, None)


@pytest.mark.parametrize("zero", [0, 0.0, -1, -62_135_596_800, 2**32 - 1])
def test_a_zero_or_a_sentinel_in_unix_seconds_is_an_unknown_time(sqlite_books, zero):
    sqlite_books.start().queued("a", at=zero)
    assert sqlite_books.one("SELECT request_time FROM allocations") is None


@pytest.mark.parametrize(
    ("time", "error", "message"),
    [
        (1_709_287_200_000, ValueError, "milliseconds"),
        (1_809_287_200, ValueError, "ahead of the clock"),
        (float("nan"), ValueError, "finite"),
        (10**400, ValueError, "finite"),
        (True, TypeError, "datetime or Unix seconds"),
        ("1709287200", TypeError, "datetime or Unix seconds"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_number_that_is_no_time_is_refused(sqlite_books, time, error, message):
    with pytest.raises(error, match=message):
        sqlite_books.start().queued("a", at=time)
    assert ids(sqlite_books) == set()


def test_numbers_are_labels_and_read_as_their_text_does(books):
    rec = books.start()
    rec.queued("a", labels={"try": 3, "whole": 3.0, "rate": 0.1, "big": 10**20 + 1})
    stored = json.loads(books.one("SELECT labels FROM accounting_records"))
    assert stored == {"try": "3", "whole": "3", "rate": "0.1", "big": "100000000000000000001"}
    with pytest.raises(TypeError, match="the label 'on'"):
        rec.queued("b", labels={"on": True})


def test_a_whole_number_is_the_same_label_whatever_its_type(sqlite_books):
    rec = sqlite_books.start()
    rec.queued("a", labels={"float": 1e16, "decimal": Decimal(10**20 + 1), "zero": -0.0})
    stored = json.loads(sqlite_books.one("SELECT labels FROM accounting_records"))
    assert stored == {"float": f"{10**16}", "decimal": f"{10**20 + 1}", "zero": "0"}
    with pytest.raises(ValueError, match="the label 'loss' must be finite"):
        rec.queued("b", labels={"loss": float("nan")})


def test_a_ledger_that_cannot_be_pickled_can_still_be_copied():
    with Ledger(":memory:") as ledger:
        ledger.migrate(timezone="Asia/Tokyo")
        assert copy.copy(ledger).timezone == "Asia/Tokyo"


def test_a_pickled_ledger_works_in_another_process_and_folder(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    is_sqlite = url.startswith("sqlite")
    with Ledger("here.db") if is_sqlite else Ledger(url, schema="books") as ledger:
        ledger.migrate()
        ledger.recorder(spool=tmp_path / "spool").queued("a")  # Its threads stay behind.
        code = """
        import pickle
        os.chdir("/")
        pickle.loads(bytes.fromhex(sys.argv[1])).recorder().queued("b")
        """
        assert python(code, pickle.dumps(ledger).hex()).stderr == ""
        assert [attempt.allocation_id for attempt in ledger.show("b")] == ["b"]


@pytest.mark.parametrize("name", ["a b?c#d%41.db", "x@y:z.db"])
def test_a_pickled_ledger_keeps_an_odd_path(tmp_path, name):
    ledger = Ledger(tmp_path / name)
    assert repr(pickle.loads(pickle.dumps(ledger))) == repr(ledger)


def test_a_ledger_that_no_other_process_could_reach_is_not_pickled():
    for target, advice in ((engine_of("sqlite://"), "from a URL"), (":memory:", "in memory")):
        with pytest.raises(TypeError, match=advice):
            pickle.dumps(Ledger(target))
