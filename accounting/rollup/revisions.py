"""What changed in a day that had been rolled up. Someone may have billed from the old figures."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import fsum, isclose
from typing import Any, NamedTuple, TypeVar

from accounting.results import Revision
from accounting.rollup.counting import TOTAL
from accounting.store.daily import DayRows, Row

K = TypeVar("K")

_USED, _WAITED = (TOTAL, TOTAL), ("queued", TOTAL)
_OWNERS = {
    "username": "users",
    "project": "projects",
    "resource_pool": "pools",
    "source": "sources",
}
# Rows are rounded one by one, so the same usage in other rows may add up to a neighbouring double.
_ROUNDING = 5e-16
_RESOURCES_NAMED = 5


class _Usage(NamedTuple):
    """A row of `usage_daily`, without its date."""

    source: str
    username: str
    resource_pool: str
    project: str | None
    resource: str
    seconds: float


class _Waits(NamedTuple):
    """A row of `queue_daily`, without its date."""

    source: str
    username: str
    resource_pool: str
    project: str | None
    waits: int
    wait_seconds: float
    max_wait_seconds: float
    abandoned: int
    abandoned_seconds: float


class _Change(NamedTuple):
    """A figure before and after. `None` is one that was, or is, absent."""

    old: float | None
    new: float | None


class _UsageChanges(NamedTuple):
    """The sums of `usage_daily` that changed."""

    by_resource: dict[str, _Change]
    by_owner: dict[str, dict[tuple[str | None, str], _Change]]  # By column, name and resource.


def same_figures(old: DayRows, new: DayRows) -> bool:
    return all(map(_same_rows, old.tables, new.tables))


def revision(old: DayRows, new: DayRows) -> tuple[Revision, list[Row]]:
    """The day's headline figures, and rows for those and for each other figure that changed."""
    before, after = _aggregates(old), _aggregates(new)
    changes = {
        key: _Change(before.get(key), after.get(key))
        for key in before.keys() | after.keys()
        if key in (_USED, _WAITED) or before.get(key) != after.get(key)
    }
    usage = _usage_changes(old, new)
    notes = list(_usage_notes(usage))
    if not (usage.by_resource or notes or _same_rows(old.usage_daily, new.usage_daily)):
        notes.append("Usage moved between owners, and each user's and project's total stands.")
    if "slots" not in usage.by_resource and any(kind == "label" for kind, _ in changes):
        notes.append("Usage by label changed.")
    if before.get(_WAITED) == after.get(_WAITED):
        notes += _wait_notes(old, new)
    changes.update(_usage_figures(usage))
    told = Revision(
        date=new.day,
        old_seconds=before.get(_USED, 0.0),
        new_seconds=after.get(_USED, 0.0),
        old_mean_wait=before.get(_WAITED, 0.0),
        new_mean_wait=after.get(_WAITED, 0.0),
        notes=tuple(notes),
    )
    return told, [(*key, *changes[key]) for key in sorted(changes)]


def _same_rows(before: Sequence[Row], after: Sequence[Row]) -> bool:
    return len(before) == len(after) and set(before) == set(after)


def _aggregates(day: DayRows) -> dict[tuple[str, str], float]:
    rows: Sequence[Any] = day.resource_aggregates
    return {(kind, key): seconds for kind, key, seconds in rows}


def _usage_changes(old: DayRows, new: DayRows) -> _UsageChanges:
    before, after = (list(map(_Usage._make, day.usage_daily)) for day in (old, new))

    def by_resource(rows: list[_Usage]) -> dict[str, float]:
        return _summed((row.resource, row.seconds) for row in rows)

    def by_owner(rows: list[_Usage], column: str) -> dict[tuple[str | None, str], float]:
        return _summed(((getattr(row, column), row.resource), row.seconds) for row in rows)

    return _UsageChanges(
        by_resource=_differences(by_resource(before), by_resource(after)),
        by_owner={
            column: _differences(by_owner(before, column), by_owner(after, column))
            for column in _OWNERS
        },
    )


def _summed(parts: Iterable[tuple[K, float]]) -> dict[K, float]:
    grouped: defaultdict[K, list[float]] = defaultdict(list)
    for key, seconds in parts:
        grouped[key].append(seconds)
    return {key: fsum(own) for key, own in grouped.items()}


def _differences(before: Mapping[K, float], after: Mapping[K, float]) -> dict[K, _Change]:
    return {
        key: _Change(before.get(key), after.get(key))
        for key in before.keys() | after.keys()
        if not isclose(before.get(key, 0), after.get(key, 0), rel_tol=_ROUNDING)
    }


def _usage_figures(usage: _UsageChanges) -> Iterator[tuple[tuple[str, str], _Change]]:
    """Each with its type and key in `aggregate_revisions`."""
    for resource, change in usage.by_resource.items():
        if resource != "slots":  # That is the day's `total`.
            yield ("resource", resource), change
    for column, changes in usage.by_owner.items():
        for (owner, resource), change in changes.items():
            if owner is not None:
                key = json.dumps([owner, resource], ensure_ascii=False, separators=(",", ":"))
                yield (f"{column}_resource", key), change


def _usage_notes(usage: _UsageChanges) -> Iterator[str]:
    if resources := sorted(usage.by_resource.keys() - {"slots"}):
        named = resources[:_RESOURCES_NAMED]
        if more := len(resources) - len(named):
            named.append(f"{more:,} more")
        yield f"The usage of {_listed(named)} changed."
    if moved := [_OWNERS[column] for column, own in usage.by_owner.items() if _has_moved(own)]:
        yield f"Usage moved between {_listed(moved)}."


def _has_moved(changes: Mapping[tuple[str | None, str], _Change]) -> bool:
    """Whether one owner has more of some resource, and another has less of it."""
    rose, fell = set(), set()
    for (_, resource), change in changes.items():
        if (change.new or 0) > (change.old or 0):
            rose.add(resource)
        else:
            fell.add(resource)
    return bool(rose & fell)


def _wait_notes(old: DayRows, new: DayRows) -> Iterator[str]:
    """For a day whose mean wait is the same."""
    if _same_rows(old.queue_daily, new.queue_daily):
        return
    if _differences(_wait_totals(old), _wait_totals(new)):
        yield "The number or the lengths of the waits changed."
    else:
        yield "Waits moved between owners or sources."


def _wait_totals(day: DayRows) -> dict[str, float]:
    columns = "waits", "wait_seconds", "abandoned", "abandoned_seconds"
    rows = map(_Waits._make, day.queue_daily)
    return _summed((column, getattr(row, column)) for row in rows for column in columns)


def _listed(words: list[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last
