"""Events, statements, records and policy, with pseudonyms in place of erased names.

What is stored and what arrives later both pass through these functions, and so still agree.
"""

import json
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from accounting.model.aliases import Alias
from accounting.model.allocation import Allocation, Phase
from accounting.model.calls import Call, event_of
from accounting.model.description import Description, encode_checked_nodes
from accounting.model.events import Facts
from accounting.model.organisation import Manager, OrganisationRow, ProjectPlace, UnitPlace
from accounting.model.policy import Budget, Rate
from accounting.model.pseudonyms import Pseudonyms
from accounting.model.record import Record
from accounting.model.statements import Imported

PolicyRow = TypeVar("PolicyRow", bound=Rate | OrganisationRow | Alias | Budget)


def field_value(field: str, value: Any, pseudonyms: Pseudonyms) -> Any:
    """The value of one field of a `Description`. A field that is not named here is plain text."""
    if not isinstance(value, str):
        return value
    match field:
        case "username":
            return pseudonyms.username(value)
        case "resource_pool":
            return pseudonyms.apply(value, "pool")
        case "resources" | "resource":
            return value
        case "labels":
            return pseudonyms.labels(value)
        case "nodes":
            return _nodes(value, pseudonyms)
    return pseudonyms.apply(value)


def event(call: Call, pseudonyms: Pseudonyms) -> tuple[str, Facts]:
    """As `calls.event_of`."""
    allocation_id, said = event_of(call)
    if not pseudonyms:
        return allocation_id, said
    return pseudonyms.apply(allocation_id), facts(said, pseudonyms)


def facts(recorded: Facts, pseudonyms: Pseudonyms) -> Facts:
    """One event, or the sum of several."""
    outcome = recorded.outcome
    if outcome is not None:
        outcome = outcome._replace(text=pseudonyms.apply(outcome.text, "outcome"))
    claims = tuple(
        claim._replace(value=field_value(claim.field, claim.value, pseudonyms))
        for claim in recorded.claims
    )
    phases = _phases(recorded.phases, pseudonyms)
    return replace(recorded, outcome=outcome, claims=claims, phases=phases)


def statement(stated: Imported, pseudonyms: Pseudonyms) -> Imported:
    """One statement of a file, or what several come to."""
    if not pseudonyms:
        return stated
    extra = stated.extra
    if extra is not None:
        extra = replace(
            extra,
            phases=_phases(extra.phases, pseudonyms),
            reason=pseudonyms.optional(extra.reason),
            scope=pseudonyms.optional(extra.scope),
        )
    return replace(
        stated,
        allocation=allocation(stated.allocation, pseudonyms),
        extra=extra,
        parts=tuple(statement(part, pseudonyms) for part in stated.parts),
    )


def allocation(known: Allocation, pseudonyms: Pseudonyms) -> Allocation:
    fields = {
        field: field_value(field, value, pseudonyms)
        for field, value in asdict(known.description).items()
    }
    outcome = pseudonyms.optional(known.outcome, "outcome")
    return replace(known, description=Description(**fields), outcome=outcome)


def record(stored: Record, pseudonyms: Pseudonyms) -> Record:
    """A record. Its allocation is not worked out again, so no time and no amount can change."""
    return Record(
        allocation=allocation(stored.allocation, pseudonyms),
        recorded=stored.recorded and facts(stored.recorded, pseudonyms),
        imported=stored.imported and statement(stored.imported, pseudonyms),
        observed=stored.observed,
    )


def policy_row(row: PolicyRow, pseudonyms: Pseudonyms) -> PolicyRow:
    """A rate, a row of the organisation, an alias or a budget."""
    if not pseudonyms:
        return row
    return replace(row, **_policy_names(row, pseudonyms))


def _policy_names(
    row: Rate | OrganisationRow | Alias | Budget, pseudonyms: Pseudonyms
) -> dict[str, str | None]:
    """The new values of those fields of a row that may hold a user's name."""
    text = pseudonyms.optional
    match row:
        case Rate():
            return {
                "pool": text(row.pool, "pool"),
                "project": text(row.project),
                "unit": text(row.unit),
                "label": pseudonyms.label(row.label),
                "outcome": text(row.outcome, "outcome"),
            }
        case ProjectPlace():
            return {"project": text(row.project), "unit": text(row.unit)}
        case UnitPlace():
            return {"unit": text(row.unit), "parent": text(row.parent)}
        case Manager():
            return {"unit": text(row.unit), "username": pseudonyms.username(row.username)}
        case Alias():
            return {
                "alias": field_value(row.kind, row.alias, pseudonyms),
                "name": field_value(row.kind, row.name, pseudonyms),
            }
        case Budget():
            return {
                "unit": text(row.unit),
                "project": text(row.project),
                "username": pseudonyms.username(row.username),
            }


def _nodes(nodes: str, pseudonyms: Pseudonyms) -> str:
    old = json.loads(nodes)
    new = [pseudonyms.apply(node, "node") for node in old]
    return nodes if new == old else encode_checked_nodes(new)


def _phases(phases: tuple[Phase, ...], pseudonyms: Pseudonyms) -> tuple[Phase, ...]:
    """The phases, sorted again as `merge.merge_phases` sorts them if any is renamed."""
    renamed = tuple(
        phase._replace(event_type=pseudonyms.apply(phase.event_type, "phase")) for phase in phases
    )
    if renamed == phases:
        return phases
    return tuple(sorted(renamed, key=lambda phase: (phase.event_type, phase.start or 0)))
