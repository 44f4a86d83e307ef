"""Streaming a large KAI Scheduler log, and the time that one long line takes."""

import json
from functools import partial
from pathlib import Path

from accounting import why_kai
from accounting.why.kai import messages
from benchmarks import harness
from benchmarks.harness import Bench, agree, at_most, row, shown, timed

_SAMPLES = Path(__file__).resolve().parents[3] / "shared/formats/samples"
_FILLERS = ("<", " ", "1", "a", "\t", "[", "<a", ": <", "\x1b[")


def run(bench: Bench) -> None:
    if not _SAMPLES.exists():
        row("KAI logs", "skipped", "../shared/formats/samples is missing", "")
        return
    log, out = bench.folder / "kai.log", bench.folder / "kai.json"
    # Cycles of one sample, in which most lines are about the job that is asked for.
    cycle = (_SAMPLES / "kai-reclaim.log").read_text()
    cycles = bench.scaled(10**9) // len(cycle) + 1
    with log.open("w") as file:
        file.writelines(cycle.replace("k3Qx9A", f"{number:06}") for number in range(cycles))
    size, peaks = log.stat().st_size / 1e6, []
    command = "why", "--kai-log", log, "pg-train-llm", "--format=json", "--out", out
    seconds = timed(lambda: peaks.append(harness.peak_megabytes(*command)))
    facts = json.loads(out.read_text())
    agree(
        "the KAI log",
        [[facts["cycles"], facts["scenarios"]["reclaim"]["tried"]]],
        [[cycles, 7 * cycles]],
    )
    result, met = (
        f"{size / seconds:.0f} MB/s in {peaks[0]:.0f} MB",
        size / seconds >= 30 and peaks[0] < 200,
    )
    row(
        f"A KAI log of {size:,.0f} MB, whole process",
        shown(seconds),
        "",
        result,
        "30 MB/s, 200 MB",
        met,
    )

    times = []
    for length in (500_000, 50_000):
        _write_long_lines(log, cycle, length)
        times.append(timed(partial(why_kai, log, "pg-train-llm")))
    at_most(
        "KAI messages, each cut short and padded to 500,000 characters",
        times[0],
        "a tenth",
        times[1],
        15,
    )


def _write_long_lines(log: Path, cycle: str, length: int) -> None:
    one_of_each = {
        line.rpartition("] ")[2][: 4 * messages.PREFIX_LENGTH]: line for line in cycle.splitlines()
    }
    with log.open("w") as file:
        for filler in _FILLERS:
            for line in one_of_each.values():
                file.write(line[: -len(line) // 5] + filler * (length // len(filler)) + "\n")
        file.write(cycle)
