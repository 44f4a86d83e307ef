"""What `usage` and `waits` share: their options, and the columns that name a group."""

import argparse
from collections.abc import Sequence
from typing import Any

from accounting.cli import options, output, terminal
from accounting.queries.scope import checked_scope
from accounting.results import Rows

_HEADINGS = {
    "source": "SOURCE",
    "username": "USER",
    "resource_pool": "POOL",
    "project": "PROJECT",
    "label": "LABEL",
    "size": "SLOTS",
}


def add_arguments(parser: argparse.ArgumentParser, more_groups: str = "") -> None:
    groups = f"user, pool, project, source, label, label:KEY, {more_groups}day, week, month"
    parser.add_argument("--by", action="append", metavar="A,B", help=f"any of: {groups}")
    parser.add_argument("--top", type=int, metavar="N", help="only the N largest, in each period")
    output.add_format(parser)
    options.add_days(parser)
    options.add_filters(parser)


def columns(args: argparse.Namespace) -> dict[str, str]:
    """The fields that are grouped by, with their headings."""
    scope = checked_scope({}, args.by, sizes=True)
    period = {"period": scope.period.upper()} if scope.period else {}
    return period | {name: heading for name, heading in _HEADINGS.items() if name in scope.by}


def cells(row: Any, groups: dict[str, str]) -> list[str]:
    def shown(name: str, value: Any) -> str:
        if name == "size":
            return f"{value // 2 + 1}-{value}" if value > 2 else str(value)
        return "(none)" if value is None else str(value)[: 7 if groups[name] == "MONTH" else None]

    return [shown(name, getattr(row, name)) for name in groups]


def print_rows(
    args: argparse.Namespace,
    rows: Rows[Any],
    fields: Sequence[str],
    head: Sequence[str],
    lines: list[list[str]],
) -> None:
    if args.format != "table":
        output.as_data(args.format, [*columns(args), *fields], rows)
    elif lines:
        terminal.result(f"{rows.first_day} to {rows.last_day}, {rows.timezone}")
        output.table([*columns(args).values(), *head], lines)
    for note in rows.notes:
        (terminal.result if args.format == "table" else terminal.message)(note)
