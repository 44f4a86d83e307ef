"""A program written against release 0001, which every later release must run. It never changes.

    python client.py URL FOLDER

It upgrades the ledger, delivers FOLDER/spool, and goes on working. After each of these stages it
asks the same questions, through Python, the commands and SQL, and it prints the answers as JSON.
"""

import asyncio
import csv
import dataclasses
import json
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

from sqlalchemy import create_engine, text

from accounting import AsyncRecorder, Ledger, LedgerError

SACCT = """\
JobID|Cluster|User|Account|Partition|State|Submit|Start|End|Suspended|AllocTRES|NodeList
11|fox|ada|phys|normal|COMPLETED|1704100000|1704100600|1704190600|01:00:00|cpu=4,mem=8G|c[1-2]
12|fox|bo|bio|accel|RUNNING|1705600000|1705603600|Unknown|00:00:00|cpu=2,gres/gpu=1|g1
13|fox|bo|bio|accel|CANCELLED|1705600000|None|1705601000|00:00:00||None assigned
"""
SACCT_LATER = SACCT.replace("RUNNING", "COMPLETED").replace("Unknown", "1705800000")
TABLE = """\
allocation_id,username,resource_pool,cpu,request_time,start_time,end_time
b1,di,batch,8,2023-12-30 09:00,2023-12-30 10:00,2024-01-02 10:00
b2,ada,batch,1.5,,2024-01-20 10:00,2024-01-20 11:30
"""

OWNER = "date, source, username, resource_pool, project"
QUERIES = {
    "allocations": """
        SELECT source, allocation_id, task_id, parent_id, name, username, resource_pool, project,
               slots, request_time, start_time, end_time, outcome FROM allocations""",
    "task_stats": """
        SELECT source, allocation_id, event_type, start_time, end_time, outcome FROM task_stats""",
    "resource_aggregates": """
        SELECT date, aggregation_type, aggregation_key, seconds FROM resource_aggregates""",
    "usage_daily": f"SELECT {OWNER}, resource, seconds FROM usage_daily",
    "queue_daily": f"""
        SELECT {OWNER}, waits, wait_seconds, max_wait_seconds, abandoned, abandoned_seconds
        FROM queue_daily""",
    "aggregate_revisions": """
        SELECT date, revised_time, aggregation_type, aggregation_key, old_seconds, new_seconds
        FROM aggregate_revisions WHERE aggregation_type IN
            ('username', 'resource_pool', 'project', 'label', 'total', 'queued', 'resource')""",
}
PROSE = ("notes", "warnings", "message", "advice", "file")  # A release may reword these.


def at(moment):
    return datetime.fromisoformat(moment).replace(tzinfo=UTC)


class Clock:
    def __init__(self, moment):
        self.set(moment)

    def set(self, moment):
        self.now = at(moment)

    def __call__(self):
        return self.now


def pod(name, gpus=2, end=None):
    created, started = "2024-01-15T08:00:00Z", "2024-01-15T09:00:00Z"
    state = {"terminated": {"finishedAt": end}} if end else {"running": {"startedAt": started}}
    requests = {"cpu": "500m", "nvidia.com/gpu": str(gpus)}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "uid": name, "namespace": "lab", "creationTimestamp": created},
        "spec": {"nodeName": "k1", "containers": [{"resources": {"requests": requests}}]},
        "status": {
            "phase": "Succeeded" if end else "Running",
            "conditions": [
                {"type": "PodScheduled", "status": "True", "lastTransitionTime": started}
            ],
            "containerStatuses": [{"state": state}],
        },
    }


def pod_list(pods):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": pods}, indent=1)


def plain(value):
    """A result as JSON values."""
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.name not in PROSE]
        return {name: plain(getattr(value, name)) for name in names}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "items"):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat()
    if isinstance(value, date | Decimal):
        return str(value)
    if isinstance(value, float):
        return float(f"{value:.12g}")  # The databases add up doubles in different orders.
    return value


