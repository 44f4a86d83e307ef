"""GPUs from Slurm's lists of generic resources (GRES), for jobs whose TRES do not have them.

TRES have GPUs only where the site runs slurmdbd, and names them in `AccountingStorageTRES`.
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

Gpus = Counter[str]  # By resource: "gpu" is the total, and "gpu:a100" a part of it.

_COUNT_IN_BRACKETS = re.compile(r"\(CNT:([0-9]{1,9})\)")
_BRACKETS = re.compile(r"\([^()]*+\)")  # Such as `(IDX:0,2-3)`, or `(null)` for no model.
_GPU = re.compile(
    r"(?:gres[:/])?gpu(?::(?P<model>[^:=]{0,99}?))??(?:[:=](?P<count>[0-9]{1,9}))?", re.IGNORECASE
)
_GPUS_IN_TRES = re.compile(r"gres/gpu[:=]", re.IGNORECASE)


class Request(NamedTuple):
    """A list of what a job asked for on each of its nodes, tasks or the like, and their number."""

    gres: str
    times: int


def has_gpus(tres: str) -> bool:
    """Whether a TRES list speaks of GPUs."""
    return _GPUS_IN_TRES.search(tres) is not None


def listed(lists: Iterable[str]) -> Gpus:
    """All the GPUs in lists such as `gpu:a100:2(IDX:0-1),mps:50` or `gres/gpu=1`."""
    gpus: Gpus = Counter()
    for text in lists:
        plain = _BRACKETS.sub("", _COUNT_IN_BRACKETS.sub(r":\1", text))
        for entry in filter(None, map(_GPU.fullmatch, plain.split(","))):
            count = int(entry["count"] or 1)
            gpus["gpu"] += count
            if entry["model"]:
                gpus[f"gpu:{entry['model']}"] += count
    return +gpus  # A node's list also has the models of which the job got none.


def requested(requests: Iterable[Request]) -> Gpus:
    """The fewest GPUs that meet all of a job's requests."""
    gpus: Gpus = Counter()
    for request in requests:
        if request.gres:
            each = listed([request.gres])
            gpus |= Counter({name: count * request.times for name, count in each.items()})
    return gpus


def added_to(tres: str, gpus: Gpus) -> str:
    """A TRES list with these GPUs too."""
    return tres + "".join(f",gres/{name}={count}" for name, count in gpus.items())
