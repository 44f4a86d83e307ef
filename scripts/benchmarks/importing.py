"""Importing the real RICC log."""

import gzip
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from accounting import Ledger
from benchmarks import table
from benchmarks.harness import Bench, agree, timed
from benchmarks.recording import report_calls_during

RICC = Path(__file__).resolve().parents[3] / "shared/data/swf/RICC-2010-2.swf.gz"
# The baseline parses the log with no checks, and copies it into this table.
_BARE = """
    CREATE TABLE jobs (
        id text, username text, resource_pool text, status integer, slots integer,
        request_time bigint, start_time bigint, end_time bigint)
"""


class _Trial(NamedTuple):
    jobs: int
    our_seconds: float
    bare_seconds: float


def run(bench: Bench) -> None:
    if not RICC.exists():
        table.row(
            "Import of RICC", "skipped", baseline=f"../shared/data/swf/{RICC.name} is missing"
        )
        return
    lines = gzip.decompress(RICC.read_bytes()).splitlines(keepends=True)
    log, tenth = bench.folder / "ricc.swf", bench.folder / "tenth.swf"
    log.write_bytes(b"".join(lines[: bench.scaled(len(lines))]))
    tenth.write_bytes(b"".join(lines[: bench.scaled(len(lines)) // 10]))
    for kind in bench.kinds:
        trials = [_trial(bench, kind, log) for _ in range(3)]
        jobs = median(trial.jobs for trial in trials)
        ours = median(trial.our_seconds for trial in trials)
        bare = median(trial.bare_seconds for trial in trials)
        work = f"Import of RICC, {jobs:,} jobs, {kind}"
        if kind == "PostgreSQL":
            table.time_ratio(work, ours, "parsing and a raw `COPY`", bare)
        table.throughput(work, jobs, ours)
        bench.report_import_command("`import`", kind, log, tenth)
        report_calls_during(bench.database(kind), f"that import, {kind}", "import", log)


def _trial(bench: Bench, kind: str, log: Path) -> _Trial:
    """Time the baseline and the import on new databases. Their totals must agree."""
    url, bare_url = bench.database(kind), bench.database("PostgreSQL")
    with Ledger(url) as ledger:
        ledger.migrate()
        bench.sql(bare_url, _BARE)
        bench.sql(bare_url, "CHECKPOINT")
        bare = timed(partial(_copy, bench, bare_url, log))
        ours = timed(partial(ledger.import_file, log))
    totals = bench.stored_totals(url)
    theirs = "SELECT count(*), sum(slots * (end_time - start_time))::float8 FROM jobs"
    agree("RICC", [totals], bench.sql(bare_url, theirs))
    bench.settle(url)
    bench.settle(bare_url)
    return _Trial(totals.jobs, our_seconds=ours, bare_seconds=bare)


def _copy(bench: Bench, url: str, log: Path) -> None:
    """The baseline. It takes SWF's fields by position, since it must be as quick as can be."""
    with (
        closing(bench.connect(url)) as connection,
        connection.cursor().copy("COPY jobs FROM STDIN") as copy,
        log.open(encoding="latin-1") as lines,
    ):
        for line in lines:
            fields = line.split()
            if not fields or line[0] == ";":
                continue
            submit, wait, run, slots = map(int, fields[1:5])
            number, status, user, queue = fields[0], fields[10], fields[11], fields[14]
            start = submit + max(wait, 0)
            end = start + max(run, 0)
            copy.write_row((number, user, queue, status, max(slots, 0), submit, start, end))
