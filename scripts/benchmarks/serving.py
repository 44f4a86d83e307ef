"""A real server on a year's ledger: each view's data, many readers at once, and events by HTTP."""

import gzip
import json
import random
import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import count, cycle
from statistics import median
from typing import NamedTuple

from accounting import Ledger
from accounting.access.answers import Answers
from accounting.model.times import SECOND, system_clock
from accounting.store.engine.database import Database
from benchmarks import billing, table, views, workload
from benchmarks.harness import Bench, agree, timed
from benchmarks.recording import fill_spool, p99
from benchmarks.server_process import Client, serving
from benchmarks.table import duration
from benchmarks.views import Question
from benchmarks.workload import DAYS, Job, midnight

_USER = "user0"  # The busiest. Their project lies under the manager's faculty.
_VIEWERS = {"an admin": None, "a manager": billing.MANAGER, "a user": _USER}
_READERS = 50
_SMALL_BATCH = 500
_BATCH = 5000  # Events. A spool delivers about as many at a time.


class _Server(NamedTuple):
    """The server under test."""

    kind: str
    url: str  # Of its database.
    address: str
    tokens: dict[str, str]  # By the keys of `_VIEWERS`.

    def client(self, role: str = "an admin") -> "closing[Client]":
        return closing(Client(self.address, self.tokens[role]))


class _Pair(NamedTuple):
    """The seconds that one view's data takes."""

    by_http: float
    in_python: float

    @property
    def ratio(self) -> float:
        return self.by_http / self.in_python


class _Recording(NamedTuple):
    """The seconds of each request that a master has sent."""

    single_events: list[float]
    batches: list[float]


def run(bench: Bench, kind: str, url: str) -> None:
    """Measure a server on a year whose months are closed. This adds sources to the ledger."""
    with Ledger(url) as ledger, serving(url) as address:
        tokens = {
            role: ledger.add_token(role, username=viewer, admin=viewer is None)
            for role, viewer in _VIEWERS.items()
        }
        server = _Server(kind, url, address, tokens)
        ledger.aggregate_day()  # The server goes by the real clock.
        _start_a_busy_day(bench, ledger)
        bench.settle(url)
        questions = _views_of_the_user(bench, url)
        _report_views(bench, server, questions)
        _report_readers(bench, server, questions)
        _report_batches(bench, server, ledger)


def _start_a_busy_day(bench: Bench, ledger: Ledger) -> None:
    """Have a live master with a day's jobs open, two thirds of them running."""
    master = ledger.recorder("today", spool=bench.folder / "today.spool", heartbeat_every=30)
    jobs = list(workload.jobs(bench.seed, bench.scaled(5480), [0]))
    for pool in {job.resource_pool for job in jobs}:
        master.capacity(pool, slots=len(jobs))
    for number, job in enumerate(jobs):
        master.queued(f"today{number}", **job.description)
        if number % 3:
            master.allocated(f"today{number}")
    master.heartbeat()
    master.flush(600)


def _views_of_the_user(bench: Bench, url: str) -> dict[str, list[Question]]:
    """The views, about a task and a line of the user's, which all three roles may see."""
    theirs = f"username = '{_USER}'"
    task = bench.value(
        url, f"SELECT max(allocation_id) FROM allocations WHERE {theirs} AND source = 'bench'"
    )
    line = bench.value(
        url, f"SELECT min(line) FROM charges WHERE {theirs} AND period = '{views.MONTH}'"
    )
    return views.views(task, line)


# Each view


def _report_views(bench: Bench, server: _Server, asked: dict[str, list[Question]]) -> None:
    """A row for each view, with the times of the role whose ratio is the worst."""
    seconds = 1.5 if bench.full else 0.02
    with closing(Database(server.url, None)) as database:
        answers = {
            role: Answers(database, system_clock, viewer, open_queue=False)
            for role, viewer in _VIEWERS.items()
        }
        for role in _VIEWERS:
            _check_usage(bench, server, role)
        for name, questions in asked.items():
            _time_view(server, "a user", answers["a user"], questions, 0)  # To warm the caches.
            pairs = {
                role: _time_view(server, role, answers[role], questions, seconds)
                for role in _VIEWERS
            }
            worst = max(pairs, key=lambda role: pairs[role].ratio)
            ratios = ", ".join(f"{pair.ratio:.2f}" for pair in pairs.values())
            table.row(
                f"{name}, {server.kind}",
                duration(pairs[worst].by_http),
                baseline=f"{duration(pairs[worst].in_python)}, its Python call, as {worst}",
                result=f"{ratios} times (admin, manager, user)",
            )


def _time_view(
    server: _Server, role: str, answers: Answers, questions: list[Question], seconds: float
) -> _Pair:
    """The median times of a view. The two sides take turns, at least once, for about so long."""
    by_http: list[float] = []
    in_python: list[float] = []
    ends = time.monotonic() + seconds
    with server.client(role) as client:
        while not by_http or time.monotonic() < ends:
            by_http.append(timed(lambda: [client.get(question.path) for question in questions]))
            in_python.append(timed(lambda: [question.call(answers) for question in questions]))
    return _Pair(median(by_http), median(in_python))


def _check_usage(bench: Bench, server: _Server, role: str) -> None:
    """Stop unless the server gives this role the hours that SQL gives it."""
    visible = {
        "an admin": "1 = 1",
        "a manager": f"username = '{billing.MANAGER}' OR project IN ({_projects_of_the_manager()})",
        "a user": f"username = '{_USER}'",
    }
    by_sql = bench.sql(
        server.url,
        "SELECT username, CAST(sum(seconds) / 3600 AS float8) FROM usage_daily WHERE resource = "
        f"'slots' AND date <= '{workload.day_named(DAYS - 1)}' AND ({visible[role]}) GROUP BY 1",
    )
    with server.client(role) as client:
        rows = client.get(views.USAGE_BY_USER.path).json()
    agree(f"usage as {role}", [(row["username"], row["hours"]) for row in rows], by_sql)


