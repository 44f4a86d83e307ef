"""Add an amount to the next bill of a unit, a project or a user."""

import argparse

from accounting.cli.billing import signing
from accounting.ledger import Ledger

EXAMPLES = """\
  accounting billing adjust -250.00 --project phys --reason "credit for the outage in March"
  accounting billing adjust 80 --unit Physics --month 2026-03 --reason "storage\""""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("amount", metavar="AMOUNT", help="in the rates' currency, and negative for a credit")
    add("--unit", metavar="NAME", help="default: the unit that the project is in")
    add("--project", metavar="NAME")
    add("--user", dest="username", metavar="NAME")
    add("--month", metavar="YYYY-MM", help="the month that it is about (default: the bill's)")
    signing.add_reason_and_actor(parser)


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    booking = ledger.billing.adjust(
        args.amount,
        reason=args.reason,
        unit=args.unit,
        project=args.project,
        username=args.username,
        month=args.month,
        actor=args.actor,
    )
    signing.print_booking(booking, "an adjustment")
    return True
