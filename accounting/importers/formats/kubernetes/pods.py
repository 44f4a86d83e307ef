"""A Pod is one allocation, unless a Workload stands for it."""

from collections.abc import Iterator
from typing import NamedTuple

from accounting.fileio.json_node import Node
from accounting.fileio.time_parser import TimeParser
from accounting.importers.formats.kubernetes import cluster as shared
from accounting.importers.formats.kubernetes.cluster import Cluster, condition
from accounting.importers.items import (
    Amend,
    Context,
    Item,
    Note,
    Skipped,
    Stated,
    StateEntry,
    checked_description,
)
from accounting.importers.pod_resources import gpu_shares, podspec
from accounting.importers.pod_resources.podspec import Hardware
from accounting.model.allocation import Allocation
from accounting.model.statements import Extra, Statement
from accounting.model.text import checked_text
from accounting.model.times import latest

CLAIMED = "claimed "  # Topics of memos: a Workload has this uid or name, and these pods have it.
PODS_OF = "pods of "
# And by namespace: the pods in pod sets that were counted, and the time that its Workloads cover.
POD_SETS_IN = "pod sets in "
WORKLOADS_IN = "workloads in "


class Pod(NamedTuple):
    """A pod as one snapshot shows it."""

    row: Stated
    keys: list[str]  # A Workload that claims one of these, or the pod's own uid, stands for it.
    namespace: str
    created: int
    pod_set: str  # Empty unless Kueue has put it in one.
    may_finish: bool  # A pod that is always restarted never does.
    is_reservation: bool
    warnings: list[str]

    @property
    def uid(self) -> str:
        return self.row.statement.allocation_id


def is_covered(created: int, workloads: dict[str, int]) -> bool:
    """Whether a namespace's Workloads were being exported when a pod was made."""
    return bool(workloads) and -workloads["from"] <= created <= workloads["until"]


def removed(_: Allocation) -> None:
    return None


def read(line: int, pod: Node, cluster: Cluster) -> Pod:
    metadata, spec, status, clock = pod["metadata"], pod["spec"], pod["status"], cluster.clock
    uid = checked_text(metadata["uid"].required_text(), "metadata.uid", 100)
    namespace, node = shared.namespace_of(pod), spec["nodeName"].text()
    phase, keys = status["phase"].text().lower(), shared.owners_of(pod)
    created = metadata["creationTimestamp"].time(clock)
    if created is None:
        raise ValueError("metadata.creationTimestamp is missing")

    ended = phase in ("succeeded", "failed")
    refused = phase == "failed" and not _containers(status)
    bound = bool(node) and not refused
    request: int | None = created
    start, start_assumed = None, False
    if bound and _is_static(metadata):
        request, start = None, created  # Its other times are those of the kubelet's last restart.
    elif bound:
        scheduled = condition(pod, "PodScheduled")["lastTransitionTime"].time(clock)
        given = scheduled or status["startTime"].time(clock)
        start, start_assumed = given or created, given is None
    end = _reported_end(pod, clock) if ended else None

    hardware = podspec.first_known(
        cluster.node_hardware.get(node, Hardware()), podspec.hardware_in(spec["nodeSelector"])
    )
    demand = podspec.demand(pod, hardware.card_size)
    controlled = any(owner["controller"] for owner in metadata["ownerReferences"])
    description = checked_description(
        podspec.named(demand.amounts, hardware),
        task_id=keys[0] if controlled else None,
        nodes=[node] if bound else None,
        **cluster.owner(pod, namespace),
    )
    extra = Extra(
        reason=None if bound else shared.reason_in(condition(pod, "PodScheduled", "False")),
        scope=shared.scope_of(pod),
        alive_until=_last_change(status, clock) if ended and end is None else None,
        start_assumed=start_assumed,
    )
    statement = Statement(
        uid,
        description,
        request=request,
        grant=start,
        start=start,
        end=end,
        granted=bound,
        ended=ended,
        outcome=phase if ended else None,
        slots_are_cpus=True,
        extra=extra,
    )
    if name := metadata["annotations"]["kueue.x-k8s.io/workload"].text():
        keys.append(shared.claim_by_name(namespace, name))
    for key in keys:
        checked_text(key, "an owner", 400)
    return Pod(
        Stated(line, statement),
        keys,
        namespace,
        created,
        pod_set=metadata["labels"]["kueue.x-k8s.io/podset"].text(),
        may_finish=spec["restartPolicy"].text() != "Always",
        is_reservation=gpu_shares.is_reservation(metadata),
        warnings=demand.warnings,
    )


def _is_static(metadata: Node) -> bool:
    """Whether a kubelet runs it from a file of its own, with no scheduler to wait for."""
    annotations = metadata["annotations"]
    return (
        bool(annotations["kubernetes.io/config.mirror"])
        or annotations["kubernetes.io/config.source"].text() in ("file", "http")
        or any(owner["kind"].text() == "Node" for owner in metadata["ownerReferences"])
    )


def _containers(status: Node) -> list[Node]:
    return [*status["initContainerStatuses"], *status["containerStatuses"]]


def _finishes(status: Node, clock: TimeParser) -> list[int | None]:
    return [each["state"]["terminated"]["finishedAt"].time(clock) for each in _containers(status)]


def _reported_end(pod: Node, clock: TimeParser) -> int | None:
    """When its last container finished, if the status still says that of every one."""
    status = pod["status"]
    finishes = _finishes(status, clock)
    some_are_missing = len(list(status["containerStatuses"])) < len(list(pod["spec"]["containers"]))
    return None if some_are_missing or None in finishes else latest(*finishes)


def _last_change(status: Node, clock: TimeParser) -> int | None:
    changes = (each["lastTransitionTime"].time(clock) for each in status["conditions"])
    return latest(status["startTime"].time(clock), *changes, *_finishes(status, clock))


def settle(pods: list[Pod], cluster: Cluster, context: Context) -> Iterator[Item]:
    """Yield the pods that nothing else stands for."""
    topics = [WORKLOADS_IN + pod.namespace for pod in pods if pod.pod_set]
    topics += [CLAIMED + key for pod in pods for key in (pod.uid, *pod.keys)]
    earlier = context.recall(topics)
    for pod in pods:
        workloads = earlier.get(WORKLOADS_IN + pod.namespace, {})
        if pod.is_reservation:
            yield Skipped("pods that reserve a GPU for those that share it")
            yield Amend(pod.uid, removed)  # An earlier release billed them.
        elif any(key in cluster.claims or CLAIMED + key in earlier for key in (pod.uid, *pod.keys)):
            yield Skipped("pods that a Workload stands for", is_counted_elsewhere=True)
        elif pod.pod_set and (cluster.claims or is_covered(pod.created, workloads)):
            yield Skipped("pods of Kueue's whose Workload could not be told")
        else:
            yield pod.row
            yield from map(Note, pod.warnings)
            yield from (StateEntry(PODS_OF + key, pod.uid) for key in pod.keys)
            if pod.pod_set:
                yield StateEntry(POD_SETS_IN + pod.namespace, pod.uid, pod.created)
