"""Store a month's charges for good, with the corrections for earlier months."""

import argparse
from collections import defaultdict

from accounting.cli import output, terminal
from accounting.cli.billing import signing
from accounting.ledger import Ledger
from accounting.model.money import added
from accounting.model.text import counted
from accounting.results import Charge, CloseSummary

EXAMPLES = """\
  accounting billing close 2026-03 --dry-run
  accounting billing close 2026-03
  accounting billing close 2026-04 --force "the old cluster's last export is lost\""""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("month", metavar="YYYY-MM")
    add("--dry-run", action="store_true", help="check and count, and store nothing")
    add("--force", metavar="REASON", help="close it whatever is in doubt, and record why")
    add("--first", action="store_true", help="begin the books here: never bill an earlier month")
    signing.add_actor(parser)


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    summary = ledger.billing.close(
        args.month, force=args.force, first=args.first, dry_run=args.dry_run, actor=args.actor
    )
    bill = f"{counted(len(summary.charges), 'line')}, {summary.total:,} {summary.currency}"
    if summary.was_closed:
        terminal.result(f"{summary.period} was closed already, and stays as it is: {bill}.")
    elif args.dry_run:
        terminal.result(f"{summary.period} can be closed: {bill}. Nothing was stored.")
    else:
        terminal.result(f"{summary.period} is closed: {bill}.")
    _print_subtotals(summary)
    for obstacle in summary.overridden:
        terminal.result(f"Forced past: {obstacle}")
    for note in summary.notes:
        terminal.result(note)
    return True


def _print_subtotals(summary: CloseSummary) -> None:
    """Print a row for each month of usage and each kind of line."""
    groups: defaultdict[tuple[str, str], list[Charge]] = defaultdict(list)
    for charge in summary.charges:
        groups[charge.usage_month, charge.kind].append(charge)
    rows = [
        [month, kind, f"{len(charges):,}", f"{added(charge.amount for charge in charges):,}"]
        for (month, kind), charges in sorted(groups.items(), reverse=True)
    ]
    if rows:
        output.print_table(["FOR", "KIND", ">LINES", f">{summary.currency}"], rows, indent="  ")
