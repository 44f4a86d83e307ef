"""List who loaded, closed, refunded and adjusted what, and when."""

import argparse

from accounting.cli import output, terminal
from accounting.ledger import Ledger
from accounting.results import JournalEntry

EXAMPLES = "  accounting billing history"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    output.add_format(parser)


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    entries = ledger.billing.history()
    if args.format != "table":
        output.print_fields(args.format, JournalEntry, entries)
    elif entries:
        rows = [
            [
                str(entry.number),
                f"{entry.time:%Y-%m-%d %H:%M}",
                entry.actor,
                entry.action,
                entry.subject,
                entry.reason or "",
            ]
            for entry in entries
        ]
        output.print_table([">ENTRY", "TIME (UTC)", "BY", "ACTION", "WHAT", "REASON"], rows)
    else:
        terminal.result("Nothing has been loaded, closed or booked yet.")
    return True
