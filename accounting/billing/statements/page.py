"""The printable pages of a statement: what each shows beside its lines, and saving them."""

import html
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from accounting.billing import budgets
from accounting.billing.books import Books
from accounting.billing.statements import as_html
from accounting.billing.statements.as_html import Sheet
from accounting.billing.statements.file_names import file_names
from accounting.billing.statements.tree import MonthTree
from accounting.errors import LedgerError
from accounting.fileio.output_file import open_output
from accounting.model.months import Month
from accounting.model.organisation import Organisation, own_unit
from accounting.model.policy import Budget
from accounting.results import BudgetStatus, Statement
from accounting.store.engine.database import Transaction

PAGE_SUFFIXES = (".html", ".htm")


class StatementPage:
    """A statement as a page. It displays in a notebook, and has `html`, `save` and `save_all`."""

    def __init__(self, own: Sheet, by_file_name: Mapping[str, Sheet]) -> None:
        self._own = own
        self._by_file_name = by_file_name

    @property
    def statement(self) -> Statement:
        """The figures that the page shows."""
        return self._own.statement

    @cached_property
    def html(self) -> str:
        """The whole file."""
        return as_html.page(self._own)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file. An old file is replaced only once the new one is whole."""
        suffix = Path(path).suffix.lower()
        if suffix and suffix not in PAGE_SUFFIXES:
            raise LedgerError(
                f"{os.fspath(path)}: a page cannot be {suffix}. End the name in .html."
            )
        with open_output(path) as file:
            file.write(self.html.encode())

    def save_all(self, folder: str | os.PathLike[str]) -> dict[str | None, Path]:
        """Write this page, and one for each unit under it, to a folder that need not exist yet.

        It returns the file of each unit. The key of the whole ledger's is `None`.
        """
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError as error:
            raise LedgerError(
                f"cannot make the folder {os.fspath(folder)}: {error.strerror or error}."
            ) from None
        written = {}
        for name, sheet in self._by_file_name.items():
            path = written[sheet.statement.unit] = Path(folder, name)
            with open_output(path) as file:
                file.write(as_html.page(sheet).encode())
        return written

    def _repr_html_(self) -> str:
        """The page in a frame of its own, which keeps its styles out of a notebook."""
        return (
            '<iframe title="statement" sandbox style="width: 100%; height: 700px; border: 0" '
            f'srcdoc="{html.escape(self.html)}"></iframe>'
        )

    def __repr__(self) -> str:
        return "<statement page: display it in a notebook, or call save()>"


def statement_page(
    period: Month, unit: str | None, issuer: str | None, now: int, tx: Transaction
) -> StatementPage:
    """The page of one unit or of the whole ledger, and those of the units under it."""
    books = Books(tx, now)
    tree = MonthTree(books, period)
    own = tree.statement(unit)
    statements = [own, *map(tree.statement, tree.units_under(own.unit))]
    units = [statement.unit for statement in statements]
    statuses = _budgets_by_unit(books, period, tree.organisation, units)
    names = file_names(str(period), tree.units_under(None) + units)
    sheets = {
        names[statement.unit]: Sheet(
            statement=statement,
            issuer=issuer,
            managers=books.policy.organisation.managers_of(statement.unit or ""),
            budgets=statuses.get(statement.unit, ()),
        )
        for statement in statements
    }
    return StatementPage(sheets[names[own.unit]], sheets)


def _budgets_by_unit(
    books: Books, period: Month, organisation: Organisation, units: Sequence[str | None]
) -> dict[str | None, list[BudgetStatus]]:
    """The budgets of these units that run in the month, as they stand at its end."""
    wanted = set(units)
    shown = [
        budget
        for budget in books.policy.budgets
        if budget.first <= period.last
        and budget.last >= period.first
        and _unit_of(budget, organisation, period) in wanted
    ]
    by_unit: defaultdict[str | None, list[BudgetStatus]] = defaultdict(list)
    if shown:
        for status in budgets.statuses(books, shown, through=period.last):
            by_unit[_unit_of(status, organisation, period)].append(status)
    return by_unit


def _unit_of(
    budget: Budget | BudgetStatus, organisation: Organisation, period: Month
) -> str | None:
    """Whose page has a budget: the unit that it names, or else the one that its project is in."""
    if budget.unit:
        return budget.unit
    return own_unit(organisation.path_of(budget.project, period.last))
