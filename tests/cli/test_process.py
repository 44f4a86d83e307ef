"""The library leaves its host's process as it is. A command looks after its own."""

import os
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from accounting.store.schema import REVISION
from support.books import ROOT, python

HEADER = "allocation_id,username,slots,start_time,end_time\n"
PROGRAMS = Path(sys.executable).parent


def jobs(number):
    """A table of so many finished jobs, as CSV."""
    return HEADER + "".join(f"{id},ada,1,1709287200,1709380800\n" for id in range(number))


def test_no_setting_of_the_process_changes_during_or_after_the_work(url, tmp_path):
    (tmp_path / "jobs.csv").write_text(jobs(50))
    done = python(
        """
        import csv, decimal, gc, locale, logging, random, signal, sqlite3, threading
        from accounting.cli.main import accounting
        from datetime import UTC, datetime

        def settings():
            return frozenset(enumerate(map(repr, [
                gc.get_threshold(), gc.isenabled(), gc.get_freeze_count(),
                sys.getswitchinterval(), sys.getrecursionlimit(), csv.field_size_limit(),
                decimal.getcontext().prec, locale.setlocale(locale.LC_ALL), os.getcwd(),
                [signal.getsignal(number) for number in signal.valid_signals()],
                logging.root.level, logging.root.handlers, hash(random.getstate()),
                sqlite3.adapters, sys.excepthook, threading.excepthook, dict(os.environ),
            ])))

        def note_settings(*_):
            seen.add(settings())
            return datetime(2024, 3, 5, tzinfo=UTC)

        os.chdir(sys.argv[2])
        seen = {settings()}
        with Ledger(sys.argv[1], clock=note_settings) as ledger:
            ledger.import_file("jobs.csv", on_progress=note_settings)
            ledger.aggregate_day(on_progress=note_settings)
            with ledger.recorder(spool="spool") as recorder:
                recorder.queued("a")
        for command in (["import", "jobs.csv"], ["export", "allocations", "--out", "out.csv"]):
            assert accounting([*command, "--db", sys.argv[1]]) == 0
        note_settings()
        assert len(seen) == 1, frozenset.union(*seen) - frozenset.intersection(*seen)
        """,
        url,
        tmp_path,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("program", ["accounting", "aggregate-day"])
def test_a_command_tells_its_release_and_format(program):
    release = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    printed = subprocess.check_output([PROGRAMS / program, "--version"], text=True)
    assert printed == f"{program} {release} (ledger format {REVISION})\n"


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_a_stopped_export_leaves_the_old_file_and_no_draft(cli, tmp_path, stop):
    (tmp_path / "jobs.csv").write_text(jobs(1))
    cli("import", tmp_path / "jobs.csv", "--db", tmp_path / "ledger.db")
    (folder := tmp_path / "out").mkdir()
    (folder / "out.csv").write_text("old")
    done = python(
        """
        from accounting.cli.main import accounting
        from accounting.fileio import table_output
        import signal
        stop = int(sys.argv.pop())
        signal.signal(stop, signal.SIG_DFL)
        table_output.write = lambda *_: os.kill(os.getpid(), stop)
        sys.exit(accounting())
        """,
        *("export", "allocations", "--db", tmp_path / "ledger.db", "--out", folder / "out.csv"),
        int(stop),
    )
    assert done.returncode == -stop
    assert "Traceback" not in done.stderr
    assert {file.name: file.read_text() for file in folder.iterdir()} == {"out.csv": "old"}


@pytest.mark.parametrize("under_nohup", [False, True])
def test_a_stopped_dry_run_leaves_no_temporary_ledger(tmp_path, under_nohup):
    (temporary := tmp_path / "tmp").mkdir()
    (tmp_path / "jobs.csv").write_text(jobs(1))
    done = python(
        """
        import signal, time
        from accounting.cli.main import accounting
        from accounting.store.engine.database import Database

        def stop_twice(*_):
            print(len(os.listdir(os.environ["TMPDIR"])), flush=True)
            try:
                os.kill(os.getpid(), signal.SIGHUP)
            finally:
                os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(60)

        Database.write_part = stop_twice
        signal.signal(signal.SIGHUP, signal.SIG_IGN if sys.argv.pop() == "True" else signal.SIG_DFL)
        os.environ["TMPDIR"] = sys.argv.pop()
        sys.exit(accounting())
        """,
        *("import", tmp_path / "jobs.csv", "--dry-run", "--db", tmp_path / "ledger.db"),
        temporary,
        under_nohup,
    )
    assert done.returncode == -(signal.SIGTERM if under_nohup else signal.SIGHUP)
    assert (done.stdout, list(temporary.iterdir())) == ("1\n", [])


def test_a_command_whose_reader_has_left_says_nothing(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command = [PROGRAMS / "accounting", "init", "--db", tmp_path / "ledger.db"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")
