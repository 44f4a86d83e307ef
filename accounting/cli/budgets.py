"""How much of each budget is used, what is left, and when it runs out."""

import argparse
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction

from accounting import forms
from accounting.billing.budgets.standings import measure_in_words, payer_in_words
from accounting.cli import output, terminal
from accounting.ledger import Ledger
from accounting.model.money import half_up, whole_percent, with_decimals
from accounting.results import BudgetStatus

EXAMPLES = """\
  accounting budgets
  accounting budgets --current --warn-at 90
  accounting budgets --unit Physics --to 2024-03-31 --format csv"""

_HEADINGS = ["PAYER", "OF", "FROM", "TO", ">GRANTED", ">USED", ">LEFT", ">SHARE", "RUNS OUT"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--unit", metavar="NAME", help="only the budgets of this unit, and of all under it")
    add("--project", metavar="NAME", help="only the budgets that name this project")
    add("--user", dest="username", metavar="NAME", help="only the budgets that name this user")
    add("--current", action="store_true", help="leave out those that have ended or not begun")
    add("--to", dest="to_day", metavar="DATE", help="the last day to count (default: today)")
    add(
        "--warn-at",
        type=float,
        default=100,
        metavar="PERCENT",
        help="exit with status 1 once so much of a current budget is used (default: 100)",
    )
    output.add_format(parser)


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    """Print the budgets. Returns `False` if a current one is used up, or as far as `--warn-at`."""
    if not 0 < args.warn_at <= 100:
        raise ValueError("--warn-at must be a percentage over 0 and up to 100")
    payer = {"unit": args.unit, "project": args.project, "username": args.username}
    budgets = ledger.budgets(**payer, to_day=args.to_day, current=args.current)
    if args.format == "json":
        output.print_json(budgets)
    elif args.format == "csv":
        output.print_as("csv", forms.budgets_table(budgets))
    elif budgets:
        output.print_table(_HEADINGS, map(_table_row, budgets))

    if not budgets:
        current = "current " if args.current else ""
        if any(payer.values()):
            # A mistyped name must not keep a cron job quiet for ever.
            terminal.message(f"No {current}budget matches. `accounting budgets` lists them all.")
            return False
        terminal.message(
            f"The ledger has no {current}budgets. Load some with "
            "`accounting billing load --budgets FILE`."
        )
    _print_notes(budgets)
    limit = Fraction(str(args.warn_at)) / 100
    alarming = [status for status in budgets if status.is_current and _has_reached(status, limit)]
    for status in alarming:
        state = "used up" if status.is_used_up else f"{_share(status)} used"
        terminal.message(f"The budget of {_title(status)} is {state}.")
    return not alarming


def _has_reached(status: BudgetStatus, share: Fraction) -> bool:
    return Fraction(status.used) >= share * Fraction(status.granted)


def _print_notes(budgets: Sequence[BudgetStatus]) -> None:
    """Print each note once, however many budgets have it."""
    having: dict[str, list[BudgetStatus]] = {}
    for status in budgets:
        for note in status.notes:
            having.setdefault(note, []).append(status)
    for note, (first, *others) in having.items():
        more = f" and {len(others):,} more" if others else ""
        terminal.message(f"{_title(first)}{more}: {note}")


def _table_row(status: BudgetStatus) -> list[str]:
    runs_out = "used up" if status.is_used_up else str(status.runs_out_on or "")
    return [
        payer_in_words(status),
        measure_in_words(status),
        str(status.first_day),
        str(status.last_day),
        *(_amount(status, amount) for amount in (status.granted, status.used, status.left)),
        _share(status),
        runs_out,
    ]


def _title(status: BudgetStatus) -> str:
    return f"{payer_in_words(status)} ({measure_in_words(status)})"


def _amount(status: BudgetStatus, amount: Decimal) -> str:
    """Hours with two decimals, and money with those of its currency."""
    digits = 2 if status.resource else -int(status.used.as_tuple().exponent)
    return f"{with_decimals(half_up(Fraction(amount), digits), digits):,f}"


def _share(status: BudgetStatus) -> str:
    """How much is used, rounded down, so that only a budget that is used up shows 100%."""
    if not status.granted:
        return ""
    return f"{whole_percent(status.used, status.granted):,}%"
