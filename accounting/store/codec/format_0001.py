"""A record's JSON as format 0001 reads it, for the downgrade from format 0002.

That migration is released and cannot change, so `json_for_0001` must keep its name and its place.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from accounting.model.observations import NO_OBSERVATIONS, with_observed
from accounting.model.statements import Imported
from accounting.store.codec.facts import encode_facts
from accounting.store.codec.rows import RecordRow, from_row
from accounting.store.codec.stated import encode_stated


class RecordJson(NamedTuple):
    """The two columns of a record that hold JSON of the ledger's own."""

    facts: str | None
    stated: str | None


def json_for_0001(values: Sequence[Any]) -> RecordJson:
    """A row's facts written out in full, and its statements without their observations."""
    record = from_row(values)
    facts = stated = None
    if record.recorded:
        facts = encode_facts(record.recorded)
    if record.imported and RecordRow(*values).stated:
        stated = encode_stated(_without_observations(record.imported))
    return RecordJson(facts=facts, stated=stated)


def _without_observations(statement: Imported) -> Imported:
    return replace(
        statement,
        allocation=with_observed(statement.allocation, NO_OBSERVATIONS),
        parts=tuple(map(_without_observations, statement.parts)),
    )
