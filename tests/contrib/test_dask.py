"""The Dask plugin in real clusters. What is billed is compared with each task's own log."""

import json
import os
import re
import signal
import time
import warnings
from contextlib import closing
from datetime import UTC, datetime

import pytest
from sqlalchemy import make_url

from accounting import Ledger, LedgerError
from support import installed
from support.books import ROOT, eventually, python
from support.network import Relay

installed.package("distributed")

import dask  # noqa: E402

from accounting.contrib.dask import LedgerPlugin  # noqa: E402
from dask_cluster import Cluster  # noqa: E402
from support.dask_tasks import open_gate, runs, work  # noqa: E402

HEARTBEAT = 1  # The plugin's default.
# How long a loaded machine may keep a thread from reading the clock. Totals get no such slack.
JITTER = 0.2
WITHOUT_ACCOUNTING = "import sys; sys.modules['accounting'] = None"
WITH_NANNY = ("--nanny", "--nthreads", "1")


class Scene:
    """A ledger, the clusters that record into it, and the logs of their tasks."""

    def __init__(self, books, folder):
        self.books = books
        self.folder = folder
        self.client = None

    def cluster(self, *arguments, **environment):
        environment["PYTHONPATH"] = os.pathsep.join([str(ROOT / "tests"), str(self.folder)])
        environment["DASK_LOGGING__ACCOUNTING"] = "info"
        cluster = Cluster(self.folder / "dask", *arguments, environment=environment)
        self.client = cluster.client
        return cluster

    def submit(self, name, *inputs, key=None, **options):
        return self.client.submit(work, self.folder, name, *inputs, key=key or name, **options)

    def start(self, name, **options):
        """Submit a task that runs until `finish`, and wait until it is running."""
        earlier_runs = len(self.runs(name))
        future = self.submit(name, gated=True, **options)
        eventually(lambda: len(self.runs(name)) > earlier_runs)
        return future

    def finish(self, name):
        open_gate(self.folder, name)

    def runs(self, name):
        return runs(self.folder, name)

    def attempts(self, task_id):
        return self.books.sql(
            "SELECT * FROM allocations WHERE task_id = :id ORDER BY coalesce(start_time, "
            "request_time)",
            id=task_id,
        )

    def ended(self, task_id, *outcomes):
        """A task's attempts, once they have these outcomes."""
        try:
            eventually(lambda: tuple(row.outcome for row in self.attempts(task_id)) == outcomes)
        except pytest.fail.Exception:
            pytest.fail(f"{task_id} never came to {outcomes}: {self.attempts(task_id)}")
        return self.attempts(task_id)

    def now(self):
        self.books.set(datetime.now(UTC))
        return self.books.ledger.now(limit=None)

    def shows(self, **states):
        """Wait until `now` lists just the tasks of these names, in these states."""
        expected = sorted(states.items())
        eventually(
            lambda: sorted((row.name, row.state) for row in self.now().allocations) == expected
        )

    def offers(self, **amounts):
        """Wait until `now` gives these capacities."""

        def capacities():
            return {row.resource: row.capacity for row in self.now().pools}

        eventually(lambda: amounts.items() <= capacities().items())

    def assert_billed_as_logged(self, name, *outcomes):
        """Check each run of a task, and return the seconds that are billed."""
        attempts = self.ended(name, *outcomes)
        for attempt, run in zip(attempts, self.runs(name), strict=True):
            assert held(attempt) == pytest.approx(run.seconds, abs=JITTER)
            assert attempt.start_time.timestamp() == pytest.approx(run.start, abs=1)
        return sum(map(held, attempts))

    def wait_until_clear(self):
        """Wait until the scheduler has forgotten every task."""
        eventually(
            lambda: self.client.run_on_scheduler(lambda dask_scheduler: not dask_scheduler.tasks)
        )


def held(attempt):
    return (attempt.end_time - attempt.start_time).total_seconds()


def waited(attempt):
    return (attempt.start_time - attempt.request_time).total_seconds()


