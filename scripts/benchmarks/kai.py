"""Streaming a large KAI Scheduler log, and the time that one long line takes."""

import json
from functools import partial
from pathlib import Path

from accounting import why_kai
from accounting.why.kai import messages
from benchmarks import table
from benchmarks.harness import Bench, agree, run_command, timed

_SAMPLES = Path(__file__).resolve().parents[3] / "shared/formats/samples"
# Text that might make a regular expression backtrack.
_FILLERS = ("<", " ", "1", "a", "\t", "[", "<a", ": <", "\x1b[")


def run(bench: Bench) -> None:
    if not _SAMPLES.exists():
        table.row("KAI logs", "skipped", baseline="../shared/formats/samples is missing")
        return
    # One scheduling cycle, in which most lines are about the job that is asked for.
    cycle = (_SAMPLES / "kai-reclaim.log").read_text()
    _large_log(bench, cycle)
    long = _time_long_lines(bench, cycle, 500_000)
    tenth = _time_long_lines(bench, cycle, 50_000)
    work = "KAI messages, each cut short and padded to 500,000 characters"
    table.time_ratio(work, long, "a tenth", tenth)


def _large_log(bench: Bench, cycle: str) -> None:
    log, out = bench.folder / "kai.log", bench.folder / "kai.json"
    cycles = bench.scaled(10**9) // len(cycle) + 1
    with log.open("w") as file:
        file.writelines(cycle.replace("k3Qx9A", f"{number:06}") for number in range(cycles))
    megabytes = log.stat().st_size / 1e6
    cost = run_command("why", "--kai-log", log, "pg-train-llm", "--format=json", "--out", out)
    facts = json.loads(out.read_text())
    counted = [facts["cycles"], facts["scenarios"]["reclaim"]["tried"]]
    agree("the KAI log", [counted], [[cycles, 7 * cycles]])
    table.row(
        f"A KAI log of {megabytes:,.0f} MB, whole process",
        table.duration(cost.seconds),
        result=f"{megabytes / cost.seconds:.0f} MB/s in {cost.peak_megabytes:.0f} MB",
    )


def _time_long_lines(bench: Bench, cycle: str, length: int) -> float:
    """Time a log that has each kind of message cut short, and padded with each filler."""
    line_of_each_kind = {}
    for line in cycle.splitlines():
        _prefix, _, message = line.rpartition("] ")
        line_of_each_kind[message[: 4 * messages.PREFIX_LENGTH]] = line
    log = bench.folder / "kai.log"
    with log.open("w") as file:
        for filler in _FILLERS:
            for line in line_of_each_kind.values():
                file.write(line[: -len(line) // 5] + filler * (length // len(filler)) + "\n")
        file.write(cycle)
    return timed(partial(why_kai, log, "pg-train-llm"))
