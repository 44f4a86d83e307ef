"""The order of a question's rows, and keeping the largest."""

from collections.abc import Callable, Iterable
from datetime import date
from itertools import groupby, islice
from typing import NamedTuple, TypeVar

from accounting.queries.scope import CYCLES, PERIODS, GroupKey, Scope
from accounting.results import Efficiency, Usage, Waits

T = TypeVar("T", Usage, Waits, Efficiency)

_NAMES = [field for field in GroupKey.__struct_fields__ if field not in ("period", *CYCLES, "size")]


class Time(NamedTuple):
    """When a row is, in a form that sorts. What the rows are not grouped by is the same in all."""

    period: date
    weekday: int
    hour: int


def time_of(row: Usage | Waits | Efficiency) -> Time:
    return Time(row.period or date.min, row.weekday or 0, row.hour or 0)


def ranked(
    rows: Iterable[T],
    scope: Scope,
    kind: Callable[[T], str],
    weight: Callable[[T], float],
    top: int | None,
) -> list[T]:
    """The rows in order: by time, then by kind, then the largest first, then by name.

    With `top`, only so many are kept of each time and kind. Where the scope groups by nothing but
    time, the weekdays and hours of each period compete, so that the busiest are kept.
    """
    named = [field for field in _NAMES if field in scope.by]
    is_only_by_time = scope.by <= {*PERIODS, *CYCLES}

    def top_group(row: T) -> tuple[Time, str]:
        """What the rows have in common of which only the largest are kept."""
        if is_only_by_time:
            return time_of(row)._replace(weekday=0, hour=0), kind(row)
        return time_of(row), kind(row)

    def order(row: T) -> tuple[object, ...]:
        names = [getattr(row, field) or "" for field in named]
        return time_of(row), kind(row), -weight(row), names

    in_order = sorted(rows, key=order)
    if top is None:
        return in_order
    groups = groupby(sorted(in_order, key=lambda row: (top_group(row), -weight(row))), top_group)
    return sorted((row for _, group in groups for row in islice(group, top)), key=order)


def tidy(seconds: float) -> float:
    """A sum rounded to 14 digits, which hides the order in which its doubles were added."""
    return float(f"{seconds:.13e}")
