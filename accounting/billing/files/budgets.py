"""Reading the file of budgets: money or resource-hours for a unit, a project or a user."""

from decimal import Decimal
from typing import NamedTuple

from msgspec import structs

from accounting.billing import currencies
from accounting.billing.files import sheet
from accounting.billing.files.numbers import number
from accounting.billing.files.rates import unit_named
from accounting.billing.files.sheet import Layout, Row
from accounting.model.policy import EVERY_MODEL, Budget, Currency

_LAYOUT = Layout(
    subject="budgets",
    columns=("unit", "project", "user", "amount", "currency", "hours", "resource", "from", "to"),
    required=(("unit", "project", "user"), ("amount", "hours")),
    max_lines=50_000,
    synonyms={"username": "user"},
)


class BudgetFile(NamedTuple):
    """The budgets in a file, and the marks of currency that stand beside their amounts."""

    path: str
    budgets: tuple[Budget, ...]
    marks: currencies.Marks

    def check_currency(self, currency: Currency) -> None:
        """Raise `InputError` if the file names another currency than this one, of the rates."""
        if mark := self.marks.other_than(currency):
            raise sheet.fault(
                self.path,
                mark.line,
                f"its amount is in {mark.text[:20]!r}, and the rates are in {currency.code}",
            )


def read_budgets(path: str) -> BudgetFile:
    """The budgets in a file. A fault in it raises `InputError`."""
    budgets: list[Budget] = []
    lines: dict[Budget, int] = {}
    marks = currencies.Marks()

    def take(row: Row) -> None:
        budget = _budget(row, marks)
        line = lines.setdefault(without_grant(budget), row.line)
        if line != row.line:
            raise ValueError(
                f"line {line} has a budget for the same payer, resource and days. If both are "
                "meant, write their sum on one row"
            )
        budgets.append(budget)

    sheet.read(path, _LAYOUT, take)
    return BudgetFile(path, tuple(budgets), marks)


def without_grant(budget: Budget) -> Budget:
    """What tells a budget from all others: its payer, its resource and its days."""
    return structs.replace(budget, granted=Decimal(0))


def _budget(row: Row, marks: currencies.Marks) -> Budget:
    unit, project, username = unit_named(row), row.name("project"), row.name("user")
    if not (unit or project or username):
        raise ValueError("it names no unit, project or user")
    first, last = row.day("from"), row.day("to")
    if first is None or last is None:
        raise ValueError("a budget needs its first and its last day, in the columns from and to")
    if last < first:
        raise ValueError(f"it ends on {last}, before it begins on {first}")
    # The hours of a parent such as `gpu` include those of every model.
    resource = row.name("resource").lower().removesuffix(f":{EVERY_MODEL}")
    return Budget(
        granted=_granted(row, marks),
        first=first,
        last=last,
        resource=resource,
        unit=unit,
        project=project,
        username=username,
    )


def _granted(row: Row, marks: currencies.Marks) -> Decimal:
    """The row's money or hours. Any mark of currency is added to `marks`."""
    amount, hours, resource = row.text("amount"), row.text("hours"), row.text("resource")
    if hours and resource and not amount:
        return number(hours, "hours", row.delimiter)
    if not amount or hours or resource:
        raise ValueError("give either an amount of money, or hours and their resource")
    written = currencies.split_price(amount)
    for mark in filter(None, (row.text("currency"), *written.marks)):
        marks.add(mark, row.line)
    return number(written.number, "amount", row.delimiter)
