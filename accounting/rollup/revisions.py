"""What changed in a day that had been rolled up. Someone may have billed from the old figures."""

from collections import defaultdict
from math import fsum
from typing import Any

from accounting.results import Revision
from accounting.rollup.counting import TOTAL
from accounting.store.days import DayRows, Row

_HEADLINES = ((TOTAL, TOTAL), ("queued", TOTAL))


def same_figures(old: DayRows, new: DayRows) -> bool:
    return all(
        len(before) == len(after) and set(before) == set(after)
        for before, after in zip(old.tables, new.tables, strict=True)
    )


def revision(old: DayRows, new: DayRows) -> tuple[Revision, list[Row]]:
    """The day's headline figures, and rows for those and for each other figure that changed."""
    before, after = _figures(old), _figures(new)
    rows: list[Row] = [
        (*key, before.get(key), after.get(key))
        for key in sorted(before.keys() | after.keys())
        if key in _HEADLINES or before.get(key) != after.get(key)
    ]
    headlines = (figures.get(key, 0.0) for key in _HEADLINES for figures in (before, after))
    return Revision(new.day, *headlines), rows


def _figures(day: DayRows) -> dict[tuple[str, str], float]:
    resources: defaultdict[str, list[float]] = defaultdict(list)
    row: Any
    for row in day.usage_daily:
        if row[-2] != "slots":
            resources[row[-2]].append(row[-1])
    figures = {("resource", name): fsum(parts) for name, parts in resources.items()}
    for row in day.resource_aggregates:
        figures[row[:2]] = row[2]
    return figures
