"""The allocation, or the capacity, that the fields of a table's row state."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal
from fractions import Fraction

from msgspec import Struct
from msgspec.structs import replace

from accounting.fileio.json_node import Node
from accounting.fileio.problems import UnreadCells
from accounting.fileio.quantities import amount_in_cell
from accounting.fileio.time_parser import (
    MISSING_VALUES,
    Readings,
    TimeParser,
    duration,
    origin_hint,
)
from accounting.importers.formats.tabular_columns import (
    FLAG_FIELDS,
    OBSERVED_FIELDS,
    RESOURCE_FIELDS,
    TEXT_FIELDS,
    TIME_FIELDS,
    field_named,
)
from accounting.importers.formats.tabular_ids import without_fraction
from accounting.importers.formats.tabular_observations import (
    blocker_in,
    measurement_in,
)
from accounting.importers.items import (
    ImportOptions,
    Note,
    Stated,
    UnreadableError,
    checked_description,
)
from accounting.model.allocation import Capacity, Phase
from accounting.model.amounts import UNIT
from accounting.model.description import Description
from accounting.model.measurements import Measurements
from accounting.model.observations import NO_OBSERVATIONS, Observations
from accounting.model.statements import NO_EXTRA, Extra, Statement
from accounting.model.text import checked_text, optional_text
from accounting.model.times import END_OF_TIME, SECOND, known
from accounting.wording import option

_ID_FIELDS = {"allocation_id", "task_id", "parent_id"}
# A table with these is an export of ours. That says outright what others leave to be inferred.
_MARKS_OF_AN_EXPORT = {"granted", "ended", "end_inferred"}
_MAX_FIELDS_TO_NOTE = 100
_SECONDS = re.compile(r"-?[0-9]+(?:[.,\s'\u2019][0-9]{3})*(?:[.,][0-9]*)?(?:[eE][-+]?[0-9]+)?")
_TRUE = ("true", "t", "yes", "1")
_FALSE = ("", "false", "f", "no", "0")


class MappedRow(Struct, frozen=True):
    """A row whose columns have been matched to fields."""

    line: int
    text: str
    values: dict[str, str]  # By field.
    delimiter: str  # It hints at the decimal mark. JSON has none.
    cells: dict[str, str]  # By their columns' own names. May be empty if no id is made of them.


class _Times(Struct, frozen=True, gc=False):
    """The four times of a row's allocation, in microseconds. `None` is one that is not known."""

    request: int | None
    grant: int | None
    start: int | None
    end: int | None


