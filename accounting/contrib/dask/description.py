"""Dask's keys, annotations and resources, in the ledger's terms."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from dask.typing import Key
from dask.utils import key_split
from distributed.scheduler import WorkerState

from accounting.contrib.text import storable

_GIB = 2**30
# Dask's resources have no units. Its manual counts memory in bytes, and the ledger in GiB. Nothing
# has a million GiB, so a larger amount is bytes.
_MOST_GIB = 2**20


class Capacity(NamedTuple):
    """What a cluster's workers offer together."""

    slots: int
    resources: dict[str, float]


def describe(
    key: Key, annotations: Mapping[str, Any], resources: Mapping[str, float]
) -> dict[str, Any]:
    """A task's description, as keywords for a recorder, which checks them."""
    return {
        "task_id": storable(key),
        "name": storable(key_split(key)),
        "username": annotations.get("username", annotations.get("user")),
        "project": annotations.get("project"),
        "labels": annotations.get("labels"),
        "resources": _amounts(resources, threads=1),
    }


def node_name(worker: WorkerState) -> str:
    """The name of the machine that a worker runs on."""
    return storable(worker.host)


def capacity_of(workers: Iterable[WorkerState]) -> Capacity:
    """The sum of these workers' threads, which are the slots, and of their resources."""
    slots = 0
    resources: Counter[str] = Counter()
    for worker in workers:
        slots += worker.nthreads
        resources.update(_amounts(worker.resources, worker.nthreads))
    return Capacity(slots, dict(resources))


def _amounts(resources: Mapping[str, float], threads: int) -> dict[str, float]:
    """A task's or a worker's resources. Unless they name `cpu`, each thread counts as one core."""
    amounts: dict[str, float] = {"cpu": threads}
    for given, amount in resources.items():
        name = str(given).lower()
        if name == "memory" and isinstance(amount, int | float) and amount > _MOST_GIB:
            amount /= _GIB
        amounts[name] = amount
    return amounts
