"""The recipe of docs/sources/airflow.md, as it is printed, on a real Airflow that runs a DAG."""

import csv
import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pytest
from sqlalchemy import text

import postgres
from support.books import ROOT, engine_of
from support.installed import TOOLS, missing, program

PAGE = (ROOT / "docs/sources/airflow.md").read_text()
PSQL, SQLITE3, IMPORT = re.findall(r"^```sh\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
POOLS, TRIES = re.findall(r"^```postgresql\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
PROGRAMS = TOOLS / "airflow/bin"
SAMPLES = ROOT / "tests/samples"
LONG_AGO = "2000-01-01"


class Run(NamedTuple):
    """A line of the tasks' own log: one stretch on a worker, in Unix seconds."""

    task: str
    number: int
    start: float
    end: float


class Airflow:
    """An Airflow on loopback, with a scheduler, a triggerer and the API that its tasks call."""

    def __init__(self, home, url, stack):
        self.home = home
        self._url = url
        self._stack = stack
        self._engine = engine_of(url)
        stack.callback(self._engine.dispose)
        (home / "dags").mkdir(parents=True)
        shutil.copy(SAMPLES / "airflow_dag.py", home / "dags")
        self._port = postgres.free_port()
        settings = {
            "DATABASE__SQL_ALCHEMY_CONN": url.replace("postgresql:", "postgresql+psycopg2:"),
            "CORE__LOAD_EXAMPLES": "false",
            "CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
            "CORE__PARALLELISM": "3",
            "CORE__HOSTNAME_CALLABLE": "socket.gethostname",
            "CORE__DAGBAG_IMPORT_TIMEOUT": "300",
            "CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{self._port}/execution/",
            "API_AUTH__JWT_SECRET": secrets.token_hex(32),
            "SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.3",
            "METRICS__OTEL_ON": "false",
            "METRICS__STATSD_ON": "false",
            "TRACES__OTEL_ON": "false",
        }
        self._environment = {
            "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(home),
            "AIRFLOW_HOME": str(home),
            **{f"AIRFLOW__{name}": value for name, value in settings.items()},
        }

    def start(self):
        """Make Airflow's tables, start its services, and trigger the DAG."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._operator = self._launch("python", SAMPLES / "airflow_operator.py", **pipes)
        self.do("airflow db migrate")
        address = ("--host", "127.0.0.1", "--port", str(self._port))
        self._launch("airflow", "api-server", "--apps", "execution", *address)
        self._launch("airflow", "scheduler", "--skip-serve-logs")
        self._launch("airflow", "triggerer", "--skip-serve-logs")
        self.do("airflow pools set small 2 two-slots")
        self.do("airflow dags reserialize")
        self._until(lambda: "startup complete" in self._log())
        self.do("airflow dags trigger etl --run-id night")

    def do(self, action):
        """Have `airflow_operator.py` do something, and wait until it has."""
        print(action, file=self._operator.stdin, flush=True)
        assert "done\n" in self._operator.stdout, self._log()

    def await_states(self, **wanted):
        """Wait until these tasks are in these states, and all others have succeeded."""

        def reached():
            rows = self.sql("SELECT task_id, state FROM task_instance")
            failed = {row.task_id for row in rows if row.state == "failed"}
            assert failed <= wanted.keys(), self._log()
            return rows and all(row.state == wanted.get(row.task_id, "success") for row in rows)

        self._until(reached)

    def await_end_of_run(self):
        """Wait until the scheduler has ended the DAG's run, a moment after its last task.

        Clearing a task reopens only a run that has ended. In that moment, the scheduler may end
        the run over the cleared task, which then never runs again.
        """
        self._until(lambda: self.sql("SELECT 1 FROM dag_run WHERE state = 'failed'"))

    def await_report_on(self, task):
        """Wait for the executor's report. Airflow fails a task that is queued again before it."""
        self._until(lambda: f"TaskInstance Finished: dag_id=etl, task_id={task}," in self._log())

    def resume(self):
        """Let all tasks go on, and bring the sensor's next poke forward to now."""
        self.await_report_on("sensor")
        self.await_report_on("deferring")
        (self.home / "go").touch()
        with self._engine.begin() as connection:
            connection.execute(text("UPDATE task_reschedule SET reschedule_date = end_date"))

    def sql(self, query):
        with self._engine.connect() as connection:
            return connection.execute(text(query)).all()

    def export(self, name, query=TRIES, since=LONG_AGO):
        """Run the page's command, and return a new folder that has its `airflow.csv`."""
        folder = self.home / name
        folder.mkdir()
        (folder / "airflow.sql").write_text(query)
        command = SQLITE3 if self._url.startswith("sqlite") else PSQL
        variables = {"AIRFLOW_DB": self._url.removeprefix("sqlite:///"), "since": since}
        subprocess.run(["sh", "-ec", command], cwd=folder, env=os.environ | variables, check=True)
        return folder

    def runs(self):
        """The tasks' own log, by task, in order of time."""
        runs = defaultdict(list)
        for line in (self.home / "runs.jsonl").read_text().splitlines():
            run = Run(**json.loads(line))
            runs[run.task].append(run)
        return runs

    def _launch(self, name, *arguments, **pipes):
        with (self.home / "log").open("a") as log:
            streams = {"stdout": log, "stderr": log} | pipes
            command = [PROGRAMS / name, *arguments]
            process = subprocess.Popen(
                command, env=self._environment, start_new_session=True, **streams
            )
        self._stack.enter_context(process)
        self._stack.callback(kill_group, process)
        return process

    def _until(self, condition):
        deadline = time.monotonic() + 300
        while not condition():
            assert time.monotonic() < deadline, self._where_it_stands()
            time.sleep(0.2)

    def _where_it_stands(self):
        runs = self.sql("SELECT run_id, state FROM dag_run")
        tasks = self.sql("SELECT task_id, state FROM task_instance")
        return f"{runs}\n{tasks}\n{self._log()}"

    def _log(self):
        return (self.home / "log").read_text(errors="replace")


def kill_group(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(params=["sqlite", "postgresql"])
def airflow(request, tmp_path):
    """An Airflow on each kind of database, which has begun to run the DAG."""
    if not (PROGRAMS / "airflow").exists():
        missing("Airflow")
    home = tmp_path / "airflow"
    if request.param == "sqlite":
        program("sqlite3")
        url = f"sqlite:///{home / 'airflow.db'}"
    else:
        program("psql")
        url = request.getfixturevalue("postgres_url")
    with ExitStack() as stack:
        airflow = Airflow(home, url, stack)
        try:
            airflow.start()
            yield airflow
        finally:
            (home / "go").touch()  # A task has a session of its own, and must end by itself.


def attempts(books):
    """The ledger's allocations by task, in order of time."""
    by_task = defaultdict(list)
    for row in books.sql("SELECT * FROM allocations ORDER BY coalesce(start_time, request_time)"):
        by_task[row.task_id.removeprefix("etl/night/")].append(row)
    return by_task


def holds(books):
    return set(books.sql("SELECT allocation_id, start_time, end_time FROM allocations"))


def test_the_recipe_bills_what_the_tasks_ran(airflow, sqlite_books, pg_books, cli, monkeypatch):
    def load(folder, books):
        monkeypatch.chdir(folder)
        _program, *arguments = IMPORT.split()
        done = cli(*arguments, "--db", books.url)
        assert done.status == 0, done
        assert "warning" not in (done.output + done.messages).lower(), done

    waiting = {"starved": "scheduled", "cancelled": "scheduled", "skipped": "skipped"}
    airflow.await_states(hog="running", deferring="deferred", sensor="up_for_reschedule", **waiting)
    while_paused = datetime.now(UTC)
    midway = airflow.export("midway")

    airflow.do("failed cancelled")
    airflow.resume()
    airflow.await_states(cancelled="failed", skipped="skipped")
    airflow.await_report_on("starved")
    airflow.await_end_of_run()
    since = f"{datetime.now(UTC):%F %T.%f}+00"
    # With the DAG paused, the cleared task stays in both tables with the times of its old try.
    airflow.do("airflow dags pause etl")
    airflow.do("clear starved")
    cleared = airflow.export("cleared")
    airflow.do("airflow dags unpause etl")
    airflow.await_states(cancelled="failed", skipped="skipped")
    final = airflow.export("final")
    recent = airflow.export("recent", since=since)

    # Midway, one task runs, and two wait for its pool.
    nightly = pg_books
    load(midway, nightly)
    open_now = nightly.sql(
        "SELECT name, state, open.resource_pool, open.slots FROM open_allocations AS open "
        "JOIN allocations USING (source, allocation_id) ORDER BY name"
    )
    assert open_now == [
        ("cancelled", "pending", "small", 1),
        ("hog", "running", "small", 2),
        ("starved", "pending", "small", 1),
    ]
    load(cleared, nightly)
    assert len(attempts(nightly)["starved"]) == 1
    load(recent, nightly)
    assert (recent / "airflow.csv").read_text().count("etl/night/") == 2

    # Night by night gives what one export at the end gives, and no repeat changes anything.
    once = sqlite_books
    load(final, once)
    assert holds(nightly) == holds(once)
    before = nightly.records()
    for folder in (final, midway, cleared, recent):
        load(folder, nightly)
    assert nightly.records() == before

    # Each stretch in the tasks' own log lies in a hold of its own, and there is no other hold.
    stored, runs = attempts(once), airflow.runs()
    [cancelled] = stored.pop("cancelled")
    assert once.stats(cancelled.allocation_id).keys() == {"QUEUED"}
    assert once.stats(cancelled.allocation_id)["QUEUED"].outcome == "abandoned"
    assert {task: [row.outcome for row in rows] for task, rows in stored.items()} == {
        "flaky": ["failed", "success"],
        "shard/0": ["success"],
        "shard/1": ["success"],
        "hog": ["success"],
        "starved": ["success", "success"],
        "branch": ["success"],
        "sensor": ["up_for_reschedule", "success"],
        "deferring": ["deferred", "success"],
    }
    for task, rows in stored.items():
        for row, run in zip(rows, runs[task], strict=True):
            assert row.start_time.timestamp() <= run.start < run.end <= row.end_time.timestamp()
            assert json.loads(row.labels) == {"try": str(run.number)}
            assert (row.username, row.project) == ("ada", "etl")

    # Neither a retry's delay nor a pause is billed, or taken for a wait.
    failed_run, _second_run = runs["flaky"]
    _failed, retry = stored["flaky"]
    assert retry.request_time.timestamp() > failed_run.end + 2
    for task in ("sensor", "deferring"):
        before_pause, resumed = stored[task]
        assert before_pause.end_time < while_paused < resumed.request_time < resumed.start_time
    first_starved, _again = stored["starved"]
    [hog] = stored["hog"]
    assert first_starved.request_time < while_paused < hog.end_time < first_starved.start_time

    # The pool's total is what Airflow's own durations come to.
    durations = Counter()
    for table in ("task_instance", "task_instance_history"):
        for row in airflow.sql(f"SELECT * FROM {table} WHERE state = 'success'"):
            durations[row.pool] += row.pool_slots * (row.duration or 0)
    today = while_paused.date()
    once.set(while_paused + timedelta(days=3))
    days = (today - timedelta(days=1), today + timedelta(days=1))
    used = once.used(*days, by="resource_pool", where="resource = 'slots'")
    assert used["small"] == pytest.approx(durations["small"], abs=0.02)

    load(airflow.export("pools", POOLS), once)
    exported = cli("export", "capacity", "--db", once.url).output.splitlines()
    sizes = {row["resource_pool"]: float(row["slots"]) for row in csv.DictReader(exported)}
    assert sizes == {"default_pool": 128, "small": 2}
