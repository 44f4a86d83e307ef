"""The fields of a table's row, and the allocation that they state."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from accounting.importers.items import Choices, Note, Row, Unreadable
from accounting.importers.reading.moments import NOTHING, Clockwork, duration
from accounting.importers.reading.node import Node
from accounting.importers.reading.quantities import GIB, described, quantity, ungrouped
from accounting.importers.reading.table import plain
from accounting.model.statements import Statement
from accounting.model.text import checked_text, optional_text

_TEXT = ("task_id", "parent_id", "name", "username", "resource_pool", "project")
_TIMES = ("request_time", "grant_time", "start_time", "end_time")
_RESOURCES = ("cpu", "memory", "gpu", "tpu")
FIELDS = (
    *("allocation_id", "source", *_TEXT, *_TIMES, "elapsed", "outcome", "slots", *_RESOURCES),
    *("resources", "labels", "nodes", "gpu:MODEL", "resource:NAME", "label:KEY"),
)

_IDS = {"allocation_id", "task_id", "parent_id"}
_WHOLE = re.compile(r"^([0-9]+)\.0$")  # As pandas saves whole numbers in a column that has gaps.
_BY_PLAIN_NAME = {plain(field): field for field in FIELDS}
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


class Fields(NamedTuple):
    line: int
    text: str
    values: dict[str, str]
    delimiter: str


@lru_cache(maxsize=1024)
def field_named(name: str) -> str | None:
    kind, _, own = (part.strip() for part in name.partition(":"))
    if own and kind.lower() in ("gpu", "tpu", "resource", "label"):
        return f"{kind.lower()}:{own}"
    return _BY_PLAIN_NAME.get(plain(name))


class RowReader:
    def __init__(self, lines: Iterable[str], choices: Choices) -> None:
        self._clock, self._choices = Clockwork(lines, choices), choices
        self._used: dict[str, None] = {}
        self._unsized: Counter[Fraction] = Counter()  # By the slots that they were given.

    def times(self, row: Fields) -> list[int | None]:
        elapsed = duration(row.values.get("elapsed", ""), "elapsed")
        readings = [self._clock.readings(row.values.get(name, ""), name) for name in _TIMES]
        times = self._clock.in_order(readings, elapsed)
        if "end_time" not in row.values and times[2] and elapsed is not None:
            times[3] = times[2] + elapsed
        return times

    def row(self, row: Fields) -> Row:
        values = row.values | {
            id: _WHOLE.sub(r"\1", row.values[id]) for id in _IDS & row.values.keys()
        }
        self._used.update(dict.fromkeys(values) if len(self._used) < 100 else {})
        if not values.get("allocation_id"):
            raise ValueError("it has no allocation_id. If that has another name, use --map")
        request, grant, start, end = self.times(row)
        if not (request or grant or start or end):
            raise ValueError("it has no times. If they have other names, use --map")
        amounts, labels = _pairs(values, "resources"), _pairs(values, "labels")
        for field, value in values.items():
            kind, _, own = field.partition(":")
            if kind == "label" and value:
                labels[own] = value
            elif kind in (*_RESOURCES, "resource"):
                amounts[own if kind == "resource" else field] = value
        resources = {
            name.lower(): self._amount(value, name, row.delimiter)
            for name, value in amounts.items()
            if value.lower() not in NOTHING
        }
        own_slots = values.get("slots", "").lower() not in NOTHING
        if own_slots:
            slots = self._amount(values["slots"], "slots", row.delimiter)
        elif "cpu" in resources:
            slots = resources["cpu"]
        else:
            slots = Fraction(not (resources or values.keys() & {"slots", "cpu"}))
            self._unsized[slots] += bool(grant or start)
        description = described(
            resources or None,
            slots=slots,
            labels=labels or None,
            nodes=_names(values.get("nodes", "")) or None,
            **{field: values.get(field) for field in _TEXT},
        )
        outcome = optional_text(values.get("outcome"), "outcome") if end else None
        statement = Statement(
            checked_text(values["allocation_id"], "allocation_id"),
            *(description, request, grant, start, end, bool(grant or start), bool(end), outcome),
            slots_are_cpus=not own_slots and "cpu" in resources,
        )
        return Row(row.line, statement)

    def notes(self) -> Iterator[Note]:
        if self._used:
            yield Note(f"Fields read: {', '.join(self._used)}.".replace("{}", ""), warning=False)
        for slots, number in () if self._choices.slots else (+self._unsized).items():
            message = f"Holds with neither slots nor cpu, which count {slots} each: {{}}."
            yield Note(f"{message} --map or --slots says what to bill.", number)
        if self._used and "username" not in self._used:
            yield Note("No column gives username, so every user is unknown. Use --map.")
        # In JSON a member may be left out, so a file of open allocations alone is possible.
        if self._used and not self._used.keys() & {"end_time", "elapsed"}:
            yield Note("No row has end_time or elapsed, so all are open. Use --map if they ended.")
        for field, column in self._choices.mapping.items():
            if self._used and field_named(field) not in self._used:
                yield Note(f"No row has {column!r}, which --map names for {field}.")
        yield from self._clock.notes()

    def _amount(self, text: str, name: str, delimiter: str) -> Fraction:
        """Memory is in GiB, unless it has a unit of its own."""
        number, unit = re.fullmatch(r"(.*?)([a-zA-Z]{0,3})", text[:80], re.DOTALL).groups()  # type: ignore[union-attr]
        number = ungrouped(number.strip())
        mark: str | None = self._choices.decimal_mark
        grouped = None if mark else _GROUPED.fullmatch(number)
        if grouped and (grouped[1] == "," or delimiter == ";"):
            raise Unreadable(
                f"{name} is {text}, in which {grouped[1]!r} could mark thousands or decimals. "
                "Say which is the decimal mark with --decimal-mark . or --decimal-mark ,"
            )
        if mark is None:
            last = max(".,", key=number.rfind)
            mark = last if number.count(last) == 1 else ".,".replace(last, "")
        whole, _, fraction = number.partition(mark)
        if re.fullmatch(r"\d{1,3}([.,]\d{3})+", whole):
            whole = re.sub("[.,]", "", whole)
        if name.lower() == "memory":  # Nobody means thousandths of a byte.
            unit = unit.upper().replace("I", "i")
        try:
            amount = quantity(f"{whole}.{fraction}{unit}" if fraction else f"{whole}{unit}")
        except ValueError:
            raise ValueError(f"{name} is {text[:40]!r}, which is not an amount") from None
        return amount / GIB if unit and name.lower() == "memory" else amount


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
