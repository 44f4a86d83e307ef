"""The fields that a table can give, and which of its columns gives each."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from msgspec import Struct

from accounting.fileio.table import normal_name
from accounting.importers.formats.tabular_ids import WHOLE_ROW, id_parts
from accounting.importers.items import UnreadableError
from accounting.wording import option

TEXT_FIELDS = ("task_id", "parent_id", "name", "username", "resource_pool", "project")
TIME_FIELDS = ("request_time", "grant_time", "start_time", "end_time")
RESOURCE_FIELDS = ("cpu", "memory", "gpu", "tpu")
FLAG_FIELDS = ("granted", "ended", "end_inferred", "slots_are_cpus", "recorded")
MEASURED_FIELDS = (
    "cpu_seconds_used",
    "peak_memory",
    "gpu_utilisation",
    "energy_joules",
    "time_limit_seconds",
)
# No wait or hold depends on these. So a column that only happens to have such a name must have no
# say in how the rest of its table is read.
OBSERVED_FIELDS = (*MEASURED_FIELDS, "eligible_time", "blocked_by")
FIELDS = (
    "allocation_id",
    "source",
    *TEXT_FIELDS,
    *TIME_FIELDS,
    "elapsed",
    "outcome",
    "slots",
    *RESOURCE_FIELDS,
    "resources",
    "labels",
    "nodes",
    "gpu:MODEL",
    "resource:NAME",
    "label:KEY",
    *OBSERVED_FIELDS,
    "suspended",
    "last_seen",
    "phases",
    *FLAG_FIELDS,
    "capacity_since",
)

_PREFIXES = ("gpu", "tpu", "resource", "label")  # Of fields such as `label:team`.
_BY_NORMAL_NAME = {normal_name(field): field for field in FIELDS}

# The fields that a table must have, each with those that may stand in for it.
_NEEDED = {"allocation_id": (), "start_time": ("request_time",), "end_time": ("elapsed",)}
_NEEDED_IN_A_PARTIAL_TABLE = {"allocation_id": (), "start_time": TIME_FIELDS}


class Column(Struct, frozen=True, gc=False):
    """A column that gives a field. One column may give several."""

    field: str
    place: int  # From 0.


@lru_cache(maxsize=1024)
def field_named(name: str) -> str | None:
    """The field that a name means, whatever its letter case, spaces and underscores."""
    prefix, _, rest = (part.strip() for part in name.partition(":"))
    if rest and prefix.lower() in _PREFIXES:
        return f"{prefix.lower()}:{rest}"
    return _BY_NORMAL_NAME.get(normal_name(name))


class ColumnMatcher:
    """Matches columns to fields, by the user's `mapping` and otherwise by their names."""

    def __init__(self, mapping: Mapping[str, str]) -> None:
        self._mapping = mapping
        self._mapped_fields: set[str] = set()
        self._fields_by_column: dict[str, list[str]] = {}  # By the column's normal name.
        self._id_column: str | None = None
        for name, column in mapping.items():
            field = field_named(name)
            if field is None:
                raise UnreadableError(
                    f"{option('mapping')} names {name!r}. The fields are: {', '.join(FIELDS)}"
                )
            self._mapped_fields.add(field)
            self._fields_by_column.setdefault(normal_name(column), []).append(field)
            if field == "allocation_id" and self._id_column is None:
                self._id_column = column
        self.id_parts = id_parts(self._id_column)  # The columns that are joined into each id.
        self.named_twice: set[str] = set()  # The observed fields that a header had two columns for.

    def columns(self, names: Iterable[str]) -> list[Column]:
        """The columns that give fields. Neither side of a mapping is also matched by name."""
        found = []
        for place, name in enumerate(names):
            if mapped := self._fields_by_column.get(normal_name(name)):
                found += [Column(field, place) for field in mapped]
                continue
            field = field_named(name)
            if field is not None and field not in self._mapped_fields:
                found.append(Column(field, place))
        return found

    def is_incidental(self, column: Column) -> bool:
        """Whether a column gives an observed field, and the user has not asked for that."""
        return column.field in OBSERVED_FIELDS and column.field not in self._mapped_fields

    def score(self, names: list[str]) -> int:
        """How many of these names are of use, or 0 if they are too few to be a header."""
        places = {column.place for column in self.columns(names) if not self.is_incidental(column)}
        if parts := set(map(normal_name, self.id_parts)):
            places.update(place for place, name in enumerate(names) if normal_name(name) in parts)
        return len(places) if len(places) > 1 else 0

    def checked_columns(self, names: list[str]) -> list[Column]:
        """`columns` for a header, which is refused if it lacks a field or has one twice."""
        listing = f"Its columns are: {', '.join(names)[:1000]}"
        parts = id_parts(self._id_column, names)
        for name in self._mapped_columns(parts):
            if name != WHOLE_ROW and normal_name(name) not in map(normal_name, names):
                raise UnreadableError(
                    f"{option('mapping')} names the column {name!r}, which it lacks. {listing}"
                )
        columns = self.columns(names)
        fields = [column.field for column in columns]
        if parts:
            fields.append("allocation_id")
        # With no column left that a mapping could name, it is a table of only starts, or only ends.
        may_be_partial = len({column.place for column in columns}) == len(names)
        if missing := _missing_fields(set(fields), may_be_partial=may_be_partial):
            advice = option("mapping", dict.fromkeys(missing, "COLUMN"))
            raise UnreadableError(f"no column gives {', '.join(missing)}. Use {advice}. {listing}")
        return self._without_repeats(columns)

    def _without_repeats(self, columns: list[Column]) -> list[Column]:
        """Refuse two columns for one field, or leave both out if they are incidental."""
        fields = [column.field for column in columns]
        single = []
        for column in columns:
            if fields.count(column.field) == 1:
                single.append(column)
            elif self.is_incidental(column):
                self.named_twice.add(column.field)
            else:
                advice = f"Rename one, or choose with {option('mapping')}"
                raise UnreadableError(f"two columns give {column.field}. {advice}")
        return single

    def _mapped_columns(self, parts_of_id: list[str]) -> list[str]:
        """The columns that the mapping names, with the parts of a joined id each by itself."""
        if not parts_of_id:
            return list(self._mapping.values())
        others = [
            column for name, column in self._mapping.items() if field_named(name) != "allocation_id"
        ]
        return others + parts_of_id


def _missing_fields(fields: set[str], *, may_be_partial: bool) -> list[str]:
    if "capacity_since" in fields:
        return []
    needed = _NEEDED_IN_A_PARTIAL_TABLE if may_be_partial else _NEEDED
    return [
        field
        for field, stand_ins in needed.items()
        if field not in fields and fields.isdisjoint(stand_ins)
    ]
