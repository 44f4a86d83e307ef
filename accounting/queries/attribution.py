"""Whom an answer takes a record to be of: its owner under the aliases, and that owner's unit.

Both may change from one day to the next. The database selects by recorded names, which gives
somewhat too much, and the rest is decided here.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from functools import cached_property, lru_cache, partial
from zoneinfo import ZoneInfo

from accounting.model.aliases import Aliases, AliasKind
from accounting.model.days import FIRST_DAY, day_start
from accounting.model.organisation import UnitPath
from accounting.model.owner import Owner
from accounting.model.policy import Policy
from accounting.model.times import END_OF_TIME, Window
from accounting.queries import aliased
from accounting.queries.scope import GroupKey, Scope
from accounting.queries.units import UnitFilter
from accounting.queries.visibility import visibility_of
from accounting.store.detail import Circumstances
from accounting.store.records.record_filter import AnyOf, DatedFilter, Tenure

_NO_CIRCUMSTANCES = Circumstances()
_ANY_OTHER_SOURCE = ""  # Stands for the sources that have no aliases of their own.


class Attribution:
    """A scope's filters and groups, under a policy.

    `scope` has names in place of the aliases that its filters were given. `fields` are those of a
    recorded owner on which the answer depends, and `cuts` the days on which a record may pass into
    another group, or out of the answer. If the scope has a viewer, only what they may see passes.
    """

    def __init__(self, scope: Scope, policy: Policy) -> None:
        self.aliases, self.organisation = policy.aliases, policy.organisation
        self.scope = scope._replace(filters=aliased.resolved_filters(scope.filters, self.aliases))
        self._unit_filter = UnitFilter(scope.units, self.organisation) if scope.units else None
        self.units_of: Callable[[str | None, date], UnitPath]
        self.units_of = lru_cache(maxsize=4096)(self.organisation.path_of)
        self._visible_parts: list[Attribution] = []
        if scope.viewer is not None:
            parts = visibility_of(scope.viewer, policy).scopes()
            self._visible_parts = [Attribution(part, policy) for part in parts]

        self.fields: set[str] = {*Owner._fields} & {*scope.by, *scope.filters}
        self.fields.update(*(part.fields for part in self._visible_parts))
        if scope.has_units:
            self.fields.add("project")
        applying = [row for row in self.aliases.rows if row.kind in self.fields]
        self._own_sources = sorted({row.source for row in applying if row.source})
        if self._own_sources:
            self.fields.add("source")
        self.is_as_recorded = not (applying or scope.has_units or self._visible_parts)

        dated = (row for row in applying if row.first > date.min or row.last < date.max)
        self.cuts: set[date] = Aliases(dated).cuts
        self.cuts.update(*(part.cuts for part in self._visible_parts))
        if self._unit_filter:
            self.cuts |= self._unit_filter.cuts
        if "unit" in scope.by:
            self.cuts |= self.organisation.cuts

    @cached_property
    def recorded_filters(self) -> dict[str, list[str]]:
        """The recorded names that may pass the filters, in some source and on some day."""
        filters = dict(self.scope.filters)
        for kind in aliased.OWNER_KINDS:
            if kind in filters:
                filters[kind] = self.aliases.spellings(kind, filters[kind])
        if self._unit_filter:
            projects = self.aliases.spellings("project", self._unit_filter.projects)
            _narrow(filters, "project", projects)
        if len(self._visible_parts) == 1:  # Filters cannot say "one or the other".
            [only_part] = self._visible_parts
            for field, names in only_part.recorded_filters.items():
                _narrow(filters, field, names)
        return filters

    def owner_on(self, day: date, recorded: Owner) -> Owner | None:
        """The owner that answers show for this day. `None` if the filters leave it out."""
        parts = self._visible_parts
        if parts and not any(part.owner_on(day, recorded) for part in parts):
            return None
        owner = self.aliases.owner(recorded, day)
        if self.scope.admits_owner(owner) and self._is_in_units(owner.project, day):
            return owner
        return None

    def group_of(
        self,
        day: date,
        recorded: Owner,
        labels: str | None = None,
        slots: int | None = None,
        circumstances: Circumstances = _NO_CIRCUMSTANCES,
    ) -> GroupKey | None:
        """The group in which an allocation counts on this day. `None` if it is filtered out."""
        scope = self.scope
        owner = self.owner_on(day, recorded)
        if owner is None or not scope.admits_labels(labels):
            return None
        units = self.units_of(owner.project, day) if "unit" in scope.by else ()
        return scope.group_of(
            day, owner, labels, slots, units, circumstances.outcome, circumstances.hour
        )

    def dated_filters(
        self, zone: ZoneInfo, first: date = FIRST_DAY, last: date = date.max
    ) -> list[DatedFilter | AnyOf]:
        """What narrows `recorded_filters` to just the records that pass, for the database.

        Outside the range of days, the filters are as on its nearest day.
        """
        if self.is_as_recorded:
            return []
        filters: list[DatedFilter | AnyOf] = [*self._by_field(zone, first, last)]
        if self._visible_parts:
            parts = self._visible_parts
            filters.append(AnyOf([part._by_field(zone, first, last) for part in parts]))
        return filters

    def _by_field(self, zone: ZoneInfo, first: date, last: date) -> list[DatedFilter]:
        return [
            DatedFilter(kind, list(self._tenures(kind, zone, first, last)), self._own_sources)
            for kind in aliased.OWNER_KINDS
            if kind in self.recorded_filters
        ]

    def _is_in_units(self, project: str | None, day: date) -> bool:
        return self._unit_filter is None or self._unit_filter.admits(self.units_of(project, day))

    def _passes(self, kind: AliasKind, recorded: str, source: str, day: date) -> bool:
        """Whether one field of an owner passes the filters that are on it."""
        name = self.aliases.name(kind, recorded, source, day)
        if name not in self.scope.filters.get(kind, [name]):
            return False
        return kind != "project" or self._is_in_units(name, day)

    def _tenures(
        self, kind: AliasKind, zone: ZoneInfo, first: date, last: date
    ) -> Iterator[Tenure]:
        """The recorded names of one field, by the source and the time in which they pass."""
        aliases = {row.alias for row in self.aliases.rows if row.kind == kind}
        names_by_term: defaultdict[tuple[str, Window], list[str]] = defaultdict(list)
        for name in self.recorded_filters[kind]:
            cuts: Iterable[date] = ()
            if name in aliases:
                cuts = self.cuts
            elif kind == "project" and self._unit_filter:
                cuts = self._unit_filter.cuts_of(name)
            days = [first, *sorted(cut for cut in cuts if first < cut <= last)]
            for source in (_ANY_OTHER_SOURCE, *self._own_sources):
                for window in _while(partial(self._passes, kind, name, source), days, zone):
                    names_by_term[source, window].append(name)
        for (source, window), names in names_by_term.items():
            yield Tenure(names, source or None, window)


def _narrow(filters: dict[str, list[str]], field: str, names: list[str]) -> None:
    """Make the filter on a field pass only these names, of those that it passes."""
    filters[field] = sorted({*names}.intersection(filters.get(field, names)))


def _while(holds: Callable[[date], bool], days: list[date], zone: ZoneInfo) -> Iterator[Window]:
    """The times in which something holds that can change only on these days, after the first."""
    since = None
    for day in days:
        begins = 0 if day == days[0] else day_start(day, zone)
        if not holds(day):
            if since is not None:
                yield Window(since, begins)
            since = None
        elif since is None:
            since = begins
    if since is not None:
        yield Window(since, END_OF_TIME)