def decoded(value):
    """A JSON column, which SQLite gives as text."""
    return json.loads(value) if isinstance(value, str) else value


def kill(process):
    """Kill a process, and return when."""
    process.kill()
    killed_at = time.time()
    process.wait()
    return killed_at


@pytest.fixture
def scene(books, tmp_path):
    return Scene(books, tmp_path)


@pytest.fixture
def sqlite_scene(sqlite_books, tmp_path):
    return Scene(sqlite_books, tmp_path)


def test_tasks_are_billed_what_they_ran_through_retries_and_kills(scene):
    preload = ("--preload", "accounting.contrib.dask")
    with scene.cluster(*preload, ACCOUNTING_DB=scene.books.url) as cluster:
        doomed = cluster.start_worker("doomed", "--nthreads", "2")
        cluster.start_worker("steady", "--nthreads", "2")
        cluster.wait_for_workers(2)
        scene.offers(slots=4, cpu=4)

        # More tasks than threads, so that some are sent to a worker long before they run.
        plain = [f"plain{letter}" for letter in "abcdefgh"]
        futures = [scene.submit(name, seconds=1.2) for name in plain]
        futures.append(scene.submit("flaky", seconds=1.2, fails=2, retries=2))
        futures.append(scene.submit("broken", seconds=1.2, fails=9, retries=1))
        cluster.client.gather(futures, errors="skip")
        eventually(lambda: all(future.done() for future in futures))
        futures.clear()
        scene.wait_until_clear()

        victim = scene.start("victim", workers="doomed", allow_other_workers=True)
        scene.shows(victim="running")
        eventually(lambda: time.time() > scene.runs("victim")[0].start + 3 * HEARTBEAT)
        worker_killed_at = kill(doomed)
        scene.offers(slots=2)
        eventually(lambda: len(scene.runs("victim")) == 2)
        scene.finish("victim")
        victim.result()

        futures.append(scene.start("orphan"))
        futures.append(scene.submit("stuck", resources={"absent": 1}))
        scene.shows(orphan="running", stuck="pending")
        scene.submit("last", seconds=2.5).result()  # Its end is still in the spool.
        scheduler_killed_at = kill(cluster.scheduler)

    with scene.cluster(*preload, ACCOUNTING_DB=scene.books.url) as cluster:
        cluster.start_worker("next", "--nthreads", "1")
        scene.submit("plaina", seconds=1.2).result()  # The same key, in another life.
        scene.shows()

        ended = {name: ["completed"] for name in [*plain, "last"]}
        ended["plaina"] = ["completed", "completed"]
        ended["flaky"] = ["failed", "failed", "completed"]
        ended["broken"] = ["failed", "failed"]
        billed = sum(scene.assert_billed_as_logged(name, *ended[name]) for name in ended)
    logged = sum(run.seconds for name in ended for run in scene.runs(name))
    assert billed == pytest.approx(logged, rel=0.02)

    killed, rerun = scene.ended("victim", "killed", "completed")
    first_run, second_run = scene.runs("victim")
    assert held(killed) == pytest.approx(worker_killed_at - first_run.start, abs=HEARTBEAT)
    assert held(rerun) == pytest.approx(second_run.seconds, abs=JITTER)
    [orphan], [orphan_run] = scene.ended("orphan", "lost"), scene.runs("orphan")
    unbilled = scheduler_killed_at - orphan_run.start - held(orphan)
    assert -JITTER < unbilled < HEARTBEAT + JITTER
    [stuck] = scene.ended("stuck", "lost")
    assert stuck.start_time is None

    scene.now()
    total = billed + held(killed) + held(rerun) + held(orphan)
    everything = scene.books.sql("SELECT * FROM allocations WHERE start_time IS NOT NULL")
    assert sum(map(held, everything)) == pytest.approx(total)
    assert not scene.books.ledger.verify().findings


