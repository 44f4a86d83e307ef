"""A seeded year of a busy cluster, and ways to put it into a ledger."""

import math
import random
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime, timedelta
from itertools import accumulate
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from accounting import Recorder
from accounting.importers.items import ImportOptions, SourceInfo, Stated
from accounting.importers.loader import Loader, LoaderSettings
from accounting.importers.writer import Writer
from accounting.model.description import Description, checked_fields
from accounting.model.statements import Statement
from accounting.model.times import HOUR, SECOND, system_clock, to_datetime, to_micros
from accounting.pipeline import Pipeline
from accounting.store.engine.database import Database

DAYS = 365
DAY = 24 * HOUR
FIRST_DAY = date(2023, 1, 1)
BEGINS = to_micros(datetime.fromisoformat(f"{FIRST_DAY}T00:00Z"))
SOURCE = "bench"

_USERS = range(500)
_ACTIVITY = list(accumulate(1 / (rank + 1) for rank in _USERS))  # Zipf's law.
_LONGEST = 21 * DAY


class Job(NamedTuple):
    """A generated allocation. Times are in microseconds, and a few jobs never end."""

    id: str
    username: str
    resource_pool: str
    project: str
    slots: int
    cpu: float
    memory: int
    gpu: int
    request: int
    start: int
    end: int | None

    @property
    def description(self) -> dict[str, Any]:
        """The keywords with which a recorder call describes it."""
        return {
            "username": self.username,
            "resource_pool": self.resource_pool,
            "project": self.project,
            "slots": self.slots,
            "resources": {"cpu": self.cpu, "memory": self.memory, "gpu": self.gpu},
        }


class _Event(NamedTuple):
    """Something that happens to a job. Events sort by time, and then by their step in its life."""

    at: int
    step: int
    job: Job


class Call(NamedTuple):
    """A call of a recorder's method, which is also an event on the wire."""

    method: str
    id: str
    at: datetime
    keywords: dict[str, Any]


_REQUEST, _START, _END = range(3)
_METHODS = {_REQUEST: "queued", _START: "allocated", _END: "released"}


def day_named(number: int) -> date:
    """The date of the year's day with this number, counting from 0."""
    return FIRST_DAY + timedelta(number)


def midnight(number: int) -> int:
    """The instant at which the day with this number begins."""
    return BEGINS + number * DAY


def jobs(seed: int, per_day: int, days: Iterable[int]) -> Iterator[Job]:
    """The jobs of these days, in the order of their requests.

    A day's jobs do not depend on which other days are taken.
    """
    rng = random.Random(seed)
    pools = [rng.sample(range(8), rng.randint(1, 3)) for _ in _USERS]
    for day in days:
        rng = random.Random(f"{seed}/{day}")
        users = rng.choices(_USERS, cum_weights=_ACTIVITY, k=per_day)
        requests = sorted(midnight(day) + rng.randrange(DAY) for _ in users)
        for number, (user, request) in enumerate(zip(users, requests, strict=True)):
            start = request + min(int(rng.lognormvariate(math.log(60), 2) * SECOND), DAY)
            length = min(SECOND + int(rng.lognormvariate(math.log(900), 2.2) * SECOND), _LONGEST)
            slots = rng.choice((1, 1, 2, 4, 8))
            cpu = slots * rng.choice((4, 8))
            yield Job(
                id=f"{day:03}.{number}",
                username=f"user{user}",
                resource_pool=f"pool{rng.choice(pools[user])}",
                project=f"project{user % 40}",
                slots=slots,
                cpu=cpu,
                memory=cpu * rng.choice((2, 4)),
                gpu=slots,
                request=request,
                start=start,
                end=None if rng.random() < 0.0002 else start + length,
            )


def load(
    url: str, ended: Iterable[Job], details: Callable[[Job], dict[str, object]] = lambda _: {}
) -> None:
    """Import jobs through the loader, as a format's reader would give them."""

    def items() -> Iterator[SourceInfo | Stated]:
        yield SourceInfo(SOURCE, None)
        for line, job in enumerate(ended):
            fields: dict[str, Any] = checked_fields(job.description | details(job))
            statement = Statement(
                allocation_id=job.id,
                description=Description(**fields),
                request=job.request,
                grant=job.start,
                start=job.start,
                end=job.end,
                granted=True,
                ended=True,
            )
            yield Stated(line, statement)

    database, now = Database(url, None), to_micros(system_clock())
    options = LoaderSettings(ImportOptions(ZoneInfo("UTC"), now), SOURCE, SOURCE, now)
    with Pipeline() as pipeline:
        Loader(Writer(database, pipeline), options).load(items())
    database.close()


def calls(some_jobs: Iterable[Job], since: int, until: int) -> Iterator[Call]:
    """The calls that fall in this time, in order."""
    events = sorted(
        _Event(at, step, job)
        for job in some_jobs
        for step, at in ((_REQUEST, job.request), (_START, job.start), (_END, job.end))
        if at is not None and since <= at < until
    )
    for event in events:
        keywords = event.job.description if event.step == _REQUEST else {}
        yield Call(_METHODS[event.step], event.job.id, to_datetime(event.at), keywords)


def record(recorder: Recorder, some_jobs: Iterable[Job], since: int, until: int) -> int:
    """Make the calls that fall in this time, in order, and return their number."""
    made = 0
    for call in calls(some_jobs, since, until):
        getattr(recorder, call.method)(call.id, at=call.at, **call.keywords)
        made += 1
    return made
