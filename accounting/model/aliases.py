"""Aliases: other names under which the records know a user, a project, a pool or a resource.

They are applied as answers and bills are made. The records keep the names that they came with.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from typing import Literal

from msgspec import Struct

from accounting.model.amounts import parent_resource
from accounting.model.days import ONE_DAY
from accounting.model.owner import Owner

AliasKind = Literal["username", "project", "resource_pool", "resource"]


class Alias(Struct, frozen=True):
    """Where the records say `alias`, answers say `name`. That may be an alias in its turn.

    Only the alias of a user or a project has dates, and that of a resource has no source. A model's
    alias names a model of the same resource, and that of a whole resource names a whole resource.
    """

    kind: AliasKind
    alias: str
    name: str
    source: str = ""  # Empty for every source.
    first: date = date.min  # The inclusive days of usage to which it applies.
    last: date = date.max


class Aliases:
    """A set of aliases. `cuts` are the days on which one begins to apply, or no longer does."""

    def __init__(self, rows: Iterable[Alias] = ()) -> None:
        self.rows = tuple(rows)
        self.cuts = {row.first for row in self.rows if row.first > date.min}
        self.cuts |= {row.last + ONE_DAY for row in self.rows if row.last < date.max}
        self._by_alias: defaultdict[tuple[AliasKind, str], list[Alias]] = defaultdict(list)
        # An alias for one source comes before one for all.
        for row in sorted(self.rows, key=lambda row: not row.source):
            self._by_alias[row.kind, row.alias].append(row)

    def owner(self, recorded: Owner, day: date) -> Owner:
        """The owner under which some usage of this day is shown."""
        if not self.rows:
            return recorded
        source, project = recorded.source, recorded.project
        return Owner(
            source=source,
            username=self.name("username", recorded.username, source, day),
            resource_pool=self.name("resource_pool", recorded.resource_pool, source, day),
            project=project and self.name("project", project, source, day),
        )

    def resource(self, recorded: str) -> str:
        """The name under which a resource is shown. Models follow their renamed parent."""
        name = self.name("resource", recorded, "", date.max)
        parent = parent_resource(name)
        if parent == name:
            return name
        with_new_parent = self.name("resource", parent, "", date.max) + name.removeprefix(parent)
        return self.name("resource", with_new_parent, "", date.max)

    def name(self, kind: AliasKind, recorded: str, source: str, day: date) -> str:
        """The name at the end of a chain of aliases. Raises `ValueError` if it has no end."""
        name, passed = recorded, set()
        while alias := self._applying(kind, name, source, day):
            if name in passed:
                raise ValueError(f"the aliases of {recorded!r} go round in a circle")
            passed.add(name)
            name = alias.name
        return name

    def spellings(self, kind: AliasKind, names: Iterable[str]) -> list[str]:
        """These names, and every alias that may stand for one in some source or on some day."""
        found = set(names)
        of_kind = [row for row in self.rows if row.kind == kind]
        while more := {row.alias for row in of_kind if row.name in found} - found:
            found |= more
        return sorted(found)

    def _applying(self, kind: AliasKind, name: str, source: str, day: date) -> Alias | None:
        for alias in self._by_alias.get((kind, name), ()):
            if alias.source in ("", source) and alias.first <= day <= alias.last:
                return alias
        return None
