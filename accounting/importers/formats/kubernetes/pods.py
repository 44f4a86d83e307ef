"""Reads a Pod as one snapshot shows it. It is one allocation, unless a Workload stands for it."""

from typing import NamedTuple

from msgspec.structs import replace

from accounting.fileio.json_node import Node
from accounting.fileio.time_parser import TimeParser
from accounting.importers.formats.kubernetes import api_objects
from accounting.importers.formats.kubernetes.cluster import Cluster
from accounting.importers.formats.kubernetes.gates import with_gates
from accounting.importers.formats.kubernetes.sightings import Sighting, with_deletion
from accounting.importers.pod_resources import gpu_shares, podspec
from accounting.model.statements import Extra, Statement
from accounting.model.text import checked_text
from accounting.model.times import latest


class Pod(NamedTuple):
    """A pod as one snapshot shows it."""

    line: int
    statement: Statement
    # Its owners' uids, and the Workload that it names. A Workload that claims one of these keys,
    # or the pod's own uid, stands for it.
    claim_keys: list[str]
    namespace: str
    created: int
    pod_set: str  # Empty unless Kueue has put it in one.
    may_finish: bool  # A pod that is always restarted never does.
    is_reservation: bool  # It only holds a GPU for the pods that share it.
    warnings: list[str]
    sighting: Sighting
    version: int  # Its `resourceVersion`, or 0.
    generation: int  # This grows with each change to its spec. It is 0 before Kubernetes 1.33.

    @property
    def uid(self) -> str:
        return self.statement.allocation_id


class _NodeWait(NamedTuple):
    """When a pod asked for a node, and when it got one."""

    request: int | None
    start: int | None
    start_assumed: bool = False


def read_pod(line: int, pod: Node, cluster: Cluster, sighting: Sighting) -> Pod:
    """Read a pod. It holds its requests from when it is bound to a node, whatever its phase."""
    metadata, spec, status, clock = pod["metadata"], pod["spec"], pod["status"], cluster.clock
    uid = api_objects.uid_of(pod)
    namespace = api_objects.namespace_of(pod)
    node = spec["nodeName"].text()
    phase = status["phase"].text().lower()
    owners = api_objects.owner_uids(pod)
    created = metadata["creationTimestamp"].time(clock)
    if created is None:
        raise ValueError("metadata.creationTimestamp is missing")

    ended = phase in ("succeeded", "failed")
    refused_by_node = phase == "failed" and not _container_statuses(status)
    bound = bool(node) and not refused_by_node
    wait = _wait_of_bound_pod(pod, created, clock) if bound else _NodeWait(created, start=None)
    end = _reported_end(pod, clock) if ended else None

    hardware = podspec.first_known(
        cluster.node_hardware(node), podspec.hardware_in(spec["nodeSelector"])
    )
    demand = podspec.demand(pod, hardware.card_size)
    has_controller = any(owner["controller"] for owner in metadata["ownerReferences"])
    description = cluster.describe(
        pod,
        podspec.in_ledger_terms(demand.amounts, hardware),
        pool=namespace,
        task_id=owners[0] if has_controller else None,
        nodes=[node] if bound else None,
    )
    extra = Extra(
        reason=None if bound else api_objects.waiting_reason(pod, "PodScheduled"),
        scope=api_objects.scope_of(pod),
        alive_until=_last_change(status, clock) if ended and end is None else None,
        start_assumed=wait.start_assumed,
    )
    statement = Statement(
        allocation_id=uid,
        description=description,
        request=wait.request,
        grant=wait.start,
        start=wait.start,
        end=end,
        granted=bound,
        ended=ended,
        outcome=phase if ended else None,
        slots_are_cpus=True,
        extra=extra,
    )
    statement = with_deletion(statement, pod, sighting, clock)
    statement = with_gates(statement, pod, sighting)
    if statement.ended and _was_preempted(pod):
        statement = replace(statement, outcome="preempted")
    claim_keys = list(owners)
    if workload_name := metadata["annotations"]["kueue.x-k8s.io/workload"].text():
        claim_keys.append(api_objects.claim_by_name(namespace, workload_name))
    return Pod(
        line=line,
        statement=statement,
        claim_keys=[checked_text(key, "an owner", api_objects.MAX_CLAIM) for key in claim_keys],
        namespace=namespace,
        created=created,
        pod_set=metadata["labels"]["kueue.x-k8s.io/podset"].text(),
        may_finish=spec["restartPolicy"].text() != "Always",
        is_reservation=gpu_shares.is_reservation(metadata),
        warnings=demand.warnings,
        sighting=sighting,
        version=api_objects.version_of(pod),
        generation=metadata["generation"].whole_number(),
    )


def _was_preempted(pod: Node) -> bool:
    """Whether the scheduler, or the node's kubelet, has removed it to make room for another."""
    disruption = api_objects.condition(pod, "DisruptionTarget")["reason"].text()
    return disruption == "PreemptionByScheduler" or pod["status"]["reason"].text() == "Preempting"


def _wait_of_bound_pod(pod: Node, created: int, clock: TimeParser) -> _NodeWait:
    if _is_static(pod["metadata"]):
        # Its other times are those of the kubelet's last restart.
        return _NodeWait(request=None, start=created)
    scheduled = api_objects.condition(pod, "PodScheduled")["lastTransitionTime"].time(clock)
    start = scheduled or pod["status"]["startTime"].time(clock)
    if start is None:
        return _NodeWait(request=created, start=created, start_assumed=True)
    return _NodeWait(request=created, start=start)


def _is_static(metadata: Node) -> bool:
    """Whether a kubelet runs the pod from a file of its own, with no scheduler to wait for."""
    annotations = metadata["annotations"]
    return (
        bool(annotations["kubernetes.io/config.mirror"])
        or annotations["kubernetes.io/config.source"].text() in ("file", "http")
        or any(owner["kind"].text() == "Node" for owner in metadata["ownerReferences"])
    )


def _container_statuses(status: Node) -> list[Node]:
    return [*status["initContainerStatuses"], *status["containerStatuses"]]


def _container_finishes(status: Node, clock: TimeParser) -> list[int | None]:
    return [
        container["state"]["terminated"]["finishedAt"].time(clock)
        for container in _container_statuses(status)
    ]


def _reported_end(pod: Node, clock: TimeParser) -> int | None:
    """When the pod's last container finished, if the status still says that of every one."""
    status = pod["status"]
    finishes = _container_finishes(status, clock)
    some_are_missing = len(list(status["containerStatuses"])) < len(list(pod["spec"]["containers"]))
    if some_are_missing or None in finishes:
        return None
    return latest(*finishes)


def _last_change(status: Node, clock: TimeParser) -> int | None:
    """The latest time in the pod's status, which is its last sign of life."""
    changes = (condition["lastTransitionTime"].time(clock) for condition in status["conditions"])
    return latest(status["startTime"].time(clock), *changes, *_container_finishes(status, clock))
