"""Random measured jobs, and their efficiency worked out one quarter of an hour at a time.

It shares nothing with the ledger. Every time is on a full quarter, so none needs cutting.
"""

import csv
import json
import random
from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta
from fractions import Fraction
from typing import NamedTuple
from zoneinfo import ZoneInfo

ZONE = ZoneInfo("America/New_York")  # Its clocks go forward on 10 March 2024.
QUARTER = timedelta(minutes=15)
FAILURES = ("failed", "TIMEOUT", "node_fail")

ORG = """\
project,unit,parent,from
,Physics,Science,
,Biology,Science,
optics,Physics,,
optics,Biology,,2024-03-09
genes,Biology,,
"""
ALIASES = "kind,alias,name,to\nuser,ada2,ada,\nuser,cy,bo,2024-03-04\nresource,ram,memory,\n"
RATES = """\
resource,pool,label,outcome,from,price,factor,currency
cpu,,,,,0.04,,USD
cpu,,,,2024-03-07,0.10,,
cpu,fat,,,,0.25,,
memory,,,,,0.01,,
gpu,,,,,1,,
gpu:a100,,,,,2.50,,
,,team=red,,,,2,
,,,node_fail,,,0,
"""


class Job(NamedTuple):
    id: str
    user: str
    pool: str
    project: str
    team: str
    outcome: str
    resources: dict
    start: datetime
    quarters: int
    suspended_quarters: int
    cpu_seconds: int | None
    peak_memory: Fraction | None
    gpu_utilisation: Fraction | None
    joules: int | None


def random_jobs(seed, number):
    dice = random.Random(seed)

    def maybe(value):
        return value if dice.random() < 0.7 else None

    for index in range(number):
        resources = {"cpu": dice.choice([1, 4, 64]), dice.choice(["memory", "ram"]): 16}
        resources |= dice.choice([{}, {"gpu": 2}, {"gpu": 3, "gpu:a100": 1}])
        quarters = dice.choice([1, 3, 10, 50, 300])
        yield Job(
            id=f"job-{index}",
            user=dice.choice(["ada", "ada2", "bo", "cy"]),
            pool=dice.choice(["thin", "fat"]),
            project=dice.choice(["optics", "genes", "stray"]),
            team=dice.choice(["red", "blue"]),
            outcome=dice.choice(["completed", "completed", "cancelled", *FAILURES]),
            resources=resources,
            start=datetime(2024, 2, 26, tzinfo=UTC) + dice.randrange(16 * 96) * QUARTER,
            quarters=quarters,
            suspended_quarters=dice.choice([0, 0, quarters // 2]),
            cpu_seconds=maybe(dice.randrange(resources["cpu"] * quarters * 1000)),
            peak_memory=maybe(Fraction(dice.randrange(80), 4)),
            gpu_utilisation=maybe(Fraction(dice.randrange(101), 100)),
            joules=maybe(dice.randrange(10**8)),
        )


def write_table(jobs, path):
    """Write the jobs as a table that the ledger imports."""

    def cell(value):
        return "" if value is None else float(value)

    rows = [
        {
            "allocation_id": job.id,
            "username": job.user,
            "resource_pool": job.pool,
            "project": job.project,
            "labels": json.dumps({"team": job.team}),
            "outcome": job.outcome,
            "resources": json.dumps(job.resources),
            "start_time": job.start.isoformat(),
            "end_time": (job.start + job.quarters * QUARTER).isoformat(),
            "suspended": job.suspended_quarters * 900,
            "cpu_seconds_used": cell(job.cpu_seconds),
            "peak_memory": cell(job.peak_memory),
            "gpu_utilisation": cell(job.gpu_utilisation),
            "energy_joules": cell(job.joules),
        }
        for job in jobs
    ]
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def _facts(job, moment):
    """All that a quarter of a job can be grouped or filtered by."""
    local = moment.astimezone(ZONE)
    day, user = local.date(), job.user.removesuffix("2")
    if user == "cy" and day <= date(2024, 3, 4):
        user = "bo"
    unit = {"optics": "Science/Biology", "genes": "Science/Biology"}.get(job.project)
    if job.project == "optics" and day < date(2024, 3, 9):
        unit = "Science/Physics"
    return {
        "id": job.id,
        "period": day,
        "weekday": day.isoweekday(),
        "hour": local.hour,
        "username": user,
        "resource_pool": job.pool,
        "unit": unit,
        "label": f"team={job.team}",
        "outcome": job.outcome,
    }


def _price(job, resource, day):
    """For an hour of one of the resource."""
    if resource == "cpu":
        price = 0.25 if job.pool == "fat" else 0.04 if day < date(2024, 3, 7) else 0.10
    elif resource == "gpu":
        price = (2.5 + 2) / 3 if "gpu:a100" in job.resources else 1
    else:
        price = {"memory": 0.01, "gpu:a100": 2.5}[resource]
    return price * (2 if job.team == "red" else 1) * (job.outcome != "node_fail")


def _holdings(job):
    """Each resource, with the hours that a quarter holds of it, and the share used of those."""
    running = job.quarters - job.suspended_quarters
    for name, amount in job.resources.items():
        if name == "cpu":
            used = None if job.cpu_seconds is None else job.cpu_seconds / (amount * running * 900)
            yield name, amount / 4 * running / job.quarters, used
        elif name in ("memory", "ram"):
            yield "memory", amount / 4, job.peak_memory and job.peak_memory / amount
        else:
            yield name, amount / 4, job.gpu_utilisation


def expected(jobs, by, keeps=lambda facts: True):
    """The figures of each group and resource, by their names in a row."""
    rows = defaultdict(Counter)
    for job in jobs:
        holdings = list(_holdings(job))
        for quarter in range(job.quarters):
            facts = _facts(job, job.start + quarter * QUARTER)
            if not keeps(facts):
                continue
            for resource, hours, share in holdings:
                row = rows[(*(facts[field] for field in by), resource)]
                row["held_hours"] += hours
                row["failed_hours"] += hours * (job.outcome in FAILURES)
                if job.joules is not None:
                    row["energy_kwh"] += job.joules / job.quarters / 3.6e6
                if share is not None:
                    wasted = hours * max(1 - float(share), 0)
                    row["measured_hours"] += hours
                    row["used_hours"] += hours - wasted
                    row["wasted_hours"] += wasted
                    row["overused_hours"] += hours * max(float(share) - 1, 0)
                    row["wasted_cost"] += wasted * _price(job, resource, facts["period"])
    return rows
