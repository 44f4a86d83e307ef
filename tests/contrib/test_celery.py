"""The Celery plugin in real workers, with Redis. The truth is the tasks' own log."""

import json
import re
import signal
import stat
import time
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime

import pytest
from sqlalchemy import make_url

import postgres
from accounting import Ledger
from support.books import ROOT, Books, eventually
from support.celery_site import HEARTBEAT, Site, attempts, kill, outcomes, shut_down
from support.databases import migrate
from support.installed import package, program
from support.network import Relay

package("celery")
package("redis")
program("redis-server")


def seconds_held(row):
    return (row.end_time - row.start_time).total_seconds()


def states(books):
    """The state of each task that has an open attempt."""
    rows = books.sql(
        "SELECT task_id, state FROM open_allocations JOIN allocations USING (source, allocation_id)"
    )
    return dict(rows)


def await_outcomes(books, wanted):
    """Wait until these are the outcomes of all attempts, or show how they differ."""
    try:
        eventually(lambda: outcomes(books) == wanted)
    except pytest.fail.Exception:
        assert outcomes(books) == wanted


def assert_sound(books):
    books.set(datetime.now(UTC))
    assert list(books.ledger.verify().findings) == []


@pytest.fixture
def own_server():
    """A PostgreSQL server that the test may stop, with a ledger."""
    programs = postgres.find_programs() or pytest.skip(postgres.MISSING)
    with postgres.server(programs, authentication="md5") as server:
        migrate(server.url)
        yield server


def test_prefork_is_exact_through_retries_killed_children_and_an_outage(own_server, tmp_path):
    with Site(tmp_path, own_server.url) as site, Books(own_server.url) as books:
        worker = site.worker("--concurrency=4", "--max-tasks-per-child=2")
        site.submit("gated.apply_async(['open'], task_id='spanning')")
        eventually(lambda: states(books) == {"spanning": "running"})

        own_server.stop()
        submitters_log = site.submit("""
            ada = {"accounting": {"username": "ada"}}
            dies.apply_async([1], task_id="killed")
            dies_and_returns.apply_async([1], task_id="redelivered", headers=ada)
            flaky.apply_async([1, 2], task_id="retried", headers=ada)
            for number in range(4):
                work.apply_async([1.5], task_id=f"plain{number}")
        """)
        (tmp_path / "open").touch()
        plain = [f"plain{number}" for number in range(4)]
        # All tasks end, and children come and go, while the database is still down.
        site.await_ends(spanning=1, killed=1, redelivered=2, retried=2, **dict.fromkeys(plain, 1))
        own_server.start()
        books.engine.dispose()

        wanted = {
            "spanning": ["completed"],
            "killed": ["lost"],
            "redelivered": ["lost", "completed"],
            "retried": ["retried", "completed"],
        }
        await_outcomes(books, wanted | {id: ["completed"] for id in plain})
        shut_down(worker)

        stored, runs = attempts(books), site.runs()
        billed = logged = 0
        for id, rows in stored.items():
            for row, run in zip(rows, runs[id], strict=True):
                assert row.request_time.timestamp() <= row.start_time.timestamp() <= run.start
                assert run.end <= row.end_time.timestamp() < run.end + HEARTBEAT
                if row.outcome != "lost":
                    billed += seconds_held(row)
                    logged += run.end - run.start
        assert billed == pytest.approx(logged, rel=0.02)

        failed, retry = stored["retried"]
        ran_for, countdown = 1, 2
        assert retry.request_time.timestamp() >= failed.start_time.timestamp() + ran_for
        assert (
            retry.eligible_time.timestamp() >= failed.start_time.timestamp() + ran_for + countdown
        )
        assert {row.username for row in stored["retried"] + stored["redelivered"]} == {"ada"}
        assert list((tmp_path / "spool").iterdir()) == []
        assert "events are kept until this ends" in site.log()
        assert make_url(own_server.url).password not in site.log() + submitters_log
        assert_sound(books)


