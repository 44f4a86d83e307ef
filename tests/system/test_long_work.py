"""Long histories: indexes are used, and long work shows progress and can be stopped."""

import os
import pty
import signal
import sqlite3
import subprocess
import sys
import termios
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import event

from accounting import Ledger
from accounting.rollup import run
from benchmarks import plans, workload
from support import swf_logs
from support.books import Books, at, eventually


def history(url, days):
    """Make a ledger whose last day is 31 December 2023, with a phase in each allocation."""
    with Books(url) as books:
        books.ledger.migrate()
        jobs = workload.jobs(1, 40, range(365 - days, 365))
        workload.load(url, (job for job in jobs if job.end and job.end - job.start < workload.DAY))
        books.sql(
            "INSERT INTO accounting_phases "
            "SELECT allocation_id, source, 'PULL', start_us, end_us FROM accounting_records"
        )
        books.roll_up("2023-12-30 00:00")


def test_the_recipes_and_the_monitoring_query_use_indexes(url, tmp_path):
    history(url, 365)
    sqlite = url.startswith("sqlite")
    history(f"sqlite:///{tmp_path / 'short.db'}", 36)
    if sqlite:
        connection = sqlite3.connect(url.removeprefix("sqlite:///"))
    else:
        connection = psycopg.connect(url, autocommit=True)
    with closing(connection), closing(sqlite3.connect(tmp_path / "short.db")) as short:
        if not sqlite:  # The tables are small, so a scan would often be the better plan.
            connection.execute("SET enable_seqscan = off")
        for query in plans.documented(sqlite, "2023-12", "2024-01"):
            assert plans.uses_indexes(query, connection, short), query
        scan = "SELECT * FROM usage_daily WHERE seconds < 0"
        assert not plans.uses_indexes(scan, connection, short)


def test_an_ordinary_night_takes_no_more_steps_with_ten_times_the_history(tmp_path):
    def steps(days):
        """How many hundreds of steps SQLite takes for one night, after this many days."""
        url = f"sqlite:///{tmp_path / str(days)}"
        history(url, days)
        taken = []
        with Ledger(url, clock=lambda: at("2023-12-31 01:00")) as ledger:

            @event.listens_for(ledger._database.engine, "connect")
            def count(connection, _):
                connection.set_progress_handler(lambda: taken.append(1), 100)

            assert len(ledger.aggregate_day().days) == 1
        return len(taken)

    assert steps(360) <= 1.3 * steps(36)


@pytest.fixture
def long_log(tmp_path):
    log = tmp_path / "log"
    jobs = (swf_logs.job(number, submit=number * 60) for number in range(1, 40_001))
    log.write_text(swf_logs.HEADER + "".join(jobs))
    return log


def test_imports_and_roll_ups_report_their_progress(books, long_log, monkeypatch):
    books.set("2024-04-01 00:00")
    read, rolled = [], []
    books.ledger.import_file(long_log, on_progress=lambda *progress: read.append(progress))
    assert len(set(read)) > 2
    assert read == sorted(read)
    size = long_log.stat().st_size
    assert read[-1] == (size, size)
    monkeypatch.setattr(run, "_BATCH_ROWS", 1)
    books.ledger.aggregate_day(on_progress=lambda *progress: rolled.append(progress))
    assert rolled == [(done, 31) for done in range(1, 32)]


def test_a_terminal_gets_a_bar(tmp_path):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    code = (
        "import time; from accounting.cli import progress\n"
        "with progress.bar('Work', 'day') as update: time.sleep(0.7); update(3, 4)"
    )
    subprocess.run([sys.executable, "-c", code], stderr=terminal, check=True)
    os.close(terminal)
    assert b"Work:  75%" in os.read(screen, 1000)
    os.close(screen)


def test_an_interrupted_import_keeps_its_batches_and_a_rerun_finishes(books, long_log, cli):
    def stored():
        return books.one("SELECT count(*) FROM allocations")

    # Small batches, so that the signal surely comes before the end.
    code = (
        "import sys; from accounting.importers import loader; loader._BATCH = 50\n"
        "from accounting.cli.main import accounting; sys.exit(accounting())"
    )
    command = [sys.executable, "-c", code, "import", long_log, "--db", books.url]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        eventually(stored)
        books.start("2024-04-01 00:00").heartbeat()  # A live recorder gets its turn.
        process.send_signal(signal.SIGINT)
        _output, messages = process.communicate()
    assert process.returncode == 130
    assert messages.count("\n") == 1
    assert "interrupted" in messages
    kept = stored()
    assert 0 < kept < 40_000
    rerun = cli("import", long_log, "--db", books.url)
    assert rerun.status == 0
    assert f"{40_000 - kept:,} new, 0 updated, {kept:,} unchanged" in rerun.output
    books.roll_up("2024-04-01 00:00")
    assert books.one("SELECT sum(seconds) FROM usage_daily WHERE resource = 'cpu'") == 8_000_000
