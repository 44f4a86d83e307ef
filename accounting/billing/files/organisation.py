"""Reading the file of the organisation: where each project and unit is, and who manages it.

A row says only what it spells out. So an empty `parent` leaves a unit where other rows put it, and
the parent `/` is the top.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from itertools import groupby, pairwise
from operator import attrgetter
from typing import NamedTuple

from accounting.billing.files import sheet
from accounting.billing.files.sheet import Layout, Row
from accounting.model.organisation import (
    PATH_SEPARATOR,
    Manager,
    Organisation,
    OrganisationRow,
    ProjectPlace,
    UnitPlace,
)
from accounting.model.text import checked_text

MAX_DEPTH = 100  # Levels of units. Each line of a bill keeps its whole path.

_LAYOUT = Layout(
    subject="the organisation",
    columns=("project", "unit", "parent", "managers", "from"),
    required=(("unit",), ("project", "parent", "managers")),
    max_lines=50_000,
    synonyms={"manager": "managers"},
)
_BETWEEN_MANAGERS = re.compile(r"[\s;,]+")
_TOP = ""  # In a path, what stands before a leading separator.


class _Placing(NamedTuple):
    """That a line puts a project or a unit in a unit, or with `None` in none, from a day on."""

    name: str
    since: date
    within: str | None
    line: int


_Placings = dict[tuple[str, date], _Placing]  # By name and day.


def read_organisation(path: str) -> Organisation:
    """The organisation in a file. A fault in it raises `InputError`."""
    reader = _OrganisationReader()
    sheet.read(path, _LAYOUT, reader.take)
    moves = list(_without_repeats(reader.of_units.values()))
    _check_tree(path, moves)
    _check_dated_rows_place_something(path, reader.only_dated, moves)

    rows: list[OrganisationRow] = [UnitPlace(move.name, move.within, move.since) for move in moves]
    for move in _without_repeats(reader.of_projects.values()):
        rows.append(ProjectPlace(move.name, move.within, move.since))
    rows += reader.managers
    only_named = reader.units - Organisation(rows).units
    return Organisation([*rows, *(UnitPlace(unit, None) for unit in sorted(only_named))])


class _OrganisationReader:
    """Gathers what the rows of one file say, and checks each against those before it."""

    def __init__(self) -> None:
        self.of_projects: _Placings = {}
        self.of_units: _Placings = {}
        self.managers: dict[Manager, None] = {}  # A set that keeps its order.
        self.units: set[str] = set()
        self.only_dated: list[_Placing] = []  # Rows with a unit and a day, which place nothing.

    def take(self, row: Row) -> None:
        project, since = row.name("project"), row.day("from") or date.min
        path = _whole_path(row)
        if not path:
            if not project or row.text("parent") or row.text("managers"):
                raise ValueError("it names no unit")
            _place(self.of_projects, "project", _Placing(project, since, None, row.line))
            return

        unit = path[-1]
        self.units.add(unit)
        for parent, child in pairwise(path):
            _place(self.of_units, "unit", _Placing(child, since, parent or None, row.line))
        for username in filter(None, _BETWEEN_MANAGERS.split(row.text("managers"))):
            self.managers[Manager(unit, checked_text(username, "a manager's name"))] = None
        if project:
            _place(self.of_projects, "project", _Placing(project, since, unit, row.line))
        elif len(path) == 1 and since > date.min:
            self.only_dated.append(_Placing(unit, since, None, row.line))


def _whole_path(row: Row) -> list[str]:
    """The row's unit, after those that its own path and its `parent` put above it."""
    units, parents = _names(row, "unit"), _names(row, "parent")
    if units == [_TOP]:
        raise ValueError(f"{PATH_SEPARATOR} is no unit. To put a project in none, leave unit empty")
    if not (units and parents):
        return units
    *above, unit = units
    longer, shorter = sorted((above, parents), key=len, reverse=True)
    if shorter and longer[-len(shorter) :] != shorter:
        raise ValueError(
            f"the path {row.text('unit')[:80]!r} and the parent {row.text('parent')[:80]!r} put "
            f"{unit!r} in different places"
        )
    return [*longer, unit]


def _names(row: Row, column: str) -> list[str]:
    """The names in a cell such as `Science/Physics`, from the top down."""
    text = row.text(column)
    if not text:
        return []
    if text == PATH_SEPARATOR:
        return [_TOP]
    names = [name.strip() for name in text.split(PATH_SEPARATOR)]
    if not all(names[1:]):  # The first may be `_TOP`.
        raise ValueError(f"the path {text[:80]!r} has an empty name in it")
    for name in names:
        checked_text(name, "a unit's name", empty=True)
    return names