def test_tasks_end_while_the_database_is_frozen_and_a_later_worker_delivers(pg_books, tmp_path):
    with closing(Relay(pg_books.url)) as relay, Site(tmp_path, relay.url) as site:
        relay.mode = "frozen"
        worker = site.worker("--concurrency=1", "--max-tasks-per-child=1")
        site.submit("""
            from celery import chain
            chain(work.si().set(task_id=id) for id in ("a", "b")).delay()
            gated.apply_async(["never"], task_id="last", countdown=0.5)
        """)
        site.await_ends(a=1, b=1)
        eventually(lambda: site.log().count("succeeded in") == 2 and site.runs()["last"])
        kill(worker)
        assert outcomes(pg_books) == {}

        relay.mode = "up"
        site.worker("--pool=solo", name="w2")
        eventually(lambda: outcomes(pg_books).get("b") == ["completed"])
        assert outcomes(pg_books)["a"] == ["completed"]


def test_a_killed_worker_is_billed_to_its_last_heartbeat_and_spares_the_others(books, tmp_path):
    with Site(tmp_path, books.url) as site:
        doomed = site.worker("--concurrency=1", "--queues=celery")
        site.worker("--pool=threads", "--queues=gpu", name="w2")
        site.submit("""
            gated.apply_async(["open"], task_id="victim")
            work.apply_async(task_id="fetched")
            gated.apply_async(["open"], task_id="bystander", queue="gpu")
        """)
        wanted = {"victim": "running", "fetched": "pending", "bystander": "running"}
        eventually(lambda: states(books) == wanted and site.log().count("received") == 2)
        [run] = site.runs()["victim"]
        eventually(lambda: time.time() > run.start + 3 * HEARTBEAT)
        before_kill = time.time()
        kill(doomed)
        after_kill = time.time()

        site.worker("--pool=solo", "--queues=celery")
        await_outcomes(books, {"victim": ["lost"], "fetched": ["lost"], "bystander": [None]})
        [victim] = attempts(books)["victim"]
        # A busy machine may hold a heartbeat up for a moment.
        assert before_kill - HEARTBEAT - 0.5 < victim.end_time.timestamp() < after_kill
        (tmp_path / "open").touch()
        eventually(lambda: outcomes(books)["bystander"] == ["completed"])


def test_each_way_of_ending_has_its_outcome(books, tmp_path):
    with Site(tmp_path, books.url) as site:
        site.submit("""
            work.apply_async(task_id="expired", expires=0.01)
            app.send_task("nobody.knows", task_id="unknown")
            stubborn.apply_async(task_id="terminated")
            work.apply_async(task_id="revoked")
            stubborn.apply_async(task_id="hard", time_limit=1)
            gated.apply_async(["never"], task_id="soft", soft_time_limit=0.3)
            for name in ("error", "ignore", "reject"):
                raises.apply_async([name], task_id=name)
            work.apply_async(task_id="next week", countdown=7 * 86400)
        """)
        assert Counter(states(books).values()) == {"pending": 9, "blocked": 1}

        worker = site.worker("--concurrency=1", "--prefetch-multiplier=20")
        eventually(lambda: states(books).get("terminated") == "running")
        site.submit("""
            app.control.revoke("revoked", reply=True, limit=1, timeout=60)
            app.control.revoke("terminated", terminate=True, signal="SIGKILL")
        """)
        wanted = {
            "expired": ["expired"],
            "unknown": ["rejected"],
            "terminated": ["revoked"],
            "revoked": ["revoked"],
            "hard": ["timeout"],
            "soft": ["timeout"],
            "error": ["failed"],
            "ignore": ["ignored"],
            "reject": ["rejected"],
        }
        await_outcomes(books, wanted | {"next week": [None]})
        shut_down(worker)
        assert outcomes(books) == wanted | {"next week": ["requeued"]}

        stored, runs = attempts(books), site.runs()
        for id in ("expired", "unknown", "revoked", "next week"):
            [row] = stored[id]
            assert books.stats(row.allocation_id)["QUEUED"].outcome == "abandoned"
        for id in ("terminated", "hard"):
            [row], [run] = stored[id], runs[id]
            assert row.end_time.timestamp() == pytest.approx(run.end, abs=HEARTBEAT)
        assert_sound(books)


