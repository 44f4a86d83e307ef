"""A job's amounts, from Slurm's TRES lists and from the columns that came before them."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from accounting.importers.items import Note
from accounting.model.amounts import MAX_SLOTS, billionths, encode_resources

# What Slurm prints for a count that it does not have.
_NO_COUNTS = ("none", "-1", "-2", str(2**64 - 2), str(2**64 - 1))

_SIZE = re.compile(r"(\d{1,20}(?:[.,]\d{1,20})?)\s*([kmgtp]?)(?:i?b)?")
_REQ_MEM = re.compile(r"(\d{1,20}(?:[.,]\d{1,20})?[kmgtp]?)([nc]?)")
_GRES = re.compile(r"([^,]{1,99}):(\d+)(?=,|$)")
_GPUS = re.compile(r"gres/gpu(?::[^=,]{1,99})?=[1-9]", re.IGNORECASE)
_GPU_PLUGIN_ID = "7696487"  # Some releases print this in AllocGRES in place of the name.
_IN_MEBIBYTES = ("mem", "bb", "fs", "gpumem")
# Slurm marks memory that is per CPU by its top bit, of 32 or of 64. These are in GiB.
_PER_CPU_FLAGS = (Fraction(2**31, 1024), Fraction(2**63, 1024))
_MOST_GIB_OF_A_NODE = 64 * 1024
_MOST_GIB_FOR_ONE_CPU = 4 * 1024
_MOST_GIB_PER_CPU_OF_A_HUGE_JOB = 256
_LONGEST_CACHED = 1000

_FROM_REQUEST = Note(
    "Jobs that ran with no AllocTRES, and are billed their ReqTRES where no other column says "
    "what they held: {}."
)
_NO_AMOUNTS = Note("Jobs that ran, but give no amounts, and so bill nothing: {}.")
_NO_MEMORY = Note("Jobs whose memory cannot be told from the export, and is not counted: {}.")
_GPUS_ONLY_ASKED = Note(
    "Jobs that ran and asked for GPUs, but have none in AllocTRES, and so are billed none: {}."
)


class OlderColumns(NamedTuple):
    """The cells that give amounts apart from TRES."""

    cpus: str = ""
    asked_cpus: str = ""
    memory: str = ""
    nodes: str = ""
    gres: str = ""


class Amounts(NamedTuple):
    slots: int
    resources: str | None
    notes: tuple[Note, ...]


def amounts_of(allocated: str, requested: str, older: OlderColumns | None, ran: bool) -> Amounts:
    """What a job held, or what it asked for if it did not run. `older` stands in for AllocTRES."""
    length = len(allocated) + len(requested) + (sum(map(len, older)) if older else 0)
    find = _amounts if length > _LONGEST_CACHED else _cached_amounts
    return find(allocated, requested, older, ran)


def _amounts(allocated: str, requested: str, older: OlderColumns | None, ran: bool) -> Amounts:
    notes = []
    if requested and not ran:
        amounts = _listed(requested)
    elif amounts := _listed(allocated):
        if _GPUS.search(requested) and not _GPUS.search(allocated):
            notes.append(_GPUS_ONLY_ASKED)
    else:
        amounts = _listed(requested)
        if amounts:
            notes.append(_FROM_REQUEST)
        if older:
            amounts |= _counts(older, has_cpus="cpu" in amounts)
        if older and older.memory:
            if memory := _req_mem(older.memory, amounts):
                amounts["memory"] = memory
            elif "memory" not in amounts:
                notes.append(_NO_MEMORY)
    if _is_flagged(amounts.get("memory", Fraction(0)), amounts):
        if memory := _without_flag(amounts.pop("memory"), amounts):
            amounts["memory"] = memory
        else:
            notes.append(_NO_MEMORY)
    if not amounts:
        notes.append(_NO_AMOUNTS)
    return Amounts(
        slots=billionths(amounts.get("cpu", 0), "cpu", MAX_SLOTS),
        resources=encode_resources(amounts) if amounts else None,
        notes=tuple(notes) if ran else (),
    )


_cached_amounts = lru_cache(maxsize=4096)(_amounts)


def _listed(tres: str) -> dict[str, Fraction]:
    """The amounts of a list such as `cpu=2,mem=4G`, under the ledger's names and in its units."""
    amounts: dict[str, Fraction] = {}
    # A comma before a digit is a decimal comma.
    for entry in filter(None, re.split(r",(?!\d)", tres.lower())):
        name, _, value = map(str.strip, entry.rpartition("="))
        # Energy is what was used in all, not an amount that is held.
        if name == "energy" or (name and value in _NO_COUNTS):
            continue
        name = name.removeprefix("gres/")
        if not name or (amount := _amount(name, value)) is None:
            raise ValueError(f"{entry[:40]!r} is not a resource such as cpu=4 or mem=8G")
        amounts["memory" if name == "mem" else name] = amount
    return amounts


def _amount(name: str, value: str) -> Fraction | None:
    """A count, or a size in GiB. `None` if the value is neither."""
    if not (size := _SIZE.fullmatch(value)):
        return None
    number, unit = Fraction(size[1].replace(",", ".")), size[2]
    if name.partition("/")[0] in _IN_MEBIBYTES:
        return number * Fraction(1024) ** ("kmgtp".index(unit or "m") - 2)
    return number * Fraction(1024) ** ("kmgtp".index(unit) + 1 if unit else 0)


def _counts(older: OlderColumns, has_cpus: bool) -> dict[str, Fraction]:
    """The CPUs, nodes and devices. ReqCPUS counts only where nothing else gives CPUs."""
    entries = []
    if older.cpus.strip("0"):
        entries.append(f"cpu={older.cpus}")
    elif older.asked_cpus and not has_cpus:
        entries.append(f"cpu={older.asked_cpus}")
    if older.nodes.strip("0"):
        entries.append(f"node={older.nodes}")
    for name, count in _GRES.findall(older.gres):
        entries.append(f"gres/{name.replace(_GPU_PLUGIN_ID, 'gpu')}={count}")
    return _listed(",".join(entries))


def _req_mem(text: str, amounts: dict[str, Fraction]) -> Fraction | None:
    """The job's memory from ReqMem, which is for each node (`n`), each CPU (`c`) or in all."""
    if not (match := _REQ_MEM.fullmatch(text.lower())):
        return None
    size, each = match.groups()
    memory = _amount("mem", size) or Fraction(0)
    if not each:
        return memory
    if memory > _MOST_GIB_OF_A_NODE and size.endswith(("t", "p")):
        return None  # In so large a unit, little but the flag is left.
    if memory > _MOST_GIB_OF_A_NODE:
        return _without_flag(memory, amounts)
    return memory * amounts.get("node" if each == "n" else "cpu", 0)


def _is_flagged(memory: Fraction, amounts: dict[str, Fraction]) -> bool:
    """Whether a job's total has the per-CPU flag. The largest machines really have as much."""
    is_believable = memory <= amounts.get("cpu", 0) * _MOST_GIB_PER_CPU_OF_A_HUGE_JOB
    return memory >= min(_PER_CPU_FLAGS) and not is_believable


def _without_flag(memory: Fraction, amounts: dict[str, Fraction]) -> Fraction | None:
    """The job's memory from a flagged figure. `None` if the flag does not explain it."""
    for flag in _PER_CPU_FLAGS:
        per_cpu = memory - flag
        if 0 < per_cpu < _MOST_GIB_FOR_ONE_CPU:
            return per_cpu * amounts.get("cpu", 0)
    return None
