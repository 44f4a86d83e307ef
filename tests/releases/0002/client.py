"""A program written against release 0002, which every later release must run. It never changes.

    python client.py URL FOLDER

It opens the ledger with its archive, delivers FOLDER/spool, and goes on recording and billing.
After each of these stages it asks the same questions, and it prints the answers as JSON.
"""

import json
import re
import sys
import tarfile
from importlib import import_module
from pathlib import Path

from sqlalchemy import create_engine

from accounting import Fleet, Ledger

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent))
first_client = import_module("0001.client")
Clock, at, plain = first_client.Clock, first_client.at, first_client.plain

RATES = """\
resource,outcome,price,factor,currency
cpu,,0.04,,EUR
gpu,,1.00,,
gpu:a100,,2.50,,
,node_fail,,0,
"""
PBS_RUN = (
    "user=di group=lab account=phys queue=work ctime=1706781600 qtime=1706781600 etime=1706783400 "
    "start=1706785200 exec_host=p1/0*4 exec_vnode=(p1:ncpus=4:mem=8gb) "
    "Resource_List.walltime=200:00:00"
)
PBS_END = (
    f"02/06/2024 12:00:00;E;7.server;{PBS_RUN} end=1707217200 Exit_status=0 "
    "resources_used.cput=100:00:00 resources_used.mem=2gb\n"
)

QUERIES = {
    "allocations": """
        SELECT source, allocation_id, username, project, slots, request_time, start_time, end_time,
               outcome, cpu_seconds_used, peak_memory, gpu_utilisation, energy_joules,
               time_limit_seconds, eligible_time, blocked_by FROM allocations""",
    "charges": """
        SELECT period, line, usage_month, kind, source, project, username, resource_pool, resource,
               unit, unit_path, hours, unit_price, amount_minor, currency, reason FROM charges""",
    "usage by month": """
        SELECT substr(cast(date AS text), 1, 7), source, username, resource, sum(seconds)
        FROM usage_daily GROUP BY 1, 2, 3, 4""",
}


def archive_of(url):
    """The packed archive of the ledger on this kind of database."""
    return HERE / f"archive.{url.partition(':')[0]}.tar.gz"


def questions(ledger, engine, folder):
    verified = ledger.verify()
    explained = ledger.billing.explain("2023-12", 1)
    with_detail = {"from_day": "2023-12-01"}  # The month before has expired.
    efficiency = ledger.efficiency(by="unit", **with_detail)
    guard = ledger.budget_guard()
    is_allowed = {name: guard.check(project=name).allowed for name in ("speech", "vision")}
    guard.close()
    ledger.publish()
    fleet = Fleet(folder / "archive")
    return {
        "sql": {name: first_client.rows(engine, query) for name, query in QUERIES.items()},
        "usage": plain(ledger.usage(by="unit,month", resource="all")),
        "usage by outcome": plain(ledger.usage(by="outcome", **with_detail)),
        "waits": plain(ledger.waits(by="pool")),
        "waits from eligibility": plain(ledger.waits(from_eligible=True, **with_detail)),
        "efficiency": plain([efficiency, efficiency.worst, efficiency.recurring]),
        "now": plain(ledger.now()),
        "show": [plain(ledger.show(id)) for id in ("job-10", "late-start", "kept")],
        "why": ledger.why("gated").verdict,
        "statements": [plain(ledger.billing.statement(month)) for month in ("2023-11", "2024-02")],
        "line": [plain([share.allocation_id, share.amount]) for share in explained.shares],
        "journal": [[entry.number, entry.action] for entry in ledger.billing.history()],
        "budgets": plain(ledger.budgets()),
        "allowed": is_allowed,
        "tokens": plain(ledger.tokens()),
        "archived": [[part.month, part.allocations] for part in ledger.archived().months],
        "fleet": plain(fleet.usage(by="source,month")),
        "fleet errors": fleet.verify().errors,
        "verify": {"days": verified.days, "errors": verified.errors},
    }


def keep_working(ledger, clock, folder):
    worker = ledger.recorder("prod", member="worker-1")
    worker.restored("kept", request_time=None, running=True)
    worker.recover()
    worker.allocated("again", username="eve", project="speech", resources={"cpu": 1})
    clock.set("2024-02-08 01:00")
    for id in ("again", "kept", "gated"):
        worker.released(id, outcome="completed", used={"cpu_seconds": 7200, "energy_joules": 5e6})
    (folder / "20240206").write_text(PBS_END)
    ledger.import_file(folder / "20240206")

    clock.set("2024-03-02 01:00")
    worker.heartbeat()
    for source in ("fox", "pbs"):
        ledger.retire(source)
    ledger.aggregate_day()
    (folder / "rates.csv").write_text(RATES.replace("2.50", "2.10"))
    restated = ledger.billing.load(rates=folder / "rates.csv", restate=True, actor="finance")
    refund = ledger.billing.refund(["job-10"], reason="a faulty node", actor="finance")
    closed = ledger.billing.close("2024-02", actor="finance")
    moved = [ledger.unarchive("2023-12"), ledger.archive(before="2024-02")]
    return plain([restated.restated, refund.amounts, closed.total, [m.allocations for m in moved]])


def run(url, folder):
    with tarfile.open(archive_of(url)) as archive:
        for member in archive:
            path = folder / "archive" / member.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
    clock = Clock("2024-02-05 09:30")
    engine = create_engine(url.replace("postgresql://", "postgresql+psycopg://"))
    answers = {}
    with Ledger(url, clock=clock) as ledger:
        ledger.migrate()
        ledger.publish(folder / "archive")
        answers["as written"] = questions(ledger, engine, folder)

        clock.set("2024-02-07 01:00")
        with ledger.recorder(spool=folder / "spool") as sender:
            answers["delivered"] = [sender.flush(60), plain(sender.backlog())]
        answers["rolled up"] = plain(ledger.aggregate_day())
        answers["checked"] = ledger.verify(changed=True).errors
        answers["after the spool"] = questions(ledger, engine, folder)

        answers["more work"] = keep_working(ledger, clock, folder)
        answers["after more work"] = questions(ledger, engine, folder)
    answers["command"] = first_client.command(url, "efficiency", "--month", "2024-01")
    engine.dispose()
    # A pseudonym is random, and so differs between the two databases.
    return json.loads(re.sub(r"erased-[0-9a-f]+", "erased", json.dumps(answers)))


if __name__ == "__main__":
    json.dump(run(sys.argv[1], Path(sys.argv[2])), sys.stdout)
