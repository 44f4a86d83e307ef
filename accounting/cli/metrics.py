"""Print the present state in the text format of Prometheus."""

import argparse

from accounting.fileio import output_file
from accounting.ledger import Ledger
from accounting.queries.metrics import as_text, up

EXAMPLES = """\
  accounting metrics
  accounting metrics --out accounting.prom"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", default="-", metavar="FILE", help="replace this file in one step")


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    # If the reading fails, "down" is written, so that a file does not keep the last good one.
    text = as_text([up(0)])
    try:
        text = ledger.metrics()
    finally:
        with output_file.open_output(args.out) as file:
            file.write(text.encode())
    return True
