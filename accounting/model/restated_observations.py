"""The measured use and the eligibility of an allocation that several imported statements speak of.

Each measurement comes from the best statement that gives it, so an export with fewer columns erases
nothing. `ranked` is the single statements, best first. Whatever `merged_observations` picks must
also be named by `needed_for_observations`.
"""

from collections.abc import Iterator, Sequence

from accounting.model.eligibility import BLOCKERS
from accounting.model.measurements import NO_MEASUREMENTS, Measurements
from accounting.model.observations import Observations
from accounting.model.statements import Imported

_FIELDS = Measurements.__struct_fields__


def needed_for_observations(ranked: Sequence[Imported]) -> Iterator[Imported | None]:
    """The statements that `merged_observations` may draw on, whichever others arrive later."""
    yield from _best_by_measurement(ranked).values()
    yield _best_on_eligibility(ranked)
    yield _naming_the_blocker(ranked)


def merged_observations(ranked: Sequence[Imported]) -> Observations:
    """What all of the statements say of its use and its eligibility."""
    values = {
        field: getattr(statement.allocation.used, field)
        for field, statement in _best_by_measurement(ranked).items()
    }
    naming = _naming_the_blocker(ranked)
    return Observations(
        used=Measurements(**values) if values else None,
        eligible=_eligible(ranked),
        blocked_by=naming.allocation.blocked_by if naming else None,
    )


def count_observations(statement: Imported) -> int:
    """How many such fields a statement gives."""
    allocation = statement.allocation
    used = allocation.used or NO_MEASUREMENTS
    values = (
        allocation.eligible,
        allocation.blocked_by,
        *(getattr(used, name) for name in _FIELDS),
    )
    return len(values) - values.count(None)


def _eligible(ranked: Sequence[Imported]) -> int | None:
    """When it became eligible. If no statement says, that is when it was last seen blocked."""
    best, speaking = ranked[0], _best_on_eligibility(ranked)
    if speaking is None:
        return None
    if speaking.allocation.eligible is not None:
        return speaking.allocation.eligible
    # A snapshot would have shown that it is still blocked, and a grant shows that it is not.
    if speaking is not best and (best.is_snapshot or best.allocation.granted):
        return speaking.allocation.seen
    return None


def _best_by_measurement(ranked: Sequence[Imported]) -> dict[str, Imported]:
    """The best statement that gives each field of `Measurements`, for those that any gives."""
    return {
        field: statement
        for statement in reversed(ranked)  # So that the best is written last.
        if statement.allocation.used is not None
        for field in _FIELDS
        if getattr(statement.allocation.used, field) is not None
    }


def _best_on_eligibility(ranked: Sequence[Imported]) -> Imported | None:
    """The best statement that says when it became eligible, or that it is blocked."""
    speaking = (
        statement
        for statement in ranked
        if statement.allocation.eligible is not None or statement.allocation.blocked_by is not None
    )
    return next(speaking, None)


def _naming_the_blocker(ranked: Sequence[Imported]) -> Imported | None:
    """The statement whose blocker is named."""
    naming = (statement for statement in ranked if statement.allocation.blocked_by is not None)
    return min(
        naming, key=lambda statement: BLOCKERS.index(statement.allocation.blocked_by), default=None
    )
