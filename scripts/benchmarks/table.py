"""Prints the results as a Markdown table, one row as soon as it is measured."""


def heading() -> None:
    print("\n| Work | Ours | Baseline | Result |\n|---|---:|---|---|")


def row(work: str, ours: str, *, baseline: str = "", result: str = "") -> None:
    print(f"| {work} | {ours} | {baseline} | {result} |", flush=True)


def time_ratio(work: str, ours: float, baseline_name: str, baseline: float, note: str = "") -> None:
    """A row with our time as a multiple of the baseline's. `note` follows our time."""
    against = f"{duration(baseline)}, {baseline_name}"
    row(work, duration(ours) + note, baseline=against, result=f"{ours / baseline:.2f} times")


def speedup(work: str, ours: float, baseline_name: str, baseline: float) -> None:
    """A row with how many times faster than the baseline we are."""
    against = f"{duration(baseline)}, {baseline_name}"
    row(work, duration(ours), baseline=against, result=f"{baseline / ours:.1f} times faster")


def throughput(work: str, count: float, seconds: float) -> None:
    """A row with how many jobs or events were handled in a second."""
    row(work, duration(seconds), result=f"{count / seconds:,.0f} a second")


def memory_growth(work: str, megabytes: float, megabytes_for_a_tenth: float) -> None:
    """A row with peak memory, beside that for a tenth of the input."""
    row(
        f"Peak memory, {work}",
        f"{megabytes:.0f} MB",
        baseline=f"{megabytes_for_a_tenth:.0f} MB, a tenth of the size",
        result=f"{megabytes / megabytes_for_a_tenth:.2f} times",
    )


def duration(seconds: float) -> str:
    """A time in s, ms or µs, to three digits or more."""
    if seconds >= 1:
        value, unit = seconds, "s"
    elif seconds >= 1e-3:
        value, unit = seconds * 1e3, "ms"
    else:
        value, unit = seconds * 1e6, "µs"
    if value >= 100:
        return f"{value:,.0f} {unit}"
    if value >= 10:
        return f"{value:.1f} {unit}"
    return f"{value:.2f} {unit}"
