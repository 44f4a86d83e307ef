"""A job's amounts, from Slurm's TRES lists and from the columns that came before them.

TRES are Slurm's "trackable resources", listed as in `cpu=2,mem=4G,gres/gpu=1`.
"""

import re
from fractions import Fraction
from functools import cache, lru_cache
from typing import NamedTuple

from accounting.fileio.problems import Note
from accounting.model.amounts import MAX_SLOTS, billionths, encode_resources

# What Slurm prints for a count that it does not have.
UNSET_COUNTS = ("none", "-1", "-2", str(2**64 - 2), str(2**64 - 1))

_SIZE = re.compile(r"(?P<number>\d{1,20}(?:[.,]\d{1,20})?)\s*(?P<unit>[kmgtp]?)(?:i?b)?")
_UNIT_FACTORS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40, "p": 2**50}
_REQ_MEM = re.compile(r"(?P<size>\d{1,20}(?:[.,]\d{1,20})?[kmgtp]?)(?P<per>[nc]?)")
_GRES = re.compile(r"([^,]{1,99}):(\d+)(?=,|$)")
_SOME_GPUS = re.compile(r"gres/gpu(?::[^=,]{1,99})?=[1-9]", re.IGNORECASE)
_GPU_PLUGIN_ID = "7696487"  # Some releases print this in AllocGRES in place of the name.
_SIZES = ("mem", "bb", "fs", "gpumem")  # These are in MiB unless they have a unit. Others count.
_LONGEST_CACHED_TEXT = 1000

# Slurm flags memory that is per CPU by its top bit, of 32 or of 64. These are those bits in GiB.
_PER_CPU_FLAGS = (Fraction(2**31, 1024), Fraction(2**63, 1024))
_MAX_GIB_OF_A_NODE = 64 * 1024
_MAX_GIB_FOR_ONE_CPU = 4 * 1024
_MAX_GIB_PER_CPU_OF_A_HUGE_JOB = 256

_FROM_REQUEST = Note(
    "Jobs that ran with no AllocTRES, and are billed their ReqTRES where no other column says "
    "what they held: {}."
)
_NO_AMOUNTS = Note("Jobs that ran, but give no amounts, and so bill nothing: {}.")
_NO_MEMORY = Note("Jobs whose memory cannot be told from the export, and is not counted: {}.")
_GPUS_ONLY_REQUESTED = Note(
    "Jobs that ran and asked for GPUs, but have none in AllocTRES, and so are billed none: {}."
)


class OlderColumns(NamedTuple):
    """The cells that give amounts apart from TRES."""

    cpus: str
    requested_cpus: str
    memory: str
    node_count: str
    gres: str


class JobAmounts(NamedTuple):
    """A job's slots and resources as a description keeps them, and warnings about them."""

    slots: int
    resources: str | None
    notes: tuple[Note, ...]


def amounts_of(allocated: str, requested: str, older: OlderColumns | None, ran: bool) -> JobAmounts:
    """What a job held, or what it asked for if it did not run. `older` stands in for AllocTRES."""
    length = len(allocated) + len(requested)
    if older is not None:
        length += sum(map(len, older))
    if length > _LONGEST_CACHED_TEXT:
        return _amounts_of(allocated, requested, older, ran)
    return _cached_amounts_of(allocated, requested, older, ran)


def count_in(tres: str, name: str) -> str:
    """The text that a TRES list has for one resource. It is empty if the list lacks that."""
    match = _entry_pattern(name).search("," + tres)
    return match["count"] if match else ""


@cache
def _entry_pattern(name: str) -> re.Pattern[str]:
    # A comma before a digit is a decimal comma.
    return re.compile(rf", ?{name}=(?P<count>[^,]*(?:,\d\d?[a-z]?\b)?)", re.IGNORECASE)


def _amounts_of(
    allocated: str, requested: str, older: OlderColumns | None, ran: bool
) -> JobAmounts:
    """A job's slots and resources: what it was allocated, or what it asked for if it never ran.

    The notes say what is missing or doubtful. Only a job that ran gets any.
    """
    notes: list[Note] = []
    if requested and not ran:
        amounts = _parse_tres(requested)
    elif amounts := _parse_tres(allocated):
        if _SOME_GPUS.search(requested) and not _SOME_GPUS.search(allocated):
            notes.append(_GPUS_ONLY_REQUESTED)
    else:
        amounts = _without_alloc_tres(requested, older, notes)

    if _has_per_cpu_flag(amounts):
        if memory := _memory_from_flagged(amounts.pop("memory"), amounts):
            amounts["memory"] = memory
        else:
            notes.append(_NO_MEMORY)
    if not amounts:
        notes.append(_NO_AMOUNTS)
    return JobAmounts(
        slots=billionths(amounts.get("cpu", 0), "cpu", MAX_SLOTS),
        resources=encode_resources(amounts) if amounts else None,
        notes=tuple(notes) if ran else (),
    )


