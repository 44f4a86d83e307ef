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
    explanation = ledger.explain(args.day, args.type, args.key)
    if args.format == "json":
        output.print_json(explanation)
    elif args.format == "csv":
        output.print_fields("csv", Share, explanation.shares)
    else:
        _print_table(explanation, of_waits=args.type == "queued")
    if explanation.seconds != explanation.stored:
        terminal.message(
            f"{args.prog}: the row says {explanation.stored!r}, but the records now give "
            f"{explanation.seconds!r}. Run `aggregate-day {args.day}`."
        )
        return False
    return True


def _print_table(explanation: Explanation, *, of_waits: bool) -> None:
    """Print a line for each allocation's share, and one for their total."""
    duration = ">WAITED" if of_waits else ">HELD"
    contribution = ">ADDS TO MEAN (S)" if of_waits else ">SLOT-SECONDS"
    headings = ["SOURCE", "ALLOCATION", "USER", "POOL", ">SLOTS", duration, contribution, ">SHARE"]
    lines = [
        [
            share.source,
            share.allocation_id,
            share.username,
            share.resource_pool,
            output.number(share.slots, 9),
            spoken(share.duration),
            output.number(share.seconds, 6),
            f"{share.share:.1%}",
        ]
        for share in explanation.shares
    ]
    allocations = counted(len(explanation.shares), "allocation")
    total = output.number(explanation.seconds, 6)
    lines.append(["Total", allocations, "", "", "", "", total, ""])
    output.print_table(headings, lines)
