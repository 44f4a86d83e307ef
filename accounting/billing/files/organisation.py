"""Reading the file of the organisation: where each project and unit is, and who manages it.

A row says only what it spells out. So an empty `parent` leaves a unit where other rows put it, and
the parent `/` is the top.
"""

import re
from collections import defaultdict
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
    first, *others = names = [name.strip() for name in text.split(PATH_SEPARATOR)]
    if not all(others):
        raise ValueError(f"the path {text[:80]!r} has an empty name in it")
    for name in (first, *others):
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
    parents: dict[str, str | None] = {}
    children: defaultdict[str | None, set[str]] = defaultdict(set)
    for since, of_one_day in groupby(moves, attrgetter("since")):
        together = list(of_one_day)
        for move in together:
            children[parents.get(move.name)].discard(move.name)
            children[move.within].add(move.name)
            parents[move.name] = move.within
        when = f"from {since}, " if since > date.min else ""
        # A new circle goes through a unit that has just moved. The latest line is likeliest wrong.
        for move in reversed(together):
            upward = _upward(move.name, parents)
            if parents.get(upward[-1]) == move.name:
                circle = " under ".join(map(repr, [*upward, move.name]))
                raise sheet.fault(path, move.line, f"{when}the units make a circle: {circle}")
        for move in reversed(together):
            if len(_upward(move.name, parents)) + _levels_below(move.name, children) > MAX_DEPTH:
                reason = f"{when}the units are over {MAX_DEPTH} levels deep, or make a circle"
                raise sheet.fault(path, move.line, reason)


def _upward(unit: str, parents: dict[str, str | None]) -> list[str]:
    """A unit and those above it: up to the top, back to itself, or to just past the limit."""
    upward = [unit]
    parent = parents.get(unit)
    while parent is not None and parent != unit and len(upward) <= MAX_DEPTH:
        upward.append(parent)
        parent = parents.get(parent)
    return upward


def _levels_below(unit: str, children: defaultdict[str | None, set[str]]) -> int:
    """How many levels of units there are under a unit, counted to just past the limit."""
    levels, level = 0, children[unit]
    while level and levels <= MAX_DEPTH:
        levels += 1
        level = set().union(*(children[child] for child in level))
    return levels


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
