"""What a master pays: for a call, for a heartbeat, and for sharing the database."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from functools import partial
from statistics import median, quantiles
from typing import Any

from accounting import Ledger, Recorder
from accounting.model.times import to_datetime
from benchmarks import workload
from benchmarks.harness import Bench, agree, at_most, row, shown, timed
from benchmarks.workload import Job

_EVENTS = """
    CREATE TABLE events (
        id text, event text, at timestamp with time zone, username text, resource_pool text,
        slots integer, PRIMARY KEY (id, event))
"""
_IN_ORDER = (
    "SELECT count(*) FROM allocations WHERE request_time <= start_time AND start_time <= end_time"
)


def calls(bench: Bench) -> None:
    jobs = list(workload.jobs(bench.seed, 3000 if bench.full else 300, [0]))
    for kind in bench.kinds:
        _one_call(bench, kind, jobs, spooled=False)
    _one_call(bench, "PostgreSQL", jobs, spooled=True)
    for kind in bench.kinds:
        _drain(bench, kind)


def holds(bench: Bench) -> None:
    for kind in bench.kinds:
        _open_holds(bench, kind)


def beside(url: str, work: str, *arguments: object) -> None:
    """How long a live recorder's calls take while a command runs."""
    with Ledger(url) as ledger:
        ledger.migrate()
        recorder = ledger.recorder("live")

        def call(number: int) -> float:
            time.sleep(0.005)
            return timed(partial(recorder.queued, f"live{number}", username="ada"))

        alone = [call(-number) for number in range(1, 201)]
        times: list[float] = []
        command = [sys.executable, "-m", "accounting", *map(str, arguments), "--db", url]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                times.append(call(len(times)))
        agree("the command's exit status", [[process.returncode]], [[0]])
        ledger.forget(source="live")
    ours, longest = f"{shown(_p99(times))} at p99", f"{shown(max(times))} at worst"
    against = f"{shown(_p99(alone))} at p99, alone"
    row(f"A recorder call during {work}", ours, against, longest, "under 1 s", max(times) < 1)


def _calls(recorder: Recorder, jobs: list[Job]) -> Iterator[tuple[Job, str, Callable[[], None]]]:
    """Each job's three calls, with a hundred jobs open at a time."""
    for offset in range(0, len(jobs), 100):
        for event in ("queued", "allocated", "released"):
            for job in jobs[offset : offset + 100]:
                details = job.description if event == "queued" else {}
                yield job, event, partial(getattr(recorder, event), job.id, **details)


def _one_call(bench: Bench, kind: str, jobs: list[Job], *, spooled: bool) -> None:
    url = bench.database(kind)
    with Ledger(url) as ledger, closing(bench.connect(url)) as raw:
        ledger.migrate()
        if kind == "SQLite":
            raw.execute("PRAGMA synchronous = FULL")
        raw.execute(_EVENTS)
        marks = ", ".join(["?" if kind == "SQLite" else "%s"] * 6)
        insert = partial(raw.cursor().execute, f"INSERT INTO events VALUES ({marks})")
        recorder = ledger.recorder(spool=bench.folder / "calls.spool" if spooled else None)
        ours, theirs = [], []
        every = list(_calls(recorder, jobs))
        # They take turns, so that both meet the same moods of the disk.
        for turn in (every[offset : offset + 300] for offset in range(0, len(every), 300)):
            ours += [timed(call) for *_, call in turn]
            recorder.flush()
            for job, event, _ in turn:
                now: Any = datetime.now(UTC)
                values = job.id, event, str(now) if kind == "SQLite" else now, *job[1:3], job.slots
                theirs.append(timed(partial(insert, values)))
        agree(
            "the calls",
            bench.sql(url, _IN_ORDER),
            bench.sql(url, "SELECT count(*) / 3 FROM events"),
        )
    work = f"One recorder call{' with a spool' * spooled}, {kind}"
    name, note = f"a raw `INSERT` (p99 {shown(_p99(theirs))})", f" (p99 {shown(_p99(ours))})"
    at_most(work, median(ours), name, median(theirs), 0.2 if spooled else 2, note)


def _drain(bench: Bench, kind: str) -> None:
    url, spool = bench.database(kind), bench.folder / f"{kind}.spool"
    jobs = [it for it in workload.jobs(bench.seed, bench.scaled(5480), range(10)) if it.end]
    with Ledger(bench.folder / "down.db") as down:
        recorder = down.recorder(spool=spool)
        events = workload.record(recorder, jobs, 0, workload.midnight(100))
        recorder.close(0)
    with Ledger(url) as ledger:
        ledger.migrate()
        rate = events / timed(lambda: ledger.recorder(spool=spool).flush(600))
    agree("the drained spool", bench.sql(url, _IN_ORDER), [[len(jobs)]])
    work = f"Draining a spool of {events:,} events, {kind}"
    row(work, shown(events / rate), "", f"{rate:,.0f} a second", "20,000", rate >= 20_000)
    bench.disk(url, f"recorded, not rolled up, {kind}")


def _open_holds(bench: Bench, kind: str) -> None:
    numbers = bench.scaled(100_000), bench.scaled(10_000), 10
    urls = [bench.database(kind) for _ in numbers]
    with ExitStack() as stack:
        ledgers = [stack.enter_context(Ledger(url)) for url in urls]
        recorders = []
        for ledger, number in zip(ledgers, numbers, strict=True):
            ledger.migrate()
            recorders.append(ledger.recorder())
            for job in workload.jobs(bench.seed, number, [0]):
                recorders[-1].allocated(job.id, at=to_datetime(job.request), **job.description)
        for url in urls:
            bench.settle(url)
        beats = [[timed(it.heartbeat) for it in recorders] for _ in range(300)]
        for ledger in ledgers:
            ledger.aggregate_day(workload.day_named(0))
        days = map(workload.day_named, range(1, 6))
        nights = [[timed(partial(it.aggregate_day, day)) for it in ledgers] for day in days]
    total = "SELECT max(seconds) FROM resource_aggregates WHERE aggregation_type = 'total'"
    held = "SELECT sum(slots) * 86400 FROM allocations"
    agree("open holds", bench.sql(urls[0], total), bench.sql(urls[0], held))
    many, _, few = map(median, zip(*beats, strict=True))
    at_most(f"`heartbeat()` with {numbers[0]:,} open holds, {kind}", many, "with 10", few, 1.5)
    many, tenth, _ = map(median, zip(*nights, strict=True))
    at_most(f"One night with {numbers[0]:,} open holds, {kind}", many, "a tenth", tenth, 15)


def _p99(times: list[float]) -> float:
    return quantiles(times, n=100, method="inclusive")[-1]
