"""Recount the days from the records, compare, and list what looks wrong."""

import argparse
from itertools import groupby

from accounting.cli import output, terminal
from accounting.ledger import Ledger
from accounting.model.text import counted
from accounting.results import Finding, Verification

EXAMPLES = """\
  accounting verify
  accounting verify --from 2024-03-01 --to 2024-03-31 --format json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--from", dest="first", metavar="DATE", help="the first day to check")
    parser.add_argument("--to", dest="last", metavar="DATE", help="the last day to check")
    parser.add_argument(
        "--limit", type=int, default=20, metavar="N", help="findings of each kind (default: 20)"
    )
    output.add_format(parser)


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    done = ledger.verify(from_day=args.first, to_day=args.last, limit=args.limit)
    summary = (
        f"Recounted {counted(done.days, 'day')}: "
        f"{counted(done.errors, 'error')}, {counted(done.warnings, 'warning')}."
    )
    if args.format == "json":
        output.as_json(done)
    elif args.format == "csv":
        output.as_csv(output.field_names(Finding), (vars(it).values() for it in done.findings))
        terminal.message(summary)
    else:
        _print(done)
        terminal.result(summary)
    return not done.errors


def _print(done: Verification) -> None:
    for kind, group in groupby(done.findings, key=lambda finding: finding.kind):
        own = list(group)
        terminal.result(f"{own[0].severity}: {kind} ({done.counts[kind]:,})")
        for it in own:
            place = "/".join(filter(None, (it.source, it.allocation_id)))
            parts = (str(it.date or ""), place, it.message)
            terminal.result("  " + "  ".join(filter(None, parts)))
        if more := done.counts[kind] - len(own):
            terminal.result(f"  And {more:,} more. Raise --limit to list them.")
        terminal.result(f"  What to do: {own[0].advice}")
        terminal.result("")
