"""List the allocations behind one row of resource_aggregates, largest first."""

import argparse

from accounting.audit.explain import TYPES
from accounting.cli import output, terminal
from accounting.ledger import Ledger
from accounting.model.text import counted
from accounting.model.times import spoken
from accounting.results import Explanation, Share

EXAMPLES = """\
  accounting explain 2024-03-01 username ada
  accounting explain 2024-03-01 queued total --format csv"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("day", metavar="DATE")
    parser.add_argument("type", metavar="TYPE", choices=TYPES, help=", ".join(TYPES))
    parser.add_argument("key", metavar="KEY", help="the user, pool, project, key=value, or total")
    output.add_format(parser)


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    row = ledger.explain(args.day, args.type, args.key)
    if args.format == "json":
        output.as_json(row)
    elif args.format == "csv":
        output.as_csv(output.field_names(Share), (vars(it).values() for it in row.shares))
    else:
        _print(row, waits=args.type == "queued")
    if row.seconds != row.stored:
        terminal.message(
            f"{args.prog}: the row says {row.stored!r}, but the records now give {row.seconds!r}. "
            f"Run `aggregate-day {args.day}`."
        )
    return row.seconds == row.stored


def _print(row: Explanation, *, waits: bool) -> None:
    own = (">WAITED", ">ADDS TO MEAN (S)") if waits else (">HELD", ">SLOT-SECONDS")
    lines = [
        (
            *(it.source, it.allocation_id, it.username, it.resource_pool),
            *(output.number(it.slots, 9), spoken(it.duration), output.number(it.seconds, 6)),
            f"{it.share:.1%}",
        )
        for it in row.shares
    ]
    number = counted(len(lines), "allocation")
    lines.append(("Total", number, "", "", "", "", output.number(row.seconds, 6), ""))
    output.table(("SOURCE", "ALLOCATION", "USER", "POOL", ">SLOTS", *own, ">SHARE"), lines)
