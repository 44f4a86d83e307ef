"""Show each attempt of a task or allocation, with its wait, phases and hold."""

import argparse
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from zoneinfo import ZoneInfo

from accounting import forms
from accounting.cli import output, terminal
from accounting.ledger import Ledger
from accounting.model.times import on_the_wall, spoken
from accounting.results import Attempt, Step

EXAMPLES = """\
  accounting show train-7
  accounting show train-7.1 --source prod --format json"""

_MAX_NODES = 8  # Any further nodes of an allocation are only counted.
_JOULES_IN_A_KWH = 3_600_000
_HELD = {"cpu": "CPUs", "memory": "memory"}


class _Task(NamedTuple):
    """A task, under which its attempts are numbered. An id is unique only within a source."""

    source: str
    id: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "id",
        metavar="ID",
        help="a task's or allocation's id, its beginning, a name, or a Ray object id",
    )
    parser.add_argument("--source", help="look only in this source")
    output.add_format(parser)


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    attempts = ledger.show(args.id, source=args.source)
    if args.format == "json":
        output.print_json(attempts)
    elif args.format == "csv":
        output.print_as("csv", forms.attempts_table(attempts))
    else:
        _print_attempts(attempts, ZoneInfo(ledger.timezone))
    return True


def print_attempt(attempt: Attempt, title: str, zone: ZoneInfo) -> None:
    """Print one allocation: a title, what it asked for, a table of its steps, and the notes."""
    terminal.result(title)
    terminal.result(f"  {_describe(attempt)}")
    if attempt.steps:
        lines = [_step_line(step, zone) for step in attempt.steps]
        output.print_table(["STEP", "START", "END", ">LENGTH", "OUTCOME"], lines, indent="  ")
    for sentence in filter(None, (_use(attempt), _eligibility(attempt, zone), *attempt.notes)):
        terminal.result(f"  {sentence}")


def _print_attempts(attempts: Sequence[Attempt], zone: ZoneInfo) -> None:
    """Print each attempt, numbered within its task."""
    totals = Counter(map(_task_of, attempts))
    printed: Counter[_Task] = Counter()
    for attempt in attempts:
        task = _task_of(attempt)
        printed[task] += 1
        title = (
            f"{attempt.allocation_id}: attempt {printed[task]} of {totals[task]} "
            f"of task {task.id} in {task.source}"
        )
        print_attempt(attempt, title, zone)
        terminal.result("")
    terminal.result(f"Times in the tables are in {zone.key}.")


def _task_of(attempt: Attempt) -> _Task:
    return _Task(attempt.source, attempt.task_id)


def _step_line(step: Step, zone: ZoneInfo) -> list[str]:
    start = on_the_wall(step.start_time, zone) if step.start_time else "unknown"
    end = on_the_wall(step.end_time, zone) if step.end_time else "open"
    if step.end_inferred:
        end += " (inferred)"
    length = "" if step.seconds is None else spoken(step.seconds)
    return [step.event_type, start, end, length, step.outcome or ""]


def _describe(attempt: Attempt) -> str:
    """One line on whose an allocation is and what it asked for, without the empty fields."""
    fields = {
        "name": attempt.name,
        "user": attempt.username,
        "pool": attempt.resource_pool,
        "project": attempt.project,
        "parent": attempt.parent_id,
    }
    for resource, amount in {"slots": attempt.slots, **attempt.resources}.items():
        if amount is not None:
            fields[resource] = output.number(amount, 9)
    fields["labels"] = " ".join(f"{key}={value}" for key, value in attempt.labels.items())
    fields["nodes"] = _list_nodes(attempt.nodes)
    return ", ".join(f"{name} {value}" for name, value in fields.items() if value)


def _use(attempt: Attempt) -> str:
    """One line with the measurements, and the share that each is of what was held."""
    used = attempt.used

    def share_of(resource: str) -> str:
        share = attempt.efficiency.get(resource)
        return "" if share is None else f" ({share:.1%} of its {_HELD[resource]})"

    phrases = []
    if "cpu_seconds" in used:
        phrases.append(f"CPU time {spoken(used['cpu_seconds'])}{share_of('cpu')}")
    if "peak_memory" in used:
        phrases.append(f"peak {output.number(used['peak_memory'])} GiB{share_of('memory')}")
    if "gpu_utilisation" in used:
        phrases.append(f"GPU utilisation {used['gpu_utilisation']:.1%}")
    if "energy_joules" in used:
        phrases.append(f"energy {output.number(used['energy_joules'] / _JOULES_IN_A_KWH, 6)} kWh")
    sentences = [f"Measured: {', '.join(phrases)}."] if phrases else []
    if "time_limit_seconds" in used:
        sentences.append(f"Time limit: {spoken(used['time_limit_seconds'])}.")
    return " ".join(sentences)


def _eligibility(attempt: Attempt, zone: ZoneInfo) -> str:
    """One line on when it became eligible, and on what blocked it."""
    if attempt.eligible_time is None:
        return f"Blocked ({attempt.blocked_by}), with no known end." if attempt.blocked_by else ""
    time = on_the_wall(attempt.eligible_time, zone)
    if attempt.blocked_by is None:
        return f"Eligible from {time}."
    return f"Blocked ({attempt.blocked_by}), and eligible from {time}."


def _list_nodes(nodes: Sequence[str]) -> str:
    listed = " ".join(nodes[:_MAX_NODES])
    if len(nodes) > _MAX_NODES:
        return f"{listed} and {len(nodes) - _MAX_NODES:,} more"
    return listed
