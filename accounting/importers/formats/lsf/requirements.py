"""The memory and the GPUs that a resource requirement reserves, as in `rusage[mem=4096/task]`."""

import re
from collections import deque
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from accounting.fileio.quantities import GIB
from accounting.importers.formats.lsf.records import HostSlots, names_in, slots_in
from accounting.importers.formats.lsf.settings import BYTES_IN_UNIT, SiteSettings

_LONGEST_REQUIREMENT = 10_000  # Characters.
_RUSAGE = re.compile(r"rusage\s*+\[(?P<entries>[^\[\]]*+)\]")
_TERM = re.compile(r"(?:(?P<tasks>[0-9]{1,9}+)\s*+\*\s*+)?\{(?P<requirement>[^{}]*+)\}")
_ALTERNATIVE_TERMS = re.compile(r"\}[\s@0-9]*+\|\|")
_AMOUNT = re.compile(
    r"(?P<number>[0-9]{1,15}+(?:\.[0-9]{0,9}+)?+)(?:(?P<unit>[KMGTPE])B?)?", re.IGNORECASE
)
_METHODS = ("job", "host", "task", "slot")
_RESOURCES = ("mem", "ngpus_physical", "ngpus_excl_p", "ngpus_excl_t", "ngpus_shared", "ngpus")


class _Reservation(NamedTuple):
    """One entry of a `rusage` section."""

    amount: Fraction  # GiB for memory.
    method: str  # One of `_METHODS`: for each of what it is reserved.


class _Term(NamedTuple):
    """What a requirement asks for some of the job's tasks. Only a compound one has several."""

    tasks: int | None  # `None` is all that the terms before it leave.
    reservations: dict[str, _Reservation]  # Of "memory" and "gpu".


def reserved(
    requirement: str, tasks: list[HostSlots], settings: SiteSettings
) -> dict[str, Fraction]:
    """The whole job's `memory` and `gpu`, as far as it has any.

    Raises `ValueError` if the requirement does not tell.
    """
    if "mem" not in requirement and "ngpus" not in requirement:
        return {}
    if len(requirement) > _LONGEST_REQUIREMENT:
        raise ValueError("it is too long")
    amounts: dict[str, Fraction] = {}
    remaining = deque(tasks)
    for term in _terms(requirement, settings):
        hosts = _take(remaining, term.tasks)
        times = {"job": 1, "host": len(names_in(hosts)), "task": slots_in(hosts)}
        for name, reservation in term.reservations.items():
            amounts[name] = amounts.get(name, 0) + reservation.amount * times[reservation.method]
    return {name: amount for name, amount in amounts.items() if amount}


def _take(remaining: deque[HostSlots], tasks: int | None) -> list[HostSlots]:
    """Remove so many tasks from the front of the list, or else all, and return them."""
    wanted = slots_in(list(remaining)) if tasks is None else tasks
    taken = []
    while wanted and remaining:
        host, slots = remaining.popleft()
        if slots > wanted:
            remaining.appendleft(HostSlots(host, slots - wanted))
            slots = wanted
        taken.append(HostSlots(host, slots))
        wanted -= slots
    return taken


@lru_cache(maxsize=1024)
def _terms(requirement: str, settings: SiteSettings) -> list[_Term]:
    """The terms of `2*{...} + 8*{...}`, or the one term of a simple requirement."""
    if "{" not in requirement:
        return [_Term(None, _reservations(requirement, settings))]
    if _ALTERNATIVE_TERMS.search(requirement):
        raise ValueError("it has alternatives")
    return [
        _Term(int(tasks) if tasks else None, _reservations(simple, settings))
        for tasks, simple in _TERM.findall(requirement)
    ]


def _reservations(requirement: str, settings: SiteSettings) -> dict[str, _Reservation]:
    entries = ":".join(_RUSAGE.findall(requirement))
    written = {}
    for entry in re.split(r"[,:]|\|\|", entries):
        name, _, value = entry.partition("=")
        if name.strip() in _RESOURCES:
            written[name.strip()] = value.strip()
    if written and "||" in entries:
        raise ValueError("it has alternatives")

    method = "task" if settings.reserves_per_task else "host"
    reservations = {}
    if "mem" in written:
        reservations["memory"] = _reservation(
            written.pop("mem"), method, settings.memory_unit or "M"
        )
    if "ngpus_physical" in written:  # As `bsub -gpu` asks for them, whatever the cluster's method.
        reservations["gpu"] = _reservation(written["ngpus_physical"], "host")
    elif written:
        of_each_kind = (_reservation(value, method) for value in written.values())
        reservations["gpu"] = max(of_each_kind)
    return reservations


def _reservation(value: str, default_method: str, memory_unit: str | None = None) -> _Reservation:
    """Read `2`, `4G/task` or `(400 200)`. Of the phases in brackets, the largest counts."""
    phases, _, method = value.partition("/")
    method = method.strip().lower() or default_method
    if method not in _METHODS:
        raise ValueError(f"there is no method {method[:40]!r}")
    amounts = []
    for phase in phases.strip("() ").split() or [""]:
        written = _AMOUNT.fullmatch(phase)
        if written is None:
            raise ValueError(f"{phase[:40]!r} is no amount")
        amount = Fraction(written["number"])
        if memory_unit:
            amount *= Fraction(BYTES_IN_UNIT[(written["unit"] or memory_unit).upper()], GIB)
        amounts.append(amount)
    return _Reservation(max(amounts), "task" if method == "slot" else method)
