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
        owner = dict(zip(self._fields[1:5], self[1:5], strict=True))
        return {**owner, "resources": {"cpu": self.cpu, "memory": self.memory, "gpu": self.gpu}}


def day_named(number: int) -> date:
    return FIRST_DAY + timedelta(number)


def midnight(number: int) -> int:
    return BEGINS + number * DAY


def jobs(seed: int, per_day: int, days: Iterable[int]) -> Iterator[Job]:
    """In the order of their requests. A day's jobs do not depend on which other days are taken."""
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
                f"{day:03}.{number}",
                *(f"user{user}", f"pool{rng.choice(pools[user])}", f"project{user % 40}"),
                *(slots, cpu, cpu * rng.choice((2, 4)), slots),
                *(request, start, None if rng.random() < 0.0002 else start + length),
            )


def load(
    url: str, ended: Iterable[Job], details: Callable[[Job], dict[str, object]] = lambda _: {}
) -> None:
    """Import jobs through the loader, as a format's reader would give them."""

    def items() -> Iterator[SourceInfo | Stated]:
        yield SourceInfo(SOURCE, None)
        for line, job in enumerate(ended):
            fields: dict[str, Any] = checked_fields(job.description | details(job))
            times = job.request, job.start, job.start, job.end
            yield Stated(line, Statement(job.id, Description(**fields), *times, True, True))

    database, now = Database(url, None), to_micros(system_clock())
    options = LoaderSettings(ImportOptions(ZoneInfo("UTC"), now), SOURCE, SOURCE, now)
    with Pipeline() as pipeline:
        Loader(Writer(database, pipeline), options).load(items())
    database.close()


def record(recorder: Recorder, some_jobs: Iterable[Job], since: int, until: int) -> int:
    """Make the calls that fall in this time, in order, and return their number."""
    calls = sorted(
        (at, step, job)
        for job in some_jobs
        for step, at in enumerate(job[-3:])
        if at is not None and since <= at < until
    )
    for at, step, job in calls:
        if step == 0:
            recorder.queued(job.id, at=to_datetime(at), **job.description)
        else:
            (recorder.allocated if step == 1 else recorder.released)(job.id, at=to_datetime(at))
    return len(calls)
