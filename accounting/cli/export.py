"""Write allocations, capacity or a daily table as CSV, JSON Lines or Parquet."""

import argparse
import sys

from accounting.cli import options, terminal
from accounting.fileio.table_output import FORMATS
from accounting.ledger import Ledger
from accounting.model.text import counted
from accounting.queries.export import TABLES

EXAMPLES = """\
  accounting export allocations --out allocations.jsonl
  accounting export usage_daily --month 2024-03 --out march.parquet
  accounting export queue_daily --pool gpu --format csv"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("table", nargs="?", default="allocations", choices=TABLES, help="default: allocations")
    add("--out", default="-", metavar="FILE", help="default: standard output")
    add("--format", choices=FORMATS, help="default: the file's suffix, or csv if it has none")
    options.add_days(parser)
    options.add_filters(parser)


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    if args.out == "-" and args.format == "parquet" and sys.stdout.isatty():
        raise ValueError("Parquet is no text. Name a file with --out")
    selection = options.days_and_filters(args)
    summary = ledger.export(args.table, args.out, format=args.format, **selection)
    if args.out != "-":
        terminal.result(f"Wrote {counted(summary.rows, 'row')} to {args.out}.")
    for note in summary.notes:
        terminal.message(note)
    return True
