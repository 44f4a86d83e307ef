"""A question's filter on units: which projects it takes in, and on which days."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from itertools import pairwise

from accounting.errors import NotFoundError
from accounting.model.organisation import (
    Organisation,
    ProjectPlace,
    UnitPath,
    UnitPlace,
    parsed_path,
)
from accounting.queries.names import require
from accounting.wording import call


class UnitFilter:
    """Some units, with all that is under them. Each is given by its name, or by its path.

    `projects` are those that may be under one of them on some day, and `cuts` are the days on which
    that may change. An unknown unit raises `NotFoundError`.
    """

    def __init__(self, written: Iterable[str], organisation: Organisation) -> None:
        unit_places = [row for row in organisation.rows if isinstance(row, UnitPlace)]
        self._paths = [checked_path(text, organisation) for text in written]

        wanted = {path[-1] for path in self._paths}
        self.projects = organisation.projects_ever_under(wanted)

        deciding = organisation.units_ever_under(wanted).union(*self._paths)
        self._unit_moves = {row.since for row in unit_places if row.unit in deciding} - {date.min}
        self._project_moves: defaultdict[str, set[date]] = defaultdict(set)
        project_places = (row for row in organisation.rows if isinstance(row, ProjectPlace))
        for row in project_places:
            if row.project in self.projects and row.since > date.min:
                self._project_moves[row.project].add(row.since)
        self.cuts = self._unit_moves.union(*self._project_moves.values())

    def cuts_of(self, project: str) -> set[date]:
        """Those of `cuts` that may concern one project."""
        return self._unit_moves.union(self._project_moves.get(project, ()))

    def admits(self, units: UnitPath) -> bool:
        """Whether a project that is under these units passes."""
        return any(
            units[depth : depth + len(path)] == path
            for path in self._paths
            for depth in range(len(units))
        )


def advice_to_load() -> str:
    """What to say of a question about units, when none are loaded."""
    return f"Load an organisation with {call('billing.load', org='FILE')}."


def checked_path(written: str, organisation: Organisation) -> UnitPath:
    """A unit's name, or its path. It raises `NotFoundError` unless that is right on some day."""
    places = [row for row in organisation.rows if isinstance(row, UnitPlace)]
    if not organisation.units:
        raise NotFoundError(
            f"the ledger has no unit {written!r}, nor any other. {advice_to_load()}"
        )
    path = parsed_path(written)
    for unit in path:
        require("unit", unit, list(organisation.units))
    for parent, unit in pairwise(path):
        if not any(place.unit == unit and place.parent == parent for place in places):
            raise NotFoundError(f"the unit {unit!r} has never been directly under {parent!r}.")
    return path
