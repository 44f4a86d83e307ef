"""An export of all allocations to Parquet, beside reading the same rows out of the database."""

from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from accounting import Ledger
from benchmarks import table
from benchmarks.harness import Bench, Totals, agree, run_command, timed
from benchmarks.workload import DAYS, day_named

# Only the columns that an export has, unsorted, and with nothing worked out.
_ROWS = """
    SELECT source, allocation_id, task_id, parent_id, name, username, resource_pool, project,
           slots_nano, request_us, grant_us, start_us, end_us, outcome, resources, labels, nodes,
           granted, ending, seen_us, suspended_us, slots_are_cpus, cpu_used_us, peak_memory_nano,
           gpu_utilisation_nano, energy_milli, time_limit_us, eligible_us, blocked_by
    FROM accounting_records
"""
_RUNS = 3


def run(bench: Bench, kind: str, url: str, ledger: Ledger) -> None:
    """Measure the time, the size and the memory of an export of the ledger at `url`."""
    out, raw = bench.folder / "export.parquet", bench.folder / "export.raw"
    ours, theirs = [], []
    with closing(bench.connect(url)) as connection:
        if kind == "SQLite":
            baseline_name, baseline = "fetching the rows", partial(_fetch, connection)
        else:
            baseline_name, baseline = "a raw `COPY` to a file", partial(_copy, connection, raw)
        for _ in range(_RUNS):
            ours.append(timed(partial(ledger.export, "allocations", out)))
            theirs.append(timed(baseline))
    totals = _totals_in(out)
    agree("the export", [totals], [bench.stored_totals(url)])

    work = f"Export of {totals.jobs:,} allocations to Parquet, {kind}"
    each = f", {out.stat().st_size / totals.jobs:.0f} bytes each"
    table.time_ratio(work, median(ours), baseline_name, median(theirs), note=each)

    def peak(*days: str) -> float:
        return run_command("export", "--out", out, *days, "--db", url).peak_megabytes

    table.memory_growth(
        f"`export` to Parquet, {kind}", peak(), peak("--to", str(day_named(DAYS // 10)))
    )
    out.unlink()
    raw.unlink(missing_ok=True)


def _copy(connection: Any, path: Path) -> None:
    with path.open("wb") as file, connection.cursor().copy(f"COPY ({_ROWS}) TO STDOUT") as copy:
        file.writelines(copy)


def _fetch(connection: Any) -> None:
    cursor = connection.execute(_ROWS)
    while cursor.fetchmany(2000):
        pass


def _totals_in(path: Path) -> Totals:
    rows = pq.read_table(path, columns=["slots", "start_time", "end_time"])
    micros = pc.subtract(rows["end_time"], rows["start_time"]).cast(pa.int64())
    used = pc.multiply(rows["slots"].cast(pa.float64()), micros.cast(pa.float64()))
    return Totals(len(rows), pc.sum(used).as_py() / 1e6)
