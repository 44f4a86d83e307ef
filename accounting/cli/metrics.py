"""Print the present state in the text format of Prometheus."""

import argparse

from accounting import files
from accounting.ledger import Ledger

EXAMPLES = """\
  accounting metrics
  accounting metrics --out accounting.prom"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", default="-", metavar="FILE", help="replace this file in one step")


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    text = ledger.metrics()
    with files.written(args.out) as file:
        file.write(text.encode())
    return True
