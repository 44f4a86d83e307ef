"""What an erasure does with each column of text.

tests/audit/test_erase.py fails until a new table or text column has its place in `COLUMNS`.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Table

from accounting.model import pseudonymised
from accounting.model.aliases import Alias
from accounting.model.figures import QUEUED
from accounting.model.organisation import OrganisationRow, parsed_path, written_path
from accounting.model.policy import Budget, RateTable
from accounting.model.pseudonyms import Field, Pseudonyms
from accounting.store import codec, schema
from accounting.store.archive import late_calls
from accounting.store.records import state_names
from accounting.store.records.import_state import StateKey

Row = Mapping[str, Any]
Rename = Callable[[str, Row, Pseudonyms], str]  # It takes a value, and the row that has it.


class Treatment(NamedTuple):
    """How a column is searched and changed."""

    rename: Rename | None = None
    why_kept: str | None = None  # For the summary, if a name is left in it on purpose.
    is_searched: bool = True


def _as_field(field: str) -> Treatment:
    """The treatment of a column that holds a field of a description."""
    return Treatment(lambda value, _row, names: pseudonymised.field_value(field, value, names))


def _as_text(field: Field) -> Treatment:
    return Treatment(lambda value, _row, names: names.apply(value, field))


def _facts(value: str, row: Row, names: Pseudonyms) -> str:
    """A record's facts. They may refer to its other columns, which are renamed alike."""
    old = codec.from_row([row[column.name] for column in schema.records.c])
    new = pseudonymised.record(old, names)
    if new.recorded == old.recorded:
        return value
    return codec.to_row(row["source"], row["allocation_id"], new).facts or value


def _late_event(value: str, row: Row, names: Pseudonyms) -> str:
    if row["kind"] == late_calls.OBSERVATION:
        return value
    return codec.encode_facts(pseudonymised.facts(codec.decode_facts(value), names))


def _stated(value: str, _row: Row, names: Pseudonyms) -> str:
    old = codec.decode_stated(value)
    new = pseudonymised.statement(old, names)
    return value if new == old else codec.encode_stated(new)


def _state_topic(value: str, row: Row, names: Pseudonyms) -> str:
    return state_names.stored_key(StateKey(value, row["name"]), names).topic


def _state_name(value: str, row: Row, names: Pseudonyms) -> str:
    return state_names.stored_key(StateKey(row["topic"], value), names).name


def _aggregation_key(value: str, row: Row, names: Pseudonyms) -> str:
    """A key of `resource_aggregates` or `aggregate_revisions`. Its type says what it names."""
    kind = row["aggregation_type"]
    if kind.endswith("_resource"):
        owner, resource = json.loads(value)
        renamed = _aggregate_name(kind.removesuffix("_resource"), owner, names)
        return _compact_json([renamed, resource]) if renamed != owner else value
    return _aggregate_name(kind, value, names)


def _aggregate_name(kind: str, name: str, names: Pseudonyms) -> str:
    if kind == "username":
        return names.username(name)
    if kind == "project":
        return names.apply(name)
    if kind == "label":
        return names.label(name)
    if kind in ("resource_pool", QUEUED):
        return names.apply(name, "pool")
    return name


_POLICY_TYPES: dict[str, Any] = {
    "rates": RateTable,
    "org": tuple[OrganisationRow, ...],
    "aliases": tuple[Alias, ...],
    "budgets": tuple[Budget, ...],
}


def _policy(value: str, row: Row, names: Pseudonyms) -> str:
    old = msgspec.json.decode(value, type=_POLICY_TYPES[row["kind"]])
    new: object
    if isinstance(old, RateTable):
        rates = tuple(pseudonymised.policy_row(rate, names) for rate in old.rates)
        new = msgspec.structs.replace(old, rates=rates)
    else:
        new = tuple(pseudonymised.policy_row(policy_row, names) for policy_row in old)
    return value if new == old else msgspec.json.encode(new).decode()


def _list_of_texts(value: str, _row: Row, names: Pseudonyms) -> str:
    old = json.loads(value)
    new = [names.apply(text) for text in old]
    return value if new == old else _compact_json(new)


def _unit_path(value: str, _row: Row, names: Pseudonyms) -> str:
    return written_path(tuple(map(names.apply, parsed_path(value)))) or value


def _compact_json(texts: list[str]) -> str:
    return json.dumps(texts, ensure_ascii=False, separators=(",", ":"))


