"""What is running and what is pending, beside capacity."""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator
from zoneinfo import ZoneInfo

from accounting.cli import options, output, terminal
from accounting.ledger import Ledger
from accounting.model.times import on_the_wall, spoken
from accounting.results import Demand, OpenAllocation, Snapshot

EXAMPLES = """\
  accounting now
  accounting now --pool gpu --resource gpu
  accounting now --list --limit 20 --page 2
  accounting now --at 2024-03-01T10:30 --format json"""

_BAR = 24


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--at", metavar="TIME", help="a moment in the past; with no offset, in the ledger's zone")
    add("--resource", action="append", metavar="NAME", help="default: all")
    add("--list", action="store_true", help="also list the open allocations")
    add("--limit", type=int, default=50, metavar="N", help="allocations to a page (default: 50)")
    add("--page", type=int, default=1, metavar="N")
    output.add_format(parser)
    options.add_filters(parser)


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    if args.limit < 1 or args.page < 1:
        raise ValueError("--limit and --page must be 1 or more")
    offset = (args.page - 1) * args.limit
    state = ledger.now(
        at=options.moment("--at", args.at, ledger),
        resource=args.resource,
        limit=args.limit if args.list else 0,
        offset=offset,
        **options.selection(args),
    )
    if args.format == "json":
        output.as_json(state)
    elif args.format == "csv":
        kind, rows = (
            (OpenAllocation, state.allocations)
            if args.list
            else (Demand, state.pools + state.users)
        )
        output.as_data("csv", output.field_names(kind), rows)
    else:
        some_users = args.username or args.project or args.label
        _print_totals(state, ZoneInfo(ledger.timezone), "(chosen)" if some_users else "(all)")
        if args.list:
            _print_list(state, offset)
    return True


def _print_totals(state: Snapshot, zone: ZoneInfo, whose: str) -> None:
    silent = f", and {state.silent:,} with no recent sign of life" if state.silent else ""
    when = f"{on_the_wall(state.at, zone)} {zone.key}"
    terminal.result(f"At {when}: {state.running:,} running, {state.pending:,} pending{silent}.")
    users, places = defaultdict(list), defaultdict(list)
    for it in state.users:
        users[it.source, it.resource_pool, it.resource].append(it)
    for it in state.pools:
        places[it.source, it.resource_pool].append(it)
    amounts = ["running", "pending", *["silent"] * bool(state.silent), "capacity"]
    head = ["RESOURCE", "USER", *(f">{it.upper()}" for it in amounts), "UNIT", ">OLDEST WAIT"]
    if sys.stdout.isatty():
        head.append("{} RUNNING {} PENDING".format(*_marks()))
    for (source, pool), totals in places.items():
        lines = [
            line[: len(head)]
            for total in totals
            for line in _lines(total, users[source, pool, total.resource], amounts, whose)
        ]
        terminal.result("")
        terminal.result(f"{source}, {'all pools' if pool is None else f'pool {pool}'}")
        output.table(head, lines, indent="  ")


def _lines(
    total: Demand, users: list[Demand], amounts: list[str], whose: str
) -> Iterator[list[str]]:
    """Each ends with its bar."""
    scale = max([total.capacity or 0, *(it.running + it.pending for it in users)])
    for it in (total, *sorted(users, key=lambda it: -it.running - it.pending)):
        figures = ["" if (n := getattr(it, name)) is None else output.number(n) for name in amounts]
        waited = "" if it.oldest_wait_seconds is None else spoken(it.oldest_wait_seconds)
        if it.username:
            yield ["", it.username, *figures, "", waited, _bar(it, scale)]
        else:
            yield [it.resource, whose, *figures, output.unit(it.resource), waited, ""]


def _marks() -> str:
    return "█░" if "utf" in (sys.stdout.encoding or "").lower() else "#-"


def _bar(it: Demand, scale: float) -> str:
    widths = (n and max(round(n / scale * _BAR), 1) for n in (it.running, it.pending))
    return "".join(mark * int(width) for mark, width in zip(_marks(), widths, strict=True))


def _print_list(state: Snapshot, offset: int) -> None:
    lines = [
        (
            *(it.state, it.source, it.allocation_id, it.username, it.resource_pool),
            output.number(it.slots),
            spoken((state.at - it.since).total_seconds()) if it.since else "",
            " ".join(f"{name}={output.number(n)}" for name, n in it.resources.items()),
        )
        for it in state.allocations
    ]
    terminal.result("")
    number = state.running + state.pending + state.silent
    if lines:
        output.table(
            ("STATE", "SOURCE", "ALLOCATION", "USER", "POOL", ">SLOTS", ">FOR", "RESOURCES"), lines
        )
        terminal.result(f"{offset + 1:,} to {offset + len(lines):,} of {number:,}.")
    else:
        terminal.result(f"This page is empty: there are {number:,} allocations.")
