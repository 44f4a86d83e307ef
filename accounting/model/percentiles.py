"""Percentiles of waits, from lists of two-byte codes that can be stored and merged.

A code stands for a round length, such as 58 s or 3,600 s, within 1% of the true one.
"""

import sys
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain, pairwise, repeat

_DIGITS = (*range(100, 250, 2), *range(250, 500, 5), *range(500, 1000, 10))
# In microseconds, to beyond the span of all real times. The codes, which are stored, index this.
_LENGTHS = [*range(100), *(digits * 10**power for power in range(14) for digits in _DIGITS)]
_code = partial(bisect_right, [(a + b + 1) // 2 for a, b in pairwise(_LENGTHS)])
_WORTH_SORTING = 100  # Codes to a list, on average.


def encoded(lengths: Iterable[int]) -> bytes:
    return _packed(sorted(map(_code, lengths)))


def merged(lists: Sequence[bytes]) -> bytes:
    return lists[0] if len(lists) == 1 else _packed(sorted(_codes(b"".join(lists))))


def percentiles(lists: Sequence[bytes], fractions: Iterable[float]) -> list[float]:
    """In microseconds. Between two waits they are interpolated, as by `percentile_cont`."""
    number = sum(map(len, lists)) // 2
    if number < _WORTH_SORTING * len(lists):
        lists = [merged(lists)]
    parts = list(map(_codes, lists))

    def up_to(code: int) -> int:
        return sum(map(bisect_right, parts, repeat(code)))

    def around(rank: int) -> tuple[int, int]:
        """The codes with this rank and the next."""
        if len(parts) == 1:
            return parts[0][rank], parts[0][min(rank + 1, number - 1)]
        code = bisect_right(range(len(_LENGTHS)), rank, key=up_to)
        if up_to(code) > rank + 1:
            return code, code
        later = (part[bisect_right(part, code) :][:1] for part in parts)
        return code, min(chain.from_iterable(later), default=code)

    found = []
    for fraction in fractions:
        rank, beyond = divmod(fraction * (number - 1), 1)
        low, high = (_LENGTHS[code] for code in around(int(rank)))
        found.append(low + (high - low) * beyond)
    return found


def _codes(data: bytes) -> "array[int]":
    return _little_endian(array("H", data))


def _packed(codes: list[int]) -> bytes:
    return _little_endian(array("H", codes)).tobytes()


def _little_endian(codes: "array[int]") -> "array[int]":
    if sys.byteorder == "big":
        codes.byteswap()
    return codes
