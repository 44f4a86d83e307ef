"""End a token. Every server refuses it from its next request on."""

import argparse

from accounting.cli import terminal
from accounting.ledger import Ledger

EXAMPLES = "  accounting token revoke ada-laptop"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the token's name, as in `token list`")


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    ledger.revoke_token(args.name)
    terminal.result(f"The token {args.name!r} no longer works.")
    return True
