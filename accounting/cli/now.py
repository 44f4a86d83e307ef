"""What is running and what is pending, beside capacity."""

import argparse
import sys
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from accounting import forms
from accounting.cli import options, output, terminal
from accounting.ledger import Ledger
from accounting.model.times import on_the_wall, spoken
from accounting.results import Demand, OpenAllocation, Snapshot

EXAMPLES = """\
  accounting now
  accounting now --pool gpu --resource gpu
  accounting now --list --limit 20 --page 2
  accounting now --at 2024-03-01T10:30 --format json"""

_BAR_WIDTH = 24  # In characters, for the whole capacity or the largest user, whichever is more.


class _Pool(NamedTuple):
    """What one table is about."""

    source: str
    name: str | None  # `None` is the whole source.


class _BarMarks(NamedTuple):
    """The characters that a user's bar is drawn with."""

    running: str
    pending: str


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
    """Print what is running and pending in each pool, and with `--list` the allocations."""
    if args.limit < 1 or args.page < 1:
        raise ValueError("--limit and --page must be 1 or more")
    offset = (args.page - 1) * args.limit
    snapshot = ledger.now(
        at=options.parse_time("--at", args.at, ledger),
        resource=args.resource,
        limit=args.limit if args.list else 0,
        offset=offset,
        **options.filters(args),
    )
    if args.format == "json":
        output.print_json(snapshot)
    elif args.format == "csv":
        output.print_as("csv", forms.snapshot_table(snapshot, as_list=args.list))
    else:
        _print_headline(snapshot, ZoneInfo(ledger.timezone))
        is_filtered = bool(args.username or args.project or args.unit or args.label)
        _print_pools(snapshot, is_filtered=is_filtered)
        if args.list:
            _print_allocations(snapshot, offset)
    for note in snapshot.notes:
        terminal.message(note)
    return True


def _print_headline(snapshot: Snapshot, zone: ZoneInfo) -> None:
    counts = f"{snapshot.running:,} running, {snapshot.pending:,} pending"
    if snapshot.blocked:
        counts += f", {snapshot.blocked:,} blocked"
    if snapshot.silent:
        counts += f", and {snapshot.silent:,} with no recent sign of life"
    terminal.result(f"At {on_the_wall(snapshot.at, zone)} {zone.key}: {counts}.")


def _print_pools(snapshot: Snapshot, *, is_filtered: bool) -> None:
    """Print a table for each pool: each resource's total, and under it the users' parts.

    `is_filtered` says that the totals leave out some of the pool's allocations.
    """
    table = _PoolTable(
        with_blocked=snapshot.blocked > 0, with_silent=snapshot.silent > 0, is_filtered=is_filtered
    )
    users = _by_pool(snapshot.users)
    for pool, totals in _by_pool(snapshot.pools).items():
        lines = []
        for total in totals:
            parts = [user for user in users[pool] if user.resource == total.resource]
            lines += table.lines(total, parts)
        place = "all pools" if pool.name is None else f"pool {pool.name}"
        terminal.result("")
        terminal.result(f"{pool.source}, {place}")
        output.print_table(table.headings(), lines, indent="  ")


def _by_pool(demands: Sequence[Demand]) -> defaultdict[_Pool, list[Demand]]:
    by_pool = defaultdict(list)
    for demand in demands:
        by_pool[_Pool(demand.source, demand.resource_pool)].append(demand)
    return by_pool


class _PoolTable:
    """The columns of the pools' tables. On a terminal, the last draws a bar for each user."""

    def __init__(self, *, with_blocked: bool, with_silent: bool, is_filtered: bool) -> None:
        self._with_blocked = with_blocked
        self._with_silent = with_silent
        self._total_title = "(chosen)" if is_filtered else "(all)"
        self._marks = _bar_marks()

    def headings(self) -> list[str]:
        headings = ["RESOURCE", "USER", ">RUNNING", ">PENDING"]
        if self._with_blocked:
            headings.append(">BLOCKED")
        if self._with_silent:
            headings.append(">SILENT")
        headings += [">CAPACITY", "UNIT", ">OLDEST WAIT"]
        if self._marks:
            headings.append(f"{self._marks.running} RUNNING {self._marks.pending} PENDING")
        return headings

    def lines(self, total: Demand, users: list[Demand]) -> list[list[str]]:
        """The line of one resource's total, and a line for each of its users, largest first."""
        full_bar = max([total.capacity or 0, *map(_wanted, users)])
        lines = [self._total_line(total)]
        for user in sorted(users, key=_wanted, reverse=True):
            lines.append(self._user_line(user, full_bar))
        return lines

    def _total_line(self, total: Demand) -> list[str]:
        unit = output.unit(total.resource)
        line = [total.resource, self._total_title, *self._amounts(total), unit, _oldest_wait(total)]
        if self._marks:
            line.append("")
        return line

    def _user_line(self, user: Demand, full_bar: float) -> list[str]:
        line = ["", user.username or "", *self._amounts(user), "", _oldest_wait(user)]
        if self._marks:
            running = self._marks.running * _bar_length(user.running, full_bar)
            pending = self._marks.pending * _bar_length(user.pending, full_bar)
            line.append(running + pending)
        return line

    def _amounts(self, demand: Demand) -> list[str]:
        cells = [output.number(demand.running), output.number(demand.pending)]
        if self._with_blocked:
            cells.append(output.number(demand.blocked))
        if self._with_silent:
            cells.append(output.number(demand.silent))
        cells.append("" if demand.capacity is None else output.number(demand.capacity))
        return cells


def _wanted(demand: Demand) -> float:
    return demand.running + demand.pending


def _oldest_wait(demand: Demand) -> str:
    return "" if demand.oldest_wait_seconds is None else spoken(demand.oldest_wait_seconds)


def _bar_marks() -> _BarMarks | None:
    """The marks that standard output can show. `None` if it is no terminal, and gets no bars."""
    if not sys.stdout.isatty():
        return None
    if "utf" in (sys.stdout.encoding or "").lower():
        return _BarMarks(running="█", pending="░")
    return _BarMarks(running="#", pending="-")


def _bar_length(amount: float, full_bar: float) -> int:
    """How many marks stand for an amount. Any amount above zero gets at least one."""
    if not amount:
        return 0
    return max(round(amount / full_bar * _BAR_WIDTH), 1)


def _print_allocations(snapshot: Snapshot, offset: int) -> None:
    """Print one page of the open allocations, and where in the whole list it lies."""
    total = snapshot.running + snapshot.pending + snapshot.blocked + snapshot.silent
    terminal.result("")
    if not snapshot.allocations:
        terminal.result(f"This page is empty: there are {total:,} allocations.")
        return
    headings = ["STATE", "SOURCE", "ALLOCATION", "USER", "POOL", ">SLOTS", ">FOR", "RESOURCES"]
    lines = [_allocation_line(allocation, snapshot.at) for allocation in snapshot.allocations]
    output.print_table(headings, lines)
    terminal.result(f"{offset + 1:,} to {offset + len(lines):,} of {total:,}.")


def _allocation_line(allocation: OpenAllocation, at: datetime) -> list[str]:
    age = spoken((at - allocation.since).total_seconds()) if allocation.since else ""
    resources = [f"{name}={output.number(amount)}" for name, amount in allocation.resources.items()]
    state: str = allocation.state
    if allocation.blocked_by:
        state += f" ({allocation.blocked_by})"
    return [
        state,
        allocation.source,
        allocation.allocation_id,
        allocation.username,
        allocation.resource_pool,
        output.number(allocation.slots),
        age,
        " ".join(resources),
    ]
