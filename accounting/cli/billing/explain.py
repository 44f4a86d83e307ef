"""List the allocations behind one line of a bill, and for a correction, what changed."""

import argparse

from accounting.cli import output, terminal
from accounting.cli.billing import signing
from accounting.ledger import Ledger
from accounting.model.text import counted
from accounting.results import Charge, ChargeExplanation, ChargeShare

EXAMPLES = """\
  accounting billing explain 2026-04 3
  accounting billing explain 2026-04 3 --format csv"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("month", metavar="YYYY-MM", help="the month of the bill")
    parser.add_argument("line", metavar="LINE", type=int, help="its number on the statement")
    output.add_format(parser)


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    explanation = ledger.billing.explain(args.month, args.line)
    if args.format == "json":
        output.print_json(explanation)
    elif args.format == "csv":
        output.print_fields("csv", ChargeShare, explanation.shares)
    else:
        terminal.result(_told(explanation.charge))
        if explanation.charge.kind != "adjustment":
            _print_shares(explanation)
        for entry in explanation.entries:
            terminal.result(signing.told(entry))
    return True


def _told(charge: Charge) -> str:
    """A line of a bill, in one sentence."""
    names = (charge.unit_path, charge.project, charge.username, charge.source, charge.resource_pool)
    usage = ""
    if charge.hours is not None:
        hours = output.number(float(charge.hours), 6)
        usage = f"{hours} hours of {charge.resource} at {charge.unit_price:f} = "
    return (
        f"Line {charge.line} of {charge.period}, {charge.kind} for {charge.usage_month} "
        f"({', '.join(filter(None, names))}): {usage}{charge.amount:,} {charge.currency}."
    )


def _print_shares(explanation: ChargeExplanation) -> None:
    """Print a row for each allocation, one for the rounding, and one for the line's amount."""
    charge = explanation.charge
    headings = ["ALLOCATION", ">HOURS BEFORE", ">HOURS", f">{charge.currency}", "WHY"]
    rows = [
        [
            share.allocation_id,
            output.number(share.hours_before, 6),
            output.number(share.hours, 6),
            f"{share.amount:,.6f}",
            share.cause or "",
        ]
        for share in explanation.shares
    ]
    rows.append(["Rounding", "", "", f"{explanation.rounding:,.6f}", ""])
    total = f"Total of {counted(len(explanation.shares), 'allocation')}"
    rows.append(
        [total, "", output.number(float(charge.hours or 0), 6), f"{charge.amount:,.6f}", ""]
    )
    if charge.kind == "usage":  # Nothing was billed before it, and it needs no reason.
        headings, *rows = [[name, hours, amount] for name, _, hours, amount, _ in (headings, *rows)]
    output.print_table(headings, rows)
