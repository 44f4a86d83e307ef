"""How much of what was held was used, and which jobs wasted the rest."""

import argparse
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import NamedTuple, get_args

from accounting import forms
from accounting.cli import grouped, options, output, terminal
from accounting.ledger import Ledger
from accounting.model.right_sizing import HEADROOM
from accounting.model.times import spoken
from accounting.results import Efficiency, EfficiencyRows, RecurringJob, WastefulJob

EXAMPLES = """\
  accounting efficiency --last 30d
  accounting efficiency --by user --resource gpu --top 10 --month 2024-03
  accounting efficiency --user ada --jobs 20
  accounting efficiency --by pool,month --format csv
  accounting efficiency --table recurring --jobs 100 --format json"""

_UNKNOWN = "-"


class _Column(NamedTuple):
    """A column of figures in the table of groups."""

    heading: str
    cell: Callable[[Efficiency], str]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--resource",
        action="append",
        metavar="NAME",
        help="such as gpu:a100, or all for every model (default: cpu, memory and gpu)",
    )
    add("--rates", metavar="FILE", help="price waste by this table (default: the loaded rates)")
    add("--jobs", type=int, default=5, metavar="N", help="list N jobs of each kind (default: 5)")
    add(
        "--table",
        choices=get_args(forms.EfficiencyTable),
        help="print only this one (default: all, or as CSV or JSON, groups)",
    )
    grouped.add_arguments(parser)


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    table = args.table
    if table is None and args.format != "table":
        table = "groups"
    if table in ("worst", "recurring") and args.jobs == 0:
        raise ValueError(f"--table {table} lists jobs, so --jobs must be at least 1")
    rows = ledger.efficiency(
        by=args.by,
        resource=args.resource,
        top=args.top,
        jobs=0 if table == "groups" else args.jobs,
        rates=args.rates,
        **options.days_and_filters(args),
    )
    groups = grouped.GroupColumns(args.by)
    if args.format != "table":
        grouped.print_as(
            args.format, forms.efficiency_table(table, groups.fields, rows), rows.notes
        )
        return True

    if rows:
        terminal.result(f"{rows.first_day} to {rows.last_day}, {rows.timezone}")
    if table in (None, "groups"):
        if rows:
            _print_groups(rows, groups, only_top=bool(args.top))
        if rows.energy_kwh is not None:
            energy = output.number(rows.energy_kwh)
            terminal.result(f"The jobs whose energy was measured used {energy} kWh.")
    if table == "worst" or (table is None and rows.worst):
        _print_worst(rows.worst)
    if table == "recurring" or (table is None and rows.recurring):
        _print_recurring(rows.recurring)
    if rows and rows.notes:
        terminal.result("")
    for note in rows.notes:
        terminal.result(note)
    return True


def _print_groups(rows: EfficiencyRows, groups: grouped.GroupColumns, *, only_top: bool) -> None:
    """Print a line for each group and resource, and then each resource's total."""
    columns = _columns(rows.totals, is_grouped=bool(groups.fields))

    def figures(row: Efficiency) -> list[str]:
        return [column.cell(row) for column in columns]

    lines = [groups.cells(row) + figures(row) for row in rows]
    if groups.fields:
        title = "Total, of all" if only_top else "Total"
        lines += [groups.cells_of_total(title) + figures(total) for total in rows.totals]
    output.print_table([*groups.headings, *(column.heading for column in columns)], lines)


def _columns(totals: Sequence[Efficiency], *, is_grouped: bool) -> list[_Column]:
    """The columns that these totals have something for."""
    columns = [
        _Column("RESOURCE", lambda row: row.resource),
        _Column("UNIT", lambda row: _unit_hours(row.resource)),
        _Column(">HELD", lambda row: _hours(row.held_hours)),
        _Column(">MEASURED", lambda row: _hours(row.measured_hours)),
        _Column(">OF HELD", lambda row: _percent(row.measured_share)),
        _Column(">USED", lambda row: _hours(row.used_hours)),
        _Column(">WASTED", lambda row: _hours(row.wasted_hours)),
        _Column(">EFFICIENCY", lambda row: _percent(row.efficiency)),
    ]
    if any(total.overused_hours for total in totals):
        columns.append(_Column(">OVERUSED", lambda row: _hours(row.overused_hours)))
    if heading := _cost_heading(totals):
        columns.append(_Column(heading, lambda row: _money(row.wasted_cost)))
    columns.append(_Column(">FAILED", lambda row: _hours(row.failed_hours)))
    if is_grouped and any(total.energy_kwh is not None for total in totals):
        columns.append(_Column(">JOBS' KWH", lambda row: _hours(row.energy_kwh)))
    return columns


def _print_worst(jobs: Sequence[WastefulJob]) -> None:
    terminal.result("")
    if not jobs:
        terminal.result("No job is known to have wasted anything.")
        return
    terminal.result("The jobs that wasted most:")
    headings = ["RESOURCE", "JOB", "NAME", "USER", "OUTCOME", ">AMOUNT", ">EFFICIENCY", ">WASTED"]
    cost_heading = _cost_heading(jobs)
    lines = []
    for job in jobs:
        line = [job.resource, job.allocation_id, job.name or "", job.username, job.outcome or ""]
        line += [output.number(job.amount), _percent(job.efficiency), _hours(job.wasted_hours)]
        if cost_heading:
            line.append(_money(job.wasted_cost))
        lines.append(line)
    if cost_heading:
        headings.append(cost_heading)
    output.print_table(headings, lines)


def _print_recurring(jobs: Sequence[RecurringJob]) -> None:
    terminal.result("")
    if not jobs:
        terminal.result("No job that recurs is known to ask for too much.")
        return
    terminal.result(f"Jobs that recur: asked for -> enough, with {HEADROOM:.0%} headroom:")
    headings = [
        "USER",
        "NAME",
        ">RUNS",
        ">CPUS",
        ">MEMORY, GIB",
        ">TIME LIMIT",
        ">CORE-HOURS SAVED",
    ]
    lines = [
        [
            job.username,
            job.name,
            f"{job.runs:,}",
            _change(job.cpus, job.enough_cpus, output.number),
            _change(job.memory, job.enough_memory, output.number),
            _change(job.time_limit_seconds, job.enough_seconds, spoken),
            _hours(job.cpu_hours_saved),
        ]
        for job in jobs
    ]
    output.print_table(headings, lines)


def _change(asked: float | None, enough: float | None, written: Callable[[float], str]) -> str:
    if enough is None:
        return _UNKNOWN
    if asked == enough:
        return written(enough)
    return f"{'?' if asked is None else written(asked)} -> {written(enough)}"


def _cost_heading(rows: Sequence[Efficiency] | Sequence[WastefulJob]) -> str | None:
    """`None` if none of the rows has a cost."""
    for row in rows:
        if row.wasted_cost is not None:
            return f">WASTED {row.currency or 'COST'}"
    return None


def _unit_hours(resource: str) -> str:
    return f"{output.unit(resource) or 'unit'}-hours"


def _hours(hours: float | None) -> str:
    """Two decimals. A little is not shown as none."""
    if hours is None:
        return _UNKNOWN
    return "<0.01" if 0 < hours < 0.005 else f"{hours:,.2f}"


def _percent(share: float | None) -> str:
    if share is None:
        return _UNKNOWN
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def _money(cost: Decimal | None) -> str:
    return _UNKNOWN if cost is None else f"{cost:,}"
