"""Resource-hours over a range of days, with utilisation and cost."""

import argparse

from accounting.cli import grouped, options, output
from accounting.ledger import Ledger
from accounting.results import Usage

EXAMPLES = """\
  accounting usage --by user --resource gpu --last 30d
  accounting usage --by pool,week --month 2024-03
  accounting usage --by label:team --user ada --format csv
  accounting usage --by project --month 2024-03 --rates rates.csv"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--resource",
        action="append",
        metavar="NAME",
        help="such as gpu:a100, or all (default: slots)",
    )
    parser.add_argument("--rates", metavar="FILE", help="add the cost, from this table of prices")
    grouped.add_arguments(parser)


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    rows = ledger.usage(
        by=args.by,
        resource=args.resource,
        top=args.top,
        rates=args.rates,
        **options.selection(args),
    )
    groups = grouped.columns(args)
    has_capacity = any(it.capacity_hours for it in (*rows, *rows.totals))

    def figures(it: Usage) -> list[str]:
        cells = [it.resource, _hours(it.hours), f"{output.unit(it.resource) or 'unit'}-hours"]
        if has_capacity:
            share = "" if it.utilisation is None else f"{it.utilisation:.1%}"
            cells += [_hours(it.capacity_hours), _hours(it.idle_hours), share]
        return cells + ["no rate" if it.cost is None else f"{it.cost:,}"] * bool(args.rates)

    lines = [[*grouped.cells(it, groups), *figures(it)] for it in rows]
    head = ["RESOURCE", ">USED", "UNIT", *[">CAPACITY", ">IDLE", ">UTILISATION"] * has_capacity]
    head += [">COST"] * bool(args.rates)
    if groups:
        name = "Total, of all" if args.top else "Total"
        lines += [[name, *[""] * (len(groups) - 1), *figures(it)] for it in rows.totals]
    if costs := [it.cost for it in rows.totals if it.cost is not None]:
        lines.append(["Total cost", *[""] * (len(groups) + len(head) - 2), f"{sum(costs):,}"])
    fields = ["resource", "seconds", "hours", "capacity_hours", "idle_hours", "utilisation"]
    grouped.print_rows(
        args, rows, [*fields, *["cost"] * bool(args.rates), "provisional"], head, lines
    )
    return True


def _hours(hours: float | None) -> str:
    return "" if hours is None else "<0.01" if 0 < hours < 0.005 else f"{hours:,.2f}"
