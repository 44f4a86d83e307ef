"""The baselines for the roll-up, over one plain table of allocations."""

from collections.abc import Iterable
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from accounting.model.times import to_datetime
from benchmarks.harness import timed
from benchmarks.workload import Job

_ALLOCATIONS = """
    CREATE TABLE allocations (
        id text, username text, resource_pool text, project text,
        slots integer, cpu integer, memory integer, gpu integer,
        request_time timestamp, start_time timestamp, end_time timestamp)
"""
_RESULTS = """
    CREATE TABLE resource_aggregates (
        date date, aggregation_type text, aggregation_key text, seconds float8,
        PRIMARY KEY (date, aggregation_type, aggregation_key));
    CREATE TABLE usage_daily (
        date date, source text, username text, resource_pool text, project text,
        resource text, seconds float8);
    CREATE TABLE queue_daily (
        date date, source text, username text, resource_pool text, project text, waits bigint,
        wait_seconds float8, max_wait_seconds float8, abandoned bigint, abandoned_seconds float8);
    CREATE INDEX ON usage_daily (date);
    CREATE INDEX ON queue_daily (date);
"""
# date_part gives a double, and is much quicker than extract, which gives a numeric.
_HELD = "date_part('epoch', least(end_time, {end}) - greatest(start_time, {start}))"
_WAITED = "date_part('epoch', start_time - request_time)"
_OVERLAPS = "tsrange(start_time, end_time) && tsrange({start}, {end})"
_STARTS = "start_time >= {start} AND start_time < {end}"

# A bare SELECT, since PostgreSQL does not scan in parallel for an INSERT.
_DETERMINED = f"""
    SELECT CASE WHEN username IS NOT NULL THEN 'username'
                WHEN resource_pool IS NOT NULL THEN 'resource_pool' ELSE 'total' END,
           coalesce(username, resource_pool, 'total'), sum(seconds)
    FROM (SELECT username, resource_pool, sum(slots * {_HELD}) AS seconds
          FROM allocations WHERE {_OVERLAPS} GROUP BY 1, 2) AS held
    GROUP BY GROUPING SETS (username, resource_pool, ())
    UNION ALL
    SELECT 'queued', coalesce(resource_pool, 'total'), sum(waited) / sum(waits)
    FROM (SELECT resource_pool, sum({_WAITED}) AS waited, count(*)::float8 AS waits
          FROM allocations WHERE {_STARTS} GROUP BY 1) AS waits
    GROUP BY ROLLUP (resource_pool)
"""
_BY_HAND = f"""
    WITH held AS (
        SELECT username, resource_pool, project, sum(slots * s) AS slots, sum(cpu * s) AS cpu,
               sum(memory * s) AS memory, sum(gpu * s) AS gpu
        FROM (SELECT *, {_HELD} AS s FROM allocations WHERE {{touches}} OFFSET 0) AS clipped
        GROUP BY 1, 2, 3
    ), waits AS (
        SELECT username, resource_pool, project, count(*) AS waits, sum({_WAITED}) AS waited,
               max({_WAITED}) AS longest
        FROM allocations WHERE {_STARTS} GROUP BY 1, 2, 3
    ), a AS (
        INSERT INTO usage_daily
        SELECT {{start}}, 'bench', username, resource_pool, project, resource, seconds
        FROM held, LATERAL (VALUES ('slots', slots), ('cpu', cpu), ('memory', memory),
                                   ('gpu', gpu)) AS amounts (resource, seconds)
    ), b AS (
        INSERT INTO queue_daily SELECT {{start}}, 'bench', *, 0, 0 FROM waits
    )
    INSERT INTO resource_aggregates
    SELECT {{start}}, CASE WHEN username IS NOT NULL THEN 'username'
                WHEN resource_pool IS NOT NULL THEN 'resource_pool'
                WHEN project IS NOT NULL THEN 'project' ELSE 'total' END,
           coalesce(username, resource_pool, project, 'total'), sum(slots)
    FROM held GROUP BY GROUPING SETS (username, resource_pool, project, ())
    UNION ALL
    SELECT {{start}}, 'queued', coalesce(resource_pool, 'total'), sum(waited) / sum(waits)
    FROM waits GROUP BY ROLLUP (resource_pool)
"""
_IN_ONE_PASS = """
    CREATE TABLE usage AS
    SELECT day::date AS date, username, resource_pool, project, sum(slots * s) AS slots,
           sum(cpu * s) AS cpu, sum(memory * s) AS memory, sum(gpu * s) AS gpu,
           count(waited) AS waits, sum(waited) AS waited, max(waited) AS longest
    FROM (SELECT *, epoch(least(end_time, day + INTERVAL 1 DAY) - greatest(start_time, day)) AS s,
                 CASE WHEN start_time >= day THEN epoch(start_time - request_time) END AS waited
          FROM (SELECT *, unnest(range(date_trunc('day', start_time)::timestamp,
                                       least(end_time, {end}), INTERVAL 1 DAY)) AS day
                FROM allocations))
    GROUP BY ALL;
    CREATE TABLE totals AS
    SELECT date, username, resource_pool, project, sum(slots) AS seconds,
           sum(waited) / sum(waits) AS mean
    FROM usage GROUP BY date, GROUPING SETS (username, resource_pool, project, ());
"""


