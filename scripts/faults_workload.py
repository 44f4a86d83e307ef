"""The seeded work of the fault run, and the processes that do it."""

import contextlib
import io
import logging
import random
import sys
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Engine, create_engine, text
from sqlalchemy.exc import OperationalError

from accounting import Ledger, LedgerError, Recorder
from accounting.cli.main import accounting

BEGINS = datetime(2020, 1, 1, tzinfo=UTC)
STEP = timedelta(minutes=7)
JOBS_PER_FILE = 7000  # More than one transaction's worth.
_PACE = 0.02


class Call(NamedTuple):
    method: str
    id: str | None
    details: dict[str, Any]


class Writer(NamedTuple):
    """Writers of one source make the same calls, as masters that overlap in a failover do."""

    number: int
    source: str
    route: str  # direct, spool or bound


def script(seed: int, source: str) -> Iterator[Call]:
    """A master's calls, without end. Call number n is made at `time_of(n)`."""
    rng = random.Random(f"{seed}/{source}")
    waiting: list[str] = []
    running: list[str] = []
    yield Call("heartbeat", None, {})
    for number in count():
        roll = rng.random()
        if roll < 0.28 and waiting:
            running.append(waiting.pop(rng.randrange(len(waiting))))
            yield Call("allocated", running[-1], {})
        elif roll < 0.28 + min(0.02 * len(running), 0.4) and running:
            yield Call("released", running.pop(rng.randrange(len(running))), {"outcome": "done"})
        elif roll > 0.9:
            yield Call("heartbeat", None, {})
        elif len(waiting) > 8:
            yield Call("released", waiting.pop(0), {})
        else:
            waiting.append(f"a{number}")
            owner = {"username": f"user{rng.randrange(5)}", "resource_pool": rng.choice("xy")}
            yield Call("queued", waiting[-1], {**owner, "slots": rng.randint(1, 8)})


def time_of(number: int) -> datetime:
    return BEGINS + number * STEP


def make(recorder: Recorder, call: Call) -> None:
    getattr(recorder, call.method)(*filter(None, [call.id]), **call.details)


def write_log(path: Path, seed: int, number: int) -> None:
    """An SWF file that shares a thousand jobs with the one before."""
    lines = [f"; UnixStartTime: {BEGINS.timestamp():.0f}", "; Computer: imported"]
    first = number * (JOBS_PER_FILE - 1000) + 1
    for job in range(first, first + JOBS_PER_FILE):
        rng = random.Random(seed << 32 | job)
        submit, wait, run = (rng.randrange(n) for n in (20 * 86400, 5000, 100_000))
        cpus, user = rng.randint(1, 64), rng.randrange(5)
        lines.append(f"{job} {submit} {wait} {run} {cpus} -1 -1 -1 -1 -1 1 {user} 1 1 1 1 -1 -1")
    path.write_text("\n".join(lines) + "\n")


def engine_of(url: str) -> Engine:
    return create_engine(url.replace("postgresql:", "postgresql+psycopg:"), pool_pre_ping=True)


def command(*arguments: str) -> None:
    """Run `accounting` in this process. Exit status 3 is a failure that no fault explains."""
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as said,
    ):
        status = accounting(arguments)
    if status and "cannot use the database" not in said.getvalue():
        print(said.getvalue(), file=sys.stderr)
        status = 3
    sys.exit(status)


def master(url: str, folder: Path, seed: int, writer: Writer, done: Any, goal: Any) -> None:
    """Go on from the first call that was never acknowledged, until `goal` of them have been.

    `done` is shared memory, and counts the calls that returned. A bound writer keeps its count in
    the transaction of each call instead. Nothing acknowledged is ever said again: a restore gives
    no times and no description, so an event that the ledger lost would stay lost.
    """
    logging.disable(logging.WARNING)
    engine = engine_of(url)

    def position() -> int:
        with engine.connect() as connection:
            query = text("SELECT done FROM host_progress WHERE writer = :writer")
            return int(connection.execute(query, {"writer": writer.number}).scalar_one())

    def bound(call: Call, number: int) -> None:
        with engine.begin() as connection:
            step = text("UPDATE host_progress SET done = :n + 1 WHERE writer = :w AND done = :n")
            if connection.execute(step, {"n": number, "w": writer.number}).rowcount:
                make(recorder.bind(connection), call)

    if writer.route == "bound":
        done.value = _persist(position)
    calls = script(seed, writer.source)
    still_open = {call.id: call.method for call in islice(calls, done.value) if call.id}
    spool = folder / f"{writer.number}.spool" if writer.route == "spool" else None
    with Ledger(url, clock=lambda: time_of(done.value)) as ledger:
        recorder = ledger.recorder(writer.source, spool=spool, timeout=5)
        for id, last in still_open.items():
            if last != "released":
                _persist(recorder.restored, id, request_time=None)
        _persist(recorder.recover)
        while done.value < goal.value:
            if writer.route == "bound":
                _persist(bound, next(calls), done.value)
            else:
                _persist(make, recorder, next(calls))
            done.value += 1
            time.sleep(_PACE if goal.value == sys.maxsize else 0)
        _persist(recorder.heartbeat, at=time_of(done.value + 1))
        sys.exit(0 if recorder.flush(120) and not recorder.backlog().rejected else 3)


def _persist(action: Callable[..., Any], *arguments: object, **options: object) -> Any:
    while True:
        try:
            return action(*arguments, **options)
        except (LedgerError, OperationalError) as error:
            if "refused the data" in str(error):
                raise
            time.sleep(0.1)