_cached_amounts_of = lru_cache(maxsize=4096)(_amounts_of)  # Jobs come in few shapes.


def _without_alloc_tres(
    requested: str, older: OlderColumns | None, notes: list[Note]
) -> dict[str, Fraction]:
    """The amounts from the older columns, and from ReqTRES where those say nothing.

    Adds its warnings to `notes`.
    """
    amounts = _parse_tres(requested)
    if amounts:
        notes.append(_FROM_REQUEST)
    if older is None:
        return amounts
    amounts |= _older_counts(older, has_cpus="cpu" in amounts)
    if older.memory:
        if memory := _memory_from_req_mem(older.memory, amounts):
            amounts["memory"] = memory
        elif "memory" not in amounts:
            notes.append(_NO_MEMORY)
    return amounts


def _parse_tres(tres: str) -> dict[str, Fraction]:
    """The amounts of a list such as `cpu=2,mem=4G`, under the ledger's names and in its units."""
    amounts: dict[str, Fraction] = {}
    # A comma before a digit is a decimal comma.
    for entry in filter(None, re.split(r",(?!\d)", tres.lower())):
        name, _, value = entry.rpartition("=")
        name, value = name.strip(), value.strip()
        # Energy is what was used in all, not an amount that is held.
        if name == "energy" or (name and value in UNSET_COUNTS):
            continue
        name = name.removeprefix("gres/")
        amount = _parse_amount(name, value)
        if not name or amount is None:
            raise ValueError(f"{entry[:40]!r} is not a resource such as cpu=4 or mem=8G")
        amounts["memory" if name == "mem" else name] = amount
    return amounts


def _parse_amount(name: str, value: str) -> Fraction | None:
    """A count, or a size in GiB. `None` if the value is neither."""
    match = _SIZE.fullmatch(value)
    if not match:
        return None
    number = Fraction(match["number"].replace(",", "."))
    if name.partition("/")[0] in _SIZES:
        return number * _UNIT_FACTORS[match["unit"] or "m"] / _UNIT_FACTORS["g"]
    return number * _UNIT_FACTORS[match["unit"]]


def _older_counts(older: OlderColumns, has_cpus: bool) -> dict[str, Fraction]:
    """The CPUs, nodes and devices. ReqCPUS counts only where nothing else gives CPUs."""
    entries = []
    if older.cpus.strip("0"):
        entries.append(f"cpu={older.cpus}")
    elif older.requested_cpus and not has_cpus:
        entries.append(f"cpu={older.requested_cpus}")
    if older.node_count.strip("0"):
        entries.append(f"node={older.node_count}")
    for name, count in _GRES.findall(older.gres):
        entries.append(f"gres/{name.replace(_GPU_PLUGIN_ID, 'gpu')}={count}")
    return _parse_tres(",".join(entries))


def _memory_from_req_mem(text: str, amounts: dict[str, Fraction]) -> Fraction | None:
    """The job's memory from ReqMem, which is for each node (`n`), each CPU (`c`) or in all."""
    match = _REQ_MEM.fullmatch(text.lower())
    if not match:
        return None
    memory = _parse_amount("mem", match["size"]) or Fraction(0)
    if not match["per"]:
        return memory
    if memory <= _MAX_GIB_OF_A_NODE:
        return memory * amounts.get("node" if match["per"] == "n" else "cpu", 0)
    if match["size"].endswith(("t", "p")):
        return None  # In so large a unit, little but the flag is left.
    return _memory_from_flagged(memory, amounts)


def _has_per_cpu_flag(amounts: dict[str, Fraction]) -> bool:
    """Whether a job's memory is a flagged figure.

    The largest machines really have as much as the flag, so it depends on the job's CPUs.
    """
    memory = amounts.get("memory", 0)
    is_believable = memory <= amounts.get("cpu", 0) * _MAX_GIB_PER_CPU_OF_A_HUGE_JOB
    return memory >= min(_PER_CPU_FLAGS) and not is_believable


def _memory_from_flagged(memory: Fraction, amounts: dict[str, Fraction]) -> Fraction | None:
    """The job's memory from a flagged figure. `None` if the flag does not explain it."""
    for flag in _PER_CPU_FLAGS:
        per_cpu = memory - flag
        if 0 < per_cpu < _MAX_GIB_FOR_ONE_CPU:
            return per_cpu * amounts.get("cpu", 0)
    return None
