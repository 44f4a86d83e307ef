"""What a job held, or asked for: its CPUs, memory, GPUs and nodes.

A record can give each amount in several ways. Where the job was placed goes before what it asked
for, and a way that is not needed is not read, so a fault in it costs nothing.

    exec_vnode=(n1:ncpus=4:mem=8gb)+(n2[0]:ngpus=1+n2[1]:ncpus=2)    PBS Pro
    exec_host=n1/0*4+n2/0*2                                          PBS Pro
    exec_host=n1/0+n1/1+n2/0-3,7  exec_gpus=n2-gpu/0                 Torque
    Resource_List.select=2:ncpus=4:ngpus=1+1:mem=8gb                 PBS Pro
    Resource_List.nodes=2:ppn=4:gpus=1+n3  Resource_List.procs=8     Torque
"""

import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from accounting.fileio.quantities import GIB
from accounting.importers.formats.pbs.records import Fields
from accounting.importers.items import Note
from accounting.model.amounts import MAX_AMOUNT, MAX_SLOTS, billionths, encode_resources
from accounting.model.description import MAX_NODES, encode_nodes

_SIZE = re.compile(
    r"(?P<whole>[0-9]{1,24})(?P<fraction>\.[0-9]{1,12})?(?P<prefix>[kmgtp]?)(?P<unit>[bw]?)"
)
_PREFIXES = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40, "p": 2**50}
_BYTES_IN_A_WORD = 8
_VNODE_NAME = re.compile(r"[(+]([^():+\[]++)")
_ON_VNODES = {name: re.compile(rf":{name}=([^:+)]*)") for name in ("ncpus", "mem", "ngpus")}
# PBS has no resource for a GPU's model, and these are the names that sites give theirs.
_MODEL_IN_SELECT = re.compile(r"gpu_(?:type|model)=([^:+]*)")
_MODEL = re.compile(r"[\w.-]{1,64}", re.ASCII)

_NO_CPUS = Note("Records of runs that give no CPUs, and so bill none: {}.")
_NO_MEMORY = Note("Records whose memory is not a size such as 8gb, and is not counted: {}.")
_UNKNOWN_GPUS = Note(
    "Records that name GPUs only in Resource_List.gpu, whose meaning is the site's own, and so "
    "bill none: {}."
)


class JobAmounts(NamedTuple):
    """A job's slots, resources and nodes as a description keeps them, and warnings about them."""

    slots: int
    resources: str | None
    nodes: str | None
    notes: list[Note]


class _Chunk(NamedTuple):
    """One part of a request, such as `2:ppn=4`: so many times the same values."""

    times: int
    values: dict[str, str]


def amounts_of(fields: Fields, *, ran: bool) -> JobAmounts:
    """The amounts that a record gives. Raises `ValueError` if a count cannot be read."""
    notes = []
    cpus, gpus = _cpus(fields), _gpus(fields)
    if ran and not cpus:
        notes.append(_NO_CPUS)
    if not gpus and fields.get("Resource_List.gpu", "0") != "0":
        notes.append(_UNKNOWN_GPUS)
    try:
        memory = _memory(fields, cpus)
    except ValueError:
        memory = 0
        notes.append(_NO_MEMORY)

    hosts = _hosts(fields) if ran else set()
    node_count = len(hosts) or _nodes_requested(fields)
    model = _gpu_model(fields) if gpus else None
    return JobAmounts(
        slots=billionths(cpus, "the number of CPUs", MAX_SLOTS),
        resources=_encoded(cpus, memory, gpus, model, node_count),
        nodes=encode_nodes(hosts) if 0 < len(hosts) <= MAX_NODES else None,
        notes=notes,
    )


def size_in_bytes(text: str) -> int:
    """A size such as `512mb`, `4kw` or `1024`. Raises `ValueError` if it is none."""
    match = _SIZE.fullmatch(text.lower())
    if match is None:
        raise ValueError(f"{text[:40]!r} is not a size")
    factor = _PREFIXES[match["prefix"]] * (_BYTES_IN_A_WORD if match["unit"] == "w" else 1)
    size = int(match["whole"]) * factor
    if match["fraction"]:
        size += round(Fraction(match["fraction"]) * factor)
    return size


def _cpus(fields: Fields) -> int:
    if on_vnodes := _on_vnodes(fields, "ncpus"):
        return sum(_count(value, "ncpus in exec_vnode") for value in on_vnodes)
    if on_hosts := _slots_in(fields, "exec_host"):
        return on_hosts
    if "Resource_List.select" in fields:
        return _requested(fields, "ncpus") or _total(fields, "select", "ncpus", default=1)
    # Torque goes by `nodes` and `procs`. Its `ncpus` is often just the queue's default.
    on_nodes = _total(fields, "nodes", "ppn", default=1)
    return on_nodes + _requested(fields, "procs") or _requested(fields, "ncpus")


