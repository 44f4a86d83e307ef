"""A simple model of `usage` and `waits` under an organisation and aliases, with random cases.

It walks each hold in quarters of an hour, and asks the standard library what the clock showed.
It imports nothing of the ledger.
"""

from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

NOW = datetime(2024, 4, 20, 12, 20, tzinfo=UTC)
ZONES = ["Europe/Oslo", "Australia/Lord_Howe", "America/Santiago", "Asia/Kathmandu", "UTC"]
# The ends of months and years, and the days on which the zones above change their clocks.
BUSY_DAYS = [
    date.fromisoformat(day)
    for day in (
        "2023-03-26",
        "2023-04-02",
        "2023-07-01",
        "2023-09-03",
        "2023-10-01",
        "2023-10-29",
        "2024-01-01",
        "2024-03-31",
        "2024-04-07",
    )
]
SOURCES = ["slurm", "kube"]
USERS = ["ada", "ada@uni.edu", "bo", "jo"]
POOLS = ["gpu", "accel", "cpu"]
PROJECTS = ["optics", "lasers", "genes", "poems"]
UNITS = ["Science", "Physics", "Biology", "Arts"]
RESOURCES = {"cpu": "cpu", "cores": "cpu", "gpu:a100": "gpu:a100", "gpu:a100-80gb": "gpu:a100"}

_QUARTER = timedelta(minutes=15)


class Job(NamedTuple):
    id: str
    source: str
    username: str
    resource_pool: str
    project: str | None
    resources: dict
    request: datetime
    start: datetime | None  # `None` if it gave up waiting, at `end`.
    end: datetime | None  # `None` if it still runs.
    outcome: str | None


class Renaming(NamedTuple):
    kind: str
    alias: str
    name: str
    source: str = ""
    first: date | None = None
    last: date | None = None


class Move(NamedTuple):
    """From a day on, or with `None` from the beginning, a project or a unit is in a unit."""

    name: str
    within: str | None
    since: date | None = None


