"""Draw waits, phases and holds: as a page (.html), or as a trace for Perfetto (.json)."""

import argparse
from datetime import date, datetime, timedelta

from accounting.cli import options, terminal
from accounting.ledger import Ledger
from accounting.reports.lanes import LANES

EXAMPLES = """\
  accounting timeline --last 200 --lanes user --out timeline.html
  accounting timeline --from 2024-03-01T09:00 --to 2024-03-01T12:00 --out trace.json
  accounting timeline --task train-7"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", default="timeline.html", metavar="FILE", help="default: timeline.html")
    add("--from", dest="since", metavar="TIME", help="a time, or the first day")
    add("--to", dest="until", metavar="TIME", help="a time, or the last day")
    add(
        "--last",
        type=int,
        metavar="N",
        help="default: 500, or 10,000 with a range or task",
    )
    add("--task", metavar="ID", help="this task, found as by `show`, and all below it")
    add("--lanes", choices=LANES, help="default: node where nodes are known, else user")
    options.add_filters(parser)


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    """Write the timeline to `--out`, and print the notes on it."""
    until = _parse_until(args.until, ledger)
    since = options.parse_time("--from", args.since, ledger)
    timeline = ledger.timeline(
        since=since,
        until=until,
        last=args.last,
        task=args.task,
        lanes=args.lanes,
        **options.filters(args),
    )
    timeline.save(args.out)
    if args.out != "-":
        terminal.result(f"Wrote {args.out}.")
    for note in timeline.notes:
        terminal.message(note)
    return True


def _parse_until(text: str | None, ledger: Ledger) -> datetime | None:
    """The time after `--to`. A date with no time of day means the end of that day."""
    until = options.parse_time("--to", text, ledger)
    is_bare_date = text is not None and len(text) == len("YYYY-MM-DD")
    if until is not None and is_bare_date and until.date() < date.max:
        return until + timedelta(days=1)
    return until
