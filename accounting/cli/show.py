"""Tell the story of a task or allocation: every attempt, wait, phase and hold."""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from accounting.cli import output, terminal
from accounting.ledger import Ledger
from accounting.model.times import on_the_wall, spoken
from accounting.results import Attempt, Step

EXAMPLES = """\
  accounting show train-7
  accounting show train-7.1 --source prod --format json"""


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
        output.as_json(attempts)
    elif args.format == "csv":
        _print_csv(attempts)
    else:
        zone = ZoneInfo(ledger.timezone)
        totals = Counter(map(_task, attempts))
        numbers: Counter[tuple[str, str]] = Counter()
        for attempt in attempts:
            task = _task(attempt)
            numbers[task] += 1
            title = (
                f"{attempt.allocation_id}: attempt {numbers[task]} of {totals[task]} "
                f"of task {attempt.task_id} in {attempt.source}"
            )
            print_attempt(attempt, title, zone)
            terminal.result("")
        terminal.result(f"Times in the tables are in {zone.key}.")
    return True


def _print_csv(attempts: Sequence[Attempt]) -> None:
    own = [name for name in output.field_names(Attempt) if name not in ("steps", "outcome")]
    of_step = output.field_names(Step)
    rows = (
        [*(getattr(it, name) for name in own), *(getattr(step, name, None) for name in of_step)]
        for it in attempts
        for step in it.steps or [None]
    )
    output.as_csv(own + of_step, rows)


def _task(attempt: Attempt) -> tuple[str, str]:
    return attempt.source, attempt.task_id


def print_attempt(it: Attempt, title: str, zone: ZoneInfo) -> None:
    def local(moment: datetime | None, otherwise: str) -> str:
        return on_the_wall(moment, zone) if moment else otherwise

    terminal.result(title)
    terminal.result("  " + ", ".join(_description(it)))
    rows = [
        (
            step.event_type,
            local(step.start_time, "unknown"),
            local(step.end_time, "open") + (" (inferred)" if step.end_inferred else ""),
            "" if step.seconds is None else spoken(step.seconds),
            step.outcome or "",
        )
        for step in it.steps
    ]
    if rows:
        output.table(("STEP", "START", "END", ">LENGTH", "OUTCOME"), rows, indent="  ")
    for note in it.notes:
        terminal.result(f"  {note}")


def _description(it: Attempt) -> Iterator[str]:
    amounts = {"slots": it.slots, **it.resources}
    fields = {
        "name": it.name,
        "user": it.username,
        "pool": it.resource_pool,
        "project": it.project,
        "parent": it.parent_id,
        **{name: output.number(n, 9) for name, n in amounts.items() if n is not None},
        "labels": " ".join(f"{key}={value}" for key, value in it.labels.items()),
        "nodes": " ".join(it.nodes[:8])
        + (f" and {len(it.nodes) - 8:,} more" * (len(it.nodes) > 8)),
    }
    return (f"{name} {value}" for name, value in fields.items() if value)
