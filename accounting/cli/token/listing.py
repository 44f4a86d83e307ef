"""List the tokens, with what each may do and whether it still works."""

import argparse
from zoneinfo import ZoneInfo

from accounting.cli import output, terminal
from accounting.ledger import Ledger
from accounting.model.times import on_the_wall
from accounting.results import Token

EXAMPLES = "  accounting token list --format json"

_HEADINGS = ("NAME", "SCOPE", "OF", "STATE", "CREATED", "ENDS")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    output.add_format(parser)


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    tokens = ledger.tokens()
    if args.format != "table":
        output.print_fields(args.format, Token, tokens)
    elif tokens:
        zone = ZoneInfo(ledger.timezone)
        output.print_table(_HEADINGS, (_row(token, zone) for token in tokens))
    else:
        terminal.message("The ledger has no tokens. Add one with `accounting token add`.")
    return True


def _row(token: Token, zone: ZoneInfo) -> list[str]:
    end = token.revoked or token.expires
    return [
        token.name,
        token.scope,
        token.source or token.username or "",
        token.state,
        on_the_wall(token.created, zone),
        on_the_wall(end, zone) if end else "never",
    ]