class Case(NamedTuple):
    zone: str
    jobs: list[Job]
    renamings: list[Renaming]
    moves: list[Move]  # In the order of their days.

    def files(self):
        """The text of the files of the organisation and of the aliases."""
        org = ["project,unit,parent,from"]
        for move in self.moves:
            if move.name in UNITS:
                org.append(f",{move.name},{move.within or '/'},{move.since or ''}")
            else:
                org.append(f"{move.name},{move.within or ''},,{move.since or ''}")
        aliases = ["kind,alias,name,source,from,to"]
        aliases += [",".join(str(cell or "") for cell in row) for row in self.renamings]
        return {"org": "\n".join(org), "aliases": "\n".join(aliases)}

    def usage(self, question):
        """The resource-seconds of each group and resource."""
        used = Counter()
        for job in self.jobs:
            moment, end = job.start, job.end or NOW
            while moment and moment < end:
                quarter = moment.replace(minute=moment.minute // 15 * 15, second=0)
                until = min(quarter + _QUARTER, end)
                group = self._group(job, moment, question)
                if group is not None:
                    for resource, amount in _amounts(job).items():
                        used[group, resource] += amount * (until - moment).total_seconds()
                moment = until
        return dict(used)

    def waits(self, question):
        """For each group: how many were granted, their seconds, and how many gave up."""
        lengths, abandoned = defaultdict(list), Counter()
        for job in self.jobs:
            group = self._group(job, job.start or job.end, question)
            if group is not None and job.start:
                lengths[group].append((job.start - job.request).total_seconds())
            elif group is not None:
                abandoned[group] += 1
        return {
            group: (len(lengths[group]), sum(lengths[group]), abandoned[group])
            for group in {*lengths, *abandoned}
        }

    def _group(self, job, moment, question):
        """The value of each of the question's groupings. `None` if it leaves this moment out."""
        wall = moment.astimezone(ZoneInfo(self.zone))
        day = wall.date()
        if not question.first <= day <= question.last:
            return None
        names = {
            kind: self._name(kind, getattr(job, kind), job.source, day)
            for kind in ("source", "username", "resource_pool", "project")
        }
        units = self._units(names["project"], day)
        for kind, wanted in question.filters.items():
            if wanted not in (units if kind == "unit" else [names[kind]]):
                return None
        values = names | {
            "unit": "/".join(units) or None,
            "unit:1": "/".join(units[:1]) or None,
            "outcome": _outcome(job),
            "day": day,
            "month": day.replace(day=1),
            "quarter": date(day.year, max(m for m in (1, 4, 7, 10) if m <= day.month), 1),
            "year": date(day.year, 1, 1),
            "weekday": wall.isoweekday(),
            "hour": wall.hour,
        }
        return tuple(values[word] for word in question.by)

    def _name(self, kind, name, source, day):
        for row in self.renamings:
            is_in_force = (row.first or day) <= day <= (row.last or day)
            if (row.kind, row.alias) == (kind, name) and row.source in ("", source) and is_in_force:
                return self._name(kind, row.name, source, day)
        return name

    def _units(self, name, day):
        within = None
        for move in self.moves:
            if move.name == name and (move.since or day) <= day:
                within = move.within
        return [*self._units(within, day), within] if within else []


class Question(NamedTuple):
    by: list[str]
    filters: dict[str, str]
    first: date
    last: date

    @property
    def keywords(self):
        return {"from_day": self.first, "to_day": self.last, **self.filters}

    def group_of(self, row):
        """A row of the ledger's answer, as the model names its group."""
        fields = {"unit:1": "unit"} | dict.fromkeys(("day", "month", "quarter", "year"), "period")
        return tuple(getattr(row, fields.get(word, word)) for word in self.by)


def random_case(dice, zone):
    """Some jobs around the busy days, and a policy that changes while they run."""
    # A policy that changes only in the last year leaves the sums of the year before usable.
    cut_days = dice.choice([BUSY_DAYS, BUSY_DAYS, BUSY_DAYS[-2:]])
    first, second, third = (dice.choice(cut_days) + timedelta(dice.randint(0, 1)) for _ in range(3))
    renamings = [
        Renaming("username", "ada@uni.edu", "ada"),
        Renaming("username", "jo", "bo", source=dice.choice(["", "kube"]), last=first),
        Renaming("resource_pool", "accel", "gpu", source=dice.choice(["", "slurm"])),
        Renaming("project", "lasers", "optics", first=dice.choice([None, second])),
        *(Renaming("resource", alias, name) for alias, name in RESOURCES.items() if alias != name),
    ]
    moves = [Move("Physics", "Science"), Move("Biology", "Science"), Move("Arts", None)]
    moves += [Move(project, dice.choice(UNITS)) for project in PROJECTS]
    moves.append(Move("Biology", dice.choice(["Arts", "Physics", None]), third))
    for project in PROJECTS:
        for day in sorted(dice.sample(cut_days, dice.randint(0, 2))):
            moves.append(Move(project, dice.choice([*UNITS, None]), day))
    return Case(zone, [_random_job(dice, number) for number in range(36)], renamings, moves)


def random_question(dice):
    names = ["source", "username", "resource_pool", "project", dice.choice(["unit", "unit:1"])]
    by = dice.sample(names, dice.randint(0, 2))
    by += dice.sample(["day", "month", "quarter", "year"], dice.randint(0, 1))
    by += [word for word in ("weekday", "hour", "outcome") if dice.random() < 0.25]
    filters = {
        "unit": dice.choice(UNITS),
        "username": dice.choice(["ada", "bo", "jo"]),
        "resource_pool": dice.choice(["gpu", "cpu"]),
        "project": dice.choice(["optics", "genes"]),
        "source": dice.choice(SOURCES),
    }
    chances = {"unit": 0.5, "username": 0.3}
    filters = {
        kind: name for kind, name in filters.items() if dice.random() < chances.get(kind, 0.15)
    }
    first = dice.choice([date(2023, 1, 1), date(2023, 1, 1), dice.choice(BUSY_DAYS[:4])])
    last = dice.choice([NOW.date() + timedelta(1), dice.choice(BUSY_DAYS[4:])])
    return Question(by, filters, first, last)


def _random_job(dice, number):
    near = dice.choice(BUSY_DAYS)
    midnight = datetime(near.year, near.month, near.day, tzinfo=UTC)
    request = midnight + timedelta(seconds=dice.randint(-30 * 3600, 12 * 3600))
    start = request + timedelta(seconds=dice.choice([0, dice.randint(1, 9 * 3600)]))
    end = start + timedelta(seconds=dice.choice([3600, dice.randint(1, 60 * 3600), 180_000]))
    outcome = dice.choice(["completed", "failed", None])
    if number < 3:
        request = NOW - timedelta(seconds=dice.choice([100_000, dice.randint(600, 200_000)]))
        start, end, outcome = request + timedelta(seconds=60), None, None
    elif dice.random() < 0.15:
        start = None
    resources = {name: dice.randint(1, 2) for name in RESOURCES if dice.random() < 0.5}
    return Job(
        id=str(number),
        source=SOURCES[number % len(SOURCES)],
        username=dice.choice(USERS),
        resource_pool=dice.choice(POOLS),
        project=dice.choice([*PROJECTS, *PROJECTS, None]),
        resources=resources,
        request=request,
        start=start,
        end=end,
        outcome=outcome,
    )


def _amounts(job):
    amounts = Counter(slots=1)
    for name, amount in job.resources.items():
        amounts[RESOURCES[name]] += amount
        if name.startswith("gpu:"):
            amounts["gpu"] += amount
    return amounts


def _outcome(job):
    if job.end is None:
        return "running"
    return job.outcome or (None if job.start else "abandoned")
