"""Create the ledger, or upgrade it."""

import argparse

from accounting.cli import terminal
from accounting.ledger import Ledger

EXAMPLES = """\
  accounting init --timezone Europe/Oslo
  accounting init --db postgresql://master@db/cluster --schema accounting
  accounting init --timezone Asia/Tokyo --change-timezone"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timezone", metavar="ZONE", help="the zone in which days are counted (default: UTC)"
    )
    parser.add_argument(
        "--change-timezone",
        action="store_true",
        help="move an existing ledger to --timezone; the next aggregate-day recounts every day",
    )


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    ledger.migrate(timezone=args.timezone, change_timezone=args.change_timezone)
    terminal.result(f"The ledger is ready, and counts days in {ledger.timezone}.")
    return True