class Index(NamedTuple):
    """An index for the SQL by hand, and the condition for a day's holds that suits it."""

    name: str
    definition: str
    condition: str


INDEXES = (
    Index(
        "B-tree", "(end_time)", "(end_time > {start} OR end_time IS NULL) AND start_time < {end}"
    ),
    Index("GiST", "USING gist (tsrange(start_time, end_time))", _OVERLAPS),
)


class DuckDBResult(NamedTuple):
    seconds: float  # That the sums took, with the table in memory already.
    days: list[Any]  # Rows of a date, its slot-seconds and its mean wait.


def write_csv(path: Path, jobs: Iterable[Job]) -> None:
    """Write the jobs as rows for the baselines' table."""
    with path.open("w") as file:
        for job in jobs:
            names = (job.id, job.username, job.resource_pool, job.project)
            amounts = map(str, (job.slots, job.cpu, job.memory, job.gpu))
            times = map(_timestamp, (job.request, job.start, job.end))
            file.write(",".join((*names, *amounts, *times)) + "\n")


def create(connection: Any, csv: Path) -> None:
    """Make the baselines' tables in PostgreSQL, and load the jobs."""
    connection.execute(f"{_ALLOCATIONS}; {_RESULTS}")
    with (
        connection.cursor().copy("COPY allocations FROM STDIN CSV") as copy,
        csv.open("rb") as file,
    ):
        while block := file.read(1 << 20):
            copy.write(block)
    # Both methods find the day's waits by this.
    connection.execute("CREATE INDEX ON allocations (start_time)")


def determined(connection: Any, day: date) -> None:
    """Store a day's totals by Determined's method, which scans all allocations for each day."""
    with connection.transaction():
        rows = connection.execute(_DETERMINED.format(**_bounds(day))).fetchall()
        with connection.cursor().copy("COPY resource_aggregates FROM STDIN") as copy:
            for row in rows:
                copy.write_row((day, *row))


def by_hand(connection: Any, index: Index, day: date) -> None:
    """Fill the three daily tables for a day, in one statement that was tuned by hand."""
    bounds = _bounds(day)
    connection.execute(_BY_HAND.format(touches=index.condition.format(**bounds), **bounds))


def in_duckdb(csv: Path, until: date) -> DuckDBResult:
    """Sum all days before `until` in one pass."""
    with duckdb.connect() as connection:
        connection.execute(_ALLOCATIONS)
        connection.execute(f"COPY allocations FROM '{csv}' (HEADER false)")
        sums = _IN_ONE_PASS.format(end=_bounds(until)["start"])
        seconds = timed(lambda: connection.execute(sums))
        totals = "SELECT date, seconds, mean FROM totals"
        whole = "coalesce(username, resource_pool, project) IS NULL"
        return DuckDBResult(seconds, connection.execute(f"{totals} WHERE {whole}").fetchall())


def _timestamp(micros: int | None) -> str:
    if micros is None:
        return ""
    return str(to_datetime(micros).replace(tzinfo=None))


def _bounds(day: date) -> dict[str, str]:
    return {"start": f"timestamp '{day}'", "end": f"timestamp '{day + timedelta(1)}'"}
