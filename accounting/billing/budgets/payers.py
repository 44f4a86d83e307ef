"""Whose usage counts against a budget, under the aliases and the organisation of each day."""

from collections.abc import Collection, Iterator
from datetime import date
from itertools import product
from typing import NamedTuple

from accounting.model.aliases import Aliases
from accounting.model.organisation import UnitPath
from accounting.model.policy import Budget, Policy

ANY = ""  # In place of a name that a budget leaves open.


class Payer(NamedTuple):
    """The names that some usage must have, once aliases are applied, to count against a budget."""

    unit: str
    project: str
    username: str


def payer_on(budget: Budget, aliases: Aliases, day: date) -> Payer:
    """A budget's payer on one day. A budget that names an alias follows it, as usage does."""
    return Payer(
        unit=budget.unit,
        project=aliases.name("project", budget.project, "", day),
        username=aliases.name("username", budget.username, "", day),
    )


def payers_for(units: UnitPath, project: str | None, username: str | None) -> Iterator[Payer]:
    """Every payer that the usage of this user, in this project under these units, counts for."""
    projects, usernames = {ANY, project or ANY}, {ANY, username or ANY}
    return map(Payer._make, product((ANY, *units), projects, usernames))


def record_filters(payers: Collection[Payer], policy: Policy) -> dict[str, list[str]]:
    """Filters on the recorded names that let all usage of these payers through, and little else.

    A project passes on all days or on none, since a line is rounded once even if its project moves.
    """
    filters = {}
    if all(payer.username for payer in payers):
        usernames = {payer.username for payer in payers}
        filters["username"] = policy.aliases.spellings("username", usernames)
    if all(payer.project or payer.unit for payer in payers):
        units = {payer.unit for payer in payers if not payer.project}
        projects = {payer.project for payer in payers if payer.project}
        projects |= policy.organisation.projects_ever_under(units)
        filters["project"] = policy.aliases.spellings("project", projects)
    return filters