def _place(placings: _Placings, noun: str, placing: _Placing) -> None:
    """Add a placing, unless an earlier line has put the same thing elsewhere on the same day."""
    earlier = placings.setdefault((placing.name, placing.since), placing)
    if earlier.within != placing.within:
        advice = "For a move, give the later row a day in the column from"
        if noun == "unit":
            advice += ". Two units cannot have the same name"
        raise ValueError(
            f"it puts the {noun} {placing.name!r} in {_told(placing.within)}, and line "
            f"{earlier.line} puts it in {_told(earlier.within)} on the same day. {advice}"
        )


def _told(unit: str | None) -> str:
    return "no unit" if unit is None else repr(unit)


def _without_repeats(placings: Iterable[_Placing]) -> Iterator[_Placing]:
    """The placings in order of time, less those that leave a thing where it already is."""
    places: dict[str, str | None] = {}
    for placing in sorted(placings, key=attrgetter("since", "line")):
        if placing.name not in places or places[placing.name] != placing.within:
            places[placing.name] = placing.within
            yield placing


def _check_tree(path: str, moves: list[_Placing]) -> None:
    """Refuse moves, which are in order of time, that ever make a circle or too deep a tree."""
    tree = _Tree()
    for since, of_one_day in groupby(moves, attrgetter("since")):
        together = list(of_one_day)
        tree.move(together)
        when = f"from {since}, " if since > date.min else ""
        # A new circle goes through a unit that has just moved. The latest line is likeliest wrong.
        for move in reversed(together):
            if circle := tree.circle_through(move.name):
                told = " under ".join(map(repr, circle))
                raise sheet.fault(path, move.line, f"{when}the units make a circle: {told}")
        for move in reversed(together):
            if tree.is_too_deep_at(move.name):
                reason = f"{when}the units are over {MAX_DEPTH} levels deep, or make a circle"
                raise sheet.fault(path, move.line, reason)


class _Tree:
    """The units as they stand after some moves. No walk in it goes far past `MAX_DEPTH`."""

    def __init__(self) -> None:
        self._parents: dict[str, str | None] = {}
        self._children: defaultdict[str | None, set[str]] = defaultdict(set)
        self._most_below: Counter[str] = Counter()  # The levels that each has ever had under it.

    def move(self, together: list[_Placing]) -> None:
        for move in together:
            self._children[self._parents.get(move.name)].discard(move.name)
            self._children[move.within].add(move.name)
            self._parents[move.name] = move.within
        for move in together:
            for levels, unit in enumerate(self._upward(move.name), self._most_below[move.name]):
                self._most_below[unit] = max(self._most_below[unit], levels)

    def circle_through(self, unit: str) -> list[str] | None:
        """The way up from a unit back to itself, if there is one."""
        upward = self._upward(unit)
        return [*upward, unit] if self._parents.get(upward[-1]) == unit else None

    def is_too_deep_at(self, unit: str) -> bool:
        """Whether a path through this unit is over the limit."""
        depth = len(self._upward(unit))
        if depth + self._most_below[unit] <= MAX_DEPTH:
            return False
        level = self._children[unit]
        while level and depth <= MAX_DEPTH:
            depth += 1
            level = {child for parent in level for child in self._children[parent]}
        return depth > MAX_DEPTH

    def _upward(self, unit: str) -> list[str]:
        """A unit and those above it: up to the top, back to itself, or to just past the limit."""
        upward = [unit]
        parent = self._parents.get(unit)
        while parent is not None and parent != unit and len(upward) <= MAX_DEPTH:
            upward.append(parent)
            parent = self._parents.get(parent)
        return upward


def _check_dated_rows_place_something(
    path: str, only_dated: list[_Placing], moves: list[_Placing]
) -> None:
    """Refuse a dated row with no parent for a unit that has one. It may be meant as a move."""
    tree = Organisation(UnitPlace(move.name, move.within, move.since) for move in moves)
    for row in only_dated:
        if len(tree.path_of_unit(row.name, row.since)) > 1:
            raise sheet.fault(
                path,
                row.line,
                f"it gives {row.name!r} a day but no parent. To move that to the top, write "
                f"{PATH_SEPARATOR} as its parent. Otherwise leave the day out: managers have none",
            )
