"""What capacity offers: at an instant, and over a stretch of time."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence

from accounting.model.allocation import Capacity
from accounting.model.amounts import decode_resources

Place = tuple[str, str | None]  # A source, and one of its pools or all of them.


def amounts_of(slots: int | None, resources: str | None) -> dict[str, int]:
    return {"slots": slots or 0, **dict(decode_resources(resources or "{}"))}


def offered_at(offers: Sequence[Capacity], at: int) -> dict[str, int]:
    """In billionths. It is empty before the first offer."""
    number = bisect_right(offers, at, key=_since)
    return amounts_of(*offers[number - 1][2:]) if number else {}


def offered_over(offers: Sequence[Capacity], start: int, end: int) -> Counter[str]:
    """In billionths times microseconds."""
    total: Counter[str] = Counter()
    first, stop = bisect_right(offers, start, key=_since), bisect_right(offers, end, key=_since)
    for number in range(max(first - 1, 0), stop):
        until = _since(offers[number + 1]) if number + 1 < stop else end
        if (length := until - max(_since(offers[number]), start)) > 0:
            for name, amount in amounts_of(*offers[number][2:]).items():
                total[name] += amount * length
    return total


def _since(offer: Capacity) -> int:
    return offer.since or 0
