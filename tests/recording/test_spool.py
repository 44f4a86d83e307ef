"""The spool's file: crashes, damage, a full disk, sharing, and events that are refused."""

import json
import os
import secrets
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from accounting import Ledger, LedgerError
from accounting.recording.spool import file as spool_module
from support import oracle
from support.books import at, eventually, ids, python, refuse
from support.workloads import troubled_runs, workloads


@pytest.fixture
def spool(tmp_path):
    return tmp_path / "events.spool"


def leave(spool, *names):
    """Leave these events in the spool, as a master does whose database is gone."""
    with Ledger(spool.with_name("gone.db")) as ledger:
        rec = ledger.recorder(spool=spool)
        for name in names:
            rec.queued(name, at=at("10:00"))
        rec.close(timeout=0)


def drain(books, spool):
    with books.ledger.recorder(spool=spool) as rec:
        assert rec.flush(60)
        return rec.backlog()


def test_each_kind_of_call_is_spooled_in_the_form_that_every_release_reads(spool, monkeypatch):
    def micros(time):
        return int(at(time).timestamp()) * 10**6

    monkeypatch.setattr(secrets, "token_hex", lambda _: "r1")
    now = at("09:00")
    with Ledger(spool.with_name("gone.db"), clock=lambda: now) as ledger:
        rec = ledger.recorder("prod", spool=spool)
        now = at("12:00")
        rec.queued("a", username="ada", at=at("10:00"))
        rec.allocated("a", at=at("10:01"), start_time=at("10:02"), project="p")
        rec.restored("a", request_time=at("10:00"), start_time=at("10:02"), at=at("10:03"))
        rec.phase("a", "PULL", start_time=at("10:04"), end_time=at("10:05"))
        rec.released("a", at=at("11:00"), outcome="failed")
        rec.released("b", at=at("11:00"), start_time=at("10:30"))
        rec.heartbeat(at=at("11:30"))
        rec.capacity("gpu", slots=2, resources={"cpu": 8}, at=at("08:00"))
        rec.recover()
        rec.close(timeout=0)

    made, noon = micros("09:00"), micros("12:00")
    calls = [
        ("queued", ["a", micros("10:00"), {"username": "ada", "slots": 10**9}]),
        ("allocated", ["a", micros("10:01"), micros("10:02"), {"project": "p"}, made]),
        ("restored", ["a", micros("10:03"), micros("10:00"), micros("10:02"), False, {}, made]),
        ("phase", ["a", "PULL", micros("10:04"), micros("10:05")]),
        ("released", ["a", micros("11:00"), "failed", noon]),
        ("released", ["b", micros("11:00"), None, noon, micros("10:30")]),
        ("heartbeat", [micros("11:30")]),
        ("capacity", ["gpu", micros("08:00"), 2 * 10**9, '{"cpu":8}']),
        ("recover", []),
    ]
    header, *lines = spool.read_text().splitlines()
    assert header == "task-accounting spool 1 000000000000000"
    stored = [json.loads(text) for _checksum, text in map(str.split, lines)]
    assert stored == [[["r1", "prod", made], noon, kind, arguments] for kind, arguments in calls]


def test_every_returned_call_survives_kill_9(books, spool):
    done = python(
        """
        rec = Ledger(sys.argv[1]).recorder(spool=sys.argv[2])
        for number in range(3000):
            rec.queued(f"a{number}", username="ada")
        os.kill(os.getpid(), 9)
        """,
        books.url,
        spool,
    )
    assert done.returncode == -signal.SIGKILL
    drain(books, spool)
    assert ids(books) == {f"a{number}" for number in range(3000)}


def test_a_program_that_ends_without_closing_still_delivers(books, spool):
    done = python("Ledger(sys.argv[1]).recorder(spool=sys.argv[2]).queued('a')", books.url, spool)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert ids(books) == {"a"}


def test_what_was_delivered_is_not_delivered_again(books, spool, monkeypatch):
    monkeypatch.setattr(spool_module.Spool, "shrink", lambda *_, **__: None)
    with books.ledger.recorder(spool=spool) as rec:
        rec.queued("a")
    books.ledger.forget(ids=["a"])
    leave(spool, "b")
    drain(books, spool)
    assert ids(books) == {"b"}


def test_a_spool_that_is_cut_anywhere_keeps_its_whole_records(books, spool):
    leave(spool, "a", "b")
    whole = spool.read_bytes()
    ends = [place + 1 for place, byte in enumerate(whole) if byte == ord("\n")]
    for size in {0, 5, *ends, *(end - 1 for end in ends), *(end - 20 for end in ends)}:
        books.reset()
        spool.write_bytes(whole[:size])
        leave(spool, "c")
        assert drain(books, spool).rejected == 0
        assert ids(books) == {
            "c",
            *(id for id, end in zip("ab", ends[1:], strict=True) if end <= size),
        }


