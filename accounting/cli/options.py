"""Options that several commands share: days, filters and times.

Each is parsed into an attribute that has the name of `Ledger`'s keyword for it.
"""

import argparse
from datetime import datetime

from accounting.errors import LedgerError
from accounting.fileio.typed_time import typed_time
from accounting.ledger import Ledger
from accounting.queries.selection import Owners, Selection


def add_days(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("days").add_argument
    add("--from", dest="from_day", metavar="DATE", help="the first day")
    add("--to", dest="to_day", metavar="DATE", help="the last day")
    add("--last", metavar="SPAN", help="up to and with today, such as 30d, 4w, 6m or 1y")
    add("--month", metavar="YYYY-MM")


def add_filters(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("filters, each of which may be repeated").add_argument
    add("--user", dest="username", action="append", metavar="NAME")
    add("--pool", dest="resource_pool", action="append", metavar="NAME")
    add("--project", action="append", metavar="NAME")
    add("--unit", action="append", metavar="NAME", help="with all that is under it")
    add("--source", action="append", metavar="NAME")
    add("--label", action="append", metavar="KEY=VALUE")


def filters(args: argparse.Namespace) -> Owners:
    """The options of `add_filters`, as keyword arguments for `Ledger`."""
    return {
        "username": args.username,
        "resource_pool": args.resource_pool,
        "project": args.project,
        "unit": args.unit,
        "source": args.source,
        "label": args.label,
    }


def days_and_filters(args: argparse.Namespace) -> Selection:
    """The options of `add_days` and `add_filters`, as keyword arguments for `Ledger`."""
    return {
        "from_day": args.from_day,
        "to_day": args.to_day,
        "last": args.last,
        "month": args.month,
        **filters(args),
    }


def parse_time(
    flag: str, text: str | None, ledger: Ledger, zone: str | None = None
) -> datetime | None:
    """The time that was typed after `flag`, as an aware datetime. `None` if the flag is absent.

    A time with no offset is in `zone`, or without one, in the ledger's zone.
    """
    if text is None:
        return None
    return typed_time(text, flag, lambda: zone or _zone_of(ledger))


def _zone_of(ledger: Ledger) -> str:
    try:
        return ledger.timezone
    except LedgerError:  # There is no ledger yet, and a new one counts in UTC.
        return "UTC"
