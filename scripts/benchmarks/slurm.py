"""Importing sacct's output, as the recommended command prints it and with local times."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from accounting import Ledger
from accounting.model.times import SECOND, to_datetime
from benchmarks import workload
from benchmarks.harness import Bench, agree, row, shown, timed

_HEADER = (
    "JobIDRaw|JobID|Cluster|User|Account|Partition|QOS|State|Submit|Eligible|Start|End|ElapsedRaw|"
    "Suspended|ReqTRES|AllocTRES|NodeList|Reason|JobName\n"
)


def run(bench: Bench) -> None:
    log, tenth, local = (bench.folder / name for name in ("sacct", "sacct-tenth", "sacct-local"))
    totals = _write(bench, log, 60, str)
    _write(bench, tenth, 6, str)
    _write(bench, local, 60, lambda at: to_datetime(at * SECOND).isoformat()[:19])
    for kind in bench.kinds:
        for path, times in ((log, "Unix"), (local, "local")):
            with Ledger(url := bench.database(kind)) as ledger:
                ledger.migrate()
                rate = totals[0] / (seconds := timed(partial(ledger.import_file, path)))
            agree("sacct", [bench.jobs_and_slot_seconds(url)], [totals])
            work = f"Import of sacct, {totals[0]:,} jobs with {times} times, {kind}"
            row(work, shown(seconds), "", f"{rate:,.0f} a second", "20,000", rate >= 20_000)
            bench.settle(url)
        bench.import_command("`import` of sacct", kind, log, tenth)
    _as_json(bench, tenth, log)


def _as_json(bench: Bench, tenth: Path, whole: Path) -> None:
    """One list on one line, which only a streaming parser can take in flat memory."""
    for path, days in ((tenth, 2), (whole, 20)):
        with path.open("w") as file:
            file.write('{"jobs": [')
            for number, job in enumerate(
                workload.jobs(bench.seed, bench.scaled(5480), range(days))
            ):
                times = job.request, job.start, job.end or job.start
                names = "submission", "start", "end"
                entry = {
                    "job_id": number + 1,
                    "user": job.username,
                    "state": {"current": ["COMPLETED"]},
                    "time": {name: at // SECOND for name, at in zip(names, times, strict=True)},
                    "tres": {"allocated": [{"type": "cpu", "count": job.cpu}]},
                    "comment": {"job": "x" * 2000},  # For the many members that are not read.
                }
                file.write("," * bool(number) + json.dumps(entry))
            file.write("]}")
    work = f"`import` of {whole.stat().st_size >> 20} MB of JSON"
    bench.import_command(work, bench.kinds[-1], whole, tenth)


def _write(bench: Bench, path: Path, days: int, spelled: Callable[[int], str]) -> tuple[int, float]:
    """Return the number of jobs, and their CPU-seconds."""
    number, used = 0, 0.0
    with path.open("w") as file:
        file.write(_HEADER)
        for job in workload.jobs(bench.seed, bench.scaled(5480), range(days)):
            submit, start, end = (
                at // SECOND for at in (job.request, job.start, job.end or job.start)
            )
            number, used = number + 1, used + job.cpu * (end - start)
            tres = f"billing={job.cpu},cpu={job.cpu},gres/gpu={job.gpu},mem={job.memory}G,node=1"
            times = "|".join(map(spelled, (submit, submit, start, end)))
            file.write(
                f"{number}|{number}|bench|{job.username}|{job.project}|{job.resource_pool}|normal|"
                f"COMPLETED|{times}|{end - start}|00:00:00|{tres}|{tres}|"
                f"node{number % 500}|None|run{number}\n"
            )
    return number, used
