"""The guard: which budgets a job has, how old an answer may be, and the thread behind it."""

import gc
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest

import accounting
from accounting import DatabaseUnavailableError, Ledger, LedgerError
from accounting.billing.budgets import recounter
from support.books import ROOT, at, engine_of, eventually, python
from support.network import Relay
from support.office import Office

ONE_GPU_HOUR = "project,hours,resource,from,to\nphys,1,gpu,2024-01-01,2024-12-31\n"


@pytest.fixture
def threads():
    """A function that gives the threads of the guards that this test has made."""
    before = set(threading.enumerate())
    return lambda: [
        thread for thread in set(threading.enumerate()) - before if "budgets" in thread.name
    ]


class Counts:
    """Notes when each count begins, and holds counts up while `may_end` is clear."""

    def __init__(self, monkeypatch):
        self.begun = 0
        self.may_end = threading.Event()
        self.may_end.set()
        count = recounter.Standings

        def held_up(now, tx):
            standings = count(now, tx)
            self.begun += 1
            assert self.may_end.wait(60)
            return standings

        monkeypatch.setattr(recounter, "Standings", held_up)


def test_a_job_has_the_current_budgets_of_its_project_user_and_units(office, grant):
    office.load(aliases="kind,alias,name,source\nproject,physics,phys,\nuser,al,ada,k8s\n")
    grant(
        "Science,,,1001,,",
        "Physics,,,1002,,",
        "Biology,,,1003,,",
        ",physics,,1004,,",
        ",,ada,1005,,",
        ",bio,ada,1006,,",
        "Science,,bo,1007,,",
        ",phys,,0,,,2024-03-01,2024-03-31",
    )
    guard = office.ledger.budget_guard()

    def granted(**job):
        check = guard.check(**job)
        assert (check.allowed, check.reason, check.counted_at) == (True, None, office.books.now)
        return [status.granted - 1000 for status in check.budgets]

    assert granted(project="phys", username="ada") == [1, 2, 4, 5]
    assert granted(project="physics", username="al", source="k8s") == [1, 2, 4, 5]
    assert granted(project="physics", username="al") == [1, 2, 4]
    assert granted(project="bio", username="ada") == [1, 3, 5, 6]
    assert granted(project="bio", username="bo") == [1, 3, 7]
    assert granted(username="ada") == [5]
    assert granted(project="other", username="bo") == []


def test_the_manuals_example_refuses_only_jobs_that_would_use_what_is_used_up(office, grant):
    grant("Science,,,,2,gpu", ",bio,,,0,slots", ",,cy,1000.5,,")
    office.job("a", hours=2)
    office.job("b", username="cy", project=None, hours=1, resources={"gpu": 1200})
    example = re.search(r"```py\n(.*?)```", (ROOT / "docs/budgets.md").read_text(), re.DOTALL)[1]
    names = {"ledger": office.ledger, "accounting": accounting}
    exec(example, names)
    refusal = names["refusal"]

    no_gpus = "The budget of unit Science is used up: 2 of 2 gpu-hours."
    assert refusal("phys", "ada", {"GPU:a100": 1}) == refusal("phys", "ada", None) == no_gpus
    assert refusal("phys", "ada", {"cpu": 4, "gpu": 0}) is None
    assert "slots-hours" in refusal("bio", "ada", ["cpu"])
    assert refusal(None, "cy", []) == "The budget of user cy is used up: 1,200.00 of 1,000.5 USD."


def test_an_erased_user_keeps_their_budget(office, grant):
    grant(",,lovelace,1,,")
    office.job("a", username="lovelace")
    office.ledger.erase("lovelace")
    assert not office.ledger.budget_guard().check(username="lovelace").allowed


def test_an_answer_is_never_older_than_max_age_whichever_way_the_clock_goes(office):
    office.load(budgets=ONE_GPU_HOUR)
    guard = office.ledger.budget_guard(max_age=600)
    assert guard.check(project="phys").allowed
    office.job("a")
    office.books.set("2024-04-02 00:04")
    assert guard.check(project="phys").allowed
    office.books.set("2024-04-02 00:10")
    assert not guard.check(project="phys").allowed

    office.billing.refund(["a"], reason="a bad node")
    office.books.set("2024-04-01 00:00")
    check = guard.check(project="phys")
    assert (check.allowed, check.counted_at) == (True, at("2024-04-01 00:00"))


def test_a_recount_holds_up_no_check_until_the_last_count_is_too_old(office, monkeypatch):
    counts = Counts(monkeypatch)
    office.load(budgets=ONE_GPU_HOUR)
    guard = office.ledger.budget_guard(max_age=600)
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda _: guard.check(project="phys").allowed, range(50)))
        assert counts.begun == 1

        office.job("a")
        counts.may_end.clear()
        office.books.set("2024-04-02 00:05")
        assert guard.check(project="phys").allowed
        eventually(lambda: counts.begun == 2)
        assert guard.check(project="phys").allowed

        office.books.set("2024-04-02 00:10")
        waiting = pool.submit(guard.check, project="phys")
        counts.may_end.set()
        assert not waiting.result().allowed


