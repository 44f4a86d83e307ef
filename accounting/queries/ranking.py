"""The order of a question's rows, and keeping the largest."""

from collections.abc import Callable, Iterable
from datetime import date
from itertools import groupby, islice
from typing import TypeVar

from accounting.queries.scope import GroupKey
from accounting.results import Usage, Waits

T = TypeVar("T", Usage, Waits)

_NAMES = [field for field in GroupKey.__struct_fields__ if field not in ("period", "size")]


def ranked(
    rows: Iterable[T], kind: Callable[[T], str], weight: Callable[[T], float], top: int | None
) -> list[T]:
    """The rows in order: by period, then by kind, then the largest first, then by name.

    With `top`, only so many are kept of each period and kind.
    """

    def order(row: T) -> tuple[object, ...]:
        names = [getattr(row, field) or "" for field in _NAMES]
        return row.period or date.min, kind(row), -weight(row), names

    runs = groupby(sorted(rows, key=order), lambda row: (row.period, kind(row)))
    return [row for _, run in runs for row in islice(run, top)]


def tidy(seconds: float) -> float:
    """A sum rounded to 14 digits, which hides the order in which its doubles were added."""
    return float(f"{seconds:.13e}")