@pytest.mark.parametrize("pool", ["prefork", "threads", "solo"])
def test_tasks_are_described_whoever_sends_them(pool, sqlite_books, tmp_path):
    books = sqlite_books
    with Site(tmp_path, books.url) as site:
        backend = {"result_backend": site.broker}
        before = time.time()
        warnings = site.submit(
            """
            from celery import chain, chord

            def by(**fields):
                return {"headers": {"accounting": fields}}

            gpus = by(username="bo", slots=2, resources={"gpu": 2}, labels={"run": 7})
            train.apply_async(task_id="header", **gpus)
            train.apply_async(task_id="attribute")
            first = work.si().set(task_id="first", **by(username="ada", slots=3))
            chain(first, work.si().set(task_id="second")).delay()
            parts = [work.si().set(task_id=f"part{n}", **by(project="p")) for n in range(2)]
            chord(parts)(work.si().set(task_id="sum"))
            for id in ("bad1", "bad2"):
                work.apply_async(task_id=id, **by(username="cy", slots=-1, user="x"))
            work.apply_async(task_id="text", headers={"accounting": "ada"})
            work.apply_async(task_id="long" * 100)
            work.apply_async(task_id="topic", queue="feeds", exchange="news", routing_key="feed.x")
            work.apply_async(task_id="twice")
            work.apply_async(task_id="twice")
            work.apply(task_id="eager")
            if os.fork() == 0:
                app._after_fork()
                work.apply_async(task_id="forked")
                os._exit(0)
            os.wait()
            """,
            **backend,
        )
        after = time.time()
        site.submit(
            "flaky.apply_async(task_id='bare', headers={'accounting': {'username': 'di'}})",
            has_plugin=False,
        )
        site.submit("work.apply_async(task_id='old')", task_protocol=1)
        worker_started = time.time()
        worker = site.worker(f"--pool={pool}", "--concurrency=2", **backend)
        site.await_ends(second=1, sum=1, bare=2, old=1, forked=1, topic=1, header=1, attribute=1)
        shut_down(worker)

        stored = attempts(books)
        [long_id] = (id for id in stored if id.startswith("long"))
        described = {
            id: [(row.username, row.project, row.resource_pool, row.slots) for row in rows]
            for id, rows in stored.items()
        }
        anonymous = ("unknown", None, "celery", 1)
        assert described == {
            "header": [("bo", "vision", "gpu", 2)],
            "attribute": [("unknown", "vision", "gpu", 4)],
            "first": [("ada", None, "celery", 3)],
            "second": [("ada", None, "celery", 1)],
            **{id: [("unknown", "p", "celery", 1)] for id in ("part0", "part1", "sum")},
            **{id: [("cy", None, "celery", 1)] for id in ("bad1", "bad2")},
            **{id: [anonymous] for id in ("text", long_id, "forked", "old")},
            "topic": [("unknown", None, "feeds", 1)],
            "twice": [anonymous] * 2,
            "bare": [("di", None, "celery", 1)] * 2,
        }
        assert {row.outcome for rows in stored.values() for row in rows} == {"completed", "retried"}
        [header], [second] = stored["header"], stored["second"]
        assert (json.loads(header.resources), json.loads(header.labels)) == (
            {"gpu": 2},
            {"run": "7"},
        )
        assert (second.name, second.parent_id, second.nodes) == ("work", "first", '["w1@here"]')

        # A wait begins when the task is sent, or else when the worker fetches it.
        for id in ("header", "topic", "forked"):
            [row] = stored[id]
            assert before < row.request_time.timestamp() < after
        unstamped, _retry = stored["bare"]
        assert unstamped.request_time.timestamp() > worker_started
        [first_run] = site.runs()["first"]
        assert second.request_time.timestamp() > first_run.end

        for log in (warnings, site.log()):
            assert log.count("the Celery task work is counted without its slots: ") == 1
            assert log.count("has 'user' in its header 'accounting'") == 1
            assert log.count("its header 'accounting', which is a str, not a dict") == 1
            assert "Traceback" not in log
        assert_sound(books)


def test_each_copy_of_a_message_is_an_attempt(sqlite_books, tmp_path):
    with Site(tmp_path, sqlite_books.url) as site:
        site.worker("--pool=solo", "--queues=archive")
        site.worker("--pool=solo", "--queues=index", name="w2")
        site.submit("work.apply_async(task_id='both', queue='index', routing_key='any')")
        await_outcomes(sqlite_books, {"both": ["completed", "completed"]})
        places = {(row.resource_pool, row.nodes) for row in attempts(sqlite_books)["both"]}
        assert places == {("archive", '["w1@here"]'), ("index", '["w2@here"]')}


