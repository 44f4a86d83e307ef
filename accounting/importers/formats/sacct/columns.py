"""sacct's columns: those we need, and where a row's fields lie when text holds the delimiter."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, partial

from accounting.fileio.table import normal_name
from accounting.importers.items import UnreadableError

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

_KNOWN = {normal_name(name) for names in SOURCES.values() for name in names} | {"exitcode"}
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
# What these columns nearly always hold. That only decides between readings of a row.
_USUAL_SHAPES = {
    **_SHAPES,
    **dict.fromkeys(("user", "group", "account", "partition", "qos", "cluster"), r"[^\s/]*"),
    **dict.fromkeys(("reqcpus", "allocnodes", "reqnodes", "reqmem"), r"(?:\d\S*)?"),
    "timelimit": r"[-\d:]*|UNLIMITED|Partition_Limit|INVALID",
    "workdir": r"(?s:/.*)?",
}
_NEEDED = (("id",), ("start",), ("end", "elapsed"), ("allocated", "cpus"))
_LISTS = ("alloctres", "reqtres", "nodelist", "jobid", "flags")


def score(names: list[str]) -> int:
    found = _KNOWN.intersection(map(normal_name, names))
    slurm_only = found - {"user", "start", "end", "state", "name", "cluster", "jobid", "submit"}
    return len(found) if found & {"jobid", "jobidraw"} and slurm_only and len(found) > 2 else 0


def is_sacct(names: list[str]) -> bool:
    """Whether a header is sacct's, and not that of a table which shares some of its names."""
    if not score(names):
        return False
    # sacct writes each name as one word.
    return not _missing(_found(names)) or not any(re.search(r"\w[ _-]\w", name) for name in names)


def places(names: Sequence[str]) -> dict[str, int]:
    """Where each thing that we read is."""
    found = _found(names)
    if missing := _missing(found):
        missing += [SOURCES[field][0] for field in ("user", "submit") if field not in found]
        raise UnreadableError(
            f"it lacks the columns {', '.join(missing)}. Export with `{COMMAND}`. If it is not "
            "sacct's, but a table with names of its own, say what they mean with --map"
        )
    return found


def _found(names: Sequence[str]) -> dict[str, int]:
    index = {normal_name(name): place for place, name in enumerate(names)}
    return {
        field: index[normal_name(column)]
        for field, columns in SOURCES.items()
        for column in reversed(columns)
        if normal_name(column) in index
    }


def _missing(found: dict[str, int]) -> list[str]:
    return [SOURCES[any_of[0]][0] for any_of in _NEEDED if not found.keys() & any_of]


def regroup(fields: list[str], names: Sequence[str], delimiter: str) -> list[list[str]]:
    """The readings of a row with surplus fields, joined into columns that can hold a delimiter.

    Where several columns hold free text, two readings are given: one keeps the first such column
    as short as it can be, and one as long. Any other reading lies between them.
    """
    if len(fields) - len(names) > _MAX_EXTRA_FIELDS:
        return []
    # Only a job that has not started names several partitions, and nothing else shows where.
    waits = not {"PENDING", "None assigned"}.isdisjoint(fields)
    with_partitions = (*_LISTS, "partition")
    has_choice = len(FREE_TEXT.intersection(names)) > 1
    for shapes in (_USUAL_SHAPES, _SHAPES) if has_choice else (_SHAPES,):
        for lists in (with_partitions,) if waits else (_LISTS, with_partitions):
            read = partial(_regrouped, fields, names, delimiter, lists, shapes)
            if shortest := read(long_text=False):
                return [shortest, read(long_text=True)] if has_choice else [shortest]
    return []


def all_fit(fields: list[str], names: Sequence[str]) -> bool:
    return all(map(fits, names, map(str.strip, fields)))


def _regrouped(
    fields: list[str],
    names: Sequence[str],
    delimiter: str,
    lists: tuple[str, ...],
    shapes: Mapping[str, str],
    *,
    long_text: bool,
) -> list[str]:
    @cache
    def fit(column: int, at: int) -> tuple[str, ...] | None:
        if column == len(names):
            return () if at == len(fields) else None
        name, spare = names[column], len(fields) - at - (len(names) - column)
        is_list = delimiter == "," and (name in lists or name.startswith("tresusage"))
        sizes = range(1, (spare if is_list or name in FREE_TEXT else 0) + 2)
        is_greedy = name.endswith("tres") or (long_text and name in FREE_TEXT)
        for size in reversed(sizes) if is_greedy else sizes:
            value = delimiter.join(fields[at : at + size])
            if fits(name, value.strip(), shapes):
                rest = fit(column + 1, at + size)
                if rest is not None:
                    return value, *rest
        return None

    return list(fit(0, 0) or ())


def fits(name: str, value: str, shapes: Mapping[str, str] = _SHAPES) -> bool:
    """Whether the column can hold this value."""
    if name.endswith("tres") and len(keys := re.findall(r"([^=,]+)=", value[:5000])) > len({*keys}):
        return False
    return name not in shapes or bool(re.fullmatch(shapes[name], value[:5000]))
