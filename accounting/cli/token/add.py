"""Print a new token. It cannot be shown again."""

import argparse
import re
from datetime import datetime, timedelta

from accounting.cli import options
from accounting.ledger import Ledger

EXAMPLES = """\
  accounting token add prod-master --record prod > master.token
  accounting token add ada-laptop --user ada --expires 90d
  accounting token add operations --admin --expires 2030-01-01"""

_LENGTH_OF = {
    "h": timedelta(hours=1),
    "d": timedelta(days=1),
    "w": timedelta(weeks=1),
    "m": timedelta(days=30),
    "y": timedelta(days=365),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="by which to list and revoke it")
    add_scope = parser.add_mutually_exclusive_group(required=True).add_argument
    add_scope("--record", metavar="SOURCE", help="it may record into this source")
    add_scope("--user", dest="username", metavar="USER", help="it may read what this user may see")
    add_scope("--admin", action="store_true", help="it may read and record everything")
    parser.add_argument(
        "--expires",
        metavar="WHEN",
        help="a time, or a span such as 12h, 90d or 1y (default: never)",
    )


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    token = ledger.add_token(
        args.name,
        record=args.record,
        username=args.username,
        admin=args.admin,
        expires=_expiry(args.expires, ledger),
    )
    print(token)
    return True


def _expiry(text: str | None, ledger: Ledger) -> datetime | timedelta | None:
    if text is None or re.match(r"[0-9]{4}-", text):
        return options.parse_time("--expires", text, ledger)
    span = re.fullmatch(r"(?P<number>[0-9]{1,6}) ?(?P<unit>[hdwmy])", text)
    if not span:
        raise ValueError(f"--expires {text!r} is neither a date nor a span such as 12h or 90d")
    return int(span["number"]) * _LENGTH_OF[span["unit"]]
