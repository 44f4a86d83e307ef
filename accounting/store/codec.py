"""A record as a row of `accounting_records`, and back."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import msgspec

from accounting.model.allocation import Allocation, Phase
from accounting.model.description import Description
from accounting.model.events import NO_FACTS, Claim, DeclaredOver, Facts, ReportedTime
from accounting.model.record import Record
from accounting.model.statements import Extra, Imported
from accounting.model.times import HOUR

# A hold of class n lasts at most CLASS_LIMITS[n], so a day's holds of that class start within a
# known range. The last limit exceeds the span of all real times. These numbers are stored.
CLASS_LIMITS = tuple(HOUR * 4**n for n in range(12))
LIVE = -1  # The class of a recorded hold that is still open.

_ALLOCATION = slice(2, 22)
_DESCRIPTION_WIDTH = len(Description.__struct_fields__)
_to_json = msgspec.json.Encoder().encode


def to_row(source: str, allocation_id: str, record: Record) -> tuple[object, ...]:
    it, statement = record.allocation, record.imported
    until, recorded = it.held_until, record.recorded
    watchers = recorded and record.watchers
    hold_class = None
    if until is not None and it.start is not None:
        hold_class = bisect_left(CLASS_LIMITS, until - it.start) if watchers is None else LIVE
    return (
        allocation_id,
        source,
        *it.description,
        *it[1:],
        statement and statement.detail,
        statement and statement.as_of,
        it.wait_end,
        until,
        hold_class,
        None if watchers is None else join_watchers(watchers),
        # A plain statement is all in the columns, unless a recorder has had a say in them.
        _to_json(statement).decode()
        if statement and (recorded or statement.extra or statement.parts)
        else None,
        recorded and _encode(recorded),
    )


def from_row(row: Sequence[Any]) -> Record:
    allocation = _allocation(row[_ALLOCATION])
    detail, as_of = row[_ALLOCATION.stop : _ALLOCATION.stop + 2]
    stated, facts = row[-2:]
    statement = None if detail is None else Imported(allocation, detail, as_of)
    if stated is not None:
        statement = _statement(msgspec.json.decode(stated))
    return Record(allocation, facts and decode_facts(facts), statement)


def allocation_in(row: Sequence[Any]) -> Allocation:
    return _allocation(row[_ALLOCATION])


def decode_facts(text: str) -> Facts:
    return _facts(msgspec.json.decode(text))


def join_watchers(watchers: tuple[str, ...] | None) -> str | None:
    return None if watchers is None else " ".join(watchers)


def split_watchers(text: str | None) -> tuple[str, ...] | None:
    return None if text is None else tuple(text.split())


def _allocation(values: Sequence[Any]) -> Allocation:
    return Allocation(Description(*values[:_DESCRIPTION_WIDTH]), *values[_DESCRIPTION_WIDTH:])


def _statement(stored: list[Any]) -> Imported:
    (description, *rest), detail, as_of, extra, parts = stored
    extra = extra and Extra(tuple(Phase(*it) for it in extra[0]), *extra[1:])
    allocation = Allocation(Description(*description), *rest)
    return Imported(allocation, detail, as_of, extra, tuple(map(_statement, parts)))


def _encode(facts: Facts) -> str:
    stored: dict[str, object] = {
        "closure" if name == "declared_over" else name: value
        for name, value, default in zip(Facts.__struct_fields__, facts, NO_FACTS, strict=True)
        if value is not default and value != default
    }
    return _to_json(stored).decode()


def _facts(stored: dict[str, Any]) -> Facts:
    for name, kind in (
        ("grant", ReportedTime),
        ("found_running", ReportedTime),
        ("closure", DeclaredOver),
    ):
        if name in stored:
            stored[name] = kind(*stored[name])
    if "closure" in stored:
        stored["declared_over"] = stored.pop("closure")
    for name, part in (("claims", Claim), ("phases", Phase)):
        stored[name] = tuple(part(*values) for values in stored.get(name, ()))
    for name in ("outcome", "watchers"):
        if name in stored:
            stored[name] = tuple(stored[name])
    return Facts(**stored)
