"""Shapes of data that tempt a roll-up into more than linear time. Each is tried at two sizes."""

from collections.abc import Callable, Iterator
from statistics import median
from typing import NamedTuple

from accounting import Ledger
from accounting.model.times import SECOND, to_datetime
from benchmarks import table, workload
from benchmarks.harness import DERIVED_TABLES, Bench, agree, timed
from benchmarks.workload import DAY, Job, midnight


class Shape(NamedTuple):
    name: str
    size: int
    make_jobs: Callable[[int, int], list[Job]]  # From a seed and a size.
    labelled: bool = False  # Whether each job has a label of its own.


def run(bench: Bench) -> None:
    many = bench.scaled(50_000)
    shapes = [
        Shape("a hold of three years", 1100, _one_long_hold),
        Shape(f"a day with {many:,} users", many, _distinct_users),
        Shape(
            f"a day with {many:,} distinct amounts and labels",
            many,
            _distinct_amounts,
            labelled=True,
        ),
    ]
    for kind in bench.kinds:
        for shape in shapes:
            whole = _time_roll_up(bench, kind, shape, shape.size)
            tenth = _time_roll_up(bench, kind, shape, shape.size // 10)
            table.time_ratio(f"Rolling up {shape.name}, {kind}", whole, "a tenth", tenth)


def _one_long_hold(seed: int, days: int) -> list[Job]:
    [job] = workload.jobs(seed, 1, [0])
    return [job._replace(end=job.start + days * DAY)]


def _distinct_users(seed: int, size: int) -> list[Job]:
    jobs = enumerate(_short_jobs_of_one_day(seed, size))
    return [job._replace(username=f"user{number}") for number, job in jobs]


def _distinct_amounts(seed: int, size: int) -> list[Job]:
    jobs = enumerate(_short_jobs_of_one_day(seed, size))
    return [job._replace(cpu=1 + number / 1000) for number, job in jobs]


def _short_jobs_of_one_day(seed: int, size: int) -> Iterator[Job]:
    for job in workload.jobs(seed, size, [0]):
        yield job._replace(start=job.request, end=min(job.request + SECOND, midnight(1)))


def _time_roll_up(bench: Bench, kind: str, shape: Shape, size: int) -> float:
    """The median of three roll-ups from nothing, whose total is then checked."""
    jobs = shape.make_jobs(bench.seed, size)
    url = bench.database(kind)
    last_end = max(job.end or 0 for job in jobs)

    def details(job: Job) -> dict[str, object]:
        return {"labels": {"run": job.id}} if shape.labelled else {}

    times = []
    with Ledger(url, clock=lambda: to_datetime(last_end + DAY)) as ledger:
        ledger.migrate()
        workload.load(url, jobs, details)
        bench.settle(url)
        for _ in range(3):
            for name in DERIVED_TABLES:
                bench.sql(url, f"DELETE FROM {name}")
            times.append(timed(ledger.aggregate_day))
    used = sum(job.cpu * ((job.end or 0) - job.start) for job in jobs) / SECOND
    stored = bench.sql(url, "SELECT sum(seconds) FROM usage_daily WHERE resource = 'cpu'")
    agree("an awkward case", stored, [[used]])
    return median(times)
