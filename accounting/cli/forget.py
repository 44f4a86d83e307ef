"""Remove wrong records, by source, id or the day on which they began."""

import argparse
import sys
from functools import partial

from accounting.cli import terminal
from accounting.ledger import Ledger
from accounting.model.text import counted
from accounting.results import ForgetSummary

EXAMPLES = """\
  accounting forget train-7.1 --source prod --dry-run
  accounting forget train-7 --dry-run
  accounting forget --source prod --from 2024-03-01 --to 2024-03-07 --yes"""

_MAX_NOTES = 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "ids",
        nargs="*",
        metavar="ID",
        help="an allocation's id, or one task's id or name, or the beginning of an id",
    )
    parser.add_argument("--id", action="append", default=[], help="the same, as an option")
    parser.add_argument("--source", help="only of this source; alone, all of it")
    parser.add_argument("--from", dest="first", metavar="DATE", help="begun on this day or later")
    parser.add_argument("--to", dest="last", metavar="DATE", help="begun on this day or earlier")
    parser.add_argument("--dry-run", action="store_true", help="only say what would be removed")
    parser.add_argument("--yes", action="store_true", help="do not ask first")


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    ids = args.ids + args.id or None
    forget = partial(
        ledger.forget, source=args.source, ids=ids, from_day=args.first, to_day=args.last
    )
    done = forget(dry_run=args.dry_run or not args.yes)
    _print_notes(done)
    if not (done.allocations or done.capacities):
        terminal.result("No record matches, so nothing was removed.")
        return True
    if args.dry_run:
        terminal.result(f"This would remove {_described(done)}.")
        return True
    if not args.yes:
        terminal.message(f"Remove {_described(done)}? This cannot be undone. [y/N]")
        if (sys.stdin.readline() if sys.stdin else "").strip().lower() not in ("y", "yes"):
            terminal.message(f"{args.prog}: nothing was removed. Answer y, or pass --yes.")
            return False
        done = forget()
    terminal.result(f"Removed {_described(done)}. Run `aggregate-day` to recount their days.")
    return True


def _print_notes(done: ForgetSummary) -> None:
    for note in done.notes[:_MAX_NOTES]:
        terminal.message(note)
    if len(done.notes) > _MAX_NOTES:
        terminal.message(
            f"In all, {len(done.notes):,} of the ids were no allocation's own, or out of range. "
            f"{len(done.unmatched):,} of them match nothing."
        )


def _described(done: ForgetSummary) -> str:
    text = counted(done.allocations, "allocation")
    if done.allocations:
        more = ", ..." if done.allocations > len(done.examples) else ""
        text += f" ({', '.join(done.examples)}{more}) of {', '.join(map(repr, done.sources))}"
    if done.first_day:
        text += f", from {done.first_day} to {done.last_day}"
    if done.capacities:
        text += f", and {counted(done.capacities, 'record')} of capacity"
    return text
