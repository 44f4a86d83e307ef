"""Percentiles of waits, from tallies of two-byte codes that can be stored and merged.

A code stands for a round length, such as 58 s or 3,600 s, within 1% of the true one. A tally is
its sorted codes. Where that is shorter, it is each code once, then four-byte running counts from 0,
then a spare byte that tells the two forms apart. So none is longer than 16 kB.
"""

import sys
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate, pairwise, repeat
from operator import getitem, sub

_DIGITS = (*range(100, 250, 2), *range(250, 500, 5), *range(500, 1000, 10))
# In microseconds, to beyond the span of all real times. The codes, which are stored, index this.
_LENGTHS = [*range(100), *(digits * 10**power for power in range(14) for digits in _DIGITS)]
_code = partial(bisect_right, [(a + b + 1) // 2 for a, b in pairwise(_LENGTHS)])
_FEW = 500  # So many codes are always listed one by one.
_WORTH_SORTING = 200  # Bytes to a tally, on average.


def encoded(lengths: Sequence[int]) -> bytes:
    codes = map(_code, lengths)
    return _packed("H", sorted(codes)) if len(lengths) <= _FEW else _tally(Counter(codes))


def merged(tallies: Sequence[bytes]) -> bytes:
    if len(tallies) == 1:
        return tallies[0]
    listed = _unpacked("H", b"".join(it for it in tallies if len(it) % 2 == 0))
    counted = [_read(it) for it in tallies if len(it) % 2]
    if len(listed) <= _FEW and not counted:
        return _packed("H", sorted(listed))
    counts = Counter(listed)
    for codes, running in counted:
        for code, number in zip(codes, map(sub, running[1:], running), strict=True):
            counts[code] = counts.get(code, 0) + number
    return _tally(counts)


def percentiles(tallies: Sequence[bytes], fractions: Iterable[float]) -> list[float]:
    """In microseconds. Between two waits they are interpolated, as by `percentile_cont`."""
    if sum(map(len, tallies)) < _WORTH_SORTING * len(tallies):
        tallies = [merged(tallies)]
    lists, counts = zip(*map(_read, filter(None, tallies)), strict=True)
    number = sum(it[-1] for it in counts)

    def up_to(code: int) -> int:
        return sum(map(getitem, counts, map(bisect_right, lists, repeat(code))))

    def at(rank: int) -> int:
        if len(lists) == 1:
            return int(lists[0][bisect_right(counts[0], rank) - 1])
        return bisect_right(range(len(_LENGTHS)), rank, key=up_to)

    found = []
    for fraction in fractions:
        rank, beyond = divmod(fraction * (number - 1), 1)
        low = high = at(int(rank))
        if beyond and up_to(low) == rank + 1:
            later = (it[bisect_right(it, low) :][:1] for it in lists)
            high = min(code for own in later for code in own)
        found.append(_LENGTHS[low] + (_LENGTHS[high] - _LENGTHS[low]) * beyond)
    return found


def _tally(counts: Counter[int]) -> bytes:
    if counts.total() <= max(_FEW, 3 * len(counts)):
        return _packed("H", sorted(counts.elements()))
    codes = sorted(counts)
    running = accumulate(map(counts.__getitem__, codes), initial=0)
    return _packed("H", codes) + _packed("I", running) + b"\0"


def _read(tally: bytes) -> tuple[Sequence[int], Sequence[int]]:
    """Its codes, and for each number of them, how many waits those stand for."""
    if len(tally) % 2 == 0:
        return _unpacked("H", tally), range(len(tally) // 2 + 1)
    middle = (len(tally) - 5) // 3
    return _unpacked("H", tally[:middle]), _unpacked("I", tally[middle:-1])


def _unpacked(kind: str, data: bytes) -> "array[int]":
    return _little_endian(array(kind, data))


def _packed(kind: str, numbers: Iterable[int]) -> bytes:
    return _little_endian(array(kind, numbers)).tobytes()


def _little_endian(numbers: "array[int]") -> "array[int]":
    if sys.byteorder == "big":
        numbers.byteswap()
    return numbers
