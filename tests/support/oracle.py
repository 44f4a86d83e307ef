"""Computes what the daily tables must hold, from what really happened.

It shares no code with the ledger, and knows nothing of events, restarts or merging: it is given
each job's true times, and counts in fractions.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from fractions import Fraction
from typing import NamedTuple
from zoneinfo import ZoneInfo

STEP = timedelta(minutes=15)  # Every midnight since 1980 is on a quarter hour of UTC.


@dataclass(frozen=True)
class Job:
    """An allocation as it really was."""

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


class AggregateRow(NamedTuple):
    """A row of `resource_aggregates`."""

    date: str
    aggregation_type: str
    aggregation_key: str
    seconds: float


class UsageRow(NamedTuple):
    """A row of `usage_daily`."""

    date: str
    source: str
    username: str
    resource_pool: str
    project: str | None
    resource: str
    seconds: float


class QueueRow(NamedTuple):
    """A row of `queue_daily`."""

    date: str
    source: str
    username: str
    resource_pool: str
    project: str | None
    waits: int
    wait_seconds: float
    max_wait_seconds: float
    abandoned: int
    abandoned_seconds: float


class _OwnerDay(NamedTuple):
    """The columns with which a row of `usage_daily` or `queue_daily` begins."""

    date: str
    source: str
    username: str
    resource_pool: str
    project: str | None


class _Wait(NamedTuple):
    """A wait that has ended. It counts on the day of its end."""

    job: Job
    day: date
    seconds: Fraction
    granted: bool


class _Held(NamedTuple):
    """The part of a job's hold that lies in one day."""

    job: Job
    day: date
    seconds: Fraction


def seconds(start, end):
    """The exact time from `start` to `end`."""
    return Fraction((end - start) // timedelta(microseconds=1), 10**6)


def civil_day(moment, zone):
    """The date that a calendar in this zone shows at this moment."""
    return moment.astimezone(ZoneInfo(zone)).date()


def seconds_by_day(start, end, zone):
    """Split a time into days, by asking the zone what day each quarter hour is on."""
    result = defaultdict(Fraction)
    while start < end:
        floor = start.replace(minute=start.minute // 15 * 15, second=0, microsecond=0)
        stop = min(floor + STEP, end)
        result[civil_day(start, zone)] += seconds(start, stop)
        start = stop
    return result


def tables(jobs, zone, now, source="default"):
    """The rows of every finished day, by table, in the order that `Books.tables` gives them.

    A hold that is still open runs until `now`.
    """
    today = civil_day(now, zone)
    held = list(_held_by_day(jobs, zone, now))
    waits = list(_ended_waits(jobs, zone))
    rows_by_table = {
        "resource_aggregates": _aggregate_rows(held, waits, _days_before(today, jobs, zone)),
        "usage_daily": _usage_rows(held, source),
        "queue_daily": _queue_rows(waits, source),
    }
    return {
        name: sorted((row for row in rows if row.date < str(today)), key=repr)
        for name, rows in rows_by_table.items()
    }


def _held_by_day(jobs, zone, now):
    for job in jobs:
        if job.start is not None:
            for day, length in seconds_by_day(job.start, job.end or now, zone).items():
                yield _Held(job, day, length)


def _ended_waits(jobs, zone):
    for job in jobs:
        granted = job.grant is not None
        end = job.grant if granted else job.end
        if job.request is not None and end is not None:
            yield _Wait(job, civil_day(end, zone), seconds(job.request, end), granted)


def _days_before(today, jobs, zone):
    """Each day from that of the first request, grant or start, until yesterday."""
    times = [time for job in jobs for time in (job.request, job.grant, job.start) if time]
    day = civil_day(min(times), zone) if times else today
    while day < today:
        yield day
        day += timedelta(days=1)


def _aggregate_rows(held, waits, days):
    """Slot-seconds and mean waits. Each of `days` has its two totals, even if they are zero."""
    slot_seconds = defaultdict(Fraction)
    for part in held:
        for kind, key in _aggregation_keys(part.job):
            slot_seconds[part.day, kind, key] += part.job.slots * part.seconds
    figures = {place: value for place, value in slot_seconds.items() if value}

    wait_lengths = defaultdict(list)
    for wait in waits:
        if wait.granted:
            pool = "pool:total" if wait.job.resource_pool == "total" else wait.job.resource_pool
            wait_lengths[wait.day, "queued", "total"].append(wait.seconds)
            wait_lengths[wait.day, "queued", pool].append(wait.seconds)
    figures |= {place: sum(lengths) / len(lengths) for place, lengths in wait_lengths.items()}

    for day in days:
        figures.setdefault((day, "total", "total"), 0)
        figures.setdefault((day, "queued", "total"), 0)
    for (day, kind, key), value in figures.items():
        yield AggregateRow(str(day), kind, key, float(value))


def _usage_rows(held, source):
    usage = defaultdict(Fraction)
    for part in held:
        amounts = {**_with_parents(part.job.resources), "slots": part.job.slots}
        for resource, amount in amounts.items():
            usage[_owner_day(part.job, part.day, source), resource] += amount * part.seconds
    for (owner_day, resource), value in usage.items():
        if value:
            yield UsageRow(**owner_day._asdict(), resource=resource, seconds=float(value))


def _queue_rows(waits, source):
    waits_by_owner_day = defaultdict(list)
    for wait in waits:
        waits_by_owner_day[_owner_day(wait.job, wait.day, source)].append(wait)
    for owner_day, own_waits in waits_by_owner_day.items():
        granted = [wait.seconds for wait in own_waits if wait.granted]
        abandoned = [wait.seconds for wait in own_waits if not wait.granted]
        yield QueueRow(
            **owner_day._asdict(),
            waits=len(granted),
            wait_seconds=float(sum(granted)),
            max_wait_seconds=float(max(granted, default=0)),
            abandoned=len(abandoned),
            abandoned_seconds=float(sum(abandoned)),
        )


def _owner_day(job, day, source):
    return _OwnerDay(str(day), source, job.username, job.resource_pool, job.project)


def _aggregation_keys(job):
    """Each aggregation type and key that the job's usage counts under."""
    yield "total", "total"
    yield "username", job.username
    yield "resource_pool", job.resource_pool
    if job.project:
        yield "project", job.project
    for key, value in job.labels.items():
        yield "label", f"{key}={value}"


def _with_parents(resources):
    """The resources, with `gpu` as the sum of its models unless it is given."""
    gpus = sum(amount for name, amount in resources.items() if name.startswith("gpu:"))
    return {"gpu": gpus, **resources}
