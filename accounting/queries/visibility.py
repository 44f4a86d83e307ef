"""Whose records a person may see. This is the one place that decides it.

A *viewer* is the user on whose behalf a question is asked. They see their own records, and those
that lie under a unit that they manage. A question with no viewer sees everything.
"""

from collections.abc import Collection
from typing import NamedTuple

from accounting.model.organisation import Manager, UnitPath
from accounting.model.policy import Policy
from accounting.queries.aliased import resolved_name
from accounting.queries.scope import EVERYTHING, Scope


class Visibility(NamedTuple):
    """What one viewer sees."""

    username: str  # The viewer's, as answers give it.
    units: tuple[str, ...]  # Those that they manage.

    def covers(self, username: str | None, units: UnitPath) -> bool:
        """Whether they see what belongs to this user, and lies under these units."""
        return username == self.username or self.manages(units)

    def manages(self, units: Collection[str]) -> bool:
        """Whether they manage one of these units."""
        return any(unit in units for unit in self.units)

    def scopes(self) -> list[Scope]:
        """`covers`, as scopes. The viewer sees a record that passes any of them."""
        own = EVERYTHING._replace(filters={"username": [self.username]})
        if not self.units:
            return [own]
        return [own, EVERYTHING._replace(units=self.units)]


def visibility_of(viewer: str, policy: Policy) -> Visibility:
    """What a viewer sees under a policy. They, and the managers, may be named by an alias."""
    username = resolved_name("username", viewer, policy.aliases)
    spellings = policy.aliases.spellings("username", [username])
    units = {
        row.unit
        for row in policy.organisation.rows
        if isinstance(row, Manager)
        and row.username in spellings
        and resolved_name("username", row.username, policy.aliases) == username
    }
    return Visibility(username, tuple(sorted(units)))
