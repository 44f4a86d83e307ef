"""Give back what some allocations cost, on the next bill. Their usage stays on record."""

import argparse

from accounting.cli import output
from accounting.cli.billing import signing
from accounting.ledger import Ledger
from accounting.model.text import counted

EXAMPLES = """\
  accounting billing refund 4711 4712 --reason "the file system was down"
  accounting billing refund --outcome node_fail --month 2026-03 --reason "node failure\""""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "ids", nargs="*", metavar="ID", help="an allocation, or a job or task with all its attempts"
    )
    add("--source", metavar="NAME", help="only in this source")
    add("--dry-run", action="store_true", help="say what it would come to, and book nothing")
    signing.add_reason_and_actor(parser)
    add = parser.add_argument_group("in place of ids").add_argument
    add("--outcome", metavar="WORD", help="all that ended so, by default up to today")
    add("--from", dest="from_day", metavar="DATE", help="the first day on which they ended")
    add("--to", dest="to_day", metavar="DATE", help="the last such day")
    add("--month", metavar="YYYY-MM")


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    booking = ledger.billing.refund(
        args.ids,
        reason=args.reason,
        outcome=args.outcome,
        source=args.source,
        from_day=args.from_day,
        to_day=args.to_day,
        month=args.month,
        dry_run=args.dry_run,
        actor=args.actor,
    )
    signing.print_booking(booking, f"a refund of {counted(booking.allocations, 'allocation')}")
    if booking.amounts:
        rows = [[month, f"{amount:,}"] for month, amount in booking.amounts.items()]
        output.print_table(["FOR", ">ABOUT"], rows, indent="  ")
    return True
