"""How long requests waited, over a range of days."""

import argparse

from accounting import forms
from accounting.cli import grouped, options
from accounting.ledger import Ledger
from accounting.model.times import spoken
from accounting.results import Waits

EXAMPLES = """\
  accounting waits --by pool --last 30d
  accounting waits --by size --pool gpu --month 2024-03
  accounting waits --by hour --pool gpu --last 4w
  accounting waits --by pool --from-eligible
  accounting waits --by user --top 10 --format json"""

_HEADINGS = (">WAITS", ">MEAN", ">MEDIAN", ">P90", ">P99", ">MAX", ">ABANDONED")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    grouped.add_arguments(parser, by_size=True)
    parser.add_argument(
        "--from-eligible",
        action="store_true",
        help="leave out the time in which a request was blocked, as by a dependency",
    )


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    rows = ledger.waits(
        by=args.by, top=args.top, from_eligible=args.from_eligible, **options.days_and_filters(args)
    )
    groups = grouped.GroupColumns(args.by)
    if args.format == "table":
        lines = [groups.cells(row) + _figures(row) for row in rows]
        if groups.fields:
            lines += [groups.cells_of_total("All") + _figures(total) for total in rows.totals]
        grouped.print_table(rows, [*groups.headings, *_HEADINGS], lines)
    else:
        grouped.print_as(args.format, forms.waits_table(groups.fields, rows), rows.notes)
    return True


def _figures(row: Waits) -> list[str]:
    """A row's cells under `_HEADINGS`."""
    return [
        f"{row.waits:,}",
        _length(row.mean_seconds),
        _length(row.median_seconds),
        _length(row.p90_seconds),
        _length(row.p99_seconds),
        _length(row.max_seconds),
        f"{row.abandoned:,}",
    ]


def _length(seconds: float | None) -> str:
    return "" if seconds is None else spoken(seconds)
