"""Roll up every finished day that is missing or stale."""

import argparse

from accounting.cli import output, progress, terminal
from accounting.ledger import Ledger
from accounting.model.text import counted
from accounting.results import Revision

EXAMPLES = """\
  aggregate-day
  aggregate-day 2026-03-01
  aggregate-day --from 2026-03-01 --to 2026-03-31
  aggregate-day --rebuild"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("day", nargs="?", metavar="DATE", help="count this day afresh")
    parser.add_argument("--from", dest="first", metavar="DATE", help="count afresh from this day")
    parser.add_argument("--to", dest="last", metavar="DATE", help="count afresh through this day")
    parser.add_argument("--rebuild", action="store_true", help="count every day afresh")


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    with progress.bar("Rolling up", "day") as update:
        done = ledger.aggregate_day(
            args.day,
            from_day=args.first,
            to_day=args.last,
            rebuild=args.rebuild,
            on_progress=update,
        )
    if not done.days:
        terminal.result("Nothing to roll up.")
        return True
    first, last = done.days[0], done.days[-1]
    line = (
        f"Rolled up {counted(len(done.days), 'day')} "
        f"({first if first == last else f'{first} to {last}'}, {done.timezone}): "
        f"{len(done.days) - len(done.redone):,} new, {len(done.redone):,} redone."
    )
    for day in done.provisional:
        line += f" {day} is not over, so it is provisional."
    terminal.result(line)
    for it in done.revised:
        terminal.result(_revised(it))
    return True


def _revised(revision: Revision) -> str:
    def change(old: float, new: float) -> str:
        before, after = output.number(old, 6), output.number(new, 6)
        return f"still {after}" if old == new else f"{before} -> {after}"

    used = change(revision.old_seconds, revision.new_seconds)
    waited = change(revision.old_mean_wait, revision.new_mean_wait)
    headline = f"Revised {revision.date}: slot-seconds {used}, mean wait {waited} s."
    return " ".join((headline, *revision.notes, "See the table aggregate_revisions."))
