"""A Kueue Workload is one allocation for each time that it is admitted."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from accounting.importers.formats.kubernetes import cluster as shared
from accounting.importers.formats.kubernetes.cluster import Cluster, condition
from accounting.importers.formats.kubernetes.pods import (
    CLAIMED,
    POD_SETS_IN,
    PODS_OF,
    WORKLOADS_IN,
    is_covered,
)
from accounting.importers.items import Amend, Context, Item, Memo, Note, Row
from accounting.importers.reading import podspec
from accounting.importers.reading.node import Node
from accounting.importers.reading.podspec import Amounts
from accounting.importers.reading.quantities import described
from accounting.model.allocation import REPORTED, Allocation
from accounting.model.statements import Extra, Statement
from accounting.model.text import checked_text
from accounting.model.times import HOUR, SECOND

_ATTEMPTS_OF = "attempts of "  # A memo for each: its seconds of past execution, and its start or 0.


class Attempt(NamedTuple):
    row: Row
    uid: str
    past: int
    claims: list[str]
    namespace: str
    created: int

    @property
    def line(self) -> int:
        return self.row.line


def read(line: int, workload: Node, cluster: Cluster) -> Attempt:
    metadata, spec, status = workload["metadata"], workload["spec"], workload["status"]

    def when(kind: str, state: str | None = "True") -> int | None:
        return condition(workload, kind, state)["lastTransitionTime"].time(cluster.clock)

    uid = checked_text(metadata["uid"].needed(), "metadata.uid", 100)
    past = (
        status["accumulatedPastExecutionTimeSeconds"]
        or status["accumulatedPastExexcutionTimeSeconds"]  # As v1beta1 spells it.
    ).whole()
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
    amounts = podspec.added(*(_amounts(it, status, pool, cluster) for it in spec["podSets"]))
    extra = Extra(
        reason=None if start else shared.reason_in(condition(workload, "QuotaReserved", "False")),
        scope=shared.scope_of(workload),
        alive_until=when("Evicted") if switched_off else None,
    )
    statement = Statement(
        f"{uid}/{past}",
        described(amounts, task_id=uid, **cluster.owner(workload, pool, templates)),
        *(request, start, start, end, start is not None, end is not None or switched_off),
        outcome="deactivated" if switched_off else outcome,
        slots_are_cpus=True,
        extra=extra,
    )
    claims = [*shared.owners_of(workload), shared.claim_by_name(namespace, metadata["name"].text())]
    claims = [checked_text(it, "a name", 400) for it in claims]
    return Attempt(Row(line, statement), uid, past, claims, namespace, created or 0)


def _amounts(pod_set: Node, status: Node, pool: str, cluster: Cluster) -> Amounts:
    def entry(entries: Node) -> Node:
        return next(
            (it for it in entries if it["name"].text() == pod_set["name"].text()), Node(None)
        )

    assigned, spec = entry(status["admission"]["podSetAssignments"]), pod_set["template"]["spec"]
    amounts = podspec.amounts_in(
        assigned["resourceUsage"] or entry(status["resourceRequests"])["resources"]
    )
    if not amounts:
        given = (it["count"] for it in (assigned, pod_set) if it["count"].value is not None)
        count = next(given, Node(1)).whole()
        amounts = {name: count * amount for name, amount in podspec.requests(spec).items()}
    parts = []
    for name, amount in amounts.items():
        covering = cluster.queue_flavors.get((pool, name), [])
        models = (
            cluster.flavor_models.get(assigned["flavors"][name].text(), {}),
            podspec.models_in(spec["nodeSelector"]),
            cluster.flavor_models.get(covering[0], {}) if len(covering) == 1 else {},
        )
        parts.append(podspec.named({name: amount}, models))
    return podspec.added(*parts)


def settle(attempts: list[Attempt], context: Context) -> Iterator[Item]:
    """Yield the attempts, and bring what other snapshots said into line with them."""
    for row, uid, past, claims, namespace, created in attempts:
        yield row
        yield Memo(_ATTEMPTS_OF + uid, str(past), row.statement.start or 0)
        yield from (Memo(CLAIMED + key, "") for key in claims)
        yield Memo(WORKLOADS_IN + namespace, "from", -created)  # A memo keeps the greatest.
        yield Memo(WORKLOADS_IN + namespace, "until", context.as_of + HOUR)  # Pods come later.
    namespaces = sorted({it.namespace for it in attempts})
    topics = [PODS_OF + key for it in attempts for key in it.claims]
    topics += [topic + it for it in namespaces for topic in (POD_SETS_IN, WORKLOADS_IN)]
    known = context.recall(topics + [_ATTEMPTS_OF + it.uid for it in attempts])
    for namespace in namespaces:
        for pod, created in known.get(POD_SETS_IN + namespace, {}).items():
            if is_covered(created, known[WORKLOADS_IN + namespace]):
                yield Amend(pod, _removed)
    for _, uid, _, claims, *_ in attempts:
        for key in claims:
            yield from (Amend(pod, _removed) for pod in (key, *known.get(PODS_OF + key, ())))
        seen = sorted((int(past), start) for past, start in known[_ATTEMPTS_OF + uid].items())
        missed, previous_end = seen[0][0], None
        for (past, start), (later, _) in zip(seen, [*seen[1:], (None, 0)], strict=True):
            end = start + (later - past) * SECOND if start and later else None
            if later and not start:  # It was admitted unseen, so not even its wait is known.
                missed += later - past
                yield Amend(f"{uid}/{past}", _removed)
            else:
                yield Amend(f"{uid}/{past}", partial(_between, previous_end, end))
            previous_end = end or previous_end
        if missed:
            yield Note("Seconds that Workloads ran in attempts that no snapshot shows: {}.", missed)


def _removed(_: Allocation) -> None:
    return None


def _between(previous_end: int | None, evicted: int | None, it: Allocation) -> Allocation:
    if previous_end:
        request = max(it.request or 0, previous_end)
        it = it._replace(request=min(request, it.wait_end or it.seen or request))
    if evicted and it.granted:
        it = it._replace(end=evicted, seen=it.start, ending=REPORTED, outcome="evicted")
    return it