def test_a_spawned_child_passes_the_payer_on(sqlite_books, tmp_path):
    with Site(tmp_path, sqlite_books.url) as site:
        site.submit("""
            first = work.si().set(task_id="first", headers={"accounting": {"username": "ada"}})
            (first | work.si().set(task_id="second")).delay()
        """)
        site.worker("--concurrency=1", worker_pool_start_method="spawn")
        await_outcomes(sqlite_books, {"first": ["completed"], "second": ["completed"]})
        assert sqlite_books.one("SELECT DISTINCT username FROM allocations") == "ada"


def test_two_apps_in_a_process_keep_apart(sqlite_books, tmp_path):
    with Site(tmp_path, sqlite_books.url) as site:
        site.submit("""
            from celery.contrib.testing.worker import start_worker

            other, bare = (Celery(name, broker=app.conf.broker_url) for name in ("other", "bare"))
            for _again in range(2):
                install(other, os.environ["TEST_LEDGER"], source="other", spool=HOME / "spool")
            other.conf.task_default_queue = "other"
            # Celery has one event loop for the process, and two workers would both run it.
            options = {"perform_ping_check": False, "use_eventloop": False, "shutdown_timeout": 60}
            with start_worker(app, **options), start_worker(other, **options):
                bare.send_task("work", task_id="unseen", queue="nowhere")
                app.send_task("work", task_id="ours")
                other.send_task("work", task_id="theirs")
                while (HOME / "tasks.jsonl").read_text().count('"end"') < 2:
                    time.sleep(0.05)
        """)
    assert sorted(sqlite_books.sql("SELECT source, task_id, outcome FROM allocations")) == [
        ("celery", "ours", "completed"),
        ("other", "theirs", "completed"),
    ]