def _projects_of_the_manager() -> str:
    return ", ".join(f"'project{number}'" for number in range(0, billing.PROJECTS, 2))


# Many readers at once


def _report_readers(bench: Bench, server: _Server, asked: dict[str, list[Question]]) -> None:
    """Report how long recording takes while readers ask for view after view, with no pause."""
    paths = [question.path for questions in asked.values() for question in questions]
    seconds = 30 if bench.full else 1
    has_ended = threading.Event()

    def read(reader: int, role: str) -> list[float]:
        """The time of each request of one reader."""
        choice = random.Random(f"{bench.seed}/{reader}").choice
        times = []
        with server.client(role) as client:
            while not has_ended.is_set():
                times.append(timed(partial(client.get, choice(paths))))
        return times

    alone = _time_recording(bench, server, "alone", seconds / 5)
    with ThreadPoolExecutor(_READERS) as pool:
        readers = pool.map(read, range(_READERS), cycle(_VIEWERS))
        try:
            crowded = _time_recording(bench, server, "crowded", seconds)
        finally:
            has_ended.set()
        waits = [wait for of_one_reader in readers for wait in of_one_reader]
    table.row(
        f"A request of one of {_READERS} readers that never pause, {server.kind}",
        _median_and_p99(waits),
        result=f"no error in {len(waits):,}",
    )
    for work, among_readers, without in (
        ("One event", crowded.single_events, alone.single_events),
        (f"A batch of {_SMALL_BATCH:,} events", crowded.batches, alone.batches),
    ):
        table.row(
            f"{work} by HTTP among those readers, {server.kind}",
            _median_and_p99(among_readers),
            baseline=f"{_median_and_p99(without)}, alone",
            result=f"{duration(max(among_readers))} at worst",
        )


def _time_recording(bench: Bench, server: _Server, source: str, seconds: float) -> _Recording:
    """Send a few single events and then a batch, again and again for so long."""
    times = _Recording(single_events=[], batches=[])
    numbers = count()
    [job] = workload.jobs(bench.seed, 1, [0])

    def send(events: int) -> float:
        # Each ends at once, so that the readers' views do not grow.
        calls = []
        for _ in range(0, events, 2):
            id, now = f"{source}{next(numbers)}", system_clock()
            calls.append(workload.Call("released", id, now, {}))
            calls.append(workload.Call("queued", id, now, job.description))
        body = _as_lines(source, calls[:events])
        time.sleep(0.01)
        return timed(partial(master.post_events, body))

    ends = time.monotonic() + seconds
    with server.client() as master:
        while time.monotonic() < ends or len(times.batches) < 2:
            times.single_events.extend(send(1) for _ in range(20 if bench.full else 5))
            times.batches.append(send(_SMALL_BATCH))
    stored = f"SELECT count(*) FROM accounting_records WHERE source = '{source}'"
    agree("the events among readers", bench.sql(server.url, stored), [[next(numbers)]])
    return times


def _median_and_p99(times: list[float]) -> str:
    return f"{duration(median(times))} (p99 {p99(times)})"


# Batches of events


def _report_batches(bench: Bench, server: _Server, ledger: Ledger) -> None:
    """Report the same events by HTTP, beside a spool that drains straight into the same ledger."""
    per_day = 5480 if bench.full else 250
    days = range(DAYS, DAYS + 10)
    jobs = [job for job in workload.jobs(bench.seed, per_day, days) if job.end]
    direct = _drain(bench, ledger, "drained", jobs)
    with Ledger(server.address, token=server.tokens["an admin"]) as remote:
        drained_by_http = _drain(bench, remote, "remote", jobs)
    calls = list(workload.calls(jobs, 0, midnight(2 * DAYS)))
    bodies = [
        gzip.compress(_as_lines("posted", calls[first : first + _BATCH]))
        for first in range(0, len(calls), _BATCH)
    ]
    with server.client() as master:
        posted = sum(timed(partial(master.post_events, body)) for body in bodies)

    totals = "SELECT count(*), CAST(sum(end_us - start_us) AS float8) FROM accounting_records"
    true = [len(jobs), float(sum((job.end or 0) - job.start for job in jobs))]
    for source in ("drained", "remote", "posted"):
        agree(source, bench.sql(server.url, f"{totals} WHERE source = '{source}'"), [true])
    for work, seconds in (
        (f"{len(calls):,} events by HTTP, in gzipped batches of {_BATCH:,}", posted),
        ("The same from a Python master's spool, by HTTP", drained_by_http),
    ):
        table.row(
            f"{work}, {server.kind}",
            f"{len(calls) / seconds:,.0f} a second",
            baseline=f"{len(calls) / direct:,.0f} a second, a spool's drain with no server",
            result=f"{direct / seconds:.2f} of that rate",
        )


def _drain(bench: Bench, ledger: Ledger, source: str, jobs: list[Job]) -> float:
    """The seconds in which a full spool of these jobs is delivered."""
    spool = bench.folder / f"{source}.spool"
    fill_spool(spool, source, jobs)
    began = time.perf_counter()
    with closing(ledger.recorder(source, spool=spool)) as recorder:
        recorder.flush(600)
        return time.perf_counter() - began


def _as_lines(source: str, calls: Iterable[workload.Call]) -> bytes:
    common = {"source": source, "started": midnight(0) // SECOND}
    events = (
        {"event": call.method, **common, "at": call.at.isoformat(), "id": call.id, **call.keywords}
        for call in calls
    )
    return "\n".join(map(json.dumps, events)).encode()
