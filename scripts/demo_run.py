"""Runs one workload through the demo master twice, with and without restarts, and compares.

It takes place in the last days of the past month, which is then billed.
"""

import random
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

import pendulum

from accounting import Ledger
from accounting.model.months import Month
from demo_bill import close_and_write_statement
from demo_master import Job, Master, Pool

DAYS = 4
TICK = timedelta(minutes=15)
TICKS = DAYS * timedelta(days=1) // TICK
RESTARTS = 12
PROJECTS = {"research": "theory", "speech": "dictation", "vision": "imaging"}  # By user.
GPUS, CORES = Pool("gpu", 8, {"gpu": 1}), Pool("cpu", 32, {"cpu": 1})
REPORT = Path("demo-report.html")

QUERY = """\
SELECT date, aggregation_type, aggregation_key, round(seconds / 3600, 2) AS hours
FROM resource_aggregates
WHERE aggregation_type = 'username' OR aggregation_key = 'total'
ORDER BY date, aggregation_type DESC, aggregation_key"""


def workload(start: datetime) -> list[Job]:
    """The same 90 jobs each time, in the order of their arrival."""
    dice = random.Random(1)
    jobs = []
    for number in range(90):
        pool, sizes = dice.choice([(GPUS, [1, 2, 4]), (CORES, [2, 8, 16])])
        user = dice.choice(list(PROJECTS))
        submitted = start + dice.random() * TICKS * TICK
        duration = timedelta(hours=dice.uniform(0.5, 10))
        slots = dice.choice(sizes)
        job = Job(f"job-{number}", user, PROJECTS[user], pool, slots, duration, submitted)
        job.name = "train" if pool == GPUS else "simulate"
        if number % 11 == 0:
            job.outcome = "failed"
        jobs.append(job)
    return sorted(jobs, key=lambda job: job.submitted)


def simulate(path: Path, start: datetime, restarts: set[int]) -> None:
    """Run the workload into a new ledger. The master restarts at the ticks in `restarts`."""
    now = start
    arrivals = workload(start)

    def clock() -> datetime:
        return now

    with Ledger(path, clock=clock) as ledger:
        ledger.migrate()
        master = Master(ledger, [GPUS, CORES], [], clock)
        for tick in range(TICKS + 1):
            now = start + tick * TICK
            if tick in restarts:
                master = Master(ledger, master.pools, master.jobs, clock)
                repeat_old_mistakes(master)
            while arrivals and arrivals[0].submitted <= now:
                master.submit(arrivals.pop(0))
            master.tick()


def repeat_old_mistakes(master: Master) -> None:
    """Send a request time of year 1 and a second grant, for each job that is running.

    These calls once booked 674 years of waiting.
    """
    for job in master.jobs:
        if job.started:
            master.recorder.restored(job.id, request_time=datetime.min)
            master.recorder.allocated(job.id)


def aggregate_day(path: Path, last: date) -> None:
    print(f"$ aggregate-day --to {last} --db {path.name}", flush=True)
    program = Path(sys.executable).with_name("aggregate-day")
    subprocess.run([program, "--to", str(last), "--db", path.name], cwd=path.parent, check=True)


def print_query(path: Path) -> None:
    print(f"\n{QUERY};\n")
    print(f"{'date':<12}{'aggregation_type':<18}{'aggregation_key':<17}{'hours':>7}")
    for day, kind, key, hours in query(path, QUERY):
        print(f"{day:<12}{kind:<18}{key:<17}{hours:>7.2f}")
    print("\nHours are slot-hours. Under `queued` they are the mean wait.\n")


def print_efficiency(path: Path, last: date) -> None:
    arguments = ["efficiency", "--by", "user", "--jobs", "3", "--to", str(last), "--db", path.name]
    print(f"$ accounting {' '.join(arguments)}", flush=True)
    program = Path(sys.executable).with_name("accounting")
    subprocess.run([program, *arguments], cwd=path.parent, check=True)
    print()


def tables_are_equal(calm: Path, restarted: Path) -> bool:
    """Compare the daily tables of the two ledgers, and print a line on each."""
    all_equal = True
    for table in ("resource_aggregates", "usage_daily", "queue_daily"):
        sql = f"SELECT * FROM {table} ORDER BY 1, 2, 3, 4"
        expected, found = query(calm, sql), query(restarted, sql)
        equal = bool(found) and found == expected
        verdict = "identical to" if equal else "DIFFERENT from"
        print(f"{table}: {len(found)} rows, {verdict} the run with no restarts")
        all_equal &= equal
    return all_equal


def query(path: Path, sql: str) -> list[Any]:
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(sql).fetchall()


def main() -> int:
    end_of_month = pendulum.today("UTC").start_of("month")
    start = datetime.fromisoformat(end_of_month.subtract(days=DAYS).isoformat())
    month = Month.of(start.date())
    print(f"Simulating {DAYS} days of a cluster twice: calm, and with {RESTARTS} restarts.\n")
    with tempfile.TemporaryDirectory() as folder:
        calm, restarted = Path(folder, "calm.db"), Path(folder, "restarted.db")
        simulate(calm, start, set())
        simulate(restarted, start, set(random.Random(2).sample(range(1, TICKS), RESTARTS)))
        aggregate_day(calm, month.last)
        aggregate_day(restarted, month.last)
        print_query(restarted)

        with Ledger(restarted, clock=lambda: start + TICKS * TICK) as ledger:
            ledger.report(to_day=month.last).save(REPORT)
        print(f"$ accounting report --out {REPORT}\nOpen it in a browser.\n")
        close_and_write_statement(restarted, month)
        print_efficiency(restarted, month.last)

        return 0 if tables_are_equal(calm, restarted) else 1


if __name__ == "__main__":
    sys.exit(main())
