"""The fields of a table's row, and the allocation that they state."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from accounting.fileio.json_node import Node
from accounting.fileio.quantities import amount_in_cell
from accounting.fileio.table import normal_name
from accounting.fileio.time_parser import MISSING_VALUES, ORIGIN_HINT, TimeParser, duration
from accounting.importers.formats.tabular_ids import without_fraction
from accounting.importers.items import ImportOptions, Note, Stated, checked_description
from accounting.model.allocation import Capacity, Phase
from accounting.model.amounts import UNIT
from accounting.model.description import Description
from accounting.model.statements import NO_EXTRA, Extra, Statement
from accounting.model.text import checked_text, optional_text
from accounting.model.times import END_OF_TIME, SECOND, known

_TEXT = ("task_id", "parent_id", "name", "username", "resource_pool", "project")
_TIMES = ("request_time", "grant_time", "start_time", "end_time")
_RESOURCES = ("cpu", "memory", "gpu", "tpu")
_FLAGS = ("granted", "ended", "end_inferred", "slots_are_cpus", "recorded")
FIELDS = (
    *("allocation_id", "source", *_TEXT, *_TIMES, "elapsed", "outcome", "slots", *_RESOURCES),
    *("resources", "labels", "nodes", "gpu:MODEL", "resource:NAME", "label:KEY"),
    *("suspended", "last_seen", "phases", *_FLAGS, "capacity_since"),
)

_IDS = {"allocation_id", "task_id", "parent_id"}
_SECONDS = re.compile(r"-?[0-9]+(?:[.,\s'\u2019][0-9]{3})*(?:[.,][0-9]*)?(?:[eE][-+]?[0-9]+)?")
_BY_PLAIN_NAME = {normal_name(field): field for field in FIELDS}


class Fields(NamedTuple):
    line: int
    text: str
    values: dict[str, str]
    delimiter: str
    cells: dict[str, str]  # By their columns' own names. May be empty if no id is made of them.


@lru_cache(maxsize=1024)
def field_named(name: str) -> str | None:
    kind, _, own = (part.strip() for part in name.partition(":"))
    if own and kind.lower() in ("gpu", "tpu", "resource", "label"):
        return f"{kind.lower()}:{own}"
    return _BY_PLAIN_NAME.get(normal_name(name))


class RowReader:
    def __init__(self, lines: Iterable[str], options: ImportOptions) -> None:
        self._clock, self._options = (
            TimeParser(lines, options.zone, options.date_order, takes_origin=True),
            options,
        )
        self._used: dict[str, None] = {}
        self._unsized: Counter[int] = Counter()  # By the slots that they were given.

    def times(self, row: Fields) -> list[int | None]:
        elapsed = duration(row.values.get("elapsed", ""), "elapsed")
        readings = [self._readings(row, name) for name in _TIMES]
        times = self._clock.in_order(readings, elapsed)
        if "end_time" not in row.values and times[2] and elapsed is not None:
            times[3] = end = times[2] + elapsed
            if end >= END_OF_TIME:
                raise ValueError("its elapsed time reaches past the year 2099")
        return times

    def last_event(self, row: Fields) -> int:
        seen = self._time(row, "last_seen")
        return max(at or 0 for at in (*self.times(row), seen))

    def row(self, row: Fields) -> Stated | Capacity:
        values = row.values
        self._used.update(dict.fromkeys(values) if len(self._used) < 100 else {})
        # An export of ours says outright what other tables leave to be inferred.
        exact = values.keys() >= {"granted", "ended", "end_inferred"}
        for id in () if exact else _IDS & values.keys():
            values[id] = without_fraction(values[id])
        description, bills_cpus = self._description(row)
        if "capacity_since" in values:
            since = self._time(row, "capacity_since")
            pool = optional_text(values.get("resource_pool"), "resource_pool")
            return Capacity(pool, since, description.slots or 0, description.resources)
        if not values.get("allocation_id"):
            raise ValueError("it has no allocation_id. If that has another name, use --map")
        request, grant, start, end = self.times(row)
        if not (request or grant or start or end or exact):
            raise ValueError(_without_times(values))
        is_unsized = not (bills_cpus or _has_slots(values))
        if exact and not values.get("slots"):
            description = description._replace(slots=None)
        elif (grant or start) and is_unsized:
            self._unsized[(description.slots or 0) // UNIT] += 1
        flags = {name for name in _FLAGS if exact and _flag(values, name)}
        ended, inferred = bool(end) or "ended" in flags, "end_inferred" in flags
        seen = self._time(row, "last_seen")
        alive_until = None if ended else seen
        if inferred:
            alive_until = end
        extra = Extra(
            self._phases(values.get("phases", "")),
            cut_end=bool(seen) and not ended,
            alive_until=alive_until,
            wait_unknown=exact and bool(request and start and not grant),
            recorded="recorded" in flags and not ended,
            slots_assumed=is_unsized,
            start_assumed=bool(grant and not start),
        )
        statement = Statement(
            checked_text(values["allocation_id"], "allocation_id"),
            description,
            request,
            grant,
            start,
            None if inferred else end,
            granted=bool(grant or start) or "granted" in flags,
            ended=ended,
            outcome=optional_text(values.get("outcome"), "outcome") if ended else None,
            suspended=duration(values.get("suspended", ""), "suspended") or 0,
            slots_are_cpus=bills_cpus or "slots_are_cpus" in flags,
            extra=None if extra == NO_EXTRA else extra,
        )
        return Stated(row.line, statement)

    def _time(self, row: Fields, field: str) -> int | None:
        return self._readings(row, field)[0]

    def _readings(self, row: Fields, field: str) -> tuple[int | None, ...]:
        """The instants that a cell can mean. With an origin, a number is seconds after that."""
        text, origin = row.values.get(field, ""), self._options.origin
        if origin is None or not _SECONDS.fullmatch(text[:100]):
            return self._clock.readings(text, field)
        seconds = amount_in_cell(text.lstrip("-"), field, row.delimiter, self._options.decimal_mark)
        if text.startswith("-"):
            seconds = -seconds
        if seconds == -1:  # As among Unix times, it stands for none.
            return (None,)
        if (time := known(origin + round(seconds * SECOND))) is None:
            raise ValueError(
                f"{field} is {text[:40]} seconds from --origin, so not in 1971 to 2099"
            )
        return (time,)

    def _description(self, row: Fields) -> tuple[Description, bool]:
        """And whether its CPUs stand in for its slots."""
        values, mark = row.values, self._options.decimal_mark
        amounts, labels = _pairs(values, "resources"), _pairs(values, "labels")
        for field, value in values.items():
            kind, _, own = field.partition(":")
            if kind == "label" and value:
                labels[own] = value
            elif kind in (*_RESOURCES, "resource"):
                amounts[own if kind == "resource" else field] = value
        resources = {
            name.lower(): amount_in_cell(value, name, row.delimiter, mark)
            for name, value in amounts.items()
            if value.lower() not in MISSING_VALUES
        }
        if own_slots := _has_slots(values):
            slots = amount_in_cell(values["slots"], "slots", row.delimiter, mark)
        elif "cpu" in resources:
            slots = resources["cpu"]
        else:
            slots = Fraction(not (resources or values.keys() & {"slots", "cpu"}))
        description = checked_description(
            resources if resources or values.get("resources") else None,
            slots=slots,
            labels=labels if labels or values.get("labels") else None,
            nodes=_names(values["nodes"]) if values.get("nodes") else None,
            **{field: values.get(field) for field in _TEXT},
        )
        return description, not own_slots and "cpu" in resources

    def _phases(self, text: str) -> tuple[Phase, ...]:
        steps = [list(step) for step in _json(text, "phases")] if text else []
        if any(
            len(it) != 3 or it[0].text().strip().upper() in ("QUEUED", "ALLOCATED") for it in steps
        ):
            raise ValueError("each of its phases should be a type of its own, a start and an end")
        return tuple(
            Phase(
                checked_text(kind.text(), "a phase's type", 64),
                start.time(self._clock),
                end.time(self._clock),
            )
            for kind, start, end in steps
        )

    def notes(self) -> Iterator[Note]:
        if self._used:
            yield Note(f"Fields read: {', '.join(self._used)}.".replace("{}", ""), warning=False)
        for slots, number in () if self._options.slots else self._unsized.items():
            message = f"Holds with neither slots nor cpu, which count {slots} each: {{}}."
            yield Note(f"{message} --map or --slots says what to bill.", number)
        if self._used and not self._used.keys() & {"username", "capacity_since"}:
            yield Note("No column gives username, so every user is unknown. Use --map.")
        # In JSON a member may be left out, so a file of open allocations alone is possible.
        if self._used and not self._used.keys() & {"end_time", "elapsed", "capacity_since"}:
            yield Note("No row has end_time or elapsed, so all are open. Use --map if they ended.")
        for field, column in self._options.mapping.items():
            if self._used and field_named(field) not in self._used:
                yield Note(f"No row has {column!r}, which --map names for {field}.")
        yield from self._clock.notes()


def _without_times(values: dict[str, str]) -> str:
    if any(values.get(name) in ("0", "0.0") for name in _TIMES):
        return f"its only times are 0, which stands for none. {ORIGIN_HINT}"
    return "it has no times. If they have other names, use --map"


def _flag(values: dict[str, str], field: str) -> bool:
    text = values.get(field, "").lower()
    if text not in ("", "true", "t", "yes", "1", "false", "f", "no", "0"):
        raise ValueError(f"{field} is {text[:40]!r}, which is neither true nor false")
    return text.startswith(("t", "y", "1"))


def _has_slots(values: dict[str, str]) -> bool:
    return values.get("slots", "").lower() not in MISSING_VALUES


def _json(text: str, field: str) -> Node:
    try:
        return Node({field: json.loads(text, parse_float=Decimal)})[field]
    except (ValueError, RecursionError, ArithmeticError):
        raise ValueError(f"{field} is not valid JSON") from None


def _pairs(values: dict[str, str], field: str) -> dict[str, str]:
    """A JSON object, or `key=value` pairs with commas between."""
    text = values.get(field, "")
    if text.startswith("{"):
        return {key: value.text() for key, value in _json(text, field).items()}
    pairs = [part.partition("=") for part in text.split(",") if part.strip()]
    if not all(sign for _, sign, _ in pairs):
        raise ValueError(f"{field} is {text[:40]!r}, which is neither JSON nor key=value pairs")
    return {key.strip(): value.strip() for key, _, value in pairs}


def _names(text: str) -> list[str]:
    if text.startswith("["):
        return [name.text() for name in _json(text, "nodes")]
    return text.replace(",", " ").split()
