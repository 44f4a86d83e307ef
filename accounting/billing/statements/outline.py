"""A statement in reading order: each unit's heading, its lines, and the subtotals after them.

The table, the CSV and the page all show this one outline.
"""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from accounting.model.money import added
from accounting.results import Charge, Statement


class ProjectLines(NamedTuple):
    """The lines that one project has directly in one unit. `None` is for those of no project."""

    project: str | None
    charges: list[Charge]

    @property
    def total(self) -> Decimal:
        return added(charge.amount for charge in self.charges)


class Heading(NamedTuple):
    """The beginning of a unit's part. The statement that was asked for has the depth 0."""

    statement: Statement
    depth: int


class Project(NamedTuple):
    """One project's lines and their subtotal, in the unit that `statement` is for."""

    statement: Statement
    depth: int
    lines: ProjectLines


class NoUnit(NamedTuple):
    """The beginning of the lines that are in no unit, on a statement that also has units."""

    statement: Statement


class Total(NamedTuple):
    """The end of a unit's part."""

    statement: Statement
    depth: int


Entry = Heading | Project | NoUnit | Total


def outline(statement: Statement, depth: int = 0) -> Iterator[Entry]:
    """A unit's own projects come before its units, and what is in no unit comes last."""
    yield Heading(statement, depth)
    projects = projects_of(statement)
    below = (entry for unit in statement.units for entry in outline(unit, depth + 1))
    if statement.unit is None and statement.units and projects:
        yield from below
        yield NoUnit(statement)
        yield from (Project(statement, depth + 1, lines) for lines in projects)
    else:
        yield from (Project(statement, depth, lines) for lines in projects)
        yield from below
    yield Total(statement, depth)


def projects_of(statement: Statement) -> list[ProjectLines]:
    """A statement's own lines by project, in the order of their numbers."""
    by_project: defaultdict[str | None, list[Charge]] = defaultdict(list)
    for charge in statement.charges:
        by_project[charge.project].append(charge)
    return [ProjectLines(project, charges) for project, charges in by_project.items()]


def is_empty(statement: Statement) -> bool:
    return not (statement.charges or statement.units)
