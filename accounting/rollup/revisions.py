"""What changed in a day that had been rolled up. Someone may have billed from the old figures."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from math import fsum, isclose
from typing import NamedTuple, TypeVar

from accounting.model.counting import SLOTS
from accounting.model.figures import MEAN_WAIT, TOTAL_USAGE, AggregateKey, DayRows
from accounting.results import Revision
from accounting.store.daily import RevisedFigure

K = TypeVar("K")

# The owner's columns, and the word for each in a note.
_OWNERS = {
    "username": "users",
    "project": "projects",
    "resource_pool": "pools",
    "source": "sources",
}
# Rows are rounded one by one, so the same usage in other rows may add up to a neighbouring double.
_ROUNDING = 5e-16
_RESOURCES_NAMED = 5


class _FigureChange(NamedTuple):
    """A figure before and after. `None` is one that was, or is, absent."""

    old: float | None
    new: float | None


class _OwnersResource(NamedTuple):
    """One resource of one user, project, pool or source."""

    name: str | None
    resource: str


class _UsageChanges(NamedTuple):
    """The sums of `usage_daily` that changed."""

    by_resource: dict[str, _FigureChange]
    by_owner: dict[str, dict[_OwnersResource, _FigureChange]]  # For each column in `_OWNERS`.


def same_figures(old: DayRows, new: DayRows) -> bool:
    """Whether each table has the same rows, in any order."""
    return all(map(_same_rows, old, new))


def revision(day: date, old: DayRows, new: DayRows) -> tuple[Revision, list[RevisedFigure]]:
    """How a day changed: in short for the run's summary, and in full for `aggregate_revisions`.

    The full account has the day's usage and mean wait, and each other figure that changed.
    """
    before, after = old.aggregates(), new.aggregates()
    changes = {
        key: _FigureChange(before.get(key), after.get(key))
        for key in before.keys() | after.keys()
        if key in (TOTAL_USAGE, MEAN_WAIT) or before.get(key) != after.get(key)
    }
    usage = _usage_changes(old, new)

    notes = list(_usage_notes(usage))
    if not (usage.by_resource or notes or _same_rows(old.usage_daily, new.usage_daily)):
        notes.append("Usage moved between owners, and each user's and project's total stands.")
    if SLOTS not in usage.by_resource and any(key.aggregation_type == "label" for key in changes):
        notes.append("Usage by label changed.")
    if before.get(MEAN_WAIT) == after.get(MEAN_WAIT):
        notes += _wait_notes(old, new)
    summary = Revision(
        date=day,
        old_seconds=before.get(TOTAL_USAGE, 0.0),
        new_seconds=after.get(TOTAL_USAGE, 0.0),
        old_mean_wait=before.get(MEAN_WAIT, 0.0),
        new_mean_wait=after.get(MEAN_WAIT, 0.0),
        notes=tuple(notes),
    )

    changes.update(_usage_figures(usage))
    figures = [RevisedFigure(key, changes[key].old, changes[key].new) for key in sorted(changes)]
    return summary, figures


def _same_rows(before: Sequence[object], after: Sequence[object]) -> bool:
    return len(before) == len(after) and set(before) == set(after)


def _usage_changes(old: DayRows, new: DayRows) -> _UsageChanges:
    """How a day's usage differs between two counts, by resource and by each field of the owner."""

    def by_resource(rows: DayRows) -> dict[str, float]:
        return _summed((row.resource, row.seconds) for row in rows.usage_daily)

    def by_owner(rows: DayRows, column: str) -> dict[_OwnersResource, float]:
        return _summed(
            (_OwnersResource(getattr(row.owner, column), row.resource), row.seconds)
            for row in rows.usage_daily
        )

    return _UsageChanges(
        by_resource=_differences(by_resource(old), by_resource(new)),
        by_owner={
            column: _differences(by_owner(old, column), by_owner(new, column)) for column in _OWNERS
        },
    )


def _summed(parts: Iterable[tuple[K, float]]) -> dict[K, float]:
    grouped: defaultdict[K, list[float]] = defaultdict(list)
    for key, seconds in parts:
        grouped[key].append(seconds)
    return {key: fsum(values) for key, values in grouped.items()}


def _differences(before: Mapping[K, float], after: Mapping[K, float]) -> dict[K, _FigureChange]:
    """The figures that differ by more than rounding."""
    return {
        key: _FigureChange(before.get(key), after.get(key))
        for key in before.keys() | after.keys()
        if not isclose(before.get(key, 0), after.get(key, 0), rel_tol=_ROUNDING)
    }


def _usage_figures(usage: _UsageChanges) -> Iterator[tuple[AggregateKey, _FigureChange]]:
    """Each change of usage, under its type and key in `aggregate_revisions`."""
    for resource, change in usage.by_resource.items():
        if resource != SLOTS:  # That is the day's `total`.
            yield AggregateKey("resource", resource), change
    for column, changes in usage.by_owner.items():
        for owners_resource, change in changes.items():
            if owners_resource.name is not None:
                key = json.dumps(owners_resource, ensure_ascii=False, separators=(",", ":"))
                yield AggregateKey(f"{column}_resource", key), change


def _usage_notes(usage: _UsageChanges) -> Iterator[str]:
    """Sentences on the changes of usage that the day's total does not show."""
    resources = sorted(usage.by_resource.keys() - {SLOTS})
    if resources:
        named = resources[:_RESOURCES_NAMED]
        if len(resources) > len(named):
            named.append(f"{len(resources) - len(named):,} more")
        yield f"The usage of {_listed(named)} changed."
    moved = [_OWNERS[column] for column, changes in usage.by_owner.items() if _has_moved(changes)]
    if moved:
        yield f"Usage moved between {_listed(moved)}."


def _has_moved(changes: Mapping[_OwnersResource, _FigureChange]) -> bool:
    """Whether one owner has more of some resource, and another has less of it."""
    rose, fell = set(), set()
    for owners_resource, change in changes.items():
        if (change.new or 0) > (change.old or 0):
            rose.add(owners_resource.resource)
        else:
            fell.add(owners_resource.resource)
    return bool(rose & fell)


def _wait_notes(old: DayRows, new: DayRows) -> Iterator[str]:
    """A sentence on the change of waits, if there is one, for a day whose mean wait is the same."""
    if _same_rows(old.queue_daily, new.queue_daily):
        return
    if _differences(_wait_totals(old), _wait_totals(new)):
        yield "The number or the lengths of the waits changed."
    else:
        yield "Waits moved between owners or sources."


def _wait_totals(rows: DayRows) -> dict[str, float]:
    columns = "waits", "wait_seconds", "abandoned", "abandoned_seconds"
    return _summed(
        (column, getattr(row.figures, column)) for row in rows.queue_daily for column in columns
    )


def _listed(words: list[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last
