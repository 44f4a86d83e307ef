"""Importing sacct's output, with Unix and with local times, and with steps and measured use."""

import csv
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from accounting import Ledger
from accounting.model.times import SECOND, to_datetime
from benchmarks import table, workload
from benchmarks.harness import Bench, Totals, agree, timed
from benchmarks.workload import Job

_HEADER = (
    "JobIDRaw|JobID|Cluster|User|Account|Partition|QOS|State|Submit|Eligible|Start|End|ElapsedRaw|"
    "Suspended|ReqTRES|AllocTRES|NodeList|Reason|JobName\n"
)
_MEASURED_HEADER = _HEADER.replace(
    "JobName", "TimelimitRaw|TotalCPU|MaxRSS|TRESUsageInTot|ConsumedEnergyRaw|AdminComment|JobName"
)
_STEPS = ("batch", "extern", "0")


def run(bench: Bench) -> None:
    log, tenth, local = (bench.folder / name for name in ("sacct", "sacct-tenth", "sacct-local"))
    totals = _write_table(bench, log, 60, _unix_time)
    _write_table(bench, tenth, 6, _unix_time)
    _write_table(bench, local, 60, _local_time)
    measured = bench.folder / "sacct-steps"
    _add_steps(log, measured)
    exports = {
        "Unix times": log,
        "local times": local,
        f"measured use and {len(_STEPS)} steps each": measured,
    }
    for kind in bench.kinds:
        for content, path in exports.items():
            url = bench.database(kind)
            with Ledger(url) as ledger:
                ledger.migrate()
                seconds = timed(partial(ledger.import_file, path))
            agree("sacct", [bench.stored_totals(url)], [totals])
            work = f"Import of sacct, {totals.jobs:,} jobs with {content}, {kind}"
            table.throughput(work, totals.jobs, seconds)
            bench.settle(url)
        bench.report_import_command("`import` of sacct", kind, log, tenth)

    _write_json(bench, tenth, 2)
    _write_json(bench, log, 20)
    work = f"`import` of {log.stat().st_size >> 20} MB of JSON"
    bench.report_import_command(work, bench.kinds[-1], log, tenth)


def _jobs(bench: Bench, days: int) -> Iterator[Job]:
    return workload.jobs(bench.seed, bench.scaled(5480), range(days))


def _write_json(bench: Bench, path: Path, days: int) -> None:
    """Write one list on one line, which only a streaming parser can take in flat memory."""
    with path.open("w") as file:
        file.write('{"jobs": [')
        for number, job in enumerate(_jobs(bench, days), 1):
            entry = {
                "job_id": number,
                "user": job.username,
                "state": {"current": ["COMPLETED"]},
                "time": {
                    "submission": job.request // SECOND,
                    "start": job.start // SECOND,
                    "end": (job.end or job.start) // SECOND,
                },
                "tres": {"allocated": [{"type": "cpu", "count": job.cpu}]},
                "comment": {"job": "x" * 2000},  # For the many members that are not read.
            }
            if number > 1:
                file.write(",")
            file.write(json.dumps(entry))
        file.write("]}")


def _write_table(bench: Bench, path: Path, days: int, spell_time: Callable[[int], str]) -> Totals:
    """Write the jobs as `sacct --parsable2` prints them, and return what they add up to."""
    number, cpu_seconds = 0, 0.0
    with path.open("w") as file:
        file.write(_HEADER)
        for job in _jobs(bench, days):
            submit = job.request // SECOND
            start = job.start // SECOND
            end = (job.end or job.start) // SECOND
            number += 1
            cpu_seconds += job.cpu * (end - start)
            tres = f"billing={job.cpu},cpu={job.cpu},gres/gpu={job.gpu},mem={job.memory}G,node=1"
            times = "|".join(map(spell_time, (submit, submit, start, end)))
            file.write(
                f"{number}|{number}|bench|{job.username}|{job.project}|{job.resource_pool}|normal|"
                f"COMPLETED|{times}|{end - start}|00:00:00|{tres}|{tres}|"
                f"node{number % 500}|None|run{number}\n"
            )
    return Totals(jobs=number, slot_seconds=cpu_seconds)


def _add_steps(plain: Path, path: Path) -> None:
    """Write the same jobs as the recommended command prints them: with steps and measured use."""
    names = _MEASURED_HEADER.rstrip().split("|")
    with plain.open() as source, path.open("w") as file:
        writer = csv.DictWriter(file, names, delimiter="|", lineterminator="\n")
        writer.writeheader()
        for number, job in enumerate(csv.DictReader(source, delimiter="|")):
            cpu_seconds = int(job["ElapsedRaw"]) / 7
            writer.writerow(
                job | {"TimelimitRaw": 1440, "TotalCPU": _cpu_time(cpu_seconds * len(_STEPS))}
            )
            for step in _STEPS:
                writer.writerow(job | _step_cells(job, step, cpu_seconds, 2**28 + number * 4096))


def _step_cells(job: dict[str, str], step: str, cpu_seconds: float, memory: int) -> dict[str, str]:
    """The cells in which a step's row differs from its job's."""
    return {
        **dict.fromkeys(("JobIDRaw", "JobID"), f"{job['JobID']}.{step}"),
        **dict.fromkeys(("User", "Partition", "QOS", "ReqTRES", "Reason"), ""),
        **dict.fromkeys(("Submit", "Eligible"), job["Start"]),
        "TotalCPU": _cpu_time(cpu_seconds),
        "MaxRSS": str(memory),
        "TRESUsageInTot": f"cpu=00:00:01,energy=0,fs/disk=9731,mem={memory},pages=0,vmem={memory}",
        "ConsumedEnergyRaw": "0",
        "JobName": step,
    }


def _cpu_time(seconds: float) -> str:
    minutes, whole_seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours:02}:{minutes:02}:{whole_seconds:02}"
    return f"{minutes:02}:{whole_seconds:02}.{int(seconds % 1 * 1000):03}"


def _unix_time(seconds: int) -> str:
    return str(seconds)


def _local_time(seconds: int) -> str:
    return to_datetime(seconds * SECOND).replace(tzinfo=None).isoformat()
