"""What a logged job held. The log has its CPUs and nodes, and only its request for the rest."""

import re
from typing import NamedTuple

from accounting.importers.formats.jobcomp.fields import Fields
from accounting.importers.formats.slurmctld import gpus
from accounting.importers.items import Note

_REQUESTED_CPUS = re.compile(r"(?:^|,)cpu=(?P<count>[0-9]+)")

_GOT_MORE = Note(
    "Jobs that got other CPUs than they asked for, and may have held more memory or GPUs than the "
    "request that is counted: {}."
)
_GPUS_OF_ONE_TASK = Note(
    "Jobs that asked for GPUs for each task or socket, and are counted as having one of these on "
    "each node, since the log does not say how many: {}."
)


class LoggedAmounts(NamedTuple):
    """A job's amounts as a TRES list, and warnings about them."""

    tres: str
    notes: list[Note]


def amounts_of(fields: Fields, ran: bool) -> LoggedAmounts:
    """What the job held, or what it asked for if it never ran."""
    notes = []
    tres = fields.tres
    if fields.gres:
        tres = gpus.added_to(tres, gpus.requested(_requests(fields)))
        if ran and ("PER_TASK:gpu" in fields.gres or "PER_SOCKET:gpu" in fields.gres):
            notes.append(_GPUS_OF_ONE_TASK)
    requested_cpus = _REQUESTED_CPUS.search(tres)
    if requested_cpus and not ran:
        return LoggedAmounts(tres, notes)
    # Of two entries with one name, the later counts.
    if int(fields.cpus):
        tres += f",cpu={fields.cpus}"
        if requested_cpus and requested_cpus["count"] != fields.cpus:
            notes.append(_GOT_MORE)
    if int(fields.node_count):
        tres += f",node={fields.node_count}"
    return LoggedAmounts(tres, notes)


def _requests(fields: Fields) -> list[gpus.Request]:
    """The requests in `Gres`: totals such as `gpu:4`, or from Slurm 19.05 `PER_NODE:gpu:2`."""
    nodes = max(int(fields.node_count), 1)
    requests = []
    for word in fields.gres.split():
        if word.startswith("PER_"):
            per, _, gres = word.partition(":")
            requests.append(gpus.Request(gres, 1 if per == "PER_JOB" else nodes))
        else:
            requests.append(gpus.Request(word, 1))
    return requests
