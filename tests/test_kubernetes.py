"""Snapshots of pods and Kueue Workloads, against the right answers in the format's notes."""

import json
from itertools import permutations

import pytest

from books import at, shared

AS_OF = at("2026-03-10 12:00")
DAY = "2026-03-10", "2026-03-10"
A100, L4 = "gpu:nvidia-a100-sxm4-80gb", "gpu:nvidia-l4"
NAMES = ("cpu", "memory", "gpu", A100, L4, "tpu", "mig")
PODS, WORKLOADS = "formats/samples/k8s-pods.json", "formats/samples/kueue-workloads.json"


def figures(books):
    used = books.used(*DAY)
    return books.one("SELECT count(*) FROM allocations"), *(used.get(name, 0) for name in NAMES)


def courses(books):
    """Each allocation's user, its wait if granted, and its hold."""
    found = {}
    for (id,) in books.sql("SELECT allocation_id FROM allocations"):
        it = next(each for each in books.ledger.show(id) if each.allocation_id == id)
        seconds = [step.seconds for step in it.steps] if len(it.steps) == 2 else []
        found[it.name.partition("/")[2]] = (it.username, *seconds)
    return found


def test_the_pods(books, bring):
    assert bring(shared(PODS), as_of=AS_OF).format == "kubernetes"
    assert figures(books) == pytest.approx(
        (12, 74768, 214848.567612, 27004, 14404, 12600, 3600, 1800)
    )
    assert courses(books) == {
        "train-x7k2p": ("ana", 600, 7202),
        "init-and-sidecar": ("ana", 30, 3600),
        "crash-loop": ("ben", 0, 7200),
        "evicted": ("ben", 60, 1800),
        "rejected": ("ben",),
        "no-room": ("ben",),
        "pod-level": ("cho", 60, 1800),
        "terminating": ("cho", 60, 900),
        "gated": ("cho",),
        "pulling": ("unknown", 0, 600),
        "embed-b4n9q": ("dev", 0, 1800),
        "embed-t6w2z": ("dev", 0, 3600),
    }
    offered = json.loads(books.one("SELECT DISTINCT resources FROM accounting_capacity"))
    assert [offered[name] for name in NAMES] == [286.81, 1492, 11, 7, 4, 4, 7]


def test_the_workloads(books, bring):
    done = bring(shared(WORKLOADS), as_of=AS_OF)
    assert figures(books) == pytest.approx((9, 57600, 201600, 27000, 19800, 7200, 0, 0))
    assert "3,600" in "".join(done.warnings)
    assert {name: it for name, it in courses(books).items() if it[1:]} == {
        "job-embed-4c1d7": ("dev", 600, 3600),
        "jobset-two-sets-c3a45": ("fay", 300, 3600),
        "job-partial-6f912": ("gus", 1200, 1800),
    }
    assert books.one("SELECT username, abandoned FROM queue_daily WHERE abandoned > 0") == (
        "gus",
        1,
    )


@pytest.mark.parametrize(
    "names", [(PODS, WORKLOADS, PODS), (WORKLOADS, PODS)], ids=["pods", "workloads"]
)
def test_a_workload_stands_for_its_pods_whichever_comes_first(books, bring, names):
    for name in names:
        bring(shared(name), as_of=AS_OF)
    assert figures(books) == pytest.approx(
        (19, 121568, 373248.567612, 48604, 34204, 14400, 3600, 1800)
    )


def stamp(moment):
    return f"2026-03-10T{moment}:00Z"


def pod(uid, cpu="1", namespace="ml", node="n1", end=None):
    state = {"terminated": {"finishedAt": stamp(end)}} if end else {}
    metadata = {"uid": uid, "name": uid, "namespace": namespace, "labels": {"owner": "ada"}}
    requests = {"cpu": cpu, "nvidia.com/gpu": "1"}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata | {"creationTimestamp": stamp("08:00")},
        "spec": {"nodeName": node, "containers": [{"resources": {"requests": requests}}]},
        "status": {
            "phase": "Succeeded" if end else "Running",
            "containerStatuses": [{"state": state}],
        },
    }


def workload(past, admitted):
    conditions = [{"type": "Admitted", "status": "True", "lastTransitionTime": stamp(admitted)}]
    template = {"spec": {"containers": [{"resources": {"requests": {"cpu": "1"}}}]}}
    return {
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "Workload",
        "metadata": {
            "uid": "w",
            "name": "w",
            "namespace": "ml",
            "creationTimestamp": stamp("08:00"),
        },
        "spec": {"podSets": [{"name": "main", "count": 1, "template": template}]},
        "status": {"accumulatedPastExecutionTimeSeconds": past, "conditions": conditions},
    }


def listed(*items):
    return {"apiVersion": "v1", "items": items, "kind": "List"}


def outcomes(books):
    return dict(books.sql("SELECT allocation_id, outcome FROM allocations"))


