"""Replace a user's name by a pseudonym, in every table and in all that arrives later."""

import argparse
from collections.abc import Mapping

from accounting.cli import terminal
from accounting.ledger import Ledger
from accounting.model.text import counted
from accounting.results import EraseSummary

EXAMPLES = """\
  accounting erase --user ada --dry-run
  accounting erase --user ada"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--user", dest="username", required=True, metavar="NAME", help="its aliases go too"
    )
    parser.add_argument("--dry-run", action="store_true", help="only say what would be changed")


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    summary = ledger.erase(args.username, dry_run=args.dry_run)
    terminal.result(_headline(summary, dry_run=args.dry_run))
    _print_rows(summary.changed)
    if summary.remaining:
        terminal.result("These would keep the name:" if args.dry_run else "These keep the name:")
        _print_rows(summary.remaining)
    for note in summary.notes:
        terminal.result(note)
    return True


def _headline(summary: EraseSummary, *, dry_run: bool) -> str:
    name, *aliases = map(repr, summary.names)
    rows = counted(sum(summary.changed.values()), "row")
    if not summary.changed:
        return f"No row is left in which to replace {name}."
    if aliases:
        name += f" (also known as {', '.join(aliases)})"
    if dry_run:
        return f"This would replace {name} by a pseudonym in {rows}:"
    return f"Replaced {name} by {summary.pseudonym} in {rows}:"


def _print_rows(rows_by_place: Mapping[str, int]) -> None:
    for place, rows in rows_by_place.items():
        terminal.result(f"{rows:>11,}  {place}")
