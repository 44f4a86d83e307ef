"""The description of an allocation that several imported statements speak of.

Each field comes from the best statement that gives it. What was granted matters more than what was
asked for, so a statement that tells of the hold goes before one that does not. The slots and the
resources have rules of their own. Every other field of `Description` is merged without being named
here.

`ranked` is the single statements, best first. `ordered` is the same, in the order in which they
are believed. Whatever `with_description` picks must also be named by `needed_for_description`.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import islice
from typing import Any

from msgspec.structs import asdict, replace

from accounting.model.allocation import REPORTED, Allocation
from accounting.model.amounts import MAX_RESOURCES, UNIT, decode_resources, encode_resources
from accounting.model.description import Description
from accounting.model.statements import Imported

# The fields that are taken whole from one statement, and the value of each in a row that omits it.
_OMITTED = {
    field: default
    for field, default in asdict(Description()).items()
    if field not in ("slots", "resources")
}

# The topic on which every statement speaks that has a list of resources, even an empty one.
_ANY_LIST = ""


def needed_for_description(ranked: Sequence[Imported]) -> Iterator[Imported | None]:
    """The statements that `with_description` may draw on, whichever others arrive later."""
    ordered = _holds_first(ranked)
    yield from _best_by_field(ordered).values()
    yield from _best_by_resource(ordered).values()
    yield _best_with_slots(ordered)
    yield _best_that_bills(ordered)
    yield _first_snapshot(ranked)


def with_description(allocation: Allocation, ranked: Sequence[Imported]) -> Allocation:
    """The allocation, described by all of the statements."""
    ordered = _holds_first(ranked) if allocation.granted else ranked
    fields: dict[str, Any] = {
        field: getattr(statement.allocation.description, field)
        for field, statement in _best_by_field(ordered).items()
    }

    # Snapshots keep the amounts that were first seen held.
    snapshot = _first_snapshot(ranked) if allocation.granted else None
    if snapshot is not None:
        billed = snapshot.allocation
        resources = snapshot.allocation.description.resources
    else:
        billed = _believed_on_slots(ordered).allocation
        resources = _merged_resources(ordered)

    return replace(
        allocation,
        description=Description(slots=billed.description.slots, resources=resources, **fields),
        slots_are_cpus=billed.slots_are_cpus,
    )


def _holds_first(ranked: Sequence[Imported]) -> list[Imported]:
    """The statements that show the hold or end it, and then the others. Each group stays ranked."""

    def tells_of_hold(statement: Imported) -> bool:
        ends_hold = statement.allocation.ending == REPORTED and not statement.denies_hold
        return statement.allocation.granted or ends_hold

    return sorted(ranked, key=tells_of_hold, reverse=True)


def _best_by_field(ordered: Sequence[Imported]) -> dict[str, Imported]:
    """The first statement that gives each field of `_OMITTED`, for those that any gives."""
    return {
        field: statement
        for statement in reversed(ordered)  # So that the first is written last.
        for field, omitted in _OMITTED.items()
        if getattr(statement.allocation.description, field) != omitted
    }


def _first_snapshot(ranked: Sequence[Imported]) -> Imported | None:
    """The earliest snapshot that showed it granted.

    Those that name the model of a resource, as "gpu:a100" does, go before those that do not.
    """

    def order(snapshot: Imported) -> tuple[bool, int]:
        names_a_model = any(":" in name for name in _amounts(snapshot))
        return not names_a_model, snapshot.as_of

    snapshots = (
        statement
        for statement in reversed(ranked)
        if statement.is_snapshot and statement.allocation.granted
    )
    return min(snapshots, key=order, default=None)


def _believed_on_slots(ordered: Sequence[Imported]) -> Imported:
    """The statement whose slots count. That is the first that states any, with two exceptions.

    Slots often just follow from one of a row's resources. A row that omits that resource then
    comes out with no slots, or with its CPUs in their place, and must not erase the real ones.
    """
    best, billing = _best_with_slots(ordered), _best_that_bills(ordered)
    if best is None:
        return ordered[0]
    if billing is None:
        return best
    if best.allocation.description.slots == 0:
        given = _amounts(best)
        omits_a_resource = bool(_amounts(billing).keys() - given.keys())
        gives_a_zero = not all(given.values())  # That is how a row takes a resource away.
        return billing if omits_a_resource and not gives_a_zero else best
    if best.allocation.slots_are_cpus and not _is_same_row(best, billing):
        return billing
    return best


def _is_same_row(one: Imported, other: Imported) -> bool:
    """Whether they may be one row, imported twice with different choices of what is billed."""
    same_time = one.as_of == other.as_of and one.allocation.end == other.allocation.end
    return same_time and _amounts(one) == _amounts(other)


def _best_with_slots(ordered: Sequence[Imported]) -> Imported | None:
    """The first statement that states its slots, even as 0."""
    return next((statement for statement in ordered if statement.states_slots), None)


def _best_that_bills(ordered: Sequence[Imported]) -> Imported | None:
    """The first that states more than 0 slots. Slots of its own go before CPUs that stand in."""
    billing = (
        statement
        for statement in ordered
        if statement.states_slots and statement.allocation.description.slots
    )
    return min(billing, key=lambda statement: statement.allocation.slots_are_cpus, default=None)


def _merged_resources(ordered: Sequence[Imported]) -> str | None:
    """The resources, each from the first statement that gives it.

    A resource's models may come from another statement than its amount. They are kept if they
    fit into that amount.
    """
    best_by_topic = _best_by_resource(ordered)
    if not best_by_topic:
        return None
    amounts: dict[str, int] = {}
    for topic, statement in best_by_topic.items():
        stated = _amounts(statement)
        if topic.endswith(":"):
            models = {name: amount for name, amount in stated.items() if name.startswith(topic)}
            if sum(models.values()) <= amounts[topic.removesuffix(":")]:
                amounts |= models
        elif topic != _ANY_LIST:
            amounts[topic] = stated[topic]
    kept = islice(amounts.items(), MAX_RESOURCES)
    return encode_resources({name: Fraction(amount, UNIT) for name, amount in kept})


def _best_by_resource(ordered: Sequence[Imported]) -> dict[str, Imported]:
    """The first statement on each of the `_resource_topics`.

    The topics are sorted, so a resource comes before its models. Their number is limited, so that
    a record cannot be made to keep any number of statements.
    """
    best = {
        topic: statement
        for statement in reversed(ordered)  # So that the first is written last.
        for topic in _resource_topics(statement.allocation.description.resources)
    }
    return {topic: best[topic] for topic in sorted(best)[: 2 * MAX_RESOURCES]}


@lru_cache(maxsize=4096)
def _resource_topics(resources: str | None) -> frozenset[str]:
    """What a list of resources speaks of: "gpu" for that amount, "gpu:" for its models."""
    if resources is None:
        return frozenset()
    topics = {_ANY_LIST}
    for name, _amount in decode_resources(resources):
        parent, colon, _model = name.partition(":")
        topics.add(parent + colon)
    return frozenset(topics)


def _amounts(statement: Imported) -> dict[str, int]:
    """A statement's resources by name, in billionths."""
    return dict(decode_resources(statement.allocation.description.resources or "{}"))
