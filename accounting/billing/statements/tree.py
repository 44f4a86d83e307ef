"""A month's lines arranged along the tree of units, as numbered statements.

The tree is read from the lines themselves, each of which has its path. So a closed month's
statements and their numbers owe nothing to the present organisation.
"""

from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

from accounting.billing.books import Books
from accounting.billing.draft import draft
from accounting.billing.history import published
from accounting.billing.statements.draft_notes import draft_notes
from accounting.errors import LedgerError, NotFoundError
from accounting.model.money import in_major_units
from accounting.model.months import Month
from accounting.model.organisation import UnitPath, parsed_path, written_path
from accounting.results import Charge, Statement
from accounting.store.engine.database import Transaction


def statement(period: Month, unit: str | None, now: int, tx: Transaction) -> Statement:
    """The statement of one unit, or with `None`, of the whole ledger."""
    return MonthTree(Books(tx, now), period).statement(unit)


class _Placed(NamedTuple):
    """A line, as seen from one of the units that it is under."""

    charge: Charge
    path: UnitPath  # Of that unit.
    below: UnitPath  # The units between that one and the line.

    def one_down(self) -> "_Placed":
        """The same line, as seen from the next unit on the way to it."""
        child, *lower = self.below
        return _Placed(self.charge, (*self.path, child), tuple(lower))


class MonthTree:
    """One month's lines, closed or in draft, from which any unit's statement can be taken.

    `organisation` is the one that the month was closed with, or for a draft the present one.
    """

    def __init__(self, books: Books, period: Month) -> None:
        self._books, self._period = books, period
        self._close = books.closes.get(period)
        self.organisation = books.policy_of(period).organisation
        if self._close:
            self._notes: tuple[str, ...] = ()
            charges = books.charges(period=period)
        else:
            _check_has_begun(books, period)
            bill = draft(books, period)
            self._notes = (*bill.notes, *draft_notes(books, period))
            charges = bill.charges

        self._lines = _lines_by_unit(charges)
        self._positions = {unit: position for position, unit in enumerate(self._lines)}

    def statement(self, unit: str | None) -> Statement:
        """The whole of a unit's statement, at however many places the unit stood.

        A unit is given by its name, or by a path that ends in it.
        """
        if unit is not None:
            *_above, unit = parsed_path(unit)
        if unit not in self._lines:
            self._check_is_known(unit or "")
        return self._statement_of(unit, self._lines.get(unit, []))

    def units_under(self, unit: str | None) -> list[str]:
        """The units below this one, at any depth, with those that have no lines."""
        found = {name for line in self._lines.get(unit, []) for name in line.below}
        for name in self.organisation.units:
            *above, _itself = self.organisation.path_of_unit(name, self._period.last)
            if unit is None or unit in above:
                found.add(name)
        return sorted(found)

    def _statement_of(self, unit: str | None, lines: Sequence[_Placed]) -> Statement:
        own: list[Charge] = []
        of_children: defaultdict[str, list[_Placed]] = defaultdict(list)
        for line in lines:
            if line.below:
                of_children[line.below[0]].append(line.one_down())
            else:
                own.append(line.charge)

        books, close = self._books, self._close
        paths = sorted({line.path for line in lines})
        return Statement(
            period=str(self._period),
            number=self._number(unit),
            unit=unit,
            unit_path=written_path(self._main_path(unit, paths)),
            is_draft=close is None,
            is_part=len(lines) < len(self._lines.get(unit, [])),
            currency=books.currency.code,
            total=in_major_units(sum(line.charge.amount_minor for line in lines), books.currency),
            own_total=in_major_units(sum(charge.amount_minor for charge in own), books.currency),
            charges=tuple(own),
            units=tuple(
                self._statement_of(name, of_children[name]) for name in sorted(of_children)
            ),
            timezone=close.timezone if close else books.zone.key,
            close=published(books.journal[close.entry]) if close else None,
            overridden=tuple(close.overridden) if close else (),
            notes=(*self._notes, *_note_on_moves(unit, paths)),
        )

    def _number(self, unit: str | None) -> str | None:
        """The letter keeps a spreadsheet from reading the number as a date."""
        if self._close is None or unit not in self._positions:
            return None
        return f"S-{self._period}-{self._positions[unit]:03}"

    def _main_path(self, unit: str | None, paths: Sequence[UnitPath]) -> UnitPath:
        """Of the paths at which a unit has lines, the one that it had at the month's end if any."""
        if unit is None:
            return ()
        at_the_end = self.organisation.path_of_unit(unit, self._period.last)
        if paths and at_the_end not in paths:
            return paths[0]
        return at_the_end

    def _check_is_known(self, unit: str) -> None:
        known = self.organisation.units | self._books.policy.organisation.units
        known.update(filter(None, self._lines))
        if unit in known:
            return
        if not known:
            raise NotFoundError(f"the ledger has no unit {unit!r}: no organisation is loaded.")
        by_lower_case = {name.lower(): name for name in sorted(known)}
        near = get_close_matches(unit.lower(), by_lower_case, cutoff=0.5)
        named = ", ".join(repr(by_lower_case[name]) for name in near)
        advice = f" The nearest are {named}." if near else ""
        raise NotFoundError(f"the ledger has no unit {unit!r}.{advice}")


def _check_has_begun(books: Books, period: Month) -> None:
    if books.today < period.first:
        raise LedgerError(
            f"{period} has not begun: in {books.zone.key} it is {books.today}. The latest month "
            f"that has a statement is {Month.of(books.today)}."
        )


def _lines_by_unit(charges: Sequence[Charge]) -> dict[str | None, list[_Placed]]:
    """All the lines under each unit. `None`, the whole, comes first, and the units as they appear.

    The statements are numbered in this order, so it must never change.
    """
    lines: dict[str | None, list[_Placed]] = {None: []}
    for charge in charges:
        line = _Placed(charge, (), parsed_path(charge.unit_path))
        lines[None].append(line)
        for unit in line.below:
            line = line.one_down()
            lines.setdefault(unit, []).append(line)
    return lines


def _note_on_moves(unit: str | None, paths: Sequence[UnitPath]) -> list[str]:
    if len(paths) < 2:
        return []
    places = " and ".join(written_path(path) or "" for path in paths)
    return [f"{unit} has moved. This statement has its lines from {places}."]
