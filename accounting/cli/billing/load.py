"""Store the rates, the organisation, aliases or budgets from CSV files, and show what changes."""

import argparse
from collections import Counter
from itertools import groupby
from operator import attrgetter

from accounting.billing.loading import told_restated
from accounting.cli import terminal
from accounting.cli.billing import signing
from accounting.ledger import Ledger
from accounting.results import LoadSummary

EXAMPLES = """\
  accounting billing load --rates rates.csv --org org.csv --dry-run
  accounting billing load --aliases aliases.csv --budgets budgets.csv
  accounting billing load --rates corrected.csv --restate"""

_ROWS_SHOWN = 20  # Of each action in each part.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--rates", metavar="FILE", help="prices, factors and service units")
    add("--org", metavar="FILE", help="projects under units, and their managers")
    add("--aliases", metavar="FILE", help="other names of users, projects, pools and resources")
    add("--budgets", metavar="FILE", help="money or hours for units, projects and users")
    add("--restate", action="store_true", help="correct closed months on the next bill")
    add("--dry-run", action="store_true", help="check and compare, and store nothing")
    signing.add_actor(parser)


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    summary = ledger.billing.load(
        rates=args.rates,
        org=args.org,
        aliases=args.aliases,
        budgets=args.budgets,
        restate=args.restate,
        dry_run=args.dry_run,
        actor=args.actor,
    )
    _print_changes(summary)
    for warning in summary.warnings:
        terminal.message(f"Warning: {warning}")
    if summary.restated:
        restated = told_restated(summary.restated, summary.currency)
        terminal.result(f"This restates {restated}. The corrections go on the next bill.")

    would_be_refused = bool(summary.restated) and not args.restate
    if summary.entry:
        terminal.result(signing.told(summary.entry))
    elif not summary.changes:
        terminal.result("The ledger has this policy already, so nothing was changed.")
    elif would_be_refused:
        terminal.result("Nothing was stored. Loading this needs --restate.")
    else:
        terminal.result("This can be loaded. Nothing was stored.")
    return not would_be_refused


def _print_changes(summary: LoadSummary) -> None:
    """Print the changes part by part. Many of one sort must not hide a few of another."""
    for part, of_part in groupby(summary.changes, attrgetter("part")):
        changes = list(of_part)
        counts = Counter(change.action for change in changes)
        actions = sorted(counts)
        told = ", ".join(f"{counts[action]:,} {action}" for action in actions)
        terminal.result(f"{part}: {told}")
        for action in actions:
            texts = [change.text for change in changes if change.action == action]
            for text in texts[:_ROWS_SHOWN]:
                terminal.result(f"  {action:<8} {text}")
            if len(texts) > _ROWS_SHOWN:
                terminal.result(f"  {action:<8} {len(texts) - _ROWS_SHOWN:,} more")