class RowReader:
    """Reads the rows of one table, and keeps what it noticed about them for `notes`."""

    def __init__(self, lines: Iterable[str], options: ImportOptions) -> None:
        self._options = options
        self._time_parser = TimeParser(lines, options.zone, options.date_order, takes_origin=True)
        self._fields_read: dict[str, None] = {}  # A set that keeps its order.
        self._holds_without_size: Counter[int] = Counter()  # By the slots that they were given.
        self._unread_cells = UnreadCells()

    def read(self, row: MappedRow) -> Stated | Capacity:
        """What the row states. A fault in it raises `ValueError`."""
        values = row.values
        if len(self._fields_read) < _MAX_FIELDS_TO_NOTE:
            self._fields_read.update(dict.fromkeys(values))
        is_export = values.keys() >= _MARKS_OF_AN_EXPORT
        if not is_export:
            for field in _ID_FIELDS & values.keys():
                values[field] = without_fraction(values[field])
        amounts = _amount_texts(values)
        labels = _labels(values)
        resources = {name.lower(): self._amount(row, name, text) for name, text in amounts.items()}
        description = self._description(row, resources, labels)
        if "capacity_since" in values:
            return Capacity(
                since=self._time(row, "capacity_since"),
                resource_pool=optional_text(values.get("resource_pool"), "resource_pool"),
                slots=description.slots or 0,
                resources=description.resources,
            )
        statement = self._statement(
            row, description, has_cpus="cpu" in resources, is_export=is_export
        )
        return Stated(row.line, statement)

    def last_event(self, row: MappedRow) -> int:
        """The row's latest time, or 0 if it has none."""
        seen = self._time(row, "last_seen")
        times = self._times(row)
        return max(
            times.request or 0, times.grant or 0, times.start or 0, times.end or 0, seen or 0
        )

    def notes(self) -> Iterator[Note]:
        """What the summary should say, once all rows have been read."""
        if self._fields_read:
            yield from self._notes_on_fields()
        yield from self._unread_cells.notes()
        yield from self._time_parser.notes()

    def _notes_on_fields(self) -> Iterator[Note]:
        """Notes on which fields the table gave, and on those whose absence changes the figures."""
        fields = self._fields_read.keys()
        mapping = option("mapping")
        # Braces in a label's key would be taken for the place of the note's number.
        yield Note(f"Fields read: {', '.join(fields)}.".replace("{}", ""), warning=False)
        if not self._options.slots:
            for slots, holds in self._holds_without_size.items():
                message = f"Holds with neither slots nor cpu, which count {slots} each: {{}}."
                yield Note(f"{message} {mapping} or {option('slots')} says what to bill.", holds)
        if fields.isdisjoint({"username", "capacity_since"}):
            yield Note(f"No column gives username, so every user is unknown. Use {mapping}.")
        # In JSON a member may be left out, so a file of open allocations alone is possible.
        if fields.isdisjoint({"end_time", "elapsed", "capacity_since"}):
            yield Note(
                f"No row has end_time or elapsed, so all are open. Use {mapping} if they ended."
            )
        for field, column in self._options.mapping.items():
            if field_named(field) not in fields:
                yield Note(f"No row has {column!r}, which {mapping} names for {field}.")

    def _statement(
        self, row: MappedRow, description: Description, *, has_cpus: bool, is_export: bool
    ) -> Statement:
        """What a row says about its allocation. Raises `ValueError` if it has no id or no times.

        The ledger's own export may lack times, and has flags that other tables do not.
        """
        values = row.values
        if not values.get("allocation_id"):
            raise ValueError(
                f"it has no allocation_id. If that has another name, use {option('mapping')}"
            )
        times = self._times(row)
        has_hold = bool(times.grant or times.start)
        if not (times.request or has_hold or times.end or is_export):
            raise ValueError(_why_no_times(values))

        has_slots = _has_slots(values)
        slots_assumed = not (has_slots or has_cpus)
        if is_export and not values.get("slots"):
            description = replace(description, slots=None)
        elif has_hold and slots_assumed:
            self._holds_without_size[(description.slots or 0) // UNIT] += 1

        flags = _true_flags(values) if is_export else set()
        has_ended = bool(times.end) or "ended" in flags
        seen = self._time(row, "last_seen")
        if "end_inferred" in flags:  # Its end is only its last sign of life.
            end, alive_until = None, times.end
        elif has_ended:
            end, alive_until = times.end, None
        else:
            end, alive_until = None, seen
        extra = Extra(
            phases=self._phases(values.get("phases", "")),
            cut_end=bool(seen) and not has_ended,
            alive_until=alive_until,
            wait_unknown=is_export and bool(times.request and times.start and not times.grant),
            recorded="recorded" in flags and not has_ended,
            slots_assumed=slots_assumed,
            start_assumed=bool(times.grant and not times.start),
        )
        observed = self._observations(row, times.request)
        return Statement(
            allocation_id=checked_text(values["allocation_id"], "allocation_id"),
            description=description,
            request=times.request,
            grant=times.grant,
            start=times.start,
            end=end,
            granted=has_hold or "granted" in flags,
            ended=has_ended,
            outcome=optional_text(values.get("outcome"), "outcome") if has_ended else None,
            suspended=duration(values.get("suspended", ""), "suspended") or 0,
            slots_are_cpus=(has_cpus and not has_slots) or "slots_are_cpus" in flags,
            extra=None if extra == NO_EXTRA else extra,
            used=observed.used,
            eligible=observed.eligible,
            blocked_by=observed.blocked_by,
        )

    def _observations(self, row: MappedRow, request: int | None) -> Observations:
        """The row's measured use and eligibility, without the cells that cannot be read."""
        if not any(map(row.values.get, OBSERVED_FIELDS)):
            return NO_OBSERVATIONS
        measured: dict[str, int] = {}
        eligible = blocked_by = None
        for field in OBSERVED_FIELDS:
            text = row.values.get(field, "").strip()
            if text.lower() in MISSING_VALUES:
                continue
            try:
                if field == "eligible_time":
                    eligible = self._eligible(row, request)
                elif field == "blocked_by":
                    blocked_by = blocker_in(text)
                else:
                    measured |= measurement_in(
                        field, text, row.delimiter, self._options.decimal_mark
                    )
            except (ValueError, UnreadableError) as error:
                self._unread_cells.add(field, row.line, str(error))
        used = Measurements(**measured) if measured else None
        return Observations(used=used, eligible=eligible, blocked_by=blocked_by)

    def _eligible(self, row: MappedRow, request: int | None) -> int | None:
        """When it became eligible. In the hour that the clocks repeat, its request decides."""
        readings = [(request,), self._readings(row, "eligible_time")]
        _request, eligible = self._time_parser.in_order(readings, elapsed=None)
        return eligible

    def _times(self, row: MappedRow) -> _Times:
        """The row's times. In a table with no column for the end, the elapsed time gives that."""
        elapsed = duration(row.values.get("elapsed", ""), "elapsed")
        readings = [self._readings(row, field) for field in TIME_FIELDS]
        request, grant, start, end = self._time_parser.in_order(readings, elapsed)
        if "end_time" not in row.values and start and elapsed is not None:
            end = start + elapsed
            if end >= END_OF_TIME:
                raise ValueError("its elapsed time reaches past the year 2099")
        return _Times(request, grant, start, end)

    def _time(self, row: MappedRow, field: str) -> int | None:
        """A field's time. Of one that the clocks showed twice, the first."""
        return self._readings(row, field)[0]

    def _readings(self, row: MappedRow, field: str) -> Readings:
        """The instants that a cell can mean. With an origin, a number is seconds after that."""
        text = row.values.get(field, "")
        origin = self._options.origin
        if origin is None or not _SECONDS.fullmatch(text[:100]):
            return self._time_parser.readings(text, field)
        seconds = self._amount(row, field, text.lstrip("-"))
        if text.startswith("-"):
            seconds = -seconds
        if seconds == -1:  # As among Unix times, it stands for none.
            return (None,)
        time = known(origin + round(seconds * SECOND))
        if time is None:
            raise ValueError(
                f"{field} is {text[:40]} seconds from {option('origin')}, so not in 1971 to 2099"
            )
        return (time,)

    def _amount(self, row: MappedRow, name: str, text: str) -> Fraction:
        return amount_in_cell(text, name, row.delimiter, self._options.decimal_mark)

    def _description(
        self, row: MappedRow, resources: dict[str, Fraction], labels: dict[str, str]
    ) -> Description:
        values = row.values
        # An empty set of resources or labels says that there are none. No set says nothing.
        return checked_description(
            resources if resources or values.get("resources") else None,
            slots=self._slots(row, resources),
            labels=labels if labels or values.get("labels") else None,
            nodes=_node_names(values["nodes"]) if values.get("nodes") else None,
            **{field: values.get(field) for field in TEXT_FIELDS},
        )

    def _slots(self, row: MappedRow, resources: dict[str, Fraction]) -> Fraction:
        """The row's own slots, else its CPUs, else 0. In a table of no amounts at all, 1."""
        values = row.values
        if _has_slots(values):
            return self._amount(row, "slots", values["slots"])
        if "cpu" in resources:
            return resources["cpu"]
        if resources or "slots" in values or "cpu" in values:
            return Fraction(0)
        return Fraction(1)

    def _phases(self, text: str) -> tuple[Phase, ...]:
        """Read a JSON list in which each phase is a list of a type, a start and an end."""
        if not text:
            return ()
        entries = [list(entry) for entry in _json(text, "phases")]
        if not all(map(_is_phase, entries)):
            raise ValueError("each of its phases should be a type of its own, a start and an end")
        return tuple(
            Phase(
                event_type=checked_text(event_type.text(), "a phase's type", 64),
                start=start.time(self._time_parser),
                end=end.time(self._time_parser),
            )
            for event_type, start, end in entries
        )


def _is_phase(entry: list[Node]) -> bool:
    match entry:
        case [event_type, _start, _end]:
            return event_type.text().strip().upper() not in ("QUEUED", "ALLOCATED")
    return False


def _why_no_times(values: dict[str, str]) -> str:
    if any(values.get(field) in ("0", "0.0") for field in TIME_FIELDS):
        return f"its only times are 0, which stands for none. {origin_hint()}"
    return f"it has no times. If they have other names, use {option('mapping')}"


def _true_flags(values: dict[str, str]) -> set[str]:
    flags = set()
    for field in FLAG_FIELDS:
        text = values.get(field, "").lower()
        if text in _TRUE:
            flags.add(field)
        elif text not in _FALSE:
            raise ValueError(f"{field} is {text[:40]!r}, which is neither true nor false")
    return flags


def _has_slots(values: dict[str, str]) -> bool:
    return values.get("slots", "").lower() not in MISSING_VALUES


def _amount_texts(values: dict[str, str]) -> dict[str, str]:
    """The amounts in the row's `resources`, and in its fields for one resource each."""
    texts = _pairs(values, "resources")
    for field, value in values.items():
        prefix, _, name = field.partition(":")
        if prefix == "resource":
            texts[name] = value
        elif prefix in RESOURCE_FIELDS:
            texts[field] = value
    return {name: text for name, text in texts.items() if text.lower() not in MISSING_VALUES}


def _labels(values: dict[str, str]) -> dict[str, str]:
    """The pairs in the row's `labels`, and in its fields for one label each."""
    labels = _pairs(values, "labels")
    for field, value in values.items():
        if value and field.startswith("label:"):
            labels[field.removeprefix("label:")] = value
    return labels


def _pairs(values: dict[str, str], field: str) -> dict[str, str]:
    """Read a field that is a JSON object, or `key=value` pairs with commas between."""
    text = values.get(field, "")
    if text.startswith("{"):
        return {key: value.text() for key, value in _json(text, field).items()}
    pairs = {}
    for pair in filter(str.strip, text.split(",")):
        key, sign, value = pair.partition("=")
        if not sign:
            raise ValueError(f"{field} is {text[:40]!r}, which is neither JSON nor key=value pairs")
        pairs[key.strip()] = value.strip()
    return pairs


def _node_names(text: str) -> list[str]:
    """Read a JSON list, or names with commas or spaces between."""
    if text.startswith("["):
        return [name.text() for name in _json(text, "nodes")]
    return text.replace(",", " ").split()


def _json(text: str, field: str) -> Node:
    """A cell's JSON, in a node whose path begins with the field."""
    try:
        return Node(json.loads(text, parse_float=Decimal), key=field)
    except (ValueError, RecursionError, ArithmeticError):
        raise ValueError(f"{field} is not valid JSON") from None
