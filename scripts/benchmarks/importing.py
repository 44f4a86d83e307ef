"""Importing the real RICC log."""

import gzip
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from accounting import Ledger
from benchmarks.harness import Bench, agree, at_most, row, shown, timed
from benchmarks.recording import beside

RICC = Path(__file__).resolve().parents[3] / "shared/data/swf/RICC-2010-2.swf.gz"
_BARE = """
    CREATE TABLE jobs (
        id text, username text, resource_pool text, status integer, slots integer,
        request_time bigint, start_time bigint, end_time bigint)
"""


def run(bench: Bench) -> None:
    if not RICC.exists():
        row("Import of RICC", "skipped", f"../shared/data/swf/{RICC.name} is missing", "")
        return
    lines = gzip.decompress(RICC.read_bytes()).splitlines(keepends=True)
    log, tenth = bench.folder / "ricc.swf", bench.folder / "tenth.swf"
    log.write_bytes(b"".join(lines[: bench.scaled(len(lines))]))
    tenth.write_bytes(b"".join(lines[: bench.scaled(len(lines)) // 10]))
    for kind in bench.kinds:
        runs = [_both(bench, kind, log) for _ in range(3)]
        jobs, ours, bare = map(median, zip(*runs, strict=True))
        work, rate = f"Import of RICC, {jobs:,} jobs, {kind}", jobs / ours
        if kind == "PostgreSQL":
            at_most(work, ours, "parsing and a raw `COPY`", bare, 4)
        row(work, shown(ours), "", f"{rate:,.0f} a second", "40,000", rate >= 40_000)
        bench.import_command("`import`", kind, log, tenth)
        beside(bench.database(kind), f"that import, {kind}", "import", log)


def _both(bench: Bench, kind: str, log: Path) -> tuple[int, float, float]:
    url, bare_url = bench.database(kind), bench.database("PostgreSQL")
    with Ledger(url) as ledger:
        ledger.migrate()
        bench.sql(bare_url, _BARE)
        bench.sql(bare_url, "CHECKPOINT")
        bare = timed(partial(_copy, bench, bare_url, log))
        ours = timed(partial(ledger.import_file, log))
    jobs, used = bench.jobs_and_slot_seconds(url)
    theirs = "SELECT count(*), sum(slots * (end_time - start_time))::float8 FROM jobs"
    agree("RICC", [[jobs, used]], bench.sql(bare_url, theirs))
    bench.settle(url)
    bench.settle(bare_url)
    return jobs, ours, bare


def _copy(bench: Bench, url: str, log: Path) -> None:
    with (
        closing(bench.connect(url)) as connection,
        connection.cursor().copy("COPY jobs FROM STDIN") as copy,
        log.open(encoding="latin-1") as lines,
    ):
        for line in lines:
            if (fields := line.split()) and line[0] != ";":
                submit, wait, run, slots = map(int, fields[1:5])
                times = submit, submit + max(wait, 0), submit + max(wait, 0) + max(run, 0)
                copy.write_row(
                    (fields[0], fields[11], fields[14], fields[10], max(slots, 0), *times)
                )
