"""Options that several commands share: days, filters, groups and times."""

import argparse
import re
from datetime import datetime
from typing import Any

from accounting.errors import LedgerError
from accounting.ledger import Ledger
from accounting.model.days import zone_named

_FILTERS = {"username": "user", "resource_pool": "pool", "project": "project", "source": "source"}


def add_days(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("days").add_argument
    add("--from", dest="from_day", metavar="DATE", help="the first day")
    add("--to", dest="to_day", metavar="DATE", help="the last day")
    add("--last", metavar="SPAN", help="up to and with today, such as 30d, 4w, 6m or 1y")
    add("--month", metavar="YYYY-MM")


def add_filters(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("filters, each of which may be repeated").add_argument
    for name, option in _FILTERS.items():
        add(f"--{option}", dest=name, action="append", metavar="NAME")
    add("--label", action="append", metavar="KEY=VALUE")


def selection(args: argparse.Namespace) -> dict[str, Any]:
    names = ("from_day", "to_day", "last", "month", *_FILTERS, "label")
    return {name: getattr(args, name) for name in names if hasattr(args, name)}


def moment(
    option: str, text: str | None, ledger: Ledger, zone: str | None = None
) -> datetime | None:
    """A time with no offset is in `zone`, else in the ledger's."""
    if text is None:
        return None
    import pendulum

    try:
        # Pendulum alone would complete a bare time of day from the clock.
        found = pendulum.parse(text, tz=None) if re.match(r"\d{4}-\d\d-\d\d", text) else None
    except (ValueError, OverflowError):
        found = None
    if not isinstance(found, datetime):
        raise ValueError(f"{option} {text!r} is not a time. Write it as 2026-03-01T12:00:00Z.")
    if found.tzinfo is not None:
        return found
    try:
        zone = zone or ledger.timezone
    except LedgerError:  # There is none yet, and a new one counts in UTC.
        zone = "UTC"
    return datetime.combine(found.date(), found.time(), zone_named(zone))
