"""Wrote the files in this folder, with release 0001 installed. They are never written again.

    python write.py POSTGRESQL_URL

The ledger has open, lost and imported records, changes that no roll-up has taken, revisions, and
month and year sums. The spool holds every kind of call, and none has been delivered.
"""

import gzip
import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import client

from accounting import Ledger

HERE = Path(__file__).parent


def write_ledger(url, folder):
    clock = client.Clock("2023-12-28 08:00")
    with Ledger(url, clock=clock) as ledger:
        ledger.migrate(timezone="Europe/Oslo")
        first_master(ledger, clock)
        clock.set("2024-02-03 01:00")
        import_history(ledger, folder)
        ledger.aggregate_day()

        # The second master finds one survivor. A late end then revises finished days.
        master = ledger.recorder("prod")
        master.restored("survivor", request_time=None, running=True)
        master.recover()
        master.released("ends-late", at=client.at("2024-01-30 12:00"), outcome="failed")
        clock.set("2024-02-05 01:00")
        master.heartbeat()
        ledger.aggregate_day()

        # No roll-up takes these changes.
        master.queued("pending", username="cy", resource_pool="gpu", slots=4)
        master.allocated("late", at=client.at("2024-01-10 10:00"), username="bo", slots=0.5)
        master.released("late", at=client.at("2024-01-11 10:00"))
        clock.set("2024-02-05 09:00")
        master.heartbeat()
        ledger.recorder("trusted").allocated("no-heartbeats", username="di", resource_pool="cpu")


def first_master(ledger, clock):
    master = ledger.recorder("prod")
    master.capacity("gpu", slots=16, resources={"gpu:a100": 16})
    for number in range(24):
        id = f"job-{number}"
        master.queued(
            id,
            username=("ada", "bo", "Šimon")[number % 3],
            resource_pool=("gpu", "cpu")[number % 2],
            slots=1 + number % 4,
            project=("vision", "speech", None)[number // 3 % 3],
            resources={"cpu": 2.5, "gpu:a100": 1 + number % 2},
            labels={"team": f"t{number % 2}"},
            task_id=f"task-{number // 2}",
            nodes=[f"n{number % 5}"],
        )
        clock.now += timedelta(minutes=7 * number, microseconds=number)
        if number % 8 != 7:
            master.allocated(id)
            pulled = clock.now + timedelta(seconds=40)
            master.phase(id, "IMAGEPULL", start_time=clock.now, end_time=pulled)
        clock.now += timedelta(hours=30)
        master.released(id, outcome="completed")
        master.heartbeat()
    for id in ("survivor", "lost", "ends-late", "untimed"):
        master.queued(id, username="ada", resource_pool="gpu", slots=2, project="vision")
        master.allocated(id)
    master.queued("lost-wait", username="bo", resource_pool="gpu")
    clock.now += timedelta(hours=2)
    master.heartbeat()
    master.released("untimed", at=datetime(1, 1, 1, tzinfo=UTC))
    clock.set("2024-02-02 10:00")
    master.heartbeat()


def import_history(ledger, folder):
    def load(name, text, **options):
        (folder / name).write_text(text)
        assert not ledger.import_file(folder / name, **options).rejected

    load("sacct.txt", client.SACCT, as_of=client.at("2024-01-20 00:00"))
    load("jobs.csv", client.TABLE, source="batch")
    seen_at = client.at("2024-01-15 12:00")
    running = [client.pod(name) for name in ("vanishes", "finishes", "runs")]
    load("first.json", client.pod_list(running), as_of=seen_at)
    later = [client.pod("finishes", end="2024-01-15T18:00:00Z"), client.pod("runs", gpus=4)]
    load("second.json", client.pod_list(later), as_of=seen_at + timedelta(days=1))


def write_spool(folder):
    """The third master, whose database is out of reach from start to end."""
    clock = client.Clock("2024-02-05 12:00")
    with Ledger(folder / "missing.db", clock=clock) as ledger:
        master = ledger.recorder("prod", spool=folder / "spool", timeout=0.1)
        master.restored("survivor", request_time=None, running=True)
        master.recover()
        master.capacity("gpu", slots=24)
        master.queued("spooled", username="cy", resource_pool="gpu", resources={"memory": 0.5})
        master.queued("cancelled", username="cy", resource_pool="gpu")
        clock.set("2024-02-05 13:00")
        master.allocated("spooled", slots=3)
        master.phase("spooled", "CHECKPOINT", start_time=clock.now, end_time=None)
        master.released("cancelled", outcome="cancelled")
        clock.set("2024-02-06 06:00")
        master.heartbeat()
    shutil.copy(folder / "spool", HERE / "undelivered.spool")


def answers(url, folder):
    shutil.copy(HERE / "undelivered.spool", folder / "spool")
    return client.run(url, folder)


def main(postgres_url):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sqlite_url = f"sqlite:///{folder / 'ledger.db'}"
        write_spool(folder)
        write_ledger(sqlite_url, folder)
        write_ledger(postgres_url, folder)
        with closing(sqlite3.connect(folder / "ledger.db")) as connection:
            connection.execute("VACUUM")
        file = (folder / "ledger.db").read_bytes()
        (HERE / "ledger.sqlite.gz").write_bytes(gzip.compress(file, mtime=0))
        dump = subprocess.check_output(["pg_dump", "--no-owner", postgres_url])
        (HERE / "postgresql.sql.gz").write_bytes(gzip.compress(dump, mtime=0))
        found = answers(sqlite_url, folder)
        assert found == answers(postgres_url, folder)
        (HERE / "answers.json.gz").write_bytes(gzip.compress(json.dumps(found).encode(), mtime=0))


if __name__ == "__main__":
    main(sys.argv[1])
