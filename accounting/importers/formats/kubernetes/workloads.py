"""A Kueue Workload as one snapshot shows it, and the pods that it stands for."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from accounting.fileio.json_node import Node
from accounting.importers.formats.kubernetes import cluster as shared
from accounting.importers.formats.kubernetes.cluster import Cluster, condition
from accounting.importers.formats.kubernetes.pods import (
    CLAIMED,
    POD_SETS_IN,
    PODS_OF,
    WORKLOADS_IN,
    is_covered,
    removed,
)
from accounting.importers.items import Amend, Context, Item, Stated, StateEntry, checked_description
from accounting.importers.pod_resources import podspec
from accounting.importers.pod_resources.gpu_shares import GPU
from accounting.importers.pod_resources.podspec import Amounts, Hardware
from accounting.model.statements import Extra, Statement
from accounting.model.text import checked_text
from accounting.model.times import HOUR


class PodSet(NamedTuple):
    """Pods of a Workload that are all alike."""

    name: str
    pods: int  # How many were admitted, or wait to be.
    reclaimed: int  # How many of those have given their share back.
    each: Amounts  # What one of them holds, in the ledger's names.
    warnings: list[str]


class Workload(NamedTuple):
    """A Workload in its current attempt, with the id that the attempt has unless that is taken."""

    row: Stated
    uid: str
    past: int  # Kueue's counter of the seconds that earlier attempts ran.
    evicted: int | None  # When it lost its last admission.
    hit_its_limit: bool  # Then Kueue has cleared the counter.
    pod_sets: list[PodSet]
    claims: list[str]
    namespace: str
    created: int


def read(line: int, workload: Node, cluster: Cluster) -> Workload:
    metadata, spec, status = workload["metadata"], workload["spec"], workload["status"]

    def when(kind: str, state: str | None = "True") -> int | None:
        return condition(workload, kind, state)["lastTransitionTime"].time(cluster.clock)

    uid = checked_text(metadata["uid"].required_text(), "metadata.uid", 100)
    past = (
        status["accumulatedPastExecutionTimeSeconds"]
        or status["accumulatedPastExexcutionTimeSeconds"]  # As v1beta1 spells it.
    ).whole_number()
    request = created = metadata["creationTimestamp"].time(cluster.clock)
    if requeued := when("Requeued", None):
        request = when("Admitted", "False") or requeued
    start, end = when("Admitted"), when("Finished")
    outcome = condition(workload, "Finished")["reason"].text().lower()[:64] or None
    switched_off = spec["active"].value is False and not start and not end
    namespace = shared.namespace_of(workload)
    pool = status["admission"]["clusterQueue"].text()
    pool = pool or cluster.cluster_queues.get((namespace, spec["queueName"].text()), "")
    templates = [pod_set["template"] for pod_set in spec["podSets"]]
    pod_sets = [_pod_set(pod_set, workload, pool, cluster) for pod_set in spec["podSets"]]
    amounts = podspec.added(*(podspec.times(pod_set.each, pod_set.pods) for pod_set in pod_sets))
    extra = Extra(
        reason=None if start else shared.reason_in(condition(workload, "QuotaReserved", "False")),
        scope=shared.scope_of(workload),
        alive_until=when("Evicted") if switched_off else None,
    )
    statement = Statement(
        f"{uid}/{past}",
        checked_description(amounts, task_id=uid, **cluster.owner(workload, pool, templates)),
        request=request,
        grant=start,
        start=start,
        end=end,
        granted=start is not None,
        ended=end is not None or switched_off,
        outcome="deactivated" if switched_off else outcome,
        slots_are_cpus=True,
        extra=extra,
    )
    claims = [*shared.owners_of(workload), shared.claim_by_name(namespace, metadata["name"].text())]
    return Workload(
        Stated(line, statement),
        uid,
        past,
        evicted=when("Admitted", "False") or when("Evicted"),
        hit_its_limit="MaximumExecutionTime" in condition(workload, "Evicted")["reason"].text(),
        pod_sets=pod_sets,
        claims=[checked_text(claim, "a name", 400) for claim in claims],
        namespace=namespace,
        created=created or 0,
    )


def _pod_set(pod_set: Node, workload: Node, pool: str, cluster: Cluster) -> PodSet:
    name, template, status = pod_set["name"].text(), pod_set["template"], workload["status"]

    def entry(entries: Node) -> Node:
        return next((each for each in entries if each["name"].text() == name), Node(None))

    assigned = entry(status["admission"]["podSetAssignments"])
    declared = 1 if pod_set["count"].value is None else pod_set["count"].whole_number()
    # Pods that are done count against the declared number, also after a partial admission.
    needed = max(declared - entry(status["reclaimablePods"])["count"].whole_number(), 0)
    pods = declared if condition(workload, "Admitted") else needed
    if assigned["count"].value is not None:
        pods = assigned["count"].whole_number()

    def hardware_for(resource: str) -> Hardware:
        covering = cluster.queue_flavors.get((pool, resource), [])
        flavors = cluster.flavor_hardware
        return podspec.first_known(
            flavors.get(assigned["flavors"][resource].text(), Hardware()),
            podspec.hardware_in(template["spec"]["nodeSelector"]),
            flavors.get(covering[0], Hardware()) if len(covering) == 1 else Hardware(),
            # Quota may go by another name than the device, but the pods run on the same nodes.
            *(flavors.get(each.text(), Hardware()) for _, each in assigned["flavors"].items()),
        )

    demand = podspec.demand(template, hardware_for(GPU).card_size)
    # A site may exclude resources from quota or transform them, so quota only fills gaps.
    quota = assigned["resourceUsage"] or entry(status["resourceRequests"])["resources"]
    amounts = podspec.times(podspec.amounts_in(quota), Fraction(1, pods or 1)) | demand.amounts
    parts = (
        podspec.named({resource: amount}, hardware_for(resource))
        for resource, amount in amounts.items()
    )
    reclaimed = max(pods - needed, 0) if needed < declared else 0
    return PodSet(name, pods, reclaimed, podspec.added(*parts), demand.warnings)


def replace_pods(workloads: list[Workload], context: Context) -> Iterator[Item]:
    """Remove the stored pods that these Workloads stand for, and keep later ones out."""
    for workload in workloads:
        yield from (StateEntry(CLAIMED + key, "") for key in workload.claims)
        topic = WORKLOADS_IN + workload.namespace
        yield StateEntry(topic, "from", -workload.created)  # A memo keeps the greatest.
        yield StateEntry(topic, "until", context.as_of + HOUR)  # Pods come later.
    namespaces = sorted({workload.namespace for workload in workloads})
    claims = [key for workload in workloads for key in workload.claims]
    topics = [topic + name for name in namespaces for topic in (POD_SETS_IN, WORKLOADS_IN)]
    known = context.recall(topics + [PODS_OF + key for key in claims])
    for namespace in namespaces:
        for pod, created in known.get(POD_SETS_IN + namespace, {}).items():
            if is_covered(created, known[WORKLOADS_IN + namespace]):
                yield Amend(pod, removed)
    for key in claims:
        yield from (Amend(pod, removed) for pod in (key, *known.get(PODS_OF + key, ())))
