"""Create or update the PostgreSQL roles that may read, record, roll up and bill."""

import argparse

from accounting.cli import terminal
from accounting.ledger import Ledger

EXAMPLES = """\
  accounting roles --dry-run
  accounting roles --schema accounting --prefix cluster"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--prefix", default="ledger", help="what the roles' names begin with (default: ledger)"
    )
    parser.add_argument("--dry-run", action="store_true", help="print the SQL, and change nothing")


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    """Set the roles up, or with `--dry-run` print the SQL that would."""
    statements = ledger.roles(prefix=args.prefix, dry_run=args.dry_run)
    if args.dry_run:
        for statement in statements:
            terminal.result(f"{statement};")
        return True
    prefix = args.prefix
    terminal.result(
        f"The roles {prefix}_reader, {prefix}_recorder, {prefix}_rollup and {prefix}_billing have "
        "their privileges."
    )
    if any(statement.startswith("CREATE ROLE") for statement in statements):
        terminal.result("A new role has no password. To give it one, use \\password NAME in psql.")
    return True
