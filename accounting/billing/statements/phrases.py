"""The words and figures that a statement has in more than one format."""

from decimal import Decimal
from fractions import Fraction

from accounting.model.money import half_up, with_decimals
from accounting.results import Charge, Statement

NO_PROJECT = "(no project)"
NO_UNIT = "In no unit"

_SHOWN_HOUR_DIGITS = 3


def unit_name(statement: Statement) -> str:
    if statement.unit is None:
        return "All units"
    if statement.is_part:
        return f"{statement.unit} (part)"
    return statement.unit


def status(statement: Statement) -> str:
    """The mark of a draft in a format for programs."""
    return "draft" if statement.is_draft else "closed"


def title(statement: Statement) -> str:
    """What the statement is and whom it is for, such as "DRAFT statement for 2026-03: Physics"."""
    what = "Statement"
    if statement.is_draft:
        what = "DRAFT statement"
    elif statement.number:
        what = f"Statement {statement.number}"
    return f"{what} for {statement.period}: {statement.unit_path or unit_name(statement)}"


def standing(statement: Statement) -> str:
    """Who closed the month and when, and why if it was forced. Or that it is a draft."""
    close = statement.close
    if close is None:
        return f"DRAFT: {statement.period} is not closed, so any line and its number may change."
    closed = f"Closed by {close.actor} at {close.time:%Y-%m-%d %H:%M} UTC."
    if close.reason:
        return f"{closed} The close was forced ({close.reason})."
    return closed


def remarks(statement: Statement) -> list[str]:
    """What a forced close passed over, and the statement's notes."""
    return [*(f"Forced past: {obstacle}" for obstacle in statement.overridden), *statement.notes]


def no_charges(statement: Statement) -> str:
    whose = "There are" if statement.unit is None else f"{statement.unit} has"
    return f"{whose} no charges for {statement.period}."


def purpose(charge: Charge) -> str:
    """What a line is for, such as "Refund for 2026-03: node failure". Empty for plain usage."""
    if charge.kind == "usage":
        return ""
    what = f"{charge.kind.capitalize()} for {charge.usage_month}"
    if charge.reason:
        return f"{what}: {charge.reason}"
    return what


def money(amount: Decimal) -> str:
    """An amount with all its decimals, and commas between thousands."""
    return f"{amount:,f}"


def hours(exact: Decimal | None) -> str:
    """Resource-hours for people to read, to three decimals."""
    if exact is None:
        return ""
    rounded = half_up(Fraction(exact), _SHOWN_HOUR_DIGITS)
    return f"{with_decimals(rounded, _SHOWN_HOUR_DIGITS):,f}"


def price(charge: Charge) -> str:
    """A line's price in full, with at least as many decimals as its amount."""
    if charge.unit_price is None:
        return ""
    return money_like(charge.unit_price, charge.amount)


def money_like(amount: Decimal, example: Decimal) -> str:
    """An amount in full, with zeros added if it has fewer decimals than the example."""
    return f"{amount:,.{max(_decimals(amount), _decimals(example))}f}"


def _decimals(number: Decimal) -> int:
    _whole, _point, decimals = f"{number:f}".partition(".")
    return len(decimals)
