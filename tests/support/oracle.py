"""What the daily tables must hold, from what really happened. It shares no code with the ledger.

It knows nothing of events, restarts or merging: it is given each job's true times.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from fractions import Fraction
from zoneinfo import ZoneInfo

STEP = timedelta(minutes=15)  # Every midnight since 1980 is on a quarter hour of UTC.


@dataclass(frozen=True)
class Job:
    id: str
    username: str
    resource_pool: str
    slots: Fraction
    request: datetime | None
    grant: datetime | None  # `None`: never granted.
    start: datetime | None
    end: datetime | None  # `None`: still open.
    project: str | None = None
    resources: dict = field(default_factory=dict)
    labels: dict = field(default_factory=dict)


def seconds(start, end):
    return Fraction((end - start) // timedelta(microseconds=1), 10**6)


def civil_day(moment, zone):
    return moment.astimezone(ZoneInfo(zone)).date()


def seconds_by_day(start, end, zone):
    """Walk from `start` to `end`, and ask the zone what day each quarter hour is on."""
    result = defaultdict(Fraction)
    while start < end:
        floor = start.replace(minute=start.minute // 15 * 15, second=0, microsecond=0)
        stop = min(floor + STEP, end)
        result[civil_day(start, zone)] += seconds(start, stop)
        start = stop
    return result


def tables(jobs, zone, now, source="default"):
    """The rows of every finished day. A hold that is still open runs until `now`."""
    totals, usage = defaultdict(Fraction), defaultdict(Fraction)
    means, queue = defaultdict(list), defaultdict(lambda: ([], []))
    for job in jobs:
        owner = (source, job.username, job.resource_pool, job.project)
        if job.start is not None:
            for day, held in seconds_by_day(job.start, job.end or now, zone).items():
                for name, amount in {**_with_parents(job.resources), "slots": job.slots}.items():
                    usage[day, *owner, name] += amount * held
                for key in _keys(job):
                    totals[day, *key] += job.slots * held
        if job.request is not None and job.grant is not None:
            day, wait = civil_day(job.grant, zone), seconds(job.request, job.grant)
            queue[day, *owner][0].append(wait)
            means[day, "queued", "total"].append(wait)
            pool = "pool:total" if job.resource_pool == "total" else job.resource_pool
            means[day, "queued", pool].append(wait)
        elif job.request is not None and job.end is not None:
            queue[civil_day(job.end, zone), *owner][1].append(seconds(job.request, job.end))

    aggregates = {key: value for key, value in totals.items() if value}
    aggregates |= {key: sum(waits) / len(waits) for key, waits in means.items()}
    today = civil_day(now, zone)
    times = [time for job in jobs for time in (job.request, job.grant, job.start) if time]
    day = civil_day(min(times), zone) if times else today
    while day < today:
        aggregates.setdefault((day, "total", "total"), 0)
        aggregates.setdefault((day, "queued", "total"), 0)
        day += timedelta(days=1)
    rows = {
        "resource_aggregates": [(*key, float(value)) for key, value in aggregates.items()],
        "usage_daily": [(*key, float(value)) for key, value in usage.items() if value],
        "queue_daily": [
            (*key, len(w), float(sum(w)), float(max(w, default=0)), len(a), float(sum(a)))
            for key, (w, a) in queue.items()
        ],
    }
    return {
        name: sorted(((str(day), *rest) for day, *rest in found if day < today), key=repr)
        for name, found in rows.items()
    }


def _keys(job):
    yield from (("total", "total"), ("username", job.username))
    yield "resource_pool", job.resource_pool
    if job.project:
        yield "project", job.project
    yield from (("label", f"{key}={value}") for key, value in job.labels.items())


def _with_parents(resources):
    gpus = sum(amount for name, amount in resources.items() if name.startswith("gpu:"))
    return {"gpu": gpus, **resources}