def rows(engine, query):
    def cell(column, value):
        is_time_as_text = column.endswith("_time") and isinstance(value, str)
        return plain(at(value) if is_time_as_text else value)

    with engine.connect() as connection:
        found = connection.execute(text(query)).mappings()
        return sorted(([cell(*pair) for pair in row.items()] for row in found), key=repr)


def questions(ledger, engine, folder):
    (folder / "rates.csv").write_text("resource,price\ncpu,0.04\ngpu,1.00\ngpu:a100,2.50\n")
    verified = ledger.verify()
    try:
        missing = plain(ledger.show("no-such-task"))
    except LedgerError:
        missing = "refused"
    return {
        "sql": {name: rows(engine, query) for name, query in QUERIES.items()},
        "timezone": ledger.timezone,
        "usage": plain(ledger.usage(by="user", resource="all")),
        "usage by month": plain(ledger.usage(by="month,source")),
        "usage of a year": plain(ledger.usage(from_day="2023-01-01", to_day="2023-12-31")),
        "cost": plain(ledger.usage(by="project", month="2024-01", rates=folder / "rates.csv")),
        "waits": plain(ledger.waits(by="month,pool")),
        "now": plain(ledger.now()),
        "show": [plain(ledger.show(id)) for id in ("task-1", "survivor", "lost", "runs")],
        "missing": missing,
        "explain": plain(ledger.explain("2024-01-01", "total", "total")),
        "why": ledger.why("job-3").verdict,
        "verify": {"days": verified.days, "errors": verified.errors},
        "export": ledger.export("allocations", folder / "allocations.csv").rows,
    }


def keep_working(ledger, engine, clock, folder):
    master = ledger.recorder(source="prod", timeout=30)
    master.restored("spooled", request_time=at("2024-02-05 12:00"), running=True)
    master.restored("lost", request_time=None, running=True)
    master.recover()
    with engine.begin() as connection:
        master.bind(connection).queued("bound", username="ada", resource_pool="gpu")
    clock.set("2024-02-07 15:00")
    asyncio.run(AsyncRecorder(master).allocated("bound"))
    master.released("spooled", outcome="completed")
    clock.set("2024-02-09 03:00")
    master.heartbeat()

    (folder / "sacct.txt").write_text(SACCT_LATER)
    (folder / "pods.json").write_text(pod_list([pod("runs", end="2024-01-17T09:00:00Z")]))
    (folder / "jobs.csv").write_text(TABLE)
    return [
        plain(ledger.import_file(folder / "sacct.txt", as_of=at("2024-01-22 00:00"))),
        plain(ledger.import_file(folder / "pods.json")),
        plain(ledger.import_file(folder / "jobs.csv", source="batch")),
        plain(ledger.forget(ids=["job-0"], source="prod")),
        plain(ledger.aggregate_day()),
    ]


def command(url, *arguments):
    words = [sys.executable, "-m", "accounting", *arguments, "--db", url, "--format", "csv"]
    return list(csv.DictReader(subprocess.check_output(words, text=True).splitlines()))


def run(url, folder):
    clock = Clock("2024-02-05 09:30")
    engine = create_engine(url.replace("postgresql://", "postgresql+psycopg://"))
    answers = {}
    with Ledger(url, clock=clock) as ledger:
        ledger.migrate()
        answers["as written"] = questions(ledger, engine, folder)

        clock.set("2024-02-07 01:00")
        with ledger.recorder(spool=folder / "spool") as sender:
            answers["delivered"] = [sender.flush(60), plain(sender.backlog())]
        answers["rolled up"] = plain(ledger.aggregate_day())
        answers["after the spool"] = questions(ledger, engine, folder)

        answers["more work"] = keep_working(ledger, engine, clock, folder)
        answers["after more work"] = questions(ledger, engine, folder)
        answers["rebuilt"] = plain(ledger.aggregate_day(rebuild=True))
    answers["command"] = command(url, "waits", "--by", "user", "--month", "2024-01")
    engine.dispose()
    return answers


if __name__ == "__main__":
    json.dump(run(sys.argv[1], Path(sys.argv[2])), sys.stdout)
