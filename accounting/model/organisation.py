"""The organisation: projects under units, and units under each other, as of any day."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date

from msgspec import Struct

UnitPath = tuple[str, ...]  # The names of the units from the top down. Empty is "in no unit".

PATH_SEPARATOR = "/"  # Between the names of a written path. No unit has it in its name.


class ProjectPlace(Struct, frozen=True, tag="project"):
    """From a day on, a project is in this unit, or with `None`, in none."""

    project: str
    unit: str | None
    since: date = date.min


class UnitPlace(Struct, frozen=True, tag="unit"):
    """From a day on, a unit is under this parent, or with `None`, at the top."""

    unit: str
    parent: str | None
    since: date = date.min


class Manager(Struct, frozen=True, tag="manager"):
    """A user who answers for a unit, and so for all that is under it."""

    unit: str
    username: str


OrganisationRow = ProjectPlace | UnitPlace | Manager


class Organisation:
    """The tree that some rows describe. On no day may a unit be under itself.

    `cuts` are the days on which something moves.
    """

    def __init__(self, rows: Iterable[OrganisationRow] = ()) -> None:
        self.rows = tuple(rows)
        self.units: set[str] = {row.unit for row in self.rows if row.unit}
        self.projects = {row.project for row in self.rows if isinstance(row, ProjectPlace)}
        self.cuts: set[date] = set()
        # The places of each, with the latest first.
        self._of_project: defaultdict[str, list[ProjectPlace]] = defaultdict(list)
        self._of_unit: defaultdict[str, list[UnitPlace]] = defaultdict(list)

        places = [row for row in self.rows if not isinstance(row, Manager)]
        for place in sorted(places, key=lambda place: place.since, reverse=True):
            if place.since > date.min:
                self.cuts.add(place.since)
            if isinstance(place, ProjectPlace):
                self._of_project[place.project].append(place)
            else:
                self._of_unit[place.unit].append(place)
                if place.parent:
                    self.units.add(place.parent)

    def path_of(self, project: str | None, day: date) -> UnitPath:
        """The units that a project is under on this day."""
        for place in self._of_project.get(project or "", ()):
            if place.since <= day:
                return self.path_of_unit(place.unit, day) if place.unit else ()
        return ()

    def path_of_unit(self, unit: str, day: date) -> UnitPath:
        """A unit and those above it on this day. Raises `ValueError` if it is under itself."""
        upward = [unit]
        parent = self._parent(unit, day)
        while parent is not None:
            if parent in upward:
                raise ValueError(f"the unit {parent!r} is under itself")
            upward.append(parent)
            parent = self._parent(parent, day)
        return tuple(reversed(upward))

    def units_ever_under(self, units: Iterable[str]) -> set[str]:
        """These units, and all that may be under one of them on some day."""
        places = [row for row in self.rows if isinstance(row, UnitPlace)]
        found = set(units)
        while more := {place.unit for place in places if place.parent in found} - found:
            found |= more
        return found

    def projects_ever_under(self, units: Iterable[str]) -> set[str]:
        """The projects that may be under one of these units on some day."""
        below = self.units_ever_under(units)
        places = (row for row in self.rows if isinstance(row, ProjectPlace))
        return {place.project for place in places if place.unit in below}

    def managers_of(self, unit: str) -> list[str]:
        """The unit's own managers, without those of the units above it."""
        return [row.username for row in self.rows if isinstance(row, Manager) and row.unit == unit]

    def _parent(self, unit: str, day: date) -> str | None:
        for place in self._of_unit.get(unit, ()):
            if place.since <= day:
                return place.parent
        return None


def own_unit(path: UnitPath) -> str | None:
    """The lowest unit of a path. `None` if it is empty."""
    return path[-1] if path else None


def written_path(path: UnitPath) -> str | None:
    """A path as one text, such as `Science/Physics`. `None` if it is empty."""
    return PATH_SEPARATOR.join(path) or None


def parsed_path(written: str | None) -> UnitPath:
    """The reverse of `written_path`."""
    return tuple(written.split(PATH_SEPARATOR)) if written else ()
