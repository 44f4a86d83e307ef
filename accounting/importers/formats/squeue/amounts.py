"""What a listed job holds, or what it asked for if it has not run."""

from typing import NamedTuple

from accounting.fileio.json_node import Node
from accounting.importers.formats.slurmctld import gpus
from accounting.importers.formats.squeue.values import number
from accounting.importers.items import Note

_GPUS_AS_REQUESTED = Note(
    "Jobs that are counted with the GPUs that they asked for, unless another listing shows them "
    "running, since this one does not say which they got: {}."
)


class ListedAmounts(NamedTuple):
    """A job's amounts as TRES lists, and warnings about them."""

    allocated: str
    requested: str
    notes: list[Note]


def amounts_of(job: Node, ran: bool) -> ListedAmounts:
    """The job's TRES, with its GPUs added where the site does not track those."""
    allocated = job["tres_alloc_str"].text() if ran else ""  # It outlives a requeue.
    requested = job["tres_req_str"].text()
    if not (allocated or requested):
        requested = _from_counts(job)
    if gpus.has_gpus(allocated) or gpus.has_gpus(requested):
        return ListedAmounts(allocated, requested, [])

    notes = []
    found = gpus.listed(node.text() for node in job["gres_detail"]) if ran else None
    if not found:  # The controller forgets them when the job ends.
        found = gpus.requested(_requests(job))
        if found and ran:
            notes.append(_GPUS_AS_REQUESTED)
    if allocated:
        return ListedAmounts(gpus.added_to(allocated, found), requested, notes)
    return ListedAmounts("", gpus.added_to(requested, found), notes)


def _from_counts(job: Node) -> str:
    counts = {"cpu": number(job["cpus"]), "node": number(job["node_count"])}
    return ",".join(f"{name}={count}" for name, count in counts.items() if count)


def _requests(job: Node) -> list[gpus.Request]:
    nodes = number(job["node_count"]) or 1
    return [
        gpus.Request(job["tres_per_job"].text(), 1),
        gpus.Request(job["tres_per_node"].text(), nodes),
        gpus.Request(job["tres_per_socket"].text(), nodes * (number(job["sockets_per_node"]) or 1)),
        gpus.Request(job["tres_per_task"].text(), number(job["tasks"]) or 1),
    ]
