"""How long requests waited, over a range of days."""

import argparse

from accounting.cli import grouped, options, output
from accounting.ledger import Ledger
from accounting.model.times import spoken
from accounting.results import Waits

EXAMPLES = """\
  accounting waits --by pool --last 30d
  accounting waits --by size --pool gpu --month 2024-03
  accounting waits --by user --top 10 --format json"""

_HEAD = (">WAITS", ">MEAN", ">MEDIAN", ">P90", ">P99", ">MAX", ">ABANDONED")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    grouped.add_arguments(parser, "size, ")


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    rows = ledger.waits(by=args.by, top=args.top, **options.selection(args))
    groups = grouped.columns(args)
    lines = [[*grouped.cells(it, groups), *_figures(it)] for it in rows]
    if groups:
        lines += [["All", *[""] * (len(groups) - 1), *_figures(it)] for it in rows.totals]
    fields = output.field_names(Waits)
    grouped.print_rows(args, rows, fields[fields.index("waits") :], _HEAD, lines)
    return True


def _figures(it: Waits) -> list[str]:
    lengths = it.mean_seconds, it.median_seconds, it.p90_seconds, it.p99_seconds, it.max_seconds
    return [
        f"{it.waits:,}",
        *("" if n is None else spoken(n) for n in lengths),
        f"{it.abandoned:,}",
    ]
