"""A year of history: a night's roll-up, a rebuild, memory, disk, indexes and an idle run."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from accounting import Ledger
from accounting.model.times import to_datetime
from benchmarks import harness, peers, plans, questions, workload
from benchmarks.harness import DERIVED, TABLES, Bench, agree, at_most, faster, row, shown, timed
from benchmarks.recording import beside
from benchmarks.workload import DAYS, SOURCE, Job, day_named, midnight

NIGHTS = range(DAYS - 3, DAYS)

_LAST = str(day_named(DAYS - 1))


class Cluster:
    """A ledger whose past was imported, and whose last days a master records call by call."""

    def __init__(self, bench: Bench, kind: str, days: int) -> None:
        self.url = bench.database(kind)
        self._now = midnight(NIGHTS[0])
        self.ledger = Ledger(self.url, clock=lambda: to_datetime(self._now))
        self.ledger.migrate()
        self._live: list[Job] = []
        workload.load(self.url, self._past(bench, days))
        self.recorder = self.ledger.recorder(SOURCE)
        self._live_until(0, self._now)
        self.ledger.aggregate_day()
        bench.settle(self.url)

    def night(self, day: int) -> float:
        self._live_until(midnight(day), midnight(day + 1))
        return timed(self.ledger.aggregate_day)

    def _past(self, bench: Bench, days: int) -> Iterator[Job]:
        for job in _jobs(bench, days):
            if job.end is None or job.end >= self._now:
                self._live.append(job)
            else:
                yield job

    def _live_until(self, since: int, until: int) -> None:
        self._now = until
        workload.record(self.recorder, self._live, since, until)
        self.recorder.heartbeat()


def run(bench: Bench) -> None:
    csv = bench.folder / "allocations.csv"
    peers.write_csv(csv, _jobs(bench, DAYS))
    for kind in bench.kinds:
        year, tenth = Cluster(bench, kind, DAYS), Cluster(bench, kind, DAYS // 10)
        pairs = [(year.night(day), tenth.night(day)) for day in NIGHTS]
        night, short = map(median, zip(*pairs, strict=True))
        at_most(f"One night, 365 days of history, {kind}", night, "36 days of history", short, 1.3)
        row(f"The night that also sums a month and the year, {kind}", shown(pairs[-1][0]), "", "")
        bench.disk(year.url, f"mostly imported, with their days, {kind}")
        _indexes(bench, kind, year.url, tenth.url)
        bench.settle(year.url)
        questions.run(bench, kind, year.url, year.ledger, tenth.ledger)
        if kind == "PostgreSQL":
            _beside_the_peers(bench, year, csv, night)
        _late_event(kind, year, night)
        for command in (("aggregate-day", "--rebuild"), ("verify", "--limit=1")):
            options = (*command, "--to", _LAST, "--db")
            peaks = (harness.peak_megabytes(*options, it.url) for it in (year, tenth))
            harness.flat_memory(f"`{' '.join(command).removesuffix(' --limit=1')}`, {kind}", *peaks)
        beside(tenth.url, f"a rebuild, {kind}", "aggregate-day", "--rebuild", "--to", _LAST)
        _idle(kind, year.url)
        for each in (year, tenth):
            each.ledger.close()


def _jobs(bench: Bench, days: int) -> Iterator[Job]:
    return workload.jobs(bench.seed, bench.scaled(5480), range(DAYS - days, DAYS))


def _beside_the_peers(bench: Bench, year: Cluster, csv: Path, night: float) -> None:
    url = bench.database("PostgreSQL")
    nights = [day_named(day) for day in NIGHTS]
    for table in DERIVED:  # So that the rebuild stores every row.
        bench.sql(year.url, f"TRUNCATE {table}")
    rebuild = timed(lambda: year.ledger.aggregate_day(rebuild=True))
    for table in DERIVED:
        bench.sql(year.url, f"DELETE FROM {table} WHERE date >= '{nights[0]}'")
    bench.settle(year.url)
    settled = median(timed(partial(year.ledger.aggregate_day, day)) for day in nights)
    ours = {"One night of recorded calls": night, "One night, vacuumed as the baseline is": settled}
    with closing(bench.connect(url)) as connection:
        peers.create(connection, csv)
        bench.settle(url)
        each_day = [timed(partial(peers.determined, connection, day_named(n))) for n in range(DAYS)]
        query = "SELECT * FROM resource_aggregates WHERE aggregation_type <> 'project'"
        agree("Determined's method", bench.sql(year.url, query), bench.sql(url, query))
        theirs = median(each_day[NIGHTS[0] :])
        for work, seconds in ours.items():
            faster(f"{work}, PostgreSQL", seconds, "Determined's method", theirs, 15)

        by_index = {}
        for index, (definition, _) in peers.INDEXES.items():
            connection.execute(f"TRUNCATE {', '.join(TABLES)}")
            connection.execute(f"CREATE INDEX ON allocations {definition}")
            bench.settle(url)
            times = [timed(partial(peers.by_hand, connection, index, day)) for day in nights]
            by_index[index] = median(times)
            for table in TABLES:
                query = f"SELECT * FROM {table} WHERE date >= '{nights[0]}'"
                agree(f"{table} by hand", bench.sql(year.url, query), bench.sql(url, query))
    best, other = sorted(by_index, key=by_index.__getitem__)
    name = f"SQL by hand with a {best} index ({other}: {shown(by_index[other])})"
    for work, seconds in ours.items():
        at_most(f"{work}, PostgreSQL", seconds, name, by_index[best], 1)
    faster("Rebuilding the year, PostgreSQL", rebuild, "Determined's method", sum(each_day), 30)

    duck, totals = peers.in_duckdb(csv, day_named(DAYS))
    stored = bench.sql(
        year.url,
        "SELECT date, a.seconds, b.seconds FROM resource_aggregates a JOIN resource_aggregates b "
        "USING (date, aggregation_key) "
        "WHERE a.aggregation_type = 'total' AND b.aggregation_type = 'queued'",
    )
    agree("DuckDB", stored, totals)
    against = f"{shown(duck)}, DuckDB in memory"
    row("Rebuilding the year, PostgreSQL", shown(rebuild), against, f"{rebuild / duck:.1f} times")


def _late_event(kind: str, year: Cluster, night: float) -> None:
    times, done = [], []
    for day in range(100, 105):
        late = Job(f"late{day}", "user0", "pool0", "project0", 1, 4, 8, 1, 0, 0, 0)
        late = late._replace(request=midnight(day), start=midnight(day), end=midnight(day) + 1000)
        workload.record(year.recorder, [late], 0, midnight(DAYS))
        times.append(timed(lambda: done.append(year.ledger.aggregate_day())))
        agree("the days redone", [done.pop().days], [[day_named(day)]])
    at_most(f"One late job in the year, {kind}", median(times), "one night", night, 1.5)


def _indexes(bench: Bench, kind: str, url: str, shorter: str) -> None:
    queries = plans.documented(kind == "SQLite", "2023-12", "2024-01")
    with closing(bench.connect(url)) as year, closing(bench.connect(shorter)) as tenth:
        good = sum(plans.uses_indexes(query, year, tenth) for query in queries)
        took = shown(timed(lambda: year.execute(queries[0]).fetchall()))
    work = f"Determined's monitoring query (timed), and the recipes, {kind}"
    row(work, took, "", f"{good} of {len(queries)} use indexes", "all", good == len(queries))


def _idle(kind: str, url: str) -> None:
    # With the real clock, the first run has years to catch up on, and the rest have nothing.
    ours = [str(Path(sys.executable).with_name("aggregate-day")), "--db", url]
    theirs = [sys.executable, "-c", "import sqlalchemy"]
    launch = partial(subprocess.run, check=True, capture_output=True)
    launch(ours)
    pairs = [(timed(partial(launch, ours)), timed(partial(launch, theirs))) for _ in range(11)]
    idle, bare = map(median, zip(*pairs, strict=True))
    agree("an idle run", [[launch(ours).stdout]], [[b"Nothing to roll up.\n"]])
    at_most(f"`aggregate-day` with nothing to do, {kind}", idle, "`import sqlalchemy`", bare, 2)
