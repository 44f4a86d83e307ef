"""The recorder's calls and the merge rules, one behaviour at a time."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import permutations

import pendulum
import pytest
from sqlalchemy.exc import IntegrityError

from support.books import at
from support.workloads import ZEROS

ADA = {"username": "ada", "resource_pool": "gpu"}


def test_an_allocation_shows_in_sql_as_each_call_returns(books):
    rec = books.start("10:00", source="prod")
    rec.queued("a", slots=2, project="p", parent_id="exp", name="train", **ADA)
    assert books.stats("a") == {"QUEUED": (at("10:00"), None, None)}

    rec.allocated("a", at=at("10:05:00.000001"), start_time=at("10:06"))
    wait = (at("10:00"), at("10:05:00.000001"), "granted")
    assert books.stats("a") == {"QUEUED": wait, "ALLOCATED": (at("10:06"), None, None)}

    rec.released("a", at=at("11:00"), outcome="completed")
    assert books.stats("a")["ALLOCATED"] == (at("10:06"), at("11:00"), "completed")
    assert books.one(
        "SELECT source, allocation_id, task_id, parent_id, name, username, resource_pool, project,"
        " slots, request_time, start_time, end_time, outcome FROM allocations"
    ) == (
        *("prod", "a", "a", "exp", "train", "ada", "gpu", "p", 2),
        *(at("10:00"), at("10:06"), at("11:00"), "completed"),
    )


def test_a_release_with_no_grant_abandons_the_wait(books):
    rec = books.start("10:00")
    rec.queued("a", **ADA)
    rec.released("a", at=at("10:30"))
    assert books.stats("a") == {"QUEUED": (at("10:00"), at("10:30"), "abandoned")}
    assert books.one("SELECT start_time, end_time FROM allocations") == (None, None)
    books.roll_up()
    assert books.day() == {("total", "total"): 0, ("queued", "total"): 0}
    assert books.one("SELECT waits, abandoned, abandoned_seconds FROM queue_daily") == (0, 1, 1800)


def test_the_database_refuses_a_second_row_for_an_allocation(books):
    books.start().queued("a", **ADA)
    with pytest.raises(IntegrityError):
        books.sql("INSERT INTO accounting_records SELECT * FROM accounting_records")


def test_sources_keep_their_ids_apart(books):
    for source in ("east", "west"):
        books.start("10:00", source).allocated("a", **ADA)
    books.start("11:00", "east").recover()
    outcomes = books.sql("SELECT source, outcome FROM allocations ORDER BY 1")
    assert outcomes == [("east", "lost"), ("west", None)]


@pytest.mark.parametrize("zero", [*ZEROS, None], ids=str)
def test_a_zero_request_time_is_unknown_until_a_real_one_arrives(books, zero):
    rec = books.start("10:00")
    rec.restored("a", request_time=zero, start_time=at("09:00"), **ADA)
    assert list(books.stats("a")) == ["ALLOCATED"]
    rec.queued("a", at=at("08:00"), **ADA)
    assert books.stats("a")["QUEUED"] == (at("08:00"), at("09:00"), "granted")


def test_a_grant_with_no_times_is_neither_billed_nor_abandoned(books):
    rec = books.start("10:00")
    rec.queued("a", **ADA)
    rec.allocated("a", at=datetime.min)
    rec.released("a", at=at("12:00"))
    books.roll_up()
    assert books.total() == 0
    assert books.sql("SELECT * FROM queue_daily") == []


def test_a_repeated_grant_does_not_fill_an_unknown_start(books):
    rec = books.start("10:00")
    rec.allocated("a", start_time=datetime.min, **ADA)
    books.start("13:00").allocated("a")
    assert books.stats("a")["ALLOCATED"].start_time == at("10:00")
    rec.allocated("a", at=at("10:00"), start_time=at("10:05"))
    assert books.stats("a")["ALLOCATED"].start_time == at("10:05")


def test_an_unknown_end_is_the_last_heartbeat_before_it_until_a_real_end_arrives(books):
    rec = books.start("10:00")
    rec.allocated("a", **ADA)
    rec.heartbeat(at=at("11:00"))
    books.set("12:00")
    rec.released("a", at=datetime.min, outcome="failed")
    books.set("13:00")
    rec.heartbeat()
    rec.released("a", at=datetime.min)
    books.roll_up()
    assert books.total() == 3600
    assert books.one("SELECT end_inferred, outcome FROM allocations") == (True, "failed")
    rec.released("a", at=at("11:30"))
    books.roll_up()
    assert books.total() == 5400
    assert books.one("SELECT end_inferred, outcome FROM allocations") == (False, "failed")


def test_a_heartbeat_covers_only_what_its_recorder_knows(books):
    first, second = books.start("10:00"), books.start("10:00")
    first.allocated("a", username="first")
    second.allocated("b", username="second")
    first.heartbeat(at=at("11:00"))
    second.heartbeat(at=at("15:00"))
    second.heartbeat(at=at("12:00"))
    books.roll_up()
    day = books.day()
    assert (day["username", "first"], day["username", "second"]) == (3600, 5 * 3600)


class TestAfterRecovery:
    @pytest.fixture
    def old(self, books):
        old = books.start("10:00")
        old.allocated("a", **ADA)
        old.heartbeat(at=at("11:00"))
        self.new = books.start("13:00")
        self.new.recover()
        assert self.end_and_outcome(books) == (at("11:00"), "lost")
        return old

    def end_and_outcome(self, books):
        hold = books.stats("a")["ALLOCATED"]
        return hold.end_time, hold.outcome

    def test_a_late_heartbeat_moves_the_end(self, books, old):
        books.roll_up()
        old.heartbeat(at=at("12:00"))
        assert self.end_and_outcome(books) == (at("12:00"), "lost")
        books.roll_up()
        assert books.total() == 7200

    def test_a_later_heartbeat_from_the_old_master_reopens(self, books, old):
        old.heartbeat(at=at("13:00:01"))
        assert self.end_and_outcome(books) == (None, None)
        old.heartbeat(at=at("14:00"))
        books.roll_up()
        assert books.total() == 4 * 3600

    @pytest.mark.parametrize("when", ["13:00", "13:30"])
    def test_a_restore_reopens(self, books, old, when):
        books.set(when)
        self.new.restored("a", request_time=None, running=True)
        assert self.end_and_outcome(books) == (None, None)

    def test_replayed_history_moves_the_end_and_revives_nothing(self, books, old):
        self.new.phase("a", "CHECKPOINT", start_time=at("11:10"), end_time=at("11:20"))
        self.new.heartbeat(at=at("18:00"))
        assert self.end_and_outcome(books) == (at("11:20"), "lost")

    def test_recovering_again_moves_nothing(self, books, old):
        books.start("20:00").recover()
        assert self.end_and_outcome(books) == (at("11:00"), "lost")


def test_recovery_spares_what_another_live_recorder_keeps_alive(books):
    other = books.start("10:00")
    other.allocated("a", **ADA)
    new = books.start("11:00")
    books.set("11:01")
    other.heartbeat()
    new.recover()
    assert books.one("SELECT outcome FROM allocations") is None


def test_recovery_spares_its_own_backdated_restores(books):
    rec = books.start("13:00")
    rec.restored("a", request_time=None, running=True, at=at("12:00"), **ADA)
    rec.recover()
    assert books.one("SELECT outcome FROM allocations") is None


@pytest.mark.parametrize("rolled_up", [False, True])
def test_without_heartbeats_recovery_takes_the_sources_last_event(books, rolled_up):
    rec = books.start("10:00")
    rec.allocated("held", **ADA)
    rec.queued("waiting", **ADA)
    rec.queued("survivor", at=at("11:00"), **ADA)
    if rolled_up:
        books.roll_up("12:00")
    rec = books.start("13:00")
    rec.restored("survivor", request_time=at("11:00"))
    rec.recover()
    assert books.stats("held") == {"ALLOCATED": (at("10:00"), at("11:00"), "lost")}
    assert books.stats("waiting") == {"QUEUED": (at("10:00"), at("11:00"), "abandoned")}


def test_a_backward_hold_stays_on_record_and_counts_for_nothing(books):
    rec = books.start("10:00")
    rec.queued("a", **ADA)
    rec.allocated("a")
    rec.released("a", at=at("09:00"))
    assert books.stats("a")["ALLOCATED"] == (at("10:00"), at("09:00"), None)
    books.roll_up()
    assert books.day() == {("total", "total"): 0, ("queued", "total"): 0}


def test_events_count_once_their_allocation_is_described(books):
    rec = books.start("10:00")
    rec.allocated("a")
    rec.released("a", at=at("11:00"))
    books.roll_up()
    assert books.total() == 0
    rec.queued("a", at=at("10:00"), username="", slots=3)
    books.roll_up()
    assert books.day() == {
        ("total", "total"): 10_800,
        ("username", "unknown"): 10_800,
        ("resource_pool", "unknown"): 10_800,
        ("queued", "unknown"): 0,
        ("queued", "total"): 0,
    }


def test_a_tie_between_descriptions_breaks_the_same_way_in_either_order(books):
    rec = books.start("10:00")
    for id, users in (("a", ["zoe", "ada"]), ("b", ["ada", "zoe"])):
        for user in users:
            rec.queued(id, username=user)
    assert books.sql("SELECT username FROM allocations") == [("ada",), ("ada",)]


def test_phases_are_keyed_by_type_and_start_and_never_billed(books):
    rec = books.start("10:00")
    rec.queued("a", **ADA)
    for start, end in [("10:01", None), ("10:01", "10:04"), ("10:01", "10:03"), ("10:02", None)]:
        rec.phase("a", "IMAGEPULL", start_time=at(start), end_time=end and at(end))
    assert books.sql(
        "SELECT start_time, end_time FROM task_stats WHERE event_type = 'IMAGEPULL' ORDER BY 1"
    ) == [(at("10:01"), at("10:03")), (at("10:02"), None)]
    books.roll_up()
    assert books.total() == 0


def test_capacity_keeps_one_offer_for_each_instant(books):
    rec = books.start("10:00")
    for slots in (4, 8, 4):
        rec.capacity("gpu", slots=slots, resources={"GPU:T4": slots})
    rec.capacity("gpu", slots=0.5, at=at("11:00"))
    assert books.sql("SELECT slots_nano, resources FROM accounting_capacity ORDER BY since_us") == [
        (8 * 10**9, '{"gpu":8,"gpu:t4":8}'),
        (5 * 10**8, "{}"),
    ]


def test_pendulum_times_are_welcome_in_the_repeated_hour(books):
    rec = books.start("2024-10-27 12:00")
    first, second = (
        pendulum.datetime(2024, 10, 27, 2, 30, tz="Europe/Oslo", fold=n) for n in (0, 1)
    )
    rec.queued("a", at=first, **ADA)
    rec.allocated("a", at=second)
    wait = books.stats("a")["QUEUED"]
    assert (wait.start_time, wait.end_time) == (at("2024-10-27 00:30"), at("2024-10-27 01:30"))


def test_any_text_stays_text(books):
    odd = "'\"; DROP TABLE x; -- %s :a \\N \t\n\x1b[2J \u202e 😀"
    rec = books.start("10:00", source=odd)
    for id in (odd, "😀" * 255):
        rec.allocated(id, username=id, project=odd, labels={"😀" * 320: id}, resources={odd: 1})
        rec.released(id, at=at("10:00:01"), outcome=odd)
    books.roll_up()
    assert books.day()["username", odd] == 1
    assert books.day()["label", f"{'😀' * 320}={odd}"] == 1
    assert books.sql("SELECT DISTINCT source, outcome FROM allocations") == [(odd, odd)]


MISTAKES = [
    (ValueError, "no time zone", {"at": datetime(2024, 3, 1)}),
    (ValueError, "ahead of the clock", {"at": at("00:00") + timedelta(days=1, microseconds=1)}),
    (ValueError, "ahead of the clock", {"start_time": datetime(2099, 1, 1, tzinfo=UTC)}),
    (TypeError, "must be a datetime", {"at": "2024-03-01"}),
    (ValueError, "negative", {"slots": -1}),
    (ValueError, "finite", {"slots": float("nan")}),
    (ValueError, "finite", {"resources": {"cpu": float("inf")}}),
    (ValueError, "over the limit", {"slots": Decimal("1e999999999")}),
    (TypeError, "must be a number", {"slots": "2"}),
    (TypeError, "must be a number", {"slots": True}),
    (ValueError, "empty", {"id": ""}),
    (TypeError, "must be a str", {"id": 7}),
    (ValueError, "limit is 255", {"username": "x" * 256}),
    (ValueError, "cannot store", {"name": "a\0b"}),
    (ValueError, "cannot store", {"project": "\ud800"}),
    (ValueError, "not a resource name", {"resources": {"Slots": 1}}),
    (ValueError, "should look like", {"resources": {"gpu:": 1}}),
    (TypeError, "must map", {"resources": ["cpu"]}),
    (ValueError, "holds '='", {"labels": {"a=b": "c"}}),
    (TypeError, "list of names", {"nodes": "node1"}),
    (TypeError, "unexpected argument 'user'", {"user": "ada"}),
]


def test_a_mistake_raises_and_writes_nothing(books):
    rec = books.start()
    for kind, message, arguments in MISTAKES:
        with pytest.raises(kind, match=message):
            rec.allocated(**{"id": "a", **arguments})
    for reserved in ("QUEUED", "allocated"):
        with pytest.raises(ValueError, match="reserved"):
            rec.phase("a", reserved, start_time=books.now, end_time=books.now)
    assert books.sql("SELECT * FROM allocations") == []


def test_threads_that_race_on_the_same_allocations_lose_no_event(books):
    rec = books.start("12:00")
    calls = [
        lambda id: rec.queued(id, at=at("10:00"), **ADA),
        lambda id: rec.allocated(id, at=at("10:10"), slots=2),
        lambda id: rec.released(id, at=at("11:10")),
        lambda id: rec.heartbeat(),
    ] * 2
    together = threading.Barrier(len(calls), timeout=60)

    def work(call):
        for number in range(25):
            together.wait()
            call(str(number))

    with ThreadPoolExecutor(len(calls)) as pool:
        list(pool.map(work, calls))
    books.roll_up()
    assert books.total() == 25 * 2 * 3600
    assert books.one("SELECT waits, wait_seconds FROM queue_daily") == (25, 25 * 600)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_grant_after_a_cancellation_leaves_the_wait_abandoned(books, order):
    rec = books.start("12:00")
    calls = [
        lambda: rec.queued("a", at=at("09:00"), **ADA),
        lambda: rec.released("a", at=at("10:00"), outcome="cancelled"),
        lambda: rec.allocated("a", at=at("10:01")),
    ]
    for number in order:
        calls[number]()
    assert books.stats("a") == {"QUEUED": (at("09:00"), at("10:00"), "abandoned")}
    books.roll_up()
    assert books.one("SELECT waits, abandoned, abandoned_seconds FROM queue_daily") == (0, 1, 3600)
