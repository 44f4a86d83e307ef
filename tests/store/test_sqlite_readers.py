"""A SQLite ledger that one user writes, and another may only read."""

import multiprocessing
import os
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from sqlalchemy import create_engine

from accounting import Ledger, LedgerError
from accounting.fileio import output_file
from accounting.store.engine import sqlite_access
from accounting.store.engine.database import Database
from support.books import at, hold

OWNER, READER = 1, 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two other users")
kept_open = {}


def record(path, id):
    with Ledger(path) as ledger:
        hold(ledger.recorder(timeout=2), id, "10:00", "10:00", "11:00")


def record_and_stay(path, id):
    """Record an allocation, and keep the ledger open as a running master does."""
    ledger = kept_open.setdefault(path, Ledger(path))
    hold(ledger.recorder(timeout=2), id, "10:00", "10:00", "11:00")


def hours(path, through_engine=False):
    with Ledger(create_engine(f"sqlite:///{path}") if through_engine else path) as ledger:
        [usage] = ledger.usage()
        return usage.hours


def read_with_sqlite3(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT count(*) FROM allocations").fetchone()


def become(user):
    """Make this process that user's, for good."""
    os.setgroups([])
    os.setgid(user)
    os.setuid(user)


@pytest.fixture
def path():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ledger.db")
        with Ledger(path) as ledger:
            ledger.migrate()
        record(path, "a")
        assert hours(path) == 1  # This also loads the modules, which the others may not read.
        yield path


@pytest.fixture
def users(path):
    """Two functions, which run a function in the owner's process and in the reader's."""
    for file in (path, path.parent):
        os.chown(file, OWNER, OWNER)
    path.chmod(0o644)
    path.parent.chmod(0o1777)
    with ExitStack() as stack:

        def process_of(user):
            pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"), become, [user])
            stack.enter_context(pool)
            return lambda *call: pool.submit(*call).result()

        yield process_of(OWNER), process_of(READER)


@as_root
@pytest.mark.parametrize("folder_mode", [0o1777, 0o755], ids=["shared", "owner's"])
def test_a_reader_reads_and_leaves_nothing_whether_or_not_the_master_runs(path, users, folder_mode):
    owner, reader = users
    path.parent.chmod(folder_mode)
    assert (reader(hours, path), reader(hours, path, True)) == (1, 1)
    assert list(path.parent.iterdir()) == [path]
    owner(record_and_stay, path, "b")
    assert reader(hours, path) == 2
    owner(record_and_stay, path, "c")
    assert reader(hours, path) == 3
    with pytest.raises(LedgerError, match="This user may only read the file"):
        reader(record, path, "d")
    assert {file.stat().st_uid for file in path.parent.iterdir()} == {OWNER}


@as_root
def test_a_master_that_another_program_locked_out_is_told_the_cure(path, users):
    owner, reader = users
    reader(read_with_sqlite3, path)
    with pytest.raises(LedgerError, match=f"chown {OWNER} {path}-wal {path}-shm$"):
        owner(record_and_stay, path, "b")
    for suffix in ("-wal", "-shm"):
        os.chown(f"{path}{suffix}", OWNER, -1)
    owner(record_and_stay, path, "b")
    assert reader(hours, path) == 2


@pytest.fixture
def read_only_database(path, monkeypatch):
    """The ledger's database, as a user who may only read has it."""
    monkeypatch.setattr(sqlite_access, "may_only_read", lambda _: True)
    with closing(Database(path, None)) as database:
        yield database


def rename_all(path, checkpoint):
    """What a master in another process might do in the middle of a read."""
    code = f"""
import sqlite3
master = sqlite3.connect({str(path)!r}, isolation_level=None)
master.execute("UPDATE accounting_records SET username = 'bo'")
master.execute("UPDATE accounting_ledger SET timezone = 'Asia/Tokyo'")
if {checkpoint}:
    master.execute("PRAGMA wal_checkpoint")
master.close()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("checkpoint", "expected"), [(False, ("UTC", "unknown")), (True, ("Asia/Tokyo", "bo"))]
)
def test_a_master_that_starts_during_a_read_does_not_tear_it(
    path, read_only_database, checkpoint, expected
):
    def work(connection):
        zone = connection.exec_driver_sql("SELECT timezone FROM accounting_ledger").scalar()
        if zone == "UTC":
            rename_all(path, checkpoint)
        return zone, connection.exec_driver_sql("SELECT username FROM allocations").scalar()

    assert read_only_database.read(work) == expected


def test_a_read_that_has_begun_to_print_is_not_run_again(path, read_only_database, capsys):
    def work(connection):
        with output_file.open_output("-") as output:
            output.write(b"header\n")
            rename_all(path, checkpoint=True)
            output.write(connection.exec_driver_sql("SELECT username FROM allocations").scalar())

    with pytest.raises(LedgerError, match=r"changed while it was being read.*incomplete"):
        read_only_database.read(work)
    assert capsys.readouterr().out == "header\n"


def test_a_master_that_a_reader_blocks_for_want_of_a_log_is_told_the_cure(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as other, Ledger(path) as ledger:
        other.executescript("PRAGMA journal_mode = DELETE; BEGIN; SELECT * FROM allocations")
        with pytest.raises(LedgerError, match="PRAGMA journal_mode = WAL"):
            ledger.recorder(timeout=0.3).queued("b", at=at("12:00"))