def test_the_thread_recounts_with_no_check_to_prompt_it(sqlite_books, monkeypatch):
    counts = Counts(monkeypatch)
    with Ledger(sqlite_books.url) as ledger:
        guard = ledger.budget_guard(max_age=0.1)
        guard.check(project="phys")
        so_far = counts.begun
        eventually(lambda: counts.begun > so_far + 2)


@pytest.mark.parametrize("failure", ["down", "frozen"])
def test_an_outage_is_raised_once_the_count_is_too_old(pg_books, tmp_path, caplog, failure):
    office = Office(pg_books, tmp_path)
    office.load(budgets=ONE_GPU_HOUR)
    relay = Relay(pg_books.url)
    with closing(relay), Ledger(relay.url, clock=lambda: pg_books.now) as ledger:
        guard = ledger.budget_guard(max_age=600, timeout=2)
        # On a busy machine, even a healthy count may be given up.
        assert eventually(lambda: guard.check(project="phys"), despite=LedgerError).allowed
        caplog.clear()
        relay.mode = failure
        if failure == "down":
            relay.cut()
        office.job("a")
        pg_books.now += timedelta(minutes=9)
        assert guard.check(project="phys").allowed
        eventually(lambda: "the budgets cannot be counted" in caplog.text)
        assert guard.check(project="phys").allowed

        pg_books.now += timedelta(minutes=1)
        with pytest.raises(DatabaseUnavailableError, match="the budgets cannot be counted"):
            guard.check(project="phys")
        relay.mode = "up"
        relay.cut()
        assert not eventually(lambda: guard.check(project="phys"), despite=LedgerError).allowed


def test_a_ledger_that_does_not_exist_is_no_outage(url):
    with Ledger(url) as ledger, pytest.raises(LedgerError, match="migrate") as raised:
        ledger.budget_guard().check(project="phys")
    assert not isinstance(raised.value, DatabaseUnavailableError)


def test_the_thread_ends_with_the_guard_or_with_its_ledger(books, threads):
    closed, dropped, kept = (books.ledger.budget_guard() for _ in range(3))
    assert not threads()
    assert all(guard.check(project="phys").allowed for guard in (closed, dropped, kept))
    with closed:
        assert len(threads()) == 3
    assert len(threads()) == 2
    del dropped
    gc.collect()
    eventually(lambda: len(threads()) == 1)
    books.ledger.close()
    assert not threads()
    with pytest.raises(LedgerError, match="is closed"):
        kept.check(project="phys")


def test_on_a_hosts_sqlite_engine_the_caller_counts(sqlite_books, tmp_path, threads):
    office = Office(sqlite_books, tmp_path)
    office.load(budgets=ONE_GPU_HOUR)
    engine = engine_of(sqlite_books.url)
    with Ledger(engine, clock=lambda: sqlite_books.now) as ledger:
        guard = ledger.budget_guard(max_age=60)
        assert guard.check(project="phys").allowed
        office.job("a")
        assert guard.check(project="phys").allowed
        sqlite_books.now += timedelta(minutes=1)
        assert not guard.check(project="phys").allowed
        assert not threads()
    engine.dispose()


def test_a_forked_child_recounts_for_itself_and_an_open_guard_lets_a_process_end(office):
    office.load(budgets=ONE_GPU_HOUR)
    office.job("a")
    done = python(
        """
        from datetime import UTC, datetime
        now = datetime(2023, 12, 31, tzinfo=UTC)
        guard = Ledger(sys.argv[1], clock=lambda: now).budget_guard()
        print(guard.check(project="phys").allowed, flush=True)
        if os.fork() == 0:
            now = datetime(2024, 4, 2, tzinfo=UTC)
            print(guard.check(project="phys").allowed, flush=True)
            os._exit(0)
        os.wait()
        """,
        office.books.url,
    )
    assert (done.stdout, done.stderr) == ("True\nFalse\n", "")


def test_wrong_arguments_are_refused_before_anything_is_counted(tmp_path):
    ledger = Ledger(tmp_path / "none")
    for name, value in [("max_age", 0), ("max_age", float("nan")), ("timeout", -1)]:
        with pytest.raises(ValueError, match=name):
            ledger.budget_guard(**{name: value})
    guard = ledger.budget_guard()
    with pytest.raises(ValueError, match="whose job"):
        guard.check(project="")
    with pytest.raises(TypeError, match="project must be a str"):
        guard.check(project=7)
    with pytest.raises(TypeError, match="not one str"):
        guard.check(project="phys", resources="gpu")
