"""The description of an allocation that several imported statements speak of.

Each field comes from the best statement that gives it, and one that tells of the hold goes before
one that does not. Each function takes the statements best first.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import islice
from typing import Any

from msgspec import structs

from accounting.model.allocation import REPORTED, Allocation
from accounting.model.amounts import MAX_RESOURCES, UNIT, decode_resources, encode_resources
from accounting.model.description import Description
from accounting.model.statements import Imported

_OMITTED = {
    field: default
    for field, default in structs.asdict(Description()).items()
    if field not in ("slots", "resources")
}


def needed_for_description(ranked: Sequence[Imported]) -> Iterator[Imported | None]:
    """The statements that `with_description` may draw on, whichever others arrive later."""
    ordered = _holds_first(ranked)
    yield from _field_givers(ordered).values()
    yield from _resource_givers(ordered).values()
    yield _best_slots(ordered)
    yield _firmest_slots(ordered)
    yield _first_snapshot(ranked)


def with_description(allocation: Allocation, ranked: Sequence[Imported]) -> Allocation:
    """The allocation, described by all of the statements."""
    ordered = _holds_first(ranked) if allocation.granted else ranked
    fields: dict[str, Any] = {
        field: getattr(part.allocation.description, field)
        for field, part in _field_givers(ordered).items()
    }
    # Snapshots keep the amounts that were first seen held.
    if allocation.granted and (snapshot := _first_snapshot(ranked)):
        billed, resources = snapshot.allocation, snapshot.allocation.description.resources
    else:
        billed, resources = _slots_giver(ordered).allocation, _resources(ordered)
    return allocation._replace(
        description=Description(slots=billed.description.slots, resources=resources, **fields),
        slots_are_cpus=billed.slots_are_cpus,
    )


def _holds_first(ranked: Sequence[Imported]) -> list[Imported]:
    def tells_of_hold(part: Imported) -> bool:
        ends_it = part.allocation.ending == REPORTED and not part.denies_hold
        return part.allocation.granted or ends_it

    return sorted(ranked, key=tells_of_hold, reverse=True)


def _field_givers(ordered: Sequence[Imported]) -> dict[str, Imported]:
    return {
        field: part
        for part in reversed(ordered)
        for field, omitted in _OMITTED.items()
        if getattr(part.allocation.description, field) != omitted
    }


def _first_snapshot(ranked: Sequence[Imported]) -> Imported | None:
    """The first snapshot that showed it granted, or the first of those that name a model."""

    def order(part: Imported) -> tuple[bool, int]:
        return not any(":" in name for name in _amounts(part)), part.as_of

    granted = (part for part in reversed(ranked) if part.more.scope and part.allocation.granted)
    return min(granted, key=order, default=None)


def _slots_giver(ordered: Sequence[Imported]) -> Imported:
    """Slots that only follow from a row's resources give way where the row omits their source."""
    best, firmest = _best_slots(ordered), _firmest_slots(ordered)
    if best is None or firmest is None:
        return best or ordered[0]
    if best.allocation.description.slots == 0:
        given = _amounts(best)
        omits_some = _amounts(firmest).keys() - given.keys()
        return firmest if omits_some and all(given.values()) else best
    if best.allocation.slots_are_cpus and not _is_same_row(best, firmest):
        return firmest
    return best


def _is_same_row(one: Imported, other: Imported) -> bool:
    """Whether they may be one row, read with two choices of what is billed."""
    same_time = one.as_of == other.as_of and one.allocation.end == other.allocation.end
    return same_time and _amounts(one) == _amounts(other)


def _best_slots(ordered: Sequence[Imported]) -> Imported | None:
    return next((part for part in ordered if part.states_slots), None)


def _firmest_slots(ordered: Sequence[Imported]) -> Imported | None:
    """The best that bills anything. Slots of its own go before CPUs that stand in for them."""
    billing = (part for part in ordered if part.states_slots and part.allocation.description.slots)
    return min(billing, key=lambda part: part.allocation.slots_are_cpus, default=None)


def _resources(ordered: Sequence[Imported]) -> str | None:
    """Each resource by itself. Models that only another row names stay if they fit the amount."""
    givers = _resource_givers(ordered)
    if not givers:
        return None
    amounts: dict[str, int] = {}
    for key, part in givers.items():
        own = _amounts(part)
        if key.endswith(":"):
            models = {name: amount for name, amount in own.items() if name.startswith(key)}
            if sum(models.values()) <= amounts[key.removesuffix(":")]:
                amounts |= models
        elif key:
            amounts[key] = own[key]
    kept = islice(amounts.items(), MAX_RESOURCES)
    return encode_resources({name: Fraction(amount, UNIT) for name, amount in kept})


def _resource_givers(ordered: Sequence[Imported]) -> dict[str, Imported]:
    """The best statement for each of `_resource_keys`, in the order of those."""
    givers = {
        key: part
        for part in reversed(ordered)
        for key in _resource_keys(part.allocation.description.resources)
    }
    return {key: givers[key] for key in sorted(givers)[: 2 * MAX_RESOURCES]}


@lru_cache(maxsize=4096)
def _resource_keys(resources: str | None) -> frozenset[str]:
    """Such as `gpu` for that amount, `gpu:` for its models, and the empty key for any list."""
    if resources is None:
        return frozenset()
    names = (name.partition(":") for name, _ in decode_resources(resources))
    return frozenset({"", *(parent + colon for parent, colon, _ in names)})


def _amounts(part: Imported) -> dict[str, int]:
    return dict(decode_resources(part.allocation.description.resources or "{}"))
