"""Spools of forked and short-lived processes, which others deliver once those have died."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from accounting import Ledger
from accounting.recording.spool import sender
from support.books import eventually, ids, python

KILLED_WRITER = """
    rec = Ledger(sys.argv[1]).recorder(spool=sys.argv[2])
    for number in range(100):
        rec.queued(f"{sys.argv[3]}{number}")
    os.kill(os.getpid(), 9)
"""


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "spools"
    path.mkdir()
    return path


@pytest.fixture
def gone(tmp_path):
    """The path of a database that is not there."""
    return tmp_path / "gone.db"


def leave(gone, folder, *ids):
    """Leave a spool for each id, as processes do that end while the database is gone."""
    with Ledger(gone) as ledger:
        recorders = [ledger.recorder(spool=folder) for _ in ids]
        for rec, id in zip(recorders, ids, strict=True):
            rec.queued(id)
        for rec in recorders:
            rec.close(0)


def test_a_running_recorder_delivers_what_a_killed_process_left(books, folder, gone, monkeypatch):
    monkeypatch.setattr(sender, "_SEARCH_SECONDS", 0)
    with books.ledger.recorder(spool=folder):
        assert python(KILLED_WRITER, gone, folder, "a").returncode == -signal.SIGKILL
        eventually(lambda: len(ids(books)) == 100)
    assert list(folder.iterdir()) == []


def test_flush_delivers_more_spools_than_are_open_at_a_time(books, folder, gone):
    names = {f"a{number}" for number in range(2 * sender._MAX_ADOPTED + 3)}
    leave(gone, folder, *names)
    with books.ledger.recorder(spool=folder) as rec:
        assert rec.flush(60)
        assert ids(books) == names
    assert list(folder.iterdir()) == []


def test_processes_that_come_and_are_killed_together_lose_nothing(books, folder):
    with ThreadPoolExecutor() as pool:
        ends = list(pool.map(lambda name: python(KILLED_WRITER, books.url, folder, name), "abcd"))
    assert {(end.returncode, end.stderr) for end in ends} == {(-signal.SIGKILL, "")}
    with books.ledger.recorder(spool=folder) as rec:
        assert rec.flush(60)
    assert ids(books) == {f"{name}{number}" for name in "abcd" for number in range(100)}


def test_the_spool_of_a_living_process_is_left_to_it(books, folder, gone):
    with Ledger(gone) as away:
        living = away.recorder(spool=folder)
        living.queued("a")
        with books.ledger.recorder(spool=folder) as rec:
            assert rec.flush(60)
            assert ids(books) == set()
            living.close(0)
            assert rec.flush(60)
    assert ids(books) == {"a"}


def test_a_short_program_does_not_wait_for_a_database_that_is_down(books, folder):
    """If it did, it would outlast the test's limit of two minutes."""
    code = "Ledger(sys.argv[1]).recorder(spool=sys.argv[2], timeout=3600).queued('a')"
    assert python(code, "postgresql://x@/none?host=/no/such/socket", folder).returncode == 0
    books.ledger.recorder(spool=folder).close(60)
    assert ids(books) == {"a"}


def test_the_backlog_counts_adopted_spools(folder, gone):
    leave(gone, folder, "a", "b")
    with Ledger(gone) as ledger:
        rec = ledger.recorder(spool=folder)
        assert not rec.flush(0)
        assert rec.backlog().events == 2
        assert rec.backlog().oldest is not None


@pytest.mark.parametrize("spool", ["spools", "master.spool"])
def test_forked_children_record_through_an_outage(books, folder, gone, spool):
    code = """
    rec = Ledger(sys.argv[1]).recorder(spool=sys.argv[2], timeout=3600)
    rec.queued("parent")
    for name in "ab":
        if not os.fork():
            rec.queued(name)
            if not os.fork():
                rec.queued(f"{name}'s child")
            os._exit(0)
    rec.close(0)
    """
    done = python(code, gone, folder.with_name(spool))
    assert (done.returncode, done.stderr) == (0, "")
    with books.ledger.recorder(spool=folder.with_name(spool)) as rec:
        assert rec.flush(60)
    assert ids(books) == {"parent", "a", "b", "a's child", "b's child"}


def test_a_child_that_outlives_its_parent_delivers_for_itself(books, tmp_path):
    code = """
    rec = Ledger(sys.argv[1]).recorder(spool=sys.argv[2])
    if os.fork():
        sys.exit()
    rec.queued("a")
    print(rec.flush(60))
    """
    assert python(code, books.url, tmp_path / "spool").stdout == "True\n"
    assert ids(books) == {"a"}


def test_a_child_of_multiprocessing_delivers_before_it_ends(books, tmp_path):
    code = """
    import multiprocessing
    rec = Ledger(sys.argv[1]).recorder(spool=sys.argv[2])
    context = multiprocessing.get_context("fork")
    parent_has_closed = context.Event()

    def work():
        parent_has_closed.wait()
        rec.queued("a")
        rec.flush()
        rec.queued("b")

    child = context.Process(target=work)
    child.start()
    rec.close()
    parent_has_closed.set()
    child.join()
    """
    assert python(code, books.url, tmp_path / "spool").stderr == ""
    assert ids(books) == {"a", "b"}


def test_a_child_that_cannot_make_a_spool_records_directly(books, tmp_path):
    (tmp_path / "spool.children").write_text("a file is in the way")
    code = """
    import logging
    logging.basicConfig()
    rec = Ledger(sys.argv[1]).recorder(spool=sys.argv[2])
    if not os.fork():
        rec.queued("a")
        os._exit(0)
    os.wait()
    """
    assert "records without a spool" in python(code, books.url, tmp_path / "spool").stderr
    assert ids(books) == {"a"}


def test_other_files_in_the_folder_are_left_alone(books, folder, gone, caplog):
    others = {folder / "notes.txt": "mine", folder / "0123456789abcdef.spool": "no spool"}
    for path, text in others.items():
        path.write_text(text)
    leave(gone, folder, "a")
    caplog.clear()
    with books.ledger.recorder(spool=folder) as rec:
        assert rec.flush(60)
    assert ids(books) == {"a"}
    assert {path: path.read_text() for path in folder.iterdir()} == others
    assert caplog.text.count("0123456789abcdef.spool: the file holds something else") == 1


def test_a_path_that_ends_in_a_slash_makes_a_private_folder(sqlite_books, tmp_path):
    sqlite_books.ledger.recorder(spool=f"{tmp_path / 'new'}{os.sep}").close()
    assert (tmp_path / "new").stat().st_mode == 0o40700
