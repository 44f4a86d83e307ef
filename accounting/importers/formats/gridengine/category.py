"""What a job asked for, as its category says: `-q all.q -l h_rt=600,h_vmem=2G -pe smp 4`."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from accounting.fileio.quantities import GIB
from accounting.model.amounts import MAX_SLOTS

# Of each, the first that a job has counts. What it reserves goes before what only limits it.
_MEMORY_NAMES = ("m_mem_free", "mem_free", "virtual_free", "h_rss", "h_vmem", "s_rss", "s_vmem")
_GPU_NAMES = ("gpu", "gpus", "ngpu", "ngpus", "gpu_card", "nvidia_gpu")
_TIME_NAMES = ("h_rt", "s_rt")
_NO_AMOUNT = ("infinity", "false")

_LONGEST_CACHED = 1000  # Characters.
_NUMBER = r"[0-9]{1,20}+(?:\.[0-9]{0,20}+)?+"
_MEMORY = re.compile(rf"(?P<number>{_NUMBER})(?P<unit>[kKmMgGtT]?)")
_GPUS = re.compile(rf"(?P<number>{_NUMBER})(?:\(.*)?")  # Univa may name them, as in `2(gpu0|gpu1)`.
_SECONDS = re.compile(_NUMBER)
_CLOCK = re.compile(r"(?P<hours>[0-9]{0,9}):(?P<minutes>[0-9]{0,9}):(?P<seconds>[0-9]{0,9})")
_BYTES_IN_UNIT: dict[str, int] = {
    "": 1,
    **{letter: 1000**power for power, letter in enumerate("kmgt", 1)},
    **{letter: 1024**power for power, letter in enumerate("KMGT", 1)},
}

_Requests = Mapping[str, Mapping[str, str]]  # Values by their scope, and then by their name.


class Asked(NamedTuple):
    """The amounts of a whole job. One that it did not ask for is 0."""

    memory: Fraction  # In GiB.
    gpus: Fraction
    time_limit: Fraction  # In seconds.
    unreadable: tuple[str, ...]  # What those are called that are 0 only for a fault.


def asked_in(category: str, slots: int) -> Asked:
    """What a job with this category and so many slots has."""
    read = _cached_asked if len(category) <= _LONGEST_CACHED else _asked
    return read(category, slots)


def _asked(category: str, slots: int) -> Asked:
    requests = _hard_requests(category)
    unreadable = []

    def checked(what: str, total_of: Callable[[_Requests, int], Fraction]) -> Fraction:
        with suppress(ValueError):
            total = total_of(requests, slots)
            if total <= MAX_SLOTS:
                return total
        unreadable.append(what)
        return Fraction(0)

    memory = checked("memory", _total_memory)
    gpus = checked("GPUs", _total_gpus)
    time_limit = checked("time", _time_limit)
    return Asked(memory, gpus, time_limit, tuple(unreadable))


_cached_asked = lru_cache(maxsize=4096)(_asked)  # Categories exist because jobs are much alike.


def _total_memory(requests: _Requests, slots: int) -> Fraction:
    for_each_slot = _first(requests["global"], _MEMORY_NAMES, _gib)
    return for_each_slot * slots or _total_of_scopes(requests, slots, _MEMORY_NAMES, _gib)


def _total_gpus(requests: _Requests, slots: int) -> Fraction:
    """A cluster may count them for each slot, but its file does not say so."""
    for_the_job = _first(requests["global"], _GPU_NAMES, _gpus)
    return for_the_job or _total_of_scopes(requests, slots, _GPU_NAMES, _gpus)


def _time_limit(requests: _Requests, _slots: int) -> Fraction:
    return _first(requests["global"], _TIME_NAMES, _seconds)


def _total_of_scopes(
    requests: _Requests, slots: int, names: tuple[str, ...], read: Callable[[str], Fraction]
) -> Fraction:
    """What a job asked for its first slot, and for each of the others, added up."""
    for_others = _first(requests["slave"], names, read) * max(slots - 1, 0)
    return _first(requests["master"], names, read) + for_others


def _hard_requests(category: str) -> _Requests:
    """The values after `-l`, by their scope and their name. A soft request is only a wish."""
    requests: defaultdict[str, dict[str, str]] = defaultdict(dict)
    scope, is_hard, option = "global", True, ""
    for word in category.split():
        if word in ("-hard", "-soft"):
            is_hard = word == "-hard"
        elif option == "-scope":
            scope, is_hard = word, True
        elif option == "-l" and is_hard:
            for request in word.split(","):
                name, _, value = request.partition("=")
                requests[scope][name.lower()] = value
        option = word
    return requests


def _first(
    requests: Mapping[str, str], names: tuple[str, ...], read: Callable[[str], Fraction]
) -> Fraction:
    """The amount of the first of these resources that has one, or else 0."""
    for name in names:
        if name in requests and requests[name].lower() not in _NO_AMOUNT:
            amount = read(requests[name])
            if amount:
                return amount
    return Fraction(0)


def _gib(text: str) -> Fraction:
    written = _matched(_MEMORY, text)
    return Fraction(written["number"]) * _BYTES_IN_UNIT[written["unit"]] / GIB


def _gpus(text: str) -> Fraction:
    return Fraction(_matched(_GPUS, text)["number"])


def _seconds(text: str) -> Fraction:
    if _SECONDS.fullmatch(text):
        return Fraction(text)
    hours, minutes, seconds = (int(part or 0) for part in _matched(_CLOCK, text).groups())
    return Fraction(hours * 3600 + minutes * 60 + seconds)


def _matched(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    match = pattern.fullmatch(text)
    if match is None:
        raise ValueError(f"{text[:40]!r} is no amount")
    return match
