"""The manual's master in Go, built with the real compiler, records through `accounting record`."""

import os
import subprocess

import pytest

from support.books import ROOT, at
from support.installed import program
from support.wire import PROGRAMS, on_the_day


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    """The path of the built program. Building it needs no network and no C compiler."""
    go = program("go")
    folder = tmp_path_factory.mktemp("go")
    settings = {
        "CGO_ENABLED": "0",
        "GOCACHE": str(folder / "cache"),
        "GOENV": "off",
        "GOFLAGS": "",
        "GOPATH": str(folder / "path"),
        "GOPROXY": "off",
        "GOTOOLCHAIN": "local",
    }
    command = [go, "build", "-o", folder / "master", ROOT / "docs/examples/master.go"]
    subprocess.run(command, env=os.environ | settings, cwd=folder, check=True, timeout=600)
    return folder / "master"


def start(master, *arguments):
    path = os.pathsep.join([str(PROGRAMS), os.environ["PATH"]])
    return subprocess.Popen(
        [master, *arguments],
        env=os.environ | {"PATH": path},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def tell(process, time, command):
    """Give the master a command, and wait until it has written that command's events."""
    print(on_the_day(time), command, file=process.stdin, flush=True)
    assert process.stdout.readline().startswith("done:")


def test_a_master_in_go_that_is_killed_and_restarted_bills_what_ran(master, books, tmp_path):
    (spool := tmp_path / "spool").mkdir()
    arguments = ["--db", books.url, "--spool", spool]
    with start(master, *arguments) as first:
        tell(first, "09:00", "start")
        for id in "XYZ":
            tell(first, "10:00", f"run {id} ada")
        tell(first, "11:00", "beat")
        first.kill()

        # The first master's child may still be at work, and the totals must not depend on that.
        with start(master, *arguments) as second:
            tell(second, "13:00", "start X")
            tell(second, "14:00", "end X")
            tell(second, "11:30", "end Z")
            _output, messages = second.communicate(timeout=120)
        assert (second.returncode, messages) == (0, "")
        assert first.stderr.read() == ""  # It ends when that child does.

    books.roll_up()
    assert books.total() == 23_400
    query = "SELECT allocation_id, start_time, end_time, outcome FROM allocations ORDER BY 1"
    assert books.sql(query) == [
        ("X", at("10:00"), at("14:00"), "completed"),
        ("Y", at("10:00"), at("11:00"), "lost"),
        ("Z", at("10:00"), at("11:30"), "completed"),
    ]