def test_tasks_are_described_by_their_keys_annotations_and_resources(scene):
    with scene.cluster() as cluster, warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        client = cluster.client
        client.register_plugin(LedgerPlugin(Ledger(scene.books.url), resource_pool="lab"))
        offer = ("--nthreads", "2", "--resources", f"GPU=2 MEMORY={8 * 2**30}")
        cluster.start_worker("late", *offer, "--preload", WITHOUT_ACCOUNTING)
        scene.offers(slots=2, cpu=2, gpu=2, memory=8)

        with dask.annotate(username="ada", project="speech", labels={"tier": "batch", "try": 3}):
            scene.submit(
                "train", key=("train", 0, 1), resources={"GPU": 1, "MEMORY": 2**31}
            ).result()
        [train] = scene.ended("('train', 0, 1)", "completed")
        assert (train.source, train.resource_pool, train.name) == ("dask", "lab", "train")
        assert (train.username, train.project, train.slots) == ("ada", "speech", 1)
        assert decoded(train.labels) == {"tier": "batch", "try": "3"}
        assert decoded(train.resources) == {"cpu": 1, "gpu": 1, "memory": 2}

        odd_keys = ["x" * 300 + "a", "x" * 300 + "b", "nul\0", " "]
        with dask.annotate(user="bo"):
            client.gather([scene.submit("odd", key=key) for key in odd_keys])
        of_bo = "SELECT count(DISTINCT task_id) FROM allocations WHERE username = 'bo'"
        eventually(lambda: scene.books.one(of_bo) == len(odd_keys))

        for key in ("bad-1", "bad-2"):
            with dask.annotate(username=["cy"], project="vision", labels={"a=b": "c"}):
                scene.submit("bad", key=key).result()
            [bad] = scene.ended(key, "completed")
            assert (bad.username, bad.project, bad.labels) == ("unknown", "vision", None)
        with dask.annotate(username={"a set"}):
            scene.submit("unsendable").result()
        scene.assert_billed_as_logged("unsendable", "completed")
        complaint = "tasks named 'bad' are counted without their username"
        assert sum(complaint in str(warning.message) for warning in warned) == 1
        assert cluster.log.read_text().count(complaint) == 1

        page = (ROOT / "docs/dask.md").read_text()
        names = {"client": client, "db": scene.books.url}
        for example in re.findall(r"```py\n(.*?)```", page, re.DOTALL):
            exec(example, names)
        of_docs = "SELECT count(*) FROM allocations WHERE username = 'ada' AND name <> 'train'"
        eventually(lambda: scene.books.one(of_docs) == 11)

        # A scheduler that is closed in good order leaves nothing open, and no capacity.
        futures = [scene.start("cut"), scene.submit("stuck", resources={"GPU": 9})]
        scene.shows(cut="running", stuck="pending")
        cluster.scheduler.send_signal(signal.SIGTERM)
        cluster.scheduler.wait(60)
        [cut] = scene.ended("cut", "stopped")
        assert decoded(cut.nodes) == ["127.0.0.1"]
        scene.ended("stuck", "stopped")
        assert not any(row.capacity for row in scene.now().pools)
        assert "accounting - WARNING - an event" not in cluster.log.read_text()
        del futures


