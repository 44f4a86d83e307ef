"""Write a usage report: one HTML file that works offline."""

import argparse

from accounting.cli import options, terminal
from accounting.fileio.output_file import refuse_if_input
from accounting.ledger import Ledger

EXAMPLES = """\
  accounting report --out report.html
  accounting report --month 2024-03 --pool gpu --rates rates.csv --out march.html"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", default="report.html", metavar="FILE", help="default: report.html")
    parser.add_argument("--rates", metavar="FILE", help="add the cost, from this table of prices")
    options.add_days(parser)
    options.add_filters(parser)


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    refuse_if_input("--out", args.out, [args.rates])
    report = ledger.report(rates=args.rates, **options.days_and_filters(args))
    report.save(args.out)
    if args.out != "-":
        terminal.result(f"Wrote {args.out}.")
    return True
