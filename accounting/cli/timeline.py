"""Draw waits, phases and holds: as a page (.html), or as a trace for Perfetto (.json)."""

import argparse
from datetime import date, timedelta

from accounting.cli import options, terminal
from accounting.ledger import Ledger
from accounting.reports.timeline import LANES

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
        dest="number",
        type=int,
        metavar="N",
        help="default: 500, or 10,000 with a range or task",
    )
    add("--task", metavar="ID", help="this task, found as by `show`, and all below it")
    add("--lanes", choices=LANES, help="default: node where nodes are known, else user")
    options.add_filters(parser)


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    until = options.moment("--to", args.until, ledger)
    if until and len(args.until) == len("2024-03-01") and until.date() < date.max:
        until += timedelta(days=1)
    since = options.moment("--from", args.since, ledger)
    drawn = ledger.timeline(
        since=since,
        until=until,
        last=args.number,
        task=args.task,
        lanes=args.lanes,
        **options.selection(args),
    )
    drawn.save(args.out)
    if args.out != "-":
        terminal.result(f"Wrote {args.out}.")
    for note in drawn.notes:
        terminal.message(note)
    return True