def test_only_the_time_between_being_ready_and_running_is_a_wait(sqlite_scene):
    scene = sqlite_scene
    with scene.cluster() as cluster:
        cluster.start_worker("first", "--nthreads", "1")
        cluster.client.register_plugin(LedgerPlugin(scene.books.url, heartbeat_every=0.3))

        blocker = scene.start("blocker")
        dependent = scene.submit("dependent", blocker)
        sent = scene.submit("sent", workers="first")
        dropped = scene.submit("dropped", workers="first")
        scene.shows(blocker="running", sent="pending", dropped="pending")
        assert "sent" in str(cluster.client.processing())
        dropped.cancel()
        [attempt] = scene.ended("dropped", "cancelled")
        assert attempt.start_time is None
        scene.finish("blocker")
        cluster.client.gather([dependent, sent])
        [blocker_run] = scene.runs("blocker")
        [attempt] = scene.ended("sent", "completed")
        assert attempt.request_time.timestamp() < blocker_run.end - 0.3
        assert waited(attempt) > 0.3
        [attempt] = scene.ended("dependent", "completed")
        assert attempt.request_time.timestamp() > blocker_run.end - JITTER

        # A wait goes on when its task is stolen, and when its worker dies.
        blocker = scene.start("hog", workers="first")
        loosely = {"workers": "first", "allow_other_workers": True}
        stolen = scene.submit("stolen", gated=True, **loosely)
        scene.shows(hog="running", stolen="pending")
        thief_started_at = time.time()
        thief = cluster.start_worker("thief", "--nthreads", "1")
        cluster.wait_for_workers(2)

        def steal(dask_scheduler):
            workers = {worker.name: worker for worker in dask_scheduler.workers.values()}
            task = dask_scheduler.tasks["stolen"]
            if task.processing_on is workers["first"]:
                stealing = dask_scheduler.extensions["stealing"]
                stealing.move_task_request(task, workers["first"], workers["thief"])

        cluster.client.run_on_scheduler(steal)
        scene.shows(hog="running", stolen="running")
        moved = scene.submit("moved", workers="thief", allow_other_workers=True)
        scene.shows(hog="running", stolen="running", moved="pending")
        thief_killed_at = kill(thief)
        scene.shows(hog="running", stolen="pending", moved="pending")
        scene.finish("hog")
        scene.finish("stolen")
        cluster.client.gather([stolen, moved])
        assert [run.worker for run in scene.runs("stolen")] == ["thief", "first"]
        on_thief, _ = scene.ended("stolen", "killed", "completed")
        assert on_thief.request_time.timestamp() < thief_started_at
        [attempt] = scene.ended("moved", "completed")
        assert attempt.request_time.timestamp() < thief_killed_at


def test_each_run_is_billed_once_whatever_dask_does_with_its_task(sqlite_scene):
    scene = sqlite_scene
    with scene.cluster() as cluster:
        client = cluster.client
        cluster.start_worker("first", *WITH_NANNY)
        client.register_plugin(LedgerPlugin(scene.books.url))

        # Dask forgets a cancelled task, but cannot stop its function.
        with dask.annotate(username="ada"):
            scene.start("cancelled").cancel()
        scene.wait_until_clear()
        scene.shows(cancelled="running")
        scene.finish("cancelled")
        scene.assert_billed_as_logged("cancelled", "cancelled")
        assert scene.attempts("cancelled")[0].username == "ada"

        first_future = scene.start("resumed")
        scene.shows(resumed="running")
        first_future.release()  # That cancels it too.
        scene.wait_until_clear()
        resumed = scene.submit("resumed", gated=True)
        eventually(lambda: "resumed" in str(client.processing()))
        scene.finish("resumed")
        resumed.result()

        seceded = scene.start("seceded", secedes=True)
        scene.submit("beside", seconds=0.5).result()
        scene.finish("seceded")
        seceded.result()

        scene.submit("rescheduled", seconds=0.5, reschedules=1).result()
        del resumed, seceded
        for _ in range(2):
            scene.wait_until_clear()
            scene.submit("recomputed", seconds=0.3).result()

        futures = [scene.start("cut"), scene.submit("behind")]
        scene.shows(cut="running", behind="pending")
        restarted_at = time.time()
        client.restart(timeout=120)
        scene.submit("after", seconds=0.3).result()
        [cut] = scene.ended("cut", "killed")
        assert restarted_at - HEARTBEAT < cut.end_time.timestamp() < scene.runs("after")[0].start
        scene.ended("behind", "cancelled")
        del futures

        scene.shows()
        for name in ("seceded", "beside", "after"):
            scene.assert_billed_as_logged(name, "completed")
        # Dask may throw away the result of a run that it had cancelled, and run the task again.
        scene.assert_billed_as_logged("resumed", *["completed"] * len(scene.runs("resumed")))
        scene.assert_billed_as_logged("rescheduled", "rescheduled", "completed")
        scene.assert_billed_as_logged("recomputed", "completed", "completed")


