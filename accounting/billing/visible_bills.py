"""Bills as a viewer sees them: their own lines, and those of the units that they manage."""

from dataclasses import replace
from functools import cache, partial

from accounting.billing.books import Books
from accounting.billing.explaining import explain
from accounting.billing.statements.outline import is_empty
from accounting.billing.statements.tree import MonthTree
from accounting.errors import NotFoundError
from accounting.model.money import added, in_major_units
from accounting.model.months import Month
from accounting.model.organisation import parsed_path
from accounting.queries.aliased import resolved_name
from accounting.queries.visibility import visibility_of
from accounting.results import Charge, ChargeExplanation, JournalEntry, Statement
from accounting.store.engine.database import Transaction

_IN_PART = "This has only the lines that you may see, so it is no statement to pay."
_WITHHELD = "the reason is for administrators"


class VisibleBills:
    """The bills of one snapshot, for one viewer."""

    def __init__(self, viewer: str, now: int, tx: Transaction) -> None:
        self._books = Books(tx, now)
        self._visibility = visibility_of(viewer, self._books.policy)
        aliases = self._books.policy.aliases
        self._present_name = cache(partial(resolved_name, "username", aliases=aliases))

    def statement(self, period: Month, unit: str | None) -> Statement:
        """A statement, cut down to the viewer's lines. One that they see whole keeps its number."""
        return self._cut_down(MonthTree(self._books, period).statement(unit))

    def explain(self, period: Month, line: int) -> ChargeExplanation:
        """What one of the viewer's lines is made of. The journal's entries are left out."""
        missing = NotFoundError(f"the bill of {period} has no line {line} that you may see.")
        try:
            explanation = explain(period, line, self._books.now, self._books.tx)
        except NotFoundError:
            raise missing from None
        if not self._sees(explanation.charge):
            raise missing
        return replace(explanation, entries=())

    def _sees(self, charge: Charge) -> bool:
        """Whether the viewer sees a line. Its user may have been given an alias since its close."""
        username = charge.username and self._present_name(charge.username)
        return self._visibility.covers(username, parsed_path(charge.unit_path))

    def _sees_whole(self, statement: Statement) -> bool:
        """Whether the viewer manages a statement's unit, wherever that stood in the month."""
        return (
            self._visibility.manages(parsed_path(statement.unit_path))
            and all(map(self._sees, statement.charges))
            and all(map(self._sees_whole, statement.units))
        )

    def _cut_down(self, statement: Statement) -> Statement:
        charges = tuple(filter(self._sees, statement.charges))
        units = tuple(unit for unit in map(self._cut_down, statement.units) if not is_empty(unit))
        zero = in_major_units(0, self._books.currency)
        own_total = added([zero, *(charge.amount for charge in charges)])
        shown = replace(
            statement,
            charges=charges,
            units=units,
            own_total=own_total,
            total=added([own_total, *(unit.total for unit in units)]),
            close=statement.close and _without_names(statement.close),
            overridden=(),
        )
        if self._sees_whole(statement):
            return shown
        return replace(shown, number=None, notes=(_IN_PART, *statement.notes))


def _without_names(close: JournalEntry) -> JournalEntry:
    return replace(close, actor="an administrator", reason=close.reason and _WITHHELD)
