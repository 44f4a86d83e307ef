"""What a question is about: its days, its filters and its groups."""

import json
from datetime import date, timedelta
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct, structs

from accounting.model.amounts import UNIT
from accounting.model.days import FIRST_DAY
from accounting.model.organisation import UnitPath, written_path
from accounting.model.owner import Owner

PERIODS = ("day", "week", "month", "quarter", "year")  # From the finest.
CYCLES = ("weekday", "hour")  # These come round again, so a row has many days.
PLACE_FIELDS = ("source", "resource_pool")  # The fields of an owner that say where, and not who.

# The stored sums keep these apart. Any other grouping is counted from the records.
_STORED_GROUPINGS = frozenset((*Owner._fields, "unit", *PERIODS, "weekday"))
# Both reach back past the first day of any ledger, and keep the arithmetic in range.
_MOST_DAYS = 50_000
_MOST_MONTHS = 2000
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}


class GroupKey(Struct, frozen=True, gc=False):
    """One group of an answer. Each field is `None` unless the answer is grouped by it."""

    period: date | None = None  # The first day of one of `PERIODS`.
    weekday: int | None = None  # Monday is 1.
    hour: int | None = None
    source: str | None = None
    unit: str | None = None  # A written path.
    username: str | None = None
    resource_pool: str | None = None
    project: str | None = None
    label: str | None = None
    outcome: str | None = None
    size: int | None = None  # Only waits are grouped by it.


class DayGroup(NamedTuple):
    """What a day decides of a group. Days that agree in it may be counted together."""

    period: date | None
    weekday: int | None


class Lookback(NamedTuple):
    """So many days, weeks, months or years, up to today, as in `last="30d"`."""

    number: int
    unit: str  # `d`, `w`, `m` or `y`.

    def first_day(self, today: date) -> date:
        """The day on which it begins. Today counts as one of its days."""
        if self.unit in ("d", "w"):
            days = self.number * 7 if self.unit == "w" else self.number
            return max(today - timedelta(min(days, _MOST_DAYS) - 1), FIRST_DAY)
        import pendulum

        months = self.number * 12 if self.unit == "y" else self.number
        same_day = pendulum.Date(today.year, today.month, today.day)
        day_before = same_day.subtract(months=min(months, _MOST_MONTHS))
        return max(date.fromordinal(day_before.toordinal() + 1), FIRST_DAY)


class LabelFilter(NamedTuple):
    """A label that an allocation must have, with one of these values."""

    key: str
    values: frozenset[str]