def test_a_damaged_line_is_set_aside_and_the_rest_arrive(books, spool, caplog):
    leave(spool, "a", "b", "c")
    spool.write_bytes(spool.read_bytes().replace(b'["b"', b'["x"'))
    assert drain(books, spool).rejected == 1
    assert ids(books) == {"a", "c"}
    assert b'["x"' in spool.with_name("events.spool.rejected").read_bytes()
    assert "damaged" in caplog.text


def test_a_refused_event_is_set_aside_and_can_be_delivered_later(books, spool, caplog):
    allow = refuse(books, "bad")
    leave(spool, *"abcde", "bad", *"fg")
    assert drain(books, spool).rejected == 1
    assert ids(books) == set("abcdefg")
    assert "events.spool.rejected" in caplog.text
    allow()
    drain(books, spool.with_name("events.spool.rejected"))
    assert "bad" in ids(books)


def test_a_ledger_that_is_not_ready_is_an_outage_and_no_refusal(url, spool):
    with Ledger(url) as ledger, ledger.recorder(spool=spool) as rec:
        rec.queued("a")
        assert "Run `migrate()`" in eventually(lambda: rec.backlog().error)
        ledger.migrate()
        eventually(rec.flush)
        assert [attempt.allocation_id for attempt in ledger.show("a")] == ["a"]


def test_a_full_disk_fails_the_call_and_loses_no_other(books, spool):
    done = python(
        """
        import resource
        rec = Ledger("gone.db").recorder(spool=sys.argv[1])
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, usual[1]))
        try:
            for number in range(100):
                rec.queued(f"a{number}")
        except LedgerError as error:
            print(number, error)
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        rec.queued("later")
        rec.close(0)
        """,
        spool,
    )
    number, message = done.stdout.split(" ", 1)
    assert str(spool) in message
    assert "The event was not recorded" in message
    assert drain(books, spool).rejected == 0
    assert ids(books) == {"later", *(f"a{n}" for n in range(int(number)))}


def test_a_second_process_is_refused_until_the_first_lets_go(books, spool):
    attempt = ("Ledger(sys.argv[1]).recorder(spool=sys.argv[2]).queued('b')", books.url, spool)
    with books.ledger.recorder(spool=spool) as rec:
        assert "another recorder has it open" in python(*attempt).stderr
        rec.queued("a")
    assert python(*attempt).returncode == 0
    assert ids(books) == {"a", "b"}


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"my notes", "something else"), (b"task-accounting spool 2 " + b"0" * 30, "newer release")],
)
def test_a_file_that_is_no_spool_is_left_alone(spool, content, message):
    spool.write_bytes(content)
    with pytest.raises(LedgerError, match=message):
        leave(spool, "a")
    assert spool.read_bytes() == content
    with pytest.raises(LedgerError, match="No such file"):
        leave(spool.with_name("no folder") / "spool")


def test_the_file_is_synced_by_flush_and_by_itself(spool, monkeypatch):
    sizes, fsync = [], os.fsync

    def noting_fsync(file):
        sizes.append(os.fstat(file).st_size)
        fsync(file)

    monkeypatch.setattr(os, "fsync", noting_fsync)
    rec = Ledger(spool.with_name("gone.db")).recorder(spool=spool)
    rec.queued("a")
    rec.flush(0)
    assert spool.stat().st_size in sizes
    rec.queued("b")
    eventually(lambda: spool.stat().st_size in sizes)
    rec.close(0)


def test_the_file_stays_small_and_locked_while_threads_write(books, spool, monkeypatch):
    monkeypatch.setattr(spool_module, "_REWRITE_AT", 1)
    with books.ledger.recorder(spool=spool) as rec, ThreadPoolExecutor(4) as pool:

        def write(number):
            rec.queued(f"a{number}", nodes=[f"n{n}" for n in range(number % 100)])
            if number % 50 == 0:
                rec.flush(0)

        list(pool.map(write, range(2000)))
        rec.queued("large", nodes=[f"node-{n}" for n in range(100_000)])
        assert rec.flush(60)
        with pytest.raises(LedgerError, match="another recorder"):
            leave(spool)
    assert len(ids(books)) == 2001
    assert spool.stat().st_size < 100
    with pytest.raises(LedgerError, match="closed"):
        rec.queued("late")


@given(workload=workloads(), data=st.data())
def test_old_spools_may_drain_after_their_successors_recovered(books, spool, workload, data):
    calls, jobs = data.draw(troubled_runs(workload, crashes=True))
    books.reset(workload.zone)
    masters = data.draw(st.permutations(sorted({call.by for call in calls})))
    spools = [spool.with_name(f"{number}.spool") for number in range(len(masters))]
    with Ledger(spool.with_name("gone.db"), clock=lambda: books.now) as away:
        for made, own in zip(masters, spools, strict=True):
            books.set(made)
            rec = away.recorder(spool=own)
            for call in (call for call in calls if call.by == made):
                books.set(call.when)
                getattr(rec, call.method)(*filter(None, [call.id]), **call.arguments)
            rec.close(0)
    books.set(workload.now)
    for old_spool in spools:
        drain(books, old_spool)
    books.roll_up(workload.now)
    assert books.tables() == oracle.tables(jobs, workload.zone, workload.now)
