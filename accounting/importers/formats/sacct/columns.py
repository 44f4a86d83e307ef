"""sacct's columns: the ones that we read, and how to tell its header from another table's."""

import re
from collections.abc import Sequence

from msgspec import Struct

from accounting.fileio.problems import UnreadableError
from accounting.fileio.table import normal_name
from accounting.wording import option

RECOMMENDED_COMMAND = (
    "SLURM_TIME_FORMAT=%s sacct --allusers --duplicates --parsable2 --noconvert "
    "-S FROM -E TO --format=JobIDRaw,JobID,Cluster,User,Account,Partition,QOS,State,Submit,"
    "Eligible,Start,End,ElapsedRaw,Suspended,ReqTRES,AllocTRES,NodeList,Reason,TimelimitRaw,"
    "TotalCPU,MaxRSS,TRESUsageInTot,ConsumedEnergyRaw,AdminComment,JobName"
)


class Cells(Struct, frozen=True, gc=False):
    """The text of each field that we read from a row. It is empty where the column is absent."""

    id: str
    submit: str
    start: str
    end: str
    elapsed: str
    suspended: str
    cluster: str
    user: str
    account: str
    partition: str
    qos: str
    state: str
    allocated: str
    requested: str
    nodes: str
    name: str
    reason: str
    cpus: str
    requested_cpus: str
    memory: str
    node_count: str
    gres: str
    eligible: str
    time_limit: str
    total_cpu: str
    user_cpu: str
    system_cpu: str
    usage_totals: str
    max_rss: str
    energy: str
    admin_comment: str


# For each field of `Cells`, the columns that can give it, best first.
_COLUMNS_FOR = {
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
    "qos": ("QOS",),
    "state": ("State",),
    "allocated": ("AllocTRES",),
    "requested": ("ReqTRES",),
    "nodes": ("NodeList",),
    "name": ("JobName",),
    "reason": ("Reason",),
    "cpus": ("AllocCPUS", "NCPUS"),
    "requested_cpus": ("ReqCPUS",),
    "memory": ("ReqMem",),
    "node_count": ("AllocNodes", "NNodes"),
    "gres": ("AllocGRES",),
    "eligible": ("Eligible",),
    "time_limit": ("TimelimitRaw", "Timelimit"),
    "total_cpu": ("TotalCPU",),
    "user_cpu": ("UserCPU",),
    "system_cpu": ("SystemCPU",),
    "usage_totals": ("TRESUsageInTot",),
    "max_rss": ("MaxRSS",),
    "energy": ("ConsumedEnergyRaw", "ConsumedEnergy"),
    "admin_comment": ("AdminComment",),
}
# The fields that give measured use.
USAGE_FIELDS = frozenset(
    {"total_cpu", "user_cpu", "system_cpu", "usage_totals", "max_rss", "energy", "admin_comment"}
)
# No wait or hold depends on these, so a fault in one never costs a job its row.
OBSERVED_FIELDS = USAGE_FIELDS | {"eligible", "time_limit"}
# An export needs one field from each of these groups.
_REQUIRED = (("id",), ("start",), ("end", "elapsed"), ("allocated", "cpus"))

# Other schedulers have a QOS and measurements too, so those say nothing about a header.
_KNOWN_NAMES = {
    normal_name(name)
    for field, names in _COLUMNS_FOR.items()
    if field != "qos" and field not in OBSERVED_FIELDS
    for name in names
}
_KNOWN_NAMES.add("exitcode")
_ID_NAMES = {"jobid", "jobidraw"}
_NAMES_OF_ANY_TABLE = {"user", "start", "end", "state", "name", "cluster", "jobid", "submit"}
_SEVERAL_WORDS = re.compile(r"\w[ _-]\w")


def best_column(field: str) -> str:
    """The column by which messages name a field of `Cells`."""
    return _COLUMNS_FOR[field][0]


def header_score(names: list[str]) -> int:
    """How many of the names are sacct's, or 0 if they cannot be its header.

    A header has a job id, three known names, and one that other tables are unlikely to have.
    """
    known = _KNOWN_NAMES.intersection(map(normal_name, names))
    if known & _ID_NAMES and len(known) > 2 and known - _NAMES_OF_ANY_TABLE:
        return len(known)
    return 0


def is_sacct_header(names: list[str]) -> bool:
    """Whether a header is sacct's, and not that of a table which shares some of its names."""
    if not header_score(names):
        return False
    if not _missing_columns(_positions(names)):
        return True
    return not any(map(_SEVERAL_WORDS.search, names))  # sacct writes each name as one word.


def field_positions(names: Sequence[str]) -> dict[str, int]:
    """Which column gives each field of `Cells`. Refuses a header that lacks a required one."""
    positions = _positions(names)
    missing = _missing_columns(positions)
    if missing:
        missing += [best_column(field) for field in ("user", "submit") if field not in positions]
        raise UnreadableError(
            f"it lacks the columns {', '.join(missing)}. Export with `{RECOMMENDED_COMMAND}`. If "
            "it is not sacct's, but a table with names of its own, say what they mean with "
            f"{option('mapping')}"
        )
    return positions


def _positions(names: Sequence[str]) -> dict[str, int]:
    by_name = {normal_name(name): position for position, name in enumerate(names)}
    positions = {}
    for field, columns in _COLUMNS_FOR.items():
        for column in map(normal_name, columns):
            if column in by_name:
                positions[field] = by_name[column]
                break
    return positions


def _missing_columns(positions: dict[str, int]) -> list[str]:
    return [best_column(group[0]) for group in _REQUIRED if positions.keys().isdisjoint(group)]
