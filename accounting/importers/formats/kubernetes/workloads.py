"""Reads a Kueue Workload as one snapshot shows it: its current attempt, and its pod sets."""

from fractions import Fraction
from typing import NamedTuple

from accounting.fileio.json_node import Node
from accounting.importers.formats.kubernetes import api_objects
from accounting.importers.formats.kubernetes.api_objects import condition
from accounting.importers.formats.kubernetes.cluster import Cluster
from accounting.importers.formats.kubernetes.sightings import Sighting, with_deletion
from accounting.importers.pod_resources import podspec
from accounting.importers.pod_resources.gpu_shares import GPU
from accounting.importers.pod_resources.podspec import ExactAmounts, Hardware
from accounting.model.statements import Extra, Statement
from accounting.model.text import checked_text


class PodSet(NamedTuple):
    """Pods of a Workload that are all alike."""

    name: str
    pods: int  # How many were admitted, or wait to be.
    reclaimed: int  # How many of those have given their share back.
    per_pod: ExactAmounts  # What one of them holds, in the ledger's terms.
    warnings: list[str]


class Workload(NamedTuple):
    """A Workload in its current attempt."""

    line: int
    statement: Statement  # Its id is `UID/COUNTER`. `history` gives it another if that is taken.
    uid: str
    counter: int  # Kueue's count of the seconds that earlier attempts ran.
    evicted: int | None  # When it lost its last admission.
    hit_time_limit: bool  # Then Kueue has cleared the counter.
    was_preempted: bool  # That is why it lost its last admission.
    pod_sets: list[PodSet]
    claims: list[str]  # Its owners' uids and its own name: the keys by which it claims pods.
    namespace: str
    created: int
    sighting: Sighting


def read_workload(line: int, workload: Node, cluster: Cluster, sighting: Sighting) -> Workload:
    """Read a Workload. It holds its resources from when it is admitted."""
    metadata, spec, status = workload["metadata"], workload["spec"], workload["status"]

    def time_of(kind: str, state: str | None = "True") -> int | None:
        return condition(workload, kind, state)["lastTransitionTime"].time(cluster.clock)

    uid = api_objects.uid_of(workload)
    counter = _counter(status)
    created = metadata["creationTimestamp"].time(cluster.clock)
    request = created
    if requeued := time_of("Requeued", None):
        request = time_of("Admitted", "False") or requeued
    start, end = time_of("Admitted"), time_of("Finished")
    outcome = condition(workload, "Finished")["reason"].text().lower()[:64] or None
    deactivated = spec["active"].value is False and not start and not end

    namespace = api_objects.namespace_of(workload)
    pool = status["admission"]["clusterQueue"].text()
    if not pool:
        pool = cluster.cluster_queue(namespace, spec["queueName"].text())
    templates = [pod_set["template"] for pod_set in spec["podSets"]]
    pod_sets = [_pod_set(pod_set, workload, pool, cluster) for pod_set in spec["podSets"]]
    amounts = podspec.total(
        *(podspec.multiplied(pod_set.per_pod, pod_set.pods) for pod_set in pod_sets)
    )
    extra = Extra(
        reason=None if start else api_objects.waiting_reason(workload, "QuotaReserved"),
        scope=api_objects.scope_of(workload),
        alive_until=time_of("Evicted") if deactivated else None,
    )
    statement = Statement(
        allocation_id=f"{uid}/{counter}",
        description=cluster.describe(
            workload, amounts, pool=pool, task_id=uid, templates=templates
        ),
        request=request,
        grant=start,
        start=start,
        end=end,
        granted=start is not None,
        ended=end is not None or deactivated,
        outcome="deactivated" if deactivated else outcome,
        slots_are_cpus=True,
        extra=extra,
    )
    claims = api_objects.owner_uids(workload)
    claims.append(api_objects.claim_by_name(namespace, metadata["name"].text()))
    eviction_reason = condition(workload, "Evicted")["reason"].text()
    return Workload(
        line=line,
        statement=with_deletion(statement, workload, sighting, cluster.clock),
        uid=uid,
        counter=counter,
        evicted=time_of("Admitted", "False") or time_of("Evicted"),
        hit_time_limit="MaximumExecutionTime" in eviction_reason,
        was_preempted=eviction_reason == "Preempted",
        pod_sets=pod_sets,
        claims=[checked_text(claim, "a name", api_objects.MAX_CLAIM) for claim in claims],
        namespace=namespace,
        created=created or 0,
        sighting=sighting,
    )


def _counter(status: Node) -> int:
    counter = status["accumulatedPastExecutionTimeSeconds"]
    if not counter:
        counter = status["accumulatedPastExexcutionTimeSeconds"]  # As v1beta1 spells it.
    return counter.whole_number()


def _pod_set(pod_set: Node, workload: Node, pool: str, cluster: Cluster) -> PodSet:
    """Read one of the Workload's `spec.podSets`, with what its status says of that set."""
    name, template, status = pod_set["name"].text(), pod_set["template"], workload["status"]
    assignment = _entry_named(name, status["admission"]["podSetAssignments"])

    declared = 1 if pod_set["count"].value is None else pod_set["count"].whole_number()
    # Pods that are done count against the declared number, also after a partial admission.
    done = _entry_named(name, status["reclaimablePods"])["count"].whole_number()
    needed = max(declared - done, 0)
    pods = declared if condition(workload, "Admitted") else needed
    if assignment["count"].value is not None:
        pods = assignment["count"].whole_number()

    def hardware_for(resource: str) -> Hardware:
        flavors = assignment["flavors"]
        return podspec.first_known(
            cluster.flavor_hardware(flavors[resource].text()),
            podspec.hardware_in(template["spec"]["nodeSelector"]),
            cluster.queue_hardware(pool, resource),
            # Quota may go by another name than the device, but the pods run on the same nodes.
            *(cluster.flavor_hardware(flavor.text()) for _, flavor in flavors.items()),
        )

    demand = podspec.demand(template, hardware_for(GPU).card_size)
    quota = assignment["resourceUsage"]
    if not quota:
        quota = _entry_named(name, status["resourceRequests"])["resources"]
    quota_per_pod = podspec.multiplied(podspec.amounts_in(quota), Fraction(1, pods or 1))
    # A site may exclude resources from quota or transform them, so quota only fills gaps.
    amounts = quota_per_pod | demand.amounts
    per_resource = (
        podspec.in_ledger_terms({resource: amount}, hardware_for(resource))
        for resource, amount in amounts.items()
    )
    return PodSet(
        name=name,
        pods=pods,
        reclaimed=max(pods - needed, 0) if needed < declared else 0,
        per_pod=podspec.total(*per_resource),
        warnings=demand.warnings,
    )


def _entry_named(name: str, entries: Node) -> Node:
    """The list's entry for the pod set of this name, or an empty node."""
    for entry in entries:
        if entry["name"].text() == name:
            return entry
    return Node(None)
