"""Builds Pods, Nodes and Workloads for tests. All are created at 08:00 on one day."""

from itertools import permutations

from support.books import Books, at

DAY = "2026-03-10", "2026-03-10"


def stamp(moment):
    """A time such as "08:30" on that day, as Kubernetes writes it."""
    return f"2026-03-10T{moment}:00Z"


def condition(kind, moment, status="True", **more):
    return {"type": kind, "status": status, "lastTransitionTime": stamp(moment), **more}


def _metadata(uid, namespace="ml", owner=None, **more):
    owners = [{"kind": "Job", "uid": owner, "controller": True}] if owner else []
    identity = {"uid": uid, "name": uid, "namespace": namespace, "ownerReferences": owners}
    return identity | {"creationTimestamp": stamp("08:00"), **more}


def pod(uid, cpu="1", start="08:00", end=None, requests=None, **metadata):
    """A bound pod, with one GPU unless `requests` says otherwise."""
    state = {"terminated": {"finishedAt": stamp(end)}} if end else {}
    requests = {"cpu": cpu, "nvidia.com/gpu": "1"} | (requests or {})
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": _metadata(uid, labels={"owner": "ada"}, **metadata),
        "spec": {"nodeName": "n1", "containers": [{"resources": {"requests": requests}}]},
        "status": {
            "phase": "Succeeded" if end else "Running",
            "conditions": [condition("PodScheduled", start)],
            "containerStatuses": [{"state": state}],
        },
    }


def refused(uid, **status):
    """A pod that its node turned away, with no more status than is given."""
    return pod(uid) | {
        "status": {"phase": "Failed", "reason": "UnexpectedAdmissionError", **status}
    }


def node(product=None, memory=None, heartbeat="08:00"):
    labels = {"nvidia.com/gpu.product": product, "nvidia.com/gpu.memory": memory}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "n1", "labels": labels},
        "status": {"conditions": [{"type": "Ready", "lastHeartbeatTime": stamp(heartbeat)}]},
    }


def workload(
    past=0, admitted="08:00", *more, count=1, requests=None, reclaimed=0, assigned=None, spec=None
):
    """The Workload `w` of the Job `job`, with one pod set. `more` are further conditions."""
    conditions = [condition("Admitted", admitted), *more] if admitted else list(more)
    template = {"spec": {"containers": [{"resources": {"requests": requests or {"cpu": "1"}}}]}}
    status = {"accumulatedPastExecutionTimeSeconds": past, "conditions": conditions}
    if reclaimed:
        status["reclaimablePods"] = [{"name": "main", "count": reclaimed}]
    if assigned:
        assignments = [{"name": "main", **assigned}]
        status["admission"] = {"clusterQueue": "cq", "podSetAssignments": assignments}
    return {
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "Workload",
        "metadata": _metadata("w", owner="job"),
        "spec": {
            "podSets": [{"name": "main", "count": count, "template": template}],
            **(spec or {}),
        },
        "status": status,
    }


def listed(*items):
    """A list of the objects, as `kubectl get` prints it."""
    return {"apiVersion": "v1", "items": list(items), "kind": "List"}


def typed(*items, kind_first=True):
    """A list of objects of one kind, as the API server gives it: only the list names the kind."""
    head = {"kind": items[0]["kind"] + "List", "apiVersion": items[0]["apiVersion"]}
    bare = [{key: value for key, value in item.items() if key not in head} for item in items]
    return head | {"items": bare} if kind_first else {"items": bare} | head


def outcomes(books):
    """Each allocation's outcome, by its id."""
    return dict(books.sql("SELECT allocation_id, outcome FROM allocations"))


def hours(books):
    """The day's usage in hours, by resource."""
    return {name: seconds / 3600 for name, seconds in books.used(*DAY).items()}


def in_any_order(books, bring, snapshots, view=Books.records, **options):
    """Import the snapshots in every order, and check that each gives the same `view` and usage.

    `snapshots` has the objects by the time at which they were listed. Each order ends with its
    first snapshot once more. The ledger is left loaded.
    """
    results = []
    for order in permutations(snapshots.items()):
        books.reset()
        for moment, items in (*order, order[0]):
            bring(listed(*items), as_of=at(f"2026-03-10 {moment}"), **options)
        results.append((view(books), books.used(*DAY)))
    assert all(result == results[0] for result in results)


def gated(uid, *gates, **metadata):
    """A pod that was created with scheduling gates, of which these are left."""
    waiting = pod(uid, **metadata)
    del waiting["spec"]["nodeName"]
    waiting["spec"]["schedulingGates"] = [{"name": gate} for gate in gates]
    unscheduled = condition("PodScheduled", "08:00", "False", reason="SchedulingGated")
    return waiting | {"status": {"phase": "Pending", "conditions": [unscheduled]}}