_USER = _as_field("username")
_TEXT = _as_text("text")
_POOL = _as_text("pool")
_OUTCOME = _as_text("outcome")
_LABELS = _as_field("labels")
_SOURCE = Treatment(why_kept="A source keeps its name, by which its master or its files find it.")
_RESOURCE = Treatment(why_kept="A resource keeps its name, which rates and queries go by.")
_RECORDER = Treatment(why_kept="A member of a source keeps its name, by which it recovers.")
_OURS = Treatment(is_searched=False)  # It holds only the ledger's own words, and numbers.

_OWNER = {"source": _SOURCE, "username": _USER, "resource_pool": _POOL, "project": _TEXT}
_AGGREGATE = {"aggregation_type": _OURS, "aggregation_key": Treatment(_aggregation_key)}
_HOLD = {
    **_OWNER,
    "allocation_id": _TEXT,
    "resources": _RESOURCE,
    "labels": _LABELS,
    "outcome": _OUTCOME,
}

# The records come before their phases, which `twins.py` may rewrite with them.
COLUMNS: dict[Table, dict[str, Treatment]] = {
    schema.records: {
        **_HOLD,
        "task_id": _TEXT,
        "parent_id": _TEXT,
        "name": _TEXT,
        "nodes": _as_field("nodes"),
        "watchers": _RECORDER,
        "stated": Treatment(_stated),
        "facts": Treatment(_facts),
        "blocked_by": _OURS,
        "observed": _OURS,
    },
    schema.phases: {"allocation_id": _TEXT, "source": _SOURCE, "event_type": _as_text("phase")},
    schema.capacity: {"source": _SOURCE, "resource_pool": _POOL, "resources": _RESOURCE},
    schema.import_state: {
        "source": _SOURCE,
        "topic": Treatment(_state_topic),
        "name": Treatment(
            _state_name,
            why_kept="The import state keeps zones, resources, and unfinished Flyte runs.",
        ),
    },
    schema.recorders: {"id": _RECORDER, "source": _SOURCE, "leaps": _OURS},
    schema.changes: {
        "source": _SOURCE,
        "recorder_id": _RECORDER,
        "a_watchers": _RECORDER,
        "b_watchers": _RECORDER,
    },
    schema.counted: {"id": _RECORDER, "source": _SOURCE},
    schema.resource_aggregates: _AGGREGATE,
    schema.aggregate_revisions: _AGGREGATE,
    schema.usage_daily: {**_OWNER, "resource": _RESOURCE},
    schema.queue_daily: _OWNER,
    schema.usage_sums: {**_OWNER, "resource": _RESOURCE},
    schema.wait_sums: _OWNER,
    schema.unsummed: {"username": _USER},
    schema.journal: {"action": _OURS, "subject": _TEXT, "actor": _USER, "reason": _TEXT},
    schema.policy: {"kind": _OURS, "content": Treatment(_policy)},
    schema.refunds: {"allocation_id": _TEXT, "source": _SOURCE, "outcome": _OUTCOME},
    schema.adjustments: {"usage_month": _OURS, "unit": _TEXT, "project": _TEXT, "username": _USER},
    schema.closes: {
        **dict.fromkeys(("period", "timezone", "books_begin", "marks"), _OURS),
        "overridden": Treatment(_list_of_texts),
    },
    schema.charges: {
        **dict.fromkeys(("period", "usage_month", "kind"), _OURS),
        **dict.fromkeys(("hours", "unit_price", "currency"), _OURS),
        **_OWNER,
        "unit": _TEXT,
        "unit_path": Treatment(_unit_path),
        "resource": _RESOURCE,
        "reason": _TEXT,
    },
    schema.billed_holds: {**_HOLD, "period": _OURS, "usage_month": _OURS},
    schema.tokens: {"digest": _OURS, "name": _TEXT, "source": _SOURCE, "username": _USER},
    schema.archive: dict.fromkeys(("ledger_id", "location"), _OURS),
    schema.archive_files: {
        **dict.fromkeys(("content", "month", "path", "incoming", "digest"), _OURS),
        "source": _SOURCE,
    },
    schema.archived_names: {"name": _OURS},  # It follows the files, which `archived.py` rewrites.
    schema.condensed_months: dict.fromkeys(("month", "state", "settled_under"), _OURS),
    schema.condensed_holds: {
        **_OWNER,
        "resources": _RESOURCE,
        "labels": _LABELS,
        "outcome": _OUTCOME,
    },
    schema.late_calls: {
        "source": _SOURCE,
        "recorder_id": _RECORDER,
        "kind": _OURS,
        "allocation_id": _TEXT,
        "facts": Treatment(_late_event),
    },
    schema.ledger: {"timezone": _OURS},
    schema.verified: {"mark": _OURS},
    schema.days: {},
    schema.erasures: dict.fromkeys(("pseudonym", "salt", "digest", "reach"), _OURS),
}
