"""The order of a question's rows, and keeping the largest."""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import date
from typing import TypeVar

from accounting.results import Usage, Waits

T = TypeVar("T", Usage, Waits)


def ranked(
    rows: Iterable[T], kind: Callable[[T], str], weight: Callable[[T], float], top: int | None
) -> list[T]:
    """By period and kind, and largest first. `top` applies to each period and kind."""

    def order(row: T) -> tuple[object, ...]:
        names = row.source, row.username, row.resource_pool, row.project, row.label
        return row.period or date.min, kind(row), -weight(row), [it or "" for it in names]

    taken: Counter[tuple[object, ...]] = Counter()
    kept = []
    for row in sorted(rows, key=order):
        taken[row.period, kind(row)] += 1
        if top is None or taken[row.period, kind(row)] <= top:
            kept.append(row)
    return kept


def tidy(seconds: float) -> float:
    """To 14 digits, which hides the order in which doubles were added."""
    return float(f"{seconds:.13e}")
