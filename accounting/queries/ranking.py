"""The order of a question's rows, and keeping the largest."""

from collections.abc import Callable, Iterable
from datetime import date
from itertools import groupby, islice
from typing import TypeVar

from accounting.results import Usage, Waits

T = TypeVar("T", Usage, Waits)


def ranked(
    rows: Iterable[T], kind: Callable[[T], str], weight: Callable[[T], float], top: int | None
) -> list[T]:
    """By period and kind, and largest first. `top` applies to each period and kind."""

    def order(row: T) -> tuple[object, ...]:
        return (
            *(row.period or date.min, kind(row), -weight(row), row.source or ""),
            *(row.username or "", row.resource_pool or "", row.project or "", row.label or ""),
        )

    runs = groupby(sorted(rows, key=order), lambda row: (row.period, kind(row)))
    return [row for _, run in runs for row in islice(run, top)]


def tidy(seconds: float) -> float:
    """To 14 digits, which hides the order in which doubles were added."""
    return float(f"{seconds:.13e}")
