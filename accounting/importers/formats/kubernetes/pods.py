"""A Pod is one allocation, unless a Workload stands for it."""

from collections.abc import Iterator
from typing import NamedTuple

from accounting.importers.formats.kubernetes import cluster as shared
from accounting.importers.formats.kubernetes.cluster import Cluster, condition
from accounting.importers.items import Context, Item, Memo, Row, Skipped
from accounting.importers.reading import podspec
from accounting.importers.reading.node import Node
from accounting.importers.reading.quantities import described
from accounting.model.statements import Extra, Statement
from accounting.model.text import checked_text
from accounting.model.times import latest

CLAIMED = "claimed "  # Topics of memos: a Workload has this uid or name, and these pods have it.
PODS_OF = "pods of "
# And by namespace: the pods in pod sets that were counted, and the time that its Workloads cover.
POD_SETS_IN = "pod sets in "
WORKLOADS_IN = "workloads in "


class Pod(NamedTuple):
    row: Row
    keys: list[str]  # A Workload that claims one of these, or the pod's own uid, stands for it.
    pod_set_in: str | None  # Its namespace, if Kueue has put it in a pod set.

    @property
    def line(self) -> int:
        return self.row.line


def is_covered(created: int, workloads: dict[str, int]) -> bool:
    """Whether a namespace's Workloads were being exported when a pod was made."""
    return bool(workloads) and -workloads["from"] <= created <= workloads["until"]


def read(line: int, pod: Node, cluster: Cluster) -> Pod:
    metadata, spec, status, clock = pod["metadata"], pod["spec"], pod["status"], cluster.clock
    uid = checked_text(metadata["uid"].needed(), "metadata.uid", 100)
    namespace, node = shared.namespace_of(pod), spec["nodeName"].text()
    phase, keys = status["phase"].text().lower(), shared.owners_of(pod)
    containers = [*status["initContainerStatuses"], *status["containerStatuses"]]
    request, began = metadata["creationTimestamp"].time(clock), status["startTime"].time(clock)
    if request is None:
        raise ValueError("metadata.creationTimestamp is missing")

    ended, end = phase in ("succeeded", "failed"), None
    bound = bool(node) and not (phase == "failed" and not containers)
    start = condition(pod, "PodScheduled")["lastTransitionTime"].time(clock) or began or request
    if ended:
        ends = [it["state"]["terminated"]["finishedAt"].time(clock) for it in containers]
        if not ends or None in ends:
            ends += [
                request,
                began,
                *(it["lastTransitionTime"].time(clock) for it in status["conditions"]),
            ]
        end = latest(*ends)

    models = cluster.node_models.get(node, {}), podspec.models_in(spec["nodeSelector"])
    controlled = any(owner["controller"] for owner in metadata["ownerReferences"])
    description = described(
        podspec.named(podspec.requests(spec), models),
        task_id=keys[0] if controlled else None,
        nodes=[node] if bound else None,
        **cluster.owner(pod, namespace),
    )
    reason = None if bound else shared.reason_in(condition(pod, "PodScheduled", "False"))
    held = start if bound else None
    statement = Statement(
        *(uid, description, request, held, held, end, bound, ended, phase if ended else None),
        slots_are_cpus=True,
        extra=Extra(reason=reason, scope=shared.scope_of(pod)),
    )
    if name := metadata["annotations"]["kueue.x-k8s.io/workload"].text():
        keys.append(shared.claim_by_name(namespace, name))
    for key in keys:
        checked_text(key, "an owner", 400)
    in_a_pod_set = bool(metadata["labels"]["kueue.x-k8s.io/podset"])
    return Pod(Row(line, statement), keys, namespace if in_a_pod_set else None)


def settle(pods: list[Pod], cluster: Cluster, context: Context) -> Iterator[Item]:
    every = [[pod.row.statement.allocation_id, *pod.keys] for pod in pods]
    topics = [WORKLOADS_IN + pod.pod_set_in for pod in pods if pod.pod_set_in]
    earlier = context.recall(topics + [CLAIMED + key for keys in every for key in keys])
    for pod, keys in zip(pods, every, strict=True):
        namespace, created = pod.pod_set_in, pod.row.statement.request or 0
        if any(key in cluster.claims or CLAIMED + key in earlier for key in keys):
            yield Skipped("pods that a Workload stands for")
        elif namespace and (
            cluster.claims or is_covered(created, earlier.get(WORKLOADS_IN + namespace, {}))
        ):
            yield Skipped("pods of Kueue's whose Workload could not be told")
        else:
            yield pod.row
            yield from (Memo(PODS_OF + key, keys[0]) for key in pod.keys)
            if namespace:
                yield Memo(POD_SETS_IN + namespace, keys[0], created)
