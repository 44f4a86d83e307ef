"""Wrote the files in this folder, with release 0002 installed. They are never written again.

    python write.py POSTGRESQL_URL

The ledger has what format 0002 added: members, measured use, blocked requests, a policy, closed
months, tokens, an erased name, an expired month, and an archived one with a late call. The spool
holds the new kinds of call, and none has been delivered.
"""

import gzip
import json
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import client

from accounting import Ledger

HERE = Path(__file__).parent

POLICY = {
    "rates": client.RATES,
    "org": """\
project,unit,managers,from
vision,Science/Computing,ada,
speech,Science/Computing,,
speech,Arts/Languages,bo,2024-01-15
phys,Science/Physics,,
""",
    "aliases": "kind,alias,name\nuser,ada@uni.example,ada\n",
    "budgets": """\
unit,project,amount,hours,resource,from,to
Science,,50000,,,2023-11-01,2024-12-31
,speech,,100,gpu,2024-01-01,2024-12-31
""",
}
SACCT = """\
JobID|Cluster|User|Account|Partition|State|Submit|Eligible|Start|End|AllocTRES|Reason|TotalCPU|MaxRSS
11|fox|ada@uni.example|phys|normal|COMPLETED|1704100000|1704100500|1704100600|1704190600|cpu=4,mem=8G|Dependency|1-00:00:00|
11.0|fox||phys||COMPLETED|1704100600|1704100600|1704100600|1704190600|cpu=4,mem=8G||1-00:00:00|3G
12|fox|bo|phys|normal|NODE_FAIL|1706800000|1706800000|1706803600|1706807200|cpu=2,mem=4G|None|00:00:00|
"""
PBS_START = f"02/01/2024 12:00:00;S;7.server;{client.PBS_RUN}\n"


def write_ledger(url, folder):
    folder.mkdir()
    clock = client.Clock("2023-11-15 08:00")
    with Ledger(url, clock=clock) as ledger:
        ledger.migrate(timezone="Europe/Oslo")
        worker = record_history(ledger, clock)
        for name, text in {"sacct.txt": SACCT, "20240201": PBS_START}.items():
            (folder / name).write_text(text)
            assert not ledger.import_file(folder / name).rejected
        ledger.aggregate_day()
        bill(ledger, folder)
        ledger.add_token("prod-master", record="prod")
        ledger.add_token("laptop", username="bo", expires=clock.now + timedelta(days=90))
        ledger.archive(before="2024-01", to=folder / "archive")
        ledger.expire(before="2023-12")
        ledger.erase("eve")
        assert not ledger.verify(changed=True).errors

        # No roll-up takes these changes. The first is about an archived allocation.
        worker.released("job-11", at=client.at("2023-12-17 00:00"), outcome="failed")
        worker.measured("kept", {"gpu_utilisation": 0.5})
        clock.set("2024-02-05 09:00")
        worker.heartbeat()
    with tarfile.open(client.archive_of(url), "w:gz") as archive:
        for path in sorted((folder / "archive").rglob("*.*")):
            archive.add(path, path.relative_to(folder / "archive"))


def record_history(ledger, clock):
    submitter = ledger.recorder("prod", member="web-1")
    worker = ledger.recorder("prod", member="worker-1")
    submitter.capacity("gpu", slots=16, resources={"cpu": 64, "gpu:a100": 16})
    for number in range(27):
        id = f"job-{number}"
        submitter.queued(
            id,
            name="train",
            username=("ada", "bo", "eve")[number % 3],
            resource_pool="gpu",
            slots=1 + number % 2,
            project=("vision", "speech")[number % 2],
            resources={"cpu": 8, "memory": 32, "gpu:a100": 1 + number % 2},
        )
        if number % 5 == 0:
            submitter.blocked(id, "delay", until=clock.now + timedelta(minutes=10))
        clock.now += timedelta(minutes=20 + number)
        worker.allocated(id)
        clock.now += timedelta(hours=67)
        used = {
            "cpu_seconds": 10_000 * (number + 1),
            "peak_memory": 2 + number / 4,
            "gpu_utilisation": (number + 1) / 32,
            "time_limit_seconds": 604_800,
        }
        worker.released(id, outcome="failed" if number % 7 == 0 else "completed", used=used)
        worker.heartbeat()

    small = {
        "username": "ada",
        "resource_pool": "gpu",
        "project": "vision",
        "resources": {"cpu": 2},
    }
    for id in ("late-start", "kept", "lost"):
        submitter.queued(id, **small)
        worker.allocated(id)
    started = clock.now + timedelta(minutes=5)
    clock.set("2024-02-05 01:00")
    worker.released("late-start", start_time=started, outcome="completed")
    submitter.queued("gated", **small)
    submitter.blocked("gated", "gate")
    submitter.heartbeat()
    worker.heartbeat()
    return worker


def bill(ledger, folder):
    files = {part: folder / f"{part}.csv" for part in POLICY}
    for part, path in files.items():
        path.write_text(POLICY[part])
    billing = ledger.billing
    billing.load(**files, actor="finance")
    billing.close("2023-11", actor="finance")
    billing.close("2023-12", actor="finance")
    billing.refund(["job-7"], reason="the disk was full", actor="finance")
    billing.adjust("-25.00", project="vision", reason="an outage", actor="finance")
    billing.close("2024-01", actor="finance")


def write_spool(folder):
    """Another worker, whose database is out of reach from start to end."""
    clock = client.Clock("2024-02-05 12:00")
    with Ledger(folder / "missing.db", clock=clock) as ledger:
        worker = ledger.recorder("prod", member="worker-2", spool=folder / "spool", timeout=0.1)
        worker.recover()
        worker.eligible("gated")
        worker.queued("spooled", username="eve", project="speech", resources={"cpu": 2})
        worker.blocked("spooled", "dependency", until=client.at("2024-02-05 12:30"))
        clock.set("2024-02-05 13:00")
        worker.allocated("gated")
        worker.measured("gated", {"peak_memory": 1.5})
        clock.set("2024-02-06 06:00")
        started = client.at("2024-02-05 14:00")
        worker.released("spooled", start_time=started, used={"cpu_seconds": 28_800})
        worker.heartbeat()
    shutil.copy(folder / "spool", HERE / "undelivered.spool")


def answers(url, folder):
    folder.mkdir()
    shutil.copy(HERE / "undelivered.spool", folder / "spool")
    return client.run(url, folder)


def main(postgres_url):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sqlite_url = f"sqlite:///{folder / 'ledger.db'}"
        write_spool(folder)
        write_ledger(sqlite_url, folder / "sqlite")
        write_ledger(postgres_url, folder / "postgresql")
        with closing(sqlite3.connect(folder / "ledger.db")) as connection:
            connection.execute("VACUUM")
        file = (folder / "ledger.db").read_bytes()
        (HERE / "ledger.sqlite.gz").write_bytes(gzip.compress(file, mtime=0))
        dump = subprocess.check_output(["pg_dump", "--no-owner", postgres_url])
        (HERE / "postgresql.sql.gz").write_bytes(gzip.compress(dump, mtime=0))
        found = answers(sqlite_url, folder / "first")
        assert found == answers(postgres_url, folder / "second")
        (HERE / "answers.json.gz").write_bytes(gzip.compress(json.dumps(found).encode(), mtime=0))


if __name__ == "__main__":
    main(sys.argv[1])