def in_any_order(books, bring, snapshots, **options):
    """Leaves the ledger loaded, once every order has given the same one."""
    results = []
    for order in permutations(snapshots.items()):
        books.reset()
        for moment, items in (*order, order[0]):
            bring(listed(*items), as_of=at(f"2026-03-10 {moment}"), **options)
        results.append((books.records(), books.used(*DAY)))
    assert all(result == results[0] for result in results)


def test_a_pod_that_vanishes_stops_counting_at_its_last_sighting(books, bring):
    snapshots = {
        "09:00": [pod("gone"), pod("stays"), pod("elsewhere", namespace="web")],
        "10:00": [pod("gone"), pod("stays")],
        "11:00": [pod("stays", end="10:30")],
    }
    in_any_order(books, bring, snapshots, mapping={"username": "owner"})
    assert books.sql("SELECT allocation_id, end_time, outcome FROM allocations ORDER BY 1") == [
        ("elsewhere", None, None),
        ("gone", at("2026-03-10 10:00"), "lost"),
        ("stays", at("2026-03-10 10:30"), "succeeded"),
    ]
    assert books.used(*DAY, "username", "resource = 'cpu'") == {"ada": (1 + 2 + 2.5) * 3600}


def test_a_model_outlasts_its_node_and_a_resize_is_not_followed(books, bring):
    labels = {"nvidia.com/gpu.product": "T4"}
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1", "labels": labels}}
    in_any_order(books, bring, {"09:00": [node, pod("p")], "10:00": [pod("p", cpu="4")]})
    assert books.used(*DAY) == dict.fromkeys(("slots", "cpu", "gpu", "gpu:t4"), 7200)


def test_an_evicted_workload_ends_by_the_growth_of_its_past_time(books, bring):
    in_any_order(
        books, bring, {"09:00": [workload(0, "08:10")], "11:00": [workload(3600, "10:00")]}
    )
    assert books.sql("SELECT request_time, start_time, end_time FROM allocations ORDER BY 2") == [
        tuple(it and at(f"2026-03-10 {it}") for it in times)
        for times in (("08:00", "08:10", "09:10"), ("09:10", "10:00", None))
    ]


def test_an_attempt_that_was_admitted_unseen_is_left_out(books, bring):
    waiting, last = workload(600, "08:20"), workload(1200, "08:50")
    requeued = {"type": "Requeued", "status": "True", "lastTransitionTime": stamp("08:20")}
    waiting["status"]["conditions"] = [requeued]
    last["status"]["conditions"].append(requeued)
    in_any_order(
        books, bring, {"08:15": [workload(0, "08:10")], "08:25": [waiting], "09:00": [last]}
    )
    assert outcomes(books) == {"w/0": "evicted", "w/1200": None}
    assert books.stats("w/0")["ALLOCATED"][1] == at("2026-03-10 08:20")


def test_a_nested_owners_pods_count_once_though_they_are_in_another_file(books, bring):
    nested = pod("p")
    nested["metadata"]["labels"]["kueue.x-k8s.io/podset"] = "main"
    in_any_order(books, bring, {"09:00": [workload(0, "08:00")], "09:01": [nested]})
    assert outcomes(books) == {"w/0": None}


def test_joined_lists_are_each_a_snapshot_and_a_lone_pod_is_none(books, bring):
    lists = listed(pod("x"), pod("y")), listed(pod("x"), pod("z", end="20:00"))
    bring("\n".join(map(json.dumps, lists)))
    bring(pod("lone", end="21:00"))
    assert outcomes(books) == {"x": None, "y": "lost", "z": "succeeded", "lone": "succeeded"}


def test_a_list_with_queues_and_pods_shows_that_the_last_workload_is_gone(books, bring):
    queue = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ClusterQueue"}
    in_any_order(books, bring, {"09:00": [workload(0, "08:00")], "10:00": [queue, pod("p")]})
    assert outcomes(books) == {"w/0": "lost", "p": None}


def test_replace_corrects_a_snapshots_time(books, bring):
    for moment, replace in (("22:00", False), ("10:10", True), ("10:20", False)):
        bring(listed(pod("p")), as_of=at(f"2026-03-10 {moment}"), replace=replace)
    assert (outcomes(books), books.used(*DAY)["cpu"]) == ({"p": None}, 140 * 60)


def test_a_dry_run_knows_what_earlier_snapshots_said(books, bring):
    owned = pod("owned")
    owned["metadata"]["annotations"] = {"kueue.x-k8s.io/workload": "w"}
    bring(listed(workload(0, "08:00"), pod("gone")), as_of=at("2026-03-10 09:00"))
    done = bring(listed(owned), as_of=at("2026-03-10 10:00"), dry_run=True)
    assert (done.new, done.skipped, done.notes[-1][-8:]) == (0, 1, "lost: 1.")
    assert outcomes(books) == {"w/0": None, "gone": None}


def test_a_mistyped_label_gets_a_warning(bring):
    assert "'ownr'" in bring(listed(pod("p")), mapping={"username": "ownr"}).warnings[0]
