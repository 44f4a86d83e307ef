"""What the commands that write in the journal share: their options, and how an entry is told."""

import argparse

from accounting.cli import terminal
from accounting.results import Booking, JournalEntry


def add_actor(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--actor", metavar="NAME", help="whom the journal names (default: you)")


def add_reason_and_actor(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--reason", required=True, metavar="TEXT", help="it is shown on the bill")
    add_actor(parser)


def told(entry: JournalEntry) -> str:
    """An entry of the journal, in one line."""
    reason = f" ({entry.reason})" if entry.reason else ""
    return (
        f"Entry {entry.number}, by {entry.actor} at {entry.time:%Y-%m-%d %H:%M} UTC: "
        f"{entry.action} {entry.subject}{reason}."
    )


def print_booking(booking: Booking, what: str) -> None:
    """Say that a refund or an adjustment is booked, would be, or already was."""
    if booking.entry is None:
        terminal.result(f"This would book {what}. Nothing was stored.")
        return
    if booking.is_new:
        terminal.result(f"Booked {what}. It goes on a bill when that is closed.")
    else:
        terminal.result("This is on record already, so nothing was changed.")
    for line in (told(booking.entry), *booking.notes):
        terminal.result(line)