def test_the_example_of_the_manual_runs(sqlite_books, tmp_path):
    page = (ROOT / "docs/celery.md").read_text()
    blocks = re.findall(r"^```py\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    with Site(tmp_path, sqlite_books.url) as site:
        example = "".join(blocks).replace("redis://localhost", site.broker)
        example = example.replace("postgresql://accounting@db/ledger", sqlite_books.url)
        site.submit(f"os.environ['XDG_STATE_HOME'] = str(HOME)\n{example}")
    described = sqlite_books.one("SELECT username, project, slots, resource_pool FROM allocations")
    assert described == ("ada", "speech", 2, "gpu")
    [folder] = (tmp_path / "accounting-spools").iterdir()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


@pytest.mark.parametrize("pool", ["prefork", "threads"])
def test_celerys_own_work_around_a_function_is_not_billed(pool, sqlite_books, tmp_path):
    with Site(tmp_path, sqlite_books.url) as site:
        site.worker(f"--pool={pool}", "--concurrency=1")
        site.submit("slow_to_wrap_up.apply_async(task_id='a')")
        await_outcomes(sqlite_books, {"a": ["completed"]})
        [row], [run] = attempts(sqlite_books)["a"], site.runs()["a"]
        assert seconds_held(row) == pytest.approx(run.end - run.start, abs=1)


def test_a_worker_that_reads_a_result_late_bills_no_more(sqlite_books, tmp_path):
    books = sqlite_books
    with Site(tmp_path, books.url) as site:
        worker = site.worker("--concurrency=1")
        site.submit("gated.apply_async(['open'], task_id='running')")
        eventually(lambda: states(books) == {"running": "running"})
        worker.send_signal(signal.SIGSTOP)  # Its main process stalls so while its broker is down.
        (tmp_path / "open").touch()
        site.await_ends(running=1)
        [run] = site.runs()["running"]
        eventually(lambda: time.time() > run.end + 2 * HEARTBEAT)
        worker.send_signal(signal.SIGCONT)

        await_outcomes(books, {"running": ["completed"]})
        [row] = attempts(books)["running"]
        assert row.end_time.timestamp() == pytest.approx(run.end, abs=HEARTBEAT)


def test_what_a_worker_drops_with_its_connection_stops_waiting(sqlite_books, tmp_path):
    books = sqlite_books
    with Site(tmp_path, books.url) as site:
        site.submit("""
            gated.apply_async(["never"], task_id="running")
            work.apply_async(task_id="fetched")
        """)
        site.worker("--concurrency=1")
        eventually(lambda: site.runs()["running"] and site.log().count("received") == 2)
        site.submit("""
            import redis
            redis.from_url(app.conf.broker_url).client_kill_filter(_type="normal")
        """)
        eventually(lambda: outcomes(books).get("fetched", [])[:1] == ["requeued"])
        assert outcomes(books)["running"] == [None]


def test_a_countdown_is_the_blocked_part_of_a_wait_from_the_sending(sqlite_books, tmp_path):
    books = sqlite_books
    with Site(tmp_path, books.url) as site:
        site.submit("""
            from datetime import UTC, datetime
            work.apply_async(task_id="soon", countdown=0.5)
            work.apply_async(task_id="overdue", countdown=-60)
            work.apply_async(task_id="never", eta=datetime(2500, 1, 1, tzinfo=UTC))
            by_exchange = {"exchange": "celery", "routing_key": "celery"}
            work.apply_async(task_id="tomorrow", countdown=86400, **by_exchange)
        """)
        assert (states(books)["never"], "tomorrow" in states(books)) == ("blocked", False)
        site.worker("--pool=solo")
        done = {"soon": ["completed"], "overdue": ["completed"]}
        await_outcomes(books, done | {"never": [None], "tomorrow": [None]})
        eventually(lambda: states(books) == {"never": "blocked", "tomorrow": "blocked"})

    stored = {id: row for id, [row] in attempts(books).items()}
    for id, countdown in (("soon", 0.5), ("tomorrow", 86400)):
        blocked_for = stored[id].eligible_time - stored[id].request_time
        assert blocked_for.total_seconds() == pytest.approx(countdown, abs=0.4)
    assert (stored["soon"].blocked_by, stored["overdue"].blocked_by) == ("delay", None)


def test_a_shutdown_leaves_nothing_open(sqlite_books, tmp_path):
    books = sqlite_books
    with Site(tmp_path, books.url) as site:
        site.submit("""
            gated.apply_async(["open"], task_id="finishes")
            stubborn.apply_async(task_id="handed on")
        """)
        worker = site.worker("--concurrency=1")
        eventually(lambda: site.runs()["finishes"] and site.log().count("received") == 2)
        worker.terminate()
        eventually(lambda: "Warm shutdown" in site.log())
        [run] = site.runs()["finishes"]
        eventually(lambda: time.time() > run.start + 2)
        (tmp_path / "open").touch()
        assert worker.wait(120) == 0
        assert outcomes(books) == {"finishes": ["completed"], "handed on": ["requeued"]}

        worker = site.worker("--concurrency=1")
        eventually(lambda: states(books) == {"handed on": "running"})
        worker.send_signal(signal.SIGQUIT)
        worker.wait(120)
        assert outcomes(books)["handed on"] == ["requeued", "lost"]


def test_tasks_run_although_the_plugin_cannot_have_its_spool(sqlite_books, tmp_path):
    (tmp_path / "spool").write_text("a file is in the way")
    with Site(tmp_path, sqlite_books.url) as site:
        site.worker("--pool=solo")
        warnings = site.submit("for id in 'ab': work.apply_async(task_id=id)")
        site.await_ends(a=1, b=1)
        for log in (warnings, site.log()):
            assert log.count("are not being recorded: cannot make the spool's folder") == 1
            assert "Traceback" not in log


def test_a_recovery_of_the_whole_source_harms_no_live_task(sqlite_books, tmp_path):
    books = sqlite_books
    with Site(tmp_path, books.url) as site, Ledger(books.url) as ledger:
        site.worker("--pool=threads", "--queues=celery")
        site.submit(
            "gated.apply_async(['open'], task_id='live'); train.apply_async(task_id='late')"
        )
        eventually(lambda: states(books) == {"live": "running", "late": "pending"})
        [sent] = attempts(books)["late"]
        ledger.recorder("celery").recover()
        eventually(lambda: states(books) == {"live": "running"})

        (tmp_path / "open").touch()
        site.worker("--pool=solo", "--queues=gpu", name="w2")
        await_outcomes(books, {"live": ["completed"], "late": ["completed"]})
        [late] = attempts(books)["late"]
        assert books.stats(late.allocation_id)["QUEUED"] == (
            sent.request_time,
            late.start_time,
            "granted",
        )
