"""Shapes of data that tempt a roll-up into more than linear time. Each is tried at two sizes."""

from collections.abc import Callable, Iterable
from statistics import median

from accounting import Ledger
from accounting.model.times import SECOND, to_datetime
from benchmarks import workload
from benchmarks.harness import DERIVED, Bench, agree, at_most, timed
from benchmarks.workload import DAY, Job, midnight


def run(bench: Bench) -> None:
    def one_day(change: Callable[[int, Job], Job]) -> Callable[[int], Iterable[Job]]:
        return lambda number: (
            change(n, job)._replace(start=job.request, end=min(job.request + SECOND, midnight(1)))
            for n, job in enumerate(workload.jobs(bench.seed, number, [0]))
        )

    def long_hold(days: int) -> Iterable[Job]:
        [job] = workload.jobs(bench.seed, 1, [0])
        return [job._replace(end=job.start + days * DAY)]

    many = bench.scaled(50_000)
    users = one_day(lambda n, job: job._replace(username=f"user{n}"))
    amounts = one_day(lambda n, job: job._replace(cpu=1 + n / 1000))
    for kind in bench.kinds:
        for work, size, make, labelled in (
            ("a hold of three years", 1100, long_hold, False),
            (f"a day with {many:,} users", many, users, False),
            (f"a day with {many:,} distinct amounts and labels", many, amounts, True),
        ):
            times = (_roll_up(bench, kind, list(make(n)), labelled) for n in (size, size // 10))
            at_most(f"Rolling up {work}, {kind}", next(times), "a tenth", next(times), 15)


def _roll_up(bench: Bench, kind: str, jobs: list[Job], labelled: bool) -> float:
    url, last = bench.database(kind), max(job.end or 0 for job in jobs)
    times = []
    with Ledger(url, clock=lambda: to_datetime(last + DAY)) as ledger:
        ledger.migrate()
        workload.load(url, jobs, lambda job: {"labels": {"run": job.id}} if labelled else {})
        bench.settle(url)
        for _ in range(3):
            for table in DERIVED:
                bench.sql(url, f"DELETE FROM {table}")
            times.append(timed(ledger.aggregate_day))
    used = sum(job.cpu * ((job.end or 0) - job.start) for job in jobs) / SECOND
    stored = bench.sql(url, "SELECT sum(seconds) FROM usage_daily WHERE resource = 'cpu'")
    agree("an awkward case", stored, [[used]])
    return median(times)
