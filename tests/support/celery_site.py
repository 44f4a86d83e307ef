"""A real Celery on loopback: Redis, workers and submitters of `samples/celery_app.py`."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import postgres
from support.books import ROOT, eventually
from support.installed import program

HEARTBEAT = 1.0


@dataclass
class Run:
    """One run of a task by its own log, in Unix seconds."""

    start: float
    end: float | None = None


class Site(ExitStack):
    """Processes that share a folder, a broker and a ledger. All are killed at the end."""

    def __init__(self, home, ledger_url):
        super().__init__()
        self.home = home
        port = postgres.free_port()
        self.broker = f"redis://127.0.0.1:{port}/0"
        self._environment = os.environ | {
            "PYTHONPATH": str(ROOT / "tests/samples"),
            "TEST_HOME": str(home),
            "TEST_BROKER": self.broker,
            "TEST_LEDGER": ledger_url,
            "TEST_HEARTBEAT": str(HEARTBEAT),
            "C_FORCE_ROOT": "1",
        }
        (home / "tasks.jsonl").touch()
        address = ("--bind", "127.0.0.1", "--port", str(port))
        _redis, log = self._launch("redis", [program("redis-server"), *address, "--save", ""])
        eventually(lambda: "Ready to accept" in log.read_text())

    def worker(self, *options, name="w1", **settings):
        """Start a worker, wait until it is ready, and return its process."""
        quiet = ("--without-mingle", "--without-gossip", "--without-heartbeat")
        command = [sys.executable, "-m", "celery", "-A", "celery_app", "worker", *quiet, *options]
        command += ["--hostname", f"{name}@here", "--loglevel", "INFO"]
        process, log = self._launch(name, command, TEST_SETTINGS=json.dumps(settings))
        eventually(lambda: "@here ready" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        return process

    def submit(self, code, *, has_plugin=True, **settings):
        """Run code in a short-lived process that has the app's names. Return what it logged."""
        preamble = "import logging; logging.basicConfig()\nfrom celery_app import *\n"
        environment = self._environment | {"TEST_SETTINGS": json.dumps(settings)}
        if not has_plugin:
            del environment["TEST_LEDGER"]
        command = [sys.executable, "-c", preamble + textwrap.dedent(code)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stderr

    def runs(self):
        """The tasks' own log, by task id."""
        runs = defaultdict(list)
        latest = {}  # By thread, since a retry may start before the run that sent it has ended.
        *lines, _unfinished = (self.home / "tasks.jsonl").read_text().split("\n")
        for line in map(json.loads, lines):
            if line["event"] == "start":
                run = latest[line["thread"]] = Run(line["at"])
                runs[line["task"]].append(run)
            else:
                latest[line["thread"]].end = line["at"]
        return runs

    def await_ends(self, **wanted):
        """Wait until each of these tasks has logged the end of so many runs."""

        def have_ended():
            runs = self.runs()
            return all(sum(bool(run.end) for run in runs[id]) >= wanted[id] for id in wanted)

        eventually(have_ended)

    def log(self, name="w1"):
        """What the latest process of this name has printed."""
        return (self.home / f"{name}.log").read_text()

    def _launch(self, name, command, **variables):
        log = self.home / f"{name}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                command,
                cwd=self.home,
                env=self._environment | variables,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.callback(kill, process)
        return process, log


def kill(process):
    """Kill a process that `Site` has started, with its children."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def shut_down(worker):
    """Give a worker a warm shutdown, and wait for it."""
    worker.terminate()
    assert worker.wait(120) == 0


def attempts(books):
    """The ledger's allocations by task id, in order of time."""
    by_task = defaultdict(list)
    for row in books.sql("SELECT * FROM allocations ORDER BY request_time"):
        by_task[row.task_id].append(row)
    return by_task


def outcomes(books):
    """The outcomes of each task's attempts."""
    return {id: [row.outcome for row in rows] for id, rows in attempts(books).items()}
