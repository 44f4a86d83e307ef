"""Counts a job once where both its Workload and its pods are exported.

The Workload is the one that counts, since it has the true wait. It *claims* pods by keys: the uids
of its owners, and its own name. Where no key matches, as with nested owners, a pod that Kueue has
put in a pod set is left out if its namespace's Workloads were being exported at the time.

Either may be imported first, so both leave their keys in the import state.
"""

from collections.abc import Iterator

from accounting.fileio.problems import Note
from accounting.importers.formats.kubernetes import resizes
from accounting.importers.formats.kubernetes.cluster import Cluster
from accounting.importers.formats.kubernetes.pods import Pod
from accounting.importers.formats.kubernetes.workloads import Workload
from accounting.importers.items import Amend, Context, Item, Skipped, StateEntry
from accounting.model.allocation import Allocation
from accounting.model.times import HOUR

# Topics of the import state, each followed by a key.
_CLAIMED = "claimed "  # It has an entry if a Workload claims the key.
_PODS_OF = "pods of "  # The uids of the counted pods that have the key.
# Topics of the import state, each followed by a namespace.
_POD_SETS_IN = "pod sets in "  # The counted pods that are in a pod set, and when each was created.
_WORKLOADS_IN = "workloads in "  # The time that its Workloads cover: "from", negated, and "until".


def claim_pods(workloads: list[Workload], context: Context) -> Iterator[Item]:
    """Remove the stored pods that these Workloads stand for, and keep later ones out."""
    for workload in workloads:
        for key in workload.claims:
            yield StateEntry(_CLAIMED + key, "")
        topic = _WORKLOADS_IN + workload.namespace
        yield StateEntry(topic, "from", -workload.created)  # An entry keeps its greatest value.
        # Pods come after their Workload.
        yield StateEntry(topic, "until", workload.sighting.as_of + HOUR)

    namespaces = sorted({workload.namespace for workload in workloads})
    keys = [key for workload in workloads for key in workload.claims]
    topics = [topic + name for name in namespaces for topic in (_POD_SETS_IN, _WORKLOADS_IN)]
    stored = context.recall(topics + [_PODS_OF + key for key in keys])
    for namespace in namespaces:
        for uid, created in stored.get(_POD_SETS_IN + namespace, {}).items():
            if _is_covered(created, stored[_WORKLOADS_IN + namespace]):
                yield Amend(uid, _remove)
    for key in keys:
        yield Amend(key, _remove)  # A pod may itself be the Workload's owner.
        for uid in stored.get(_PODS_OF + key, {}):
            yield Amend(uid, _remove)


def unclaimed_pods(pods: list[Pod], cluster: Cluster, context: Context) -> Iterator[Item]:
    """State the pods that nothing else stands for, and skip the others."""
    topics = [_WORKLOADS_IN + pod.namespace for pod in pods if pod.pod_set]
    topics += [_CLAIMED + key for pod in pods for key in (pod.uid, *pod.claim_keys)]
    stored = context.recall(topics + [resizes.topic(pod.uid) for pod in pods])
    sizes = resizes.SizeHistories(stored, billed_resource=context.options.slots or "cpu")

    def is_claimed(key: str) -> bool:
        return key in cluster.claims or _CLAIMED + key in stored

    for pod in pods:
        coverage = stored.get(_WORKLOADS_IN + pod.namespace, {})
        if pod.is_reservation:
            yield Skipped("pods that reserve a GPU for those that share it")
            yield Amend(pod.uid, _remove)  # An earlier release billed them.
        elif is_claimed(pod.uid) or any(map(is_claimed, pod.claim_keys)):
            yield Skipped("pods that a Workload stands for", is_counted_elsewhere=True)
        elif pod.pod_set and (cluster.claims or _is_covered(pod.created, coverage)):
            yield Skipped("pods of Kueue's whose Workload could not be told")
        else:
            yield from _counted(pod, sizes)


def _counted(pod: Pod, sizes: resizes.SizeHistories) -> Iterator[Item]:
    """State the pod, and leave the entries by which a Workload can find and remove it."""
    yield pod.sighting.stated(pod.line, pod.statement)
    yield from map(Note, pod.warnings)
    yield from _entries_to_find(pod.uid, pod, pod.claim_keys)
    for item in sizes.items_of(pod):
        if isinstance(item, Amend) and item.copy_of:
            yield from _entries_to_find(item.allocation_id, pod, [pod.uid, *pod.claim_keys])
        yield item


def _entries_to_find(allocation_id: str, pod: Pod, keys: list[str]) -> Iterator[StateEntry]:
    for key in keys:
        yield StateEntry(_PODS_OF + key, allocation_id)
    if pod.pod_set:
        yield StateEntry(_POD_SETS_IN + pod.namespace, allocation_id, pod.created)


def _is_covered(created: int, coverage: dict[str, int]) -> bool:
    """Whether a namespace's Workloads were being exported when a pod was created."""
    return bool(coverage) and -coverage["from"] <= created <= coverage["until"]


def _remove(pod: Allocation) -> None:
    return None