def test_a_frozen_worker_with_a_wrong_clock_is_billed_by_the_schedulers_until_it_froze(
    sqlite_scene,
):
    scene = sqlite_scene
    (scene.folder / "sitecustomize.py").write_text(
        "import sys, time\n"
        "if 'ahead' in sys.orig_argv:\n"
        "    time.time = lambda true_time=time.time: true_time() + 1000\n"
    )
    with scene.cluster() as cluster:
        worker = cluster.start_worker("ahead", "--nthreads", "1")
        cluster.client.register_plugin(LedgerPlugin(scene.books.url))
        future = scene.start("frozen")
        scene.shows(frozen="running")
        worker.send_signal(signal.SIGSTOP)
        frozen_at = time.time()
        eventually(lambda: time.time() > frozen_at + 3 * HEARTBEAT)
        kill(worker)
        attempt, _ = scene.ended("frozen", "killed", None)
        del future
    [run] = scene.runs("frozen")
    assert attempt.start_time.timestamp() == pytest.approx(run.start - 1000, abs=1)
    assert attempt.end_time.timestamp() == pytest.approx(frozen_at, abs=HEARTBEAT)


def test_registering_late_twice_or_anew_bills_each_second_once(sqlite_scene):
    scene = sqlite_scene
    plugin = LedgerPlugin(scene.books.url, heartbeat_every=0.3)
    with scene.cluster() as cluster:
        client = cluster.client
        cluster.start_worker("first", "--nthreads", "1")

        def plugins():
            on_scheduler = client.run_on_scheduler(
                lambda dask_scheduler: list(dask_scheduler.plugins)
            )
            return on_scheduler, client.run(lambda dask_worker: list(dask_worker.plugins))

        early, waiting = scene.start("early"), scene.submit("waiting")
        plugins_before = plugins()
        eventually(lambda: time.time() > scene.runs("early")[0].start + 1)
        client.register_plugin(plugin)
        client.register_plugin(plugin)
        scene.shows(early="running", waiting="pending")
        scene.finish("early")
        client.gather([early, waiting])
        scene.assert_billed_as_logged("early", "completed")
        [attempt] = scene.ended("waiting", "completed")
        assert attempt.request_time is None  # Dask does not say since when it had waited.

        long = scene.start("long")
        scene.shows(long="running")
        client.unregister_scheduler_plugin("accounting-dask")
        client.register_plugin(plugin)  # Before the first has noticed that it is gone.
        scene.ended("long", "stopped", None)
        client.unregister_scheduler_plugin("accounting-dask")
        scene.ended("long", "stopped", "stopped")
        eventually(lambda: plugins() == plugins_before)
        client.register_plugin(plugin)
        scene.finish("long")
        long.result()
        parts = scene.ended("long", "stopped", "stopped", "completed")
        [run] = scene.runs("long")
        assert sum(map(held, parts)) == pytest.approx(run.seconds, abs=JITTER)


def test_tasks_run_while_the_database_is_frozen_or_down_and_are_billed_afterwards(
    pg_books, tmp_path
):
    scene = Scene(pg_books, tmp_path)
    with (
        closing(Relay(pg_books.url)) as relay,
        scene.cluster() as cluster,
        warnings.catch_warnings(record=True) as warned,
    ):
        warnings.simplefilter("always")
        cluster.start_worker("first", "--nthreads", "1")
        relay.mode = "frozen"
        cluster.client.register_plugin(LedgerPlugin(relay.url, spool=tmp_path / "new/spool"))
        scene.submit("frozen", seconds=0.3).result()
        relay.go_down()
        scene.submit("down", seconds=0.3).result()
        eventually(lambda: any("kept in the spool" in str(warning.message) for warning in warned))
        assert pg_books.one("SELECT count(*) FROM allocations") == 0
        relay.mode = "up"
        scene.assert_billed_as_logged("frozen", "completed")
        scene.assert_billed_as_logged("down", "completed")
    said = cluster.log.read_text() + str([warning.message for warning in warned])
    assert "accounting - WARNING" in said
    assert make_url(relay.url).password not in said


