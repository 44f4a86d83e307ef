"""Stop the alerts about a source that has been shut down. Its history stays."""

import argparse

from accounting.cli import terminal
from accounting.ledger import Ledger

EXAMPLES = "  accounting retire prod"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="the name of the cluster or master")


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    ledger.retire(args.source)
    terminal.result(f"The source {args.source!r} is retired, until it shows life again.")
    return True