class Scope(NamedTuple):
    """The checked arguments of a question. `selection.checked_scope` makes one.

    It knows nothing of the policy. `attribution.Attribution` applies aliases and units to it.
    """

    # The inclusive range of days, or else a lookback. With neither, all days that have data.
    first: date | None
    last: date | None
    lookback: Lookback | None
    filters: dict[str, list[str]]  # For some fields of `Owner`, the names that are wanted.
    labels: tuple[LabelFilter, ...]
    by: frozenset[str] = frozenset()  # Fields of `GroupKey`, and periods.
    period: str | None = None  # The finest of the periods in `by`.
    label_keys: tuple[str, ...] = ()  # To group by. With none, all of an allocation's labels.
    units: tuple[str, ...] = ()  # To filter by. Each is a unit's name, or its written path.
    unit_depth: int | None = None  # How many levels of units are told apart. `None` is all.
    viewer: str | None = None  # Keeps only what this user may see, as `visibility.py` decides.
    of_records: bool = False  # Whether the question reads the records, whatever its groups are.

    @property
    def is_filtered(self) -> bool:
        return bool(self.filters) or self.selects_owners

    @property
    def selects_owners(self) -> bool:
        """Whether it leaves out some of those who use a pool, and not only whole pools."""
        by_name = self.filters.keys() - set(PLACE_FIELDS)
        return bool(by_name or self.labels or self.units or self.viewer)

    @property
    def has_units(self) -> bool:
        """Whether it filters or groups by unit."""
        return bool(self.units) or "unit" in self.by

    @property
    def needs_records(self) -> bool:
        """Whether it asks about something that the stored sums do not keep, such as a label."""
        return bool(self.of_records or self.labels or self.by - _STORED_GROUPINGS)

    def ungrouped(self) -> "Scope":
        """The same days and filters, as one group."""
        return self._replace(by=frozenset(), period=None)

    def only_units(self) -> "Scope":
        """With no filter but that on units, and its viewer."""
        return self._replace(filters={}, labels=())

    def only_places(self) -> "Scope":
        """With no filters but those on sources and pools, and with no viewer."""
        filters = {field: self.filters[field] for field in PLACE_FIELDS if field in self.filters}
        return self._replace(filters=filters, labels=(), units=(), viewer=None)

    def with_places(self) -> "Scope":
        """With its groups split by source and pool, on which capacity and rates depend."""
        return self._replace(by=self.by.union(PLACE_FIELDS))

    def admits_owner(self, owner: Owner) -> bool:
        """Whether an owner has the names that the filters want."""
        return all(getattr(owner, field) in wanted for field, wanted in self.filters.items())

    def admits_labels(self, labels: str | None) -> bool:
        """Whether an allocation with these labels passes the filters on labels."""
        if not self.labels:
            return True
        return all(_decoded(labels).get(label.key) in label.values for label in self.labels)

    def admits_place(self, source: str, resource_pool: str | None) -> bool:
        """Whether the filters pass all that runs in a pool, or with `None`, in a whole source."""
        place = {"source": source, "resource_pool": resource_pool}
        passes = all(place.get(field) in wanted for field, wanted in self.filters.items())
        return passes and not self.selects_owners

    def group_of(
        self,
        day: date,
        owner: Owner,
        labels: str | None = None,
        slots: int | None = None,
        units: UnitPath = (),
        outcome: str | None = None,
        hour: int | None = None,
    ) -> GroupKey:
        """The group in which an allocation counts on this day."""
        by = self.by
        return GroupKey(
            period=self.period_of(day),
            weekday=self.weekday_of(day),
            hour=hour if "hour" in by else None,
            source=owner.source if "source" in by else None,
            unit=written_path(units[: self.unit_depth]) if "unit" in by else None,
            username=owner.username if "username" in by else None,
            resource_pool=owner.resource_pool if "resource_pool" in by else None,
            project=owner.project if "project" in by else None,
            label=self._label_of(labels) if "label" in by else None,
            outcome=outcome if "outcome" in by else None,
            size=size_of(slots or 0) if "size" in by else None,
        )

    def regrouped(self, key: GroupKey) -> GroupKey:
        """A key with only the fields that this scope groups by. The others become `None`."""
        return structs.replace(key, **_not_grouped_by(self.by, self.period))

    def period_of(self, day: date | None) -> date | None:
        """The first day of the period that has this day. `None` unless it is grouped by time."""
        if day is None or self.period is None:
            return None
        if self.period == "week":
            return day - timedelta(day.weekday())
        if self.period == "day":
            return day
        months_before = (day.month - 1) % _MONTHS_IN[self.period]
        return date(day.year, day.month - months_before, 1)

    def weekday_of(self, day: date | None) -> int | None:
        """The number of a day in its week. `None` unless it is grouped by weekday."""
        return day.isoweekday() if day and "weekday" in self.by else None

    def day_group(self, day: date) -> DayGroup:
        return DayGroup(self.period_of(day), self.weekday_of(day))

    def _label_of(self, labels: str | None) -> str | None:
        """The labels that are grouped by, as `key=value,key=value`."""
        pairs = [
            f"{key}={value}"
            for key, value in _decoded(labels).items()
            if not self.label_keys or key in self.label_keys
        ]
        return ",".join(pairs) or None


EVERYTHING = Scope(first=None, last=None, lookback=None, filters={}, labels=())


def size_of(slots: int) -> int:
    """The size class of so many billionths: the power of two that they do not exceed, or 0."""
    if slots == 0:
        return 0
    whole_slots = (slots + UNIT - 1) // UNIT
    return 1 << (whole_slots - 1).bit_length()


@lru_cache
def _not_grouped_by(by: frozenset[str], period: str | None) -> dict[str, None]:
    """`None` for each field of `GroupKey` that these groupings leave out."""
    grouped = by if period is None else by | {"period"}
    return {field: None for field in GroupKey.__struct_fields__ if field not in grouped}


@lru_cache(maxsize=4096)
def _decoded(labels: str | None) -> dict[str, str]:
    decoded: dict[str, str] = json.loads(labels or "{}")
    return decoded
