"""sacct's columns: those we need, and where a row's fields lie when text holds the delimiter."""

import re
from collections.abc import Sequence
from functools import cache

from accounting.importers.items import Unreadable
from accounting.importers.reading.table import plain

COMMAND = (
    "SLURM_TIME_FORMAT=%s sacct --allusers --duplicates --allocations --parsable2 --noconvert "
    "-S FROM -E TO --format=JobIDRaw,JobID,Cluster,User,Account,Partition,QOS,State,Submit,"
    "Eligible,Start,End,ElapsedRaw,Suspended,ReqTRES,AllocTRES,NodeList,Reason,JobName"
)
# For each thing that we read, the columns that can give it, best first.
SOURCES = {
    "id": ("JobID", "JobIDRaw"),
    "submit": ("Submit",),
    "start": ("Start",),
    "end": ("End",),
    "elapsed": ("ElapsedRaw", "Elapsed"),
    "suspended": ("Suspended",),
    "cluster": ("Cluster",),
    "user": ("User", "UID"),
    "account": ("Account",),
    "partition": ("Partition",),
    "state": ("State",),
    "allocated": ("AllocTRES",),
    "requested": ("ReqTRES",),
    "nodes": ("NodeList",),
    "name": ("JobName",),
    "reason": ("Reason",),
    "cpus": ("AllocCPUS", "NCPUS"),
    "asked cpus": ("ReqCPUS",),
    "memory": ("ReqMem",),
    "node count": ("AllocNodes", "NNodes"),
    "gres": ("AllocGRES",),
}
FREE_TEXT = frozenset(
    "jobname submitline comment admincomment systemcomment constraints workdir extra container "  # noqa: SIM905
    "stdin stdout stderr wckey".split()
)

_KNOWN = {plain(name) for names in SOURCES.values() for name in names} | {"exitcode"}
_MAX_EXTRA_FIELDS = 200
_TIME = r"\d[-\d:T ./]*|[\w ,]+ \d+:\d\d[\w :]*|Unknown|None|"
_TRES = r"(?:[^=,]+=[^=,]*(?:,(?!$)|$))*"
_SHAPES = {
    **dict.fromkeys(("submit", "eligible", "start", "end"), _TIME),
    **dict.fromkeys(("elapsed", "elapsedraw", "suspended", "cputime"), r"[-\d:.]*|INVALID"),
    **dict.fromkeys(("alloccpus", "ncpus", "nnodes", "uid", "gid", "priority"), r"[\d.]*K?"),
    **dict.fromkeys(("alloctres", "reqtres"), _TRES),
    "": "",  # What follows a delimiter that closes the line.
    "jobid": r"\d[^\[\]]*(?:\[[^\]]*\])?",
    "jobidraw": r"\d[\w.]*",
    "state": r"[A-Z_]+(?: by \d+)?",
    "exitcode": r"\d+:\d+|",
    "nodelist": r"None assigned|(?:[\w.,-]|\[[\d,-]+\])*",
}
_LISTS = ("alloctres", "reqtres", "nodelist", "jobid", "flags")


def score(names: list[str]) -> int:
    found = _KNOWN.intersection(map(plain, names))
    slurm_only = found - {"user", "start", "end", "state", "name", "cluster", "jobid", "submit"}
    return len(found) if found & {"jobid", "jobidraw"} and slurm_only and len(found) > 2 else 0


def places(names: Sequence[str]) -> dict[str, int]:
    """Where each thing that we read is."""
    index = {plain(name): place for place, name in enumerate(names)}
    found = {
        field: index[plain(column)]
        for field, columns in SOURCES.items()
        for column in reversed(columns)
        if plain(column) in index
    }
    needs = (("id",), ("start",), ("end", "elapsed"), ("allocated", "cpus"))
    missing = [SOURCES[any_of[0]][0] for any_of in needs if not found.keys() & any_of]
    if missing:
        missing += [SOURCES[field][0] for field in ("user", "submit") if field not in found]
        raise Unreadable(f"it lacks the columns {', '.join(missing)}. Export with `{COMMAND}`")
    return found


def regroup(fields: list[str], names: Sequence[str], delimiter: str) -> list[str] | None:
    """Join surplus fields into the columns that can hold the delimiter, so that all columns fit."""
    if len(fields) - len(names) > _MAX_EXTRA_FIELDS:
        return None
    # Only a job that has not started names several partitions, and nothing else shows where.
    waits = not {"PENDING", "None assigned"}.isdisjoint(fields)
    with_partitions = (*_LISTS, "partition")
    for lists in (with_partitions,) if waits else (_LISTS, with_partitions):
        if found := _regrouped(fields, names, delimiter, lists):
            return list(found)
    return None


def all_fit(fields: list[str], names: Sequence[str]) -> bool:
    return all(map(_fits, names, map(str.strip, fields)))


def _regrouped(
    fields: list[str], names: Sequence[str], delimiter: str, lists: tuple[str, ...]
) -> tuple[str, ...] | None:
    @cache
    def fit(column: int, at: int) -> tuple[str, ...] | None:
        if column == len(names):
            return () if at == len(fields) else None
        name, spare = names[column], len(fields) - at - (len(names) - column)
        is_list = delimiter == "," and (name in lists or name.startswith("tresusage"))
        sizes = range(1, (spare if is_list or name in FREE_TEXT else 0) + 2)
        for size in reversed(sizes) if name.endswith("tres") else sizes:
            value = delimiter.join(fields[at : at + size])
            if _fits(name, value.strip()) and (rest := fit(column + 1, at + size)) is not None:
                return value, *rest
        return None

    return fit(0, 0)


def _fits(name: str, value: str) -> bool:
    if name.endswith("tres") and len(keys := re.findall(r"([^=,]+)=", value[:5000])) > len({*keys}):
        return False
    return name not in _SHAPES or bool(re.fullmatch(_SHAPES[name], value[:5000]))