def _gpus(fields: Fields) -> int:
    return (
        sum(_count(value, "ngpus in exec_vnode") for value in _on_vnodes(fields, "ngpus"))
        or _slots_in(fields, "exec_gpus")
        or _total(fields, "nodes", "gpus")
        or _requested(fields, "ngpus")
        or _total(fields, "select", "ngpus")
        # The rest are spellings of single sites, which Open XDMoD reads too.
        or _total(fields, "nodes", "gpu")
        or _requested(fields, "gpus")
        or _total(fields, "nodect", "gpus")
        or _total(fields, "nodect", "gpu")
    )


def _memory(fields: Fields, cpus: int) -> int:
    """The memory of the whole job, in bytes."""
    memory = (
        sum(map(size_in_bytes, _on_vnodes(fields, "mem")))
        or size_in_bytes(fields.get("Resource_List.mem", "0"))
        or sum(
            chunk.times * size_in_bytes(chunk.values.get("mem", "0"))
            for chunk in _chunks(fields.get("Resource_List.select", ""))
        )
        or cpus * size_in_bytes(fields.get("Resource_List.pmem", "0"))  # That is for each process.
    )
    if memory > MAX_AMOUNT * GIB:
        raise ValueError("the memory is over the limit")
    return memory


def _gpu_model(fields: Fields) -> str | None:
    """The model of GPU that the job asked for, if it named just one."""
    models = {
        *_MODEL_IN_SELECT.findall(fields.get("Resource_List.select", "")),
        fields.get("Resource_List.gpu_type", ""),
        fields.get("Resource_List.gpu_model", ""),
    } - {"", "any", "none"}
    if len(models) != 1:
        return None
    [model] = models
    return model if _MODEL.fullmatch(model) else None


def _hosts(fields: Fields) -> set[str]:
    if exec_host := fields.get("exec_host"):
        return {part.partition("/")[0] for part in exec_host.split("+")}
    return set(_VNODE_NAME.findall(fields.get("exec_vnode", "")))


def _nodes_requested(fields: Fields) -> int:
    for name in ("nodect", "select", "nodes"):
        if chunks := _chunks(fields.get(f"Resource_List.{name}", "")):
            return sum(chunk.times for chunk in chunks)
    return 0


def _on_vnodes(fields: Fields, name: str) -> list[str]:
    """Each amount of one resource in `exec_vnode`."""
    return _ON_VNODES[name].findall(fields.get("exec_vnode", ""))


def _slots_in(fields: Fields, name: str) -> int:
    """How many CPUs or GPUs a list such as `n1/0*4+n2/0-3,7` names."""
    if not fields.get(name):
        return 0
    total = 0
    for part in fields[name].split("+"):
        _host, _, indices = part.partition("/")
        for entry in indices.split(","):
            if "*" in entry:
                _index, _, count = entry.partition("*")
                total += _count(count, f"a count in {name}")
            elif "-" in entry:
                first, last = (_count(end, f"an index in {name}") for end in entry.split("-", 1))
                if last < first:
                    raise ValueError(f"the range {entry!r} in {name} runs backward")
                total += last - first + 1
            else:
                total += 1
    return total


def _requested(fields: Fields, name: str) -> int:
    field = f"Resource_List.{name}"
    return _count(fields[field], field) if field in fields else 0


def _total(fields: Fields, request: str, name: str, default: int = 0) -> int:
    """The sum of one count over the chunks of a request. `default` is for a chunk that has none."""
    total = 0
    for chunk in _chunks(fields.get(f"Resource_List.{request}", "")):
        count = default
        if name in chunk.values:
            count = _count(chunk.values[name], f"{name} in Resource_List.{request}")
        total += chunk.times * count
    return total


@lru_cache(maxsize=64)
def _chunks(request: str) -> tuple[_Chunk, ...]:
    chunks = []
    for text in filter(None, request.partition("#")[0].split("+")):  # As in `2:ppn=4#excl`.
        words = text.split(":")
        first_word = words[0]
        values = dict(word.split("=", 1) for word in words if "=" in word)
        # The first word may also be a host's name, or a value.
        times = _count(first_word, "a number of chunks") if first_word.isdigit() else 1
        chunks.append(_Chunk(times, values))
    return tuple(chunks)


def _count(text: str, field: str) -> int:
    if not (text.isdigit() and text.isascii() and len(text) <= 9):
        raise ValueError(f"{field} is {text[:40]!r}, which is not a count of up to 9 digits")
    return int(text)


@lru_cache(maxsize=4096)  # Jobs come in few shapes.
def _encoded(cpus: int, memory: int, gpus: int, model: str | None, node_count: int) -> str | None:
    amounts = {"cpu": cpus, "memory": Fraction(memory, GIB), "gpu": gpus, "node": node_count}
    if model:
        amounts[f"gpu:{model}"] = gpus
    held = {name: amount for name, amount in amounts.items() if amount}
    return encode_resources(held) if held else None