def test_a_plugin_that_cannot_start_or_record_leaves_the_cluster_working(sqlite_scene, tmp_path):
    scene = sqlite_scene
    (tmp_path / "file").touch()
    preload = ("--preload", "accounting.contrib.dask", "--ledger-db", scene.books.url)
    with scene.cluster(*preload, "--ledger-spool", str(tmp_path / "file")) as cluster:
        client = cluster.client
        cluster.start_worker("first", "--nthreads", "1")
        assert "cannot make the spool's folder" in cluster.log.read_text()
        with pytest.raises(LedgerError, match="cannot make the spool's folder"):
            client.register_plugin(LedgerPlugin(scene.books.url, spool=tmp_path / "file"))

        def fill_the_disk():
            from accounting import LedgerError, Recorder

            def refuse(*arguments, **keywords):
                raise LedgerError("the disk is full")

            Recorder.queued = refuse

        client.register_plugin(LedgerPlugin(scene.books.url))
        client.run_on_scheduler(fill_the_disk)
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            assert client.gather(client.map(abs, [-1, -2, -3])) == [1, 2, 3]
            eventually(lambda: "accounting: the disk is full" in [str(w.message) for w in warned])
        assert cluster.log.read_text().count("the disk is full") == 1


def test_a_scheduler_that_lacks_the_package_does_not_log_the_password(sqlite_scene):
    plugin = LedgerPlugin("postgresql://ada:s3cr3t@127.0.0.1:1/ledger")
    with sqlite_scene.cluster("--preload", WITHOUT_ACCOUNTING) as cluster:
        with pytest.raises(ModuleNotFoundError, match="accounting"):
            cluster.client.register_plugin(plugin)
        assert "Failed to deserialize" in cluster.log.read_text()
        assert "s3cr3t" not in cluster.log.read_text() + repr(plugin)


def test_a_program_that_never_closes_its_local_cluster_leaves_nothing_open(sqlite_scene, tmp_path):
    done = python(
        """
        import dask, distributed
        from accounting.contrib.dask import LedgerPlugin

        dask.config.set({"temporary-directory": sys.argv[2]})
        os.environ["XDG_STATE_HOME"] = sys.argv[2]
        loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        cluster = distributed.LocalCluster(
            n_workers=1, threads_per_worker=1, worker_dashboard_address="127.0.0.1:0", **loopback
        )
        client = distributed.Client(cluster)
        client.register_plugin(LedgerPlugin(sys.argv[1]))
        stuck = client.submit(abs, 1, key="stuck", resources={"absent": 1})
        client.submit(abs, 2, key="done").result()
        """,
        sqlite_scene.books.url,
        tmp_path,
    )
    assert done.returncode == 0, done.stderr
    assert "accounting" not in done.stderr
    sqlite_scene.ended("done", "completed")
    sqlite_scene.ended("stuck", "stopped")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"source": " "}, "source must have from 1 to 255"),
        ({"resource_pool": "x" * 256}, "resource_pool must have from 1 to 255"),
        ({"heartbeat_every": 0}, "heartbeat_every must be over 0"),
    ],
)
def test_a_bad_setting_is_refused_before_it_reaches_a_scheduler(tmp_path, settings, message):
    with pytest.raises(ValueError, match=message):
        LedgerPlugin(tmp_path / "ledger.db", **settings)


def test_a_ledger_on_an_engine_is_refused_since_it_cannot_travel(sqlite_books):
    with pytest.raises(TypeError, match="Make it from a URL"):
        LedgerPlugin(Ledger(sqlite_books.engine))


def test_without_dask_the_import_says_what_to_install():
    done = python("sys.modules['distributed'] = None; import accounting.contrib.dask")
    assert "pip install 'task-accounting[dask]'" in done.stderr
